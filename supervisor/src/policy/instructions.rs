//! A run's system prompt. It holds nothing that differs between like runs, so providers can cache it.

use std::fmt::Write;
use std::io::{self, Read};
use std::path::Path;

use brood_child_host::common::Reach;
use brood_protocol::snapshot::{Confinement, Network};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::confinement::worktree::PlannedWorktree;
use crate::base::secrets;

/// In each directory, the first of these that exists.
const PROJECT_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_PROJECT_FILE_BYTES: u64 = 64 << 10;

/// A worktree does not exist yet, so the project's files are read where `confinement` has them.
pub fn system_prompt(
    role_prompt: &str,
    confinement: &Confinement,
    worktree: Option<&PlannedWorktree>,
) -> String {
    let mut prompt = format!(
        "{role_prompt}\n\nYou are a subagent. Whoever gave you this task sees only your last message, \
         and cannot answer questions, so finish the task and then report in full.\n\n\
         Working directory: {}",
        worktree.map_or(&confinement.cwd, |it| &it.cwd).display()
    );
    if let Some(PlannedWorktree { branch, .. }) = worktree {
        prompt += &format!(
            "\nIt is a git worktree of your own, on the branch {branch}. Commit your work there."
        );
    }
    if confinement.builds_in_place() {
        prompt += "\nCommands can build and test here, by relative paths. Only your later commands \
                   see what they write, and it vanishes when you finish.";
    } else if confinement.read_only {
        prompt += "\nYou are read-only: change nothing outside $TMPDIR.";
    }
    if confinement.network != Network::On && !confinement.unsandboxed {
        prompt += "\nCommands have no network.";
    }
    let directories =
        confinement.cwd.ancestors().take_while(|it| it.starts_with(&confinement.workspace));
    // The nearest comes last, and so has the last word.
    for directory in directories.collect::<Vec<_>>().into_iter().rev() {
        let files = PROJECT_FILES.map(|name| directory.join(name));
        if let Some(file) = files.iter().find(|file| file.exists()) {
            let text = read(file, confinement)
                .unwrap_or_else(|error| format!("[It cannot be read: {error}.]"));
            write!(
                prompt,
                "\n\n# The project's instructions, from {}\n\n{}",
                file.strip_prefix(&confinement.workspace).unwrap_or(file).display(),
                text.trim()
            )
            .ok();
        }
    }
    secrets::mask(prompt.trim_start()).into_owned()
}

fn read(file: &Path, confinement: &Confinement) -> io::Result<String> {
    let (file, _) = Reach(confinement).open(file)?;
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut bytes = Vec::new();
    let is_cut =
        text.take(MAX_PROJECT_FILE_BYTES).read_to_end(&mut bytes)? as u64 == MAX_PROJECT_FILE_BYTES;
    let rest = if is_cut { "\n[It goes on. Read the file for the rest.]" } else { "" };
    Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n") + rest)
}
