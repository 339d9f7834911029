//! A run's system prompt. What like runs share comes first, so that providers cache it for them all.

use std::env::consts::{ARCH, OS};
use std::fmt::Write;
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use brood_child_host::common::{Reach, read_settings};
use brood_protocol::snapshot::{Confinement, Network, Snapshot};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::base::secrets;

/// In each directory, the first of these that exists.
const PROJECT_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_PROJECT_FILE_BYTES: u64 = 64 << 10;
const MAX_BRANCH_BYTES: usize = 200;

const WORKTREE_RULES: &str = "\nThis git worktree is your own, and lacks what others have not \
    committed. Commit your work on its branch, and leave other branches alone. Do not push or skip \
    hooks unless asked.";
const SHARED_CHECKOUT_RULES: &str = "\nOthers work in this checkout. Do not commit, push, switch \
    branches or skip hooks unless asked, and never stash, reset or revert changes that are not yours.";

/// The shared part. A worktree does not exist yet, so the project's files are read where
/// `confinement` has them.
pub fn system_prompt(role_prompt: &str, confinement: &Confinement) -> String {
    let mut prompt = format!(
        "{role_prompt}\n\nYou are a subagent. Whoever gave you this task sees only your last message, \
         and cannot answer questions, so finish the task and then report in full."
    );
    if confinement.builds_in_place() {
        prompt += "\nCommands can build and test here, by relative paths. Only your later commands \
                   see what they write, and it vanishes when you finish.";
    } else if confinement.read_only {
        prompt += "\nYou are read-only: change nothing outside $TMPDIR.";
    }
    prompt += &network(confinement);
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

/// What the model is told of its network.
pub fn network(confinement: &Confinement) -> String {
    let Confinement { network, unsandboxed, hosts, .. } = confinement;
    let listed = hosts.listed().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match (hosts.is_empty(), hosts.may_grow) {
        _ if *network == Network::On || *unsandboxed => String::new(),
        (true, false) => "\nCommands have no network.".into(),
        (true, true) => {
            "\nA network host needs the user's approval, asked for on first use.".into()
        }
        (false, false) => format!("\nThe network is limited to: {listed}."),
        (false, true) => format!("\nNetwork hosts other than {listed} need the user's approval."),
    }
}

/// Replaces what a resumed run was `told` of its network, in the `shared_bytes` of its prompt.
pub fn update_network(snapshot: &mut Snapshot, told: &str, shared_bytes: &mut usize) {
    let (now, prompt) = (network(&snapshot.confinement), &mut snapshot.system_prompt);
    let found = prompt.get(..*shared_bytes).and_then(|shared| shared.rfind(told));
    if let Some(start) = found {
        prompt.replace_range(start..start + told.len(), &now);
        *shared_bytes = *shared_bytes + now.len() - told.len();
    }
}

/// The part that is a run's own. `own_branch` is set if it has a worktree.
pub fn situation(snapshot: &Snapshot, own_branch: Option<&str>) -> String {
    let Confinement { cwd, workspace, git, read_only, .. } = &snapshot.confinement;
    let now = humantime::format_rfc3339(SystemTime::now()).to_string();
    let date = now.split('T').next().unwrap_or_default();
    let mut text = format!(
        "\n\n# Environment\n\nDate: {date} (UTC)\nPlatform: {OS} {ARCH}\nWorking directory: {}",
        cwd.display()
    );
    let git_directory = git.as_ref().map_or_else(|| workspace.join(".git"), |git| git.own.clone());
    let head = read_settings(&git_directory.join("HEAD"));
    // With reftables, HEAD names `.invalid`.
    let shared_branch =
        head.as_deref().and_then(|it| it.lines().next()?.strip_prefix("ref: refs/heads/"));
    if let Some(branch) = own_branch.or(shared_branch.filter(|it| *it != ".invalid")) {
        write!(text, "\nGit branch: {}", &branch[..branch.floor_char_boundary(MAX_BRANCH_BYTES)])
            .ok();
    }
    if !read_only && snapshot.builtin_tools.iter().any(|tool| tool == "bash") {
        if own_branch.is_some() {
            text += WORKTREE_RULES;
        } else if head.is_some() {
            text += SHARED_CHECKOUT_RULES;
        }
    }
    secrets::mask(&text).into_owned()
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
