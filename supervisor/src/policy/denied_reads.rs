//! Refuses a command that plainly prints a file which a deny rule covers, and keeps such a file's
//! lines out of what a search printed.
//!
//! The kernel cannot close such a file without namespaces, nor one that git tracks. This stops an
//! accident there, and not a model that tries.

use std::collections::BTreeSet;

use brood_child_host::common::{PathPatterns, Reach};
use brood_protocol::ToolCall;
use brood_protocol::snapshot::Confinement;
use serde_json::Value;

use super::command_line;

#[rustfmt::skip]
const PRINTERS: &[&str] = &[
    "awk", "base64", "bat", "cat", "cut", "diff", "egrep", "grep", "head", "hexdump", "jq", "less",
    "more", "nl", "od", "rg", "sed", "sort", "strings", "tac", "tail", "xxd", "yq",
];

/// The error is in words for the model.
pub fn check(confinement: &Confinement, call: &ToolCall) -> Result<(), String> {
    if call.name != "bash" || confinement.unreadable.is_empty() {
        return Ok(());
    }
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let denied = PathPatterns::widely(&confinement.unreadable);
    for command in arguments["command"].as_str().unwrap_or_default().split([';', '&', '|', '\n']) {
        let mut words = command_line::loose_words(command);
        if words.next().is_some_and(|program| PRINTERS.contains(&program))
            && let Some(path) = words.find(|word| is_denied(confinement, &denied, word))
        {
            return Err(format!(
                "Nothing was run. Your role, or the user's settings, never allows reading {path}."
            ));
        }
    }
    Ok(())
}

/// Takes out the lines that begin with a denied file's path, as those of `grep -r` do.
pub fn withhold(confinement: &Confinement, printed: &mut String) {
    if confinement.unreadable.is_empty() {
        return;
    }
    let denied = PathPatterns::widely(&confinement.unreadable);
    let starts: BTreeSet<_> =
        printed.lines().filter_map(|it| Some(it.split_once(':')?.0)).collect();
    let files: Vec<_> =
        starts.into_iter().filter(|it| is_denied(confinement, &denied, it)).collect();
    if files.is_empty() {
        return;
    }
    // A line of context has `-` where a match has `:`.
    let is_withheld = |line: &str| {
        let mut ends = line.match_indices([':', '-']);
        ends.any(|(end, _)| files.binary_search(&&line[..end]).is_ok())
    };
    let kept: String = printed.split_inclusive('\n').filter(|line| !is_withheld(line)).collect();
    *printed = format!("[Lines of files that you may not read are left out.]\n{kept}");
}

fn is_denied(confinement: &Confinement, denied: &PathPatterns, path: &str) -> bool {
    let real = Reach(confinement).resolve(path.as_ref()).ok().filter(|it| it.is_file());
    real.is_some_and(|it| denied.cover(it.strip_prefix(&confinement.workspace).unwrap_or(&it)))
}
