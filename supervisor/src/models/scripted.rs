//! The `scripted` provider, which plays turns from a file.
//!
//! It keeps no state. The conversation says which script and which turn is next, so runs can go in
//! parallel, and be resumed by another supervisor.

use std::path::Path;

use brood_protocol::Content;
use brood_protocol::api::{Entry, EntryKind, Error, ErrorCode};
use serde::Deserialize;
use serde_json::Value;

use super::draft::Draft;
use super::endpoint::Endpoint;
use super::failure::Failure;
use super::{Finish, TurnRequest};
use crate::config::{Script, ScriptedTurn};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// The first that matches a run plays.
pub struct Scripts(Vec<Script>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    scripts: Vec<Script>,
    /// For a run that no script matches.
    turns: Vec<ScriptedTurn>,
}

impl Scripts {
    pub fn load(Endpoint { name, config, .. }: &Endpoint) -> Result<Self, Error> {
        let invalid = |problem| {
            ErrorCode::InvalidConfig.with(format!("`providers.{name}.script`: {problem}"))
        };
        let inline = File { scripts: config.scripts.to_vec(), turns: config.turns.to_vec() };
        let file = match &config.script {
            Some(path) => read(path).map_err(|it| invalid(format!("{}: {it}", path.display())))?,
            None => File::default(),
        };
        let mut scripts = inline.scripts;
        scripts.extend(file.scripts);
        let fallbacks = [inline.turns, file.turns].into_iter().filter(|turns| !turns.is_empty());
        scripts.extend(fallbacks.map(|turns| Script { matching: String::new(), turns }));
        if scripts.is_empty() {
            return Err(invalid("there is nothing to play; name a file with `turns` in it".into()));
        }
        Ok(Self(scripts))
    }

    pub async fn play(
        &self,
        request: &TurnRequest<'_>,
        draft: &mut Draft<'_>,
    ) -> Result<Finish, Failure> {
        let entries = request.entries;
        let prompt = first_prompt(entries);
        let script = self.0.iter().find(|script| prompt.contains(&script.matching));
        let script =
            script.ok_or_else(|| Failure::fatal("no script matches this run's first prompt"))?;
        let played = entries.iter().filter(|it| matches!(it.kind, EntryKind::Assistant(_))).count();
        let turn = script.turns.get(played).ok_or_else(|| {
            Failure::fatal(format!("the script has no turn {}; add one", played + 1))
        })?;

        draft.begin(request.system.len() + entries.iter().map(text_bytes).sum::<usize>());
        match turn.delay {
            Some(delay) => tokio::time::sleep(delay).await,
            None => tokio::task::yield_now().await,
        }
        if !turn.thinking.is_empty() {
            let slot = draft.open_reasoning();
            draft.append(slot, &turn.thinking);
        }
        if !turn.text.is_empty() {
            let slot = draft.open_text();
            draft.append(slot, &quote(&turn.text, &prompt, &last_results(entries)));
        }
        for call in turn.calls.iter().filter(|_| request.may_call_tools) {
            let slot = draft.open_call("", &call.name);
            match &call.arguments {
                Some(Value::String(text)) => draft.append(slot, text),
                Some(arguments) => draft.append(slot, &arguments.to_string()),
                None => {}
            }
        }
        draft.check_size()?;
        if turn.hang {
            std::future::pending::<()>().await;
        }
        turn.fail.as_ref().map_or(Ok(Finish::Done), |message| Err(Failure::fatal(message)))
    }
}

fn read(path: &Path) -> Result<File, Box<dyn std::error::Error>> {
    // Opening a pipe would hold up the whole supervisor.
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(format!("this is not a file of at most {} MiB", MAX_FILE_BYTES >> 20).into());
    }
    let text = std::fs::read_to_string(path)?;
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}

fn first_prompt(entries: &[Entry]) -> String {
    let content = entries.iter().find_map(|entry| match &entry.kind {
        EntryKind::User { content } => Some(content),
        _ => None,
    });
    content.into_iter().flatten().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
}

/// The results of the last reply's calls.
fn last_results(entries: &[Entry]) -> Vec<String> {
    let reply = entries.iter().rposition(|entry| matches!(entry.kind, EntryKind::Assistant(_)));
    let results = entries[reply.unwrap_or(0)..].iter().filter_map(|entry| match &entry.kind {
        EntryKind::ToolResult { output, .. } => Some(output.to_text()),
        _ => None,
    });
    results.collect()
}

fn text_bytes(entry: &Entry) -> usize {
    match &entry.kind {
        EntryKind::Assistant(reply) => reply.text().len(),
        other => other.content().iter().filter_map(Content::as_text).map(str::len).sum(),
    }
}

/// Fills in `text` in one pass, so that braces in what is quoted stay as they are.
fn quote(text: &str, prompt: &str, results: &[String]) -> String {
    let lookup = |name: &str| match name {
        "prompt" => Some(prompt.to_owned()),
        "results" => Some(results.join("\n")),
        _ => {
            let number: usize = name.strip_prefix("result:")?.parse().ok()?;
            results.get(number.checked_sub(1)?).cloned()
        }
    };
    let mut pieces = text.split("{{");
    let mut quoted = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once("}}").and_then(|(name, rest)| Some((lookup(name)?, rest))) {
            Some((value, rest)) => quoted.extend([&value, rest]),
            None => quoted.extend(["{{", piece]),
        }
    }
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_results_and_leaves_other_braces() {
        let results = ["{{prompt}}".to_owned(), "b".to_owned()];
        let text = "{{prompt}}: {{result:2}} {{results}} {{result:3}} {{";
        assert_eq!(quote(text, "p", &results), "p: b {{prompt}}\nb {{result:3}} {{");
    }
}
