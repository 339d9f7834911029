//! Refuses a command that plainly prints a file which a deny rule covers.
//!
//! The kernel cannot close such a file without namespaces, nor one that git tracks. This stops an
//! accident there, and not a model that tries.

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
    let is_denied = |word: &&str| {
        let real = Reach(confinement).resolve(word.as_ref()).ok().filter(|it| it.is_file());
        real.is_some_and(|it| denied.cover(it.strip_prefix(&confinement.workspace).unwrap_or(&it)))
    };
    for command in arguments["command"].as_str().unwrap_or_default().split([';', '&', '|', '\n']) {
        let mut words = command_line::loose_words(command);
        if words.next().is_some_and(|program| PRINTERS.contains(&program))
            && let Some(path) = words.find(is_denied)
        {
            return Err(format!(
                "Nothing was run. Your role, or the user's settings, never allows reading {path}."
            ));
        }
    }
    Ok(())
}
