//! A run's system prompt. What like runs share comes first, so that providers cache it for them all.

mod arrivals;
mod files;
pub mod markdown;

use std::env::consts::{ARCH, OS};
use std::fmt::Write;
use std::time::SystemTime;

use brood_child_host::common::read_settings;
use brood_protocol::snapshot::{Confinement, Network, Snapshot};

pub use self::arrivals::{Arrivals, named_paths};
pub use self::files::{InstructionFile, Reader};
pub use self::markdown::Applies;
use crate::base::secrets;

const MAX_BRANCH_BYTES: usize = 200;

const WORKTREE_RULES: &str = "\nThis git worktree is your own, and lacks what others have not \
    committed. Commit your work on its branch, and leave other branches alone. Do not push or skip \
    hooks unless asked.";
const POD_RULES: &str = "\nThis checkout is your own, in a container that may be replaced between \
    calls. Only its branch, and the files in it that git does not ignore, are kept. Commit your work \
    on that branch. Do not push unless asked.";
const SHARED_CHECKOUT_RULES: &str = "\nOthers work in this checkout. Do not commit, push, switch \
    branches or skip hooks unless asked, and never stash, reset or revert changes that are not yours.";

/// The shared part.
pub fn system_prompt(
    role_prompt: &str,
    confinement: &Confinement,
    files: &[InstructionFile],
) -> String {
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
    for file in files.iter().filter(|it| it.applies == Applies::Always) {
        file.write(&mut prompt, &[]);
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
pub fn situation(snapshot: &Snapshot, own_branch: Option<&str>, has_pod: bool) -> String {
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
        if has_pod {
            text += POD_RULES;
        } else if own_branch.is_some() {
            text += WORKTREE_RULES;
        } else if head.is_some() {
            text += SHARED_CHECKOUT_RULES;
        }
    }
    secrets::mask(&text).into_owned()
}
