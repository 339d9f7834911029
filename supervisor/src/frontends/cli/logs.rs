//! `brood logs`.

use std::io::{self, IsTerminal};

use brood_protocol::api::{
    BlockKind, Entry, EntryKind, Error, RenderedCall, RunGet, RunPending, RunTranscript,
};
use brood_protocol::{Content, ToolCall};

use super::diff::{self, Colour};
use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, markdown, progress, remote, runs, text, tree};
use crate::base::places::Places;
use crate::base::render;
use crate::root::Purpose;

/// Print a run's transcript
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood logs run_0a1b2c3d4e5f")]
pub struct Logs {
    run: String,
    /// Print each entry as a line of JSON
    #[arg(long)]
    json: bool,
}

impl Logs {
    pub fn execute(self, places: Places) -> CommandResult {
        supervise(places.clone(), Purpose::Query, async move |Local { client, .. }| {
            let run_id = runs::resolve(&client, self.run).await?;
            let run = client.call(RunGet { run_id: run_id.clone() }).await?;
            if !self.json {
                let parent = run
                    .parent_run_id
                    .as_ref()
                    .map(|id| format!(", child of {id}"))
                    .unwrap_or_default();
                let runner: String =
                    run.runner.iter().chain(&run.cluster).map(|it| format!(" on {it}")).collect();
                let project = run.project.as_ref().unwrap_or(&run.cwd).display();
                text::print(text::line(&format!(
                    "{run_id}: {}{runner}{parent}, in {project}",
                    run.role
                )))?;
            }
            let (mut next, mut entries) = (Some(None), Vec::new());
            while let Some(cursor) = next {
                let page = client
                    .call(RunTranscript { run_id: run_id.clone(), cursor, limit: None })
                    .await?;
                match self.json {
                    true => page.entries.iter().try_for_each(text::print_json)?,
                    false => entries.extend(page.entries),
                }
                next = page.next_cursor.map(Some);
            }
            if !self.json {
                print_all(&entries)?;
                if run.status.is_none() {
                    let pending =
                        remote::call_owner(&places, &client, RunPending { run_id }).await?;
                    let printed = pending.commands.into_iter().map(|it| ("output so far", it.text));
                    for (what, text) in printed.chain([("reply so far", pending.text)]) {
                        if !text.is_empty() {
                            text::print(format!("\n{what}{}", indented(&text::lines(&text))))?;
                        }
                    }
                }
                let state =
                    run.status.map_or_else(|| text::name(run.state), |_| progress::ending(&run));
                text::print(format!("\n{}", text::line(&state)))?;
            }
            Ok(Exit::Success)
        })
    }
}

fn print_all(entries: &[Entry]) -> Result<(), Error> {
    let mut model = "";
    for (place, entry) in entries.iter().enumerate() {
        text::print(show(entry, &entries[place..]))?;
        match &entry.kind {
            EntryKind::Model(choice) => model = &choice.model,
            // It was under way when the model was changed.
            EntryKind::Assistant(reply) if reply.model != model => {
                text::print(text::line(&format!("(a reply of {})", reply.model)))?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Only headings start at the margin, so no text can pass for one. The results of its calls are
/// looked for in `later`.
pub fn show(entry: &Entry, later: &[Entry]) -> String {
    let part = |content: &Content| match content {
        Content::Text(words) => text::lines(words),
        Content::Image { media_type, .. } => text::line(&format!("[{media_type}]")),
    };
    let (heading, parts): (String, Vec<String>) = match &entry.kind {
        EntryKind::Model(choice) => (format!("model {}", tree::model(choice)), vec![]),
        EntryKind::User { content } => ("user".into(), content.iter().map(part).collect()),
        EntryKind::Compaction { content, .. } => {
            ("compaction".into(), content.iter().map(part).collect())
        }
        EntryKind::Assistant(reply) => {
            let blocks = reply.blocks.iter().map(|block| match &block.kind {
                BlockKind::Text { text } if io::stdout().is_terminal() => markdown::draw(text),
                BlockKind::Text { text: words } => text::lines(words),
                BlockKind::Reasoning { text: words } => {
                    format!("(thinking) {}", text::lines(words))
                }
                BlockKind::ToolCall(call) => show_call(call, later),
            });
            ("assistant".into(), blocks.collect())
        }
        EntryKind::ToolResult { tool, output, .. } => {
            let kind = if output.is_error { "error" } else { "result" };
            (format!("{tool} {kind}"), output.content.iter().map(part).collect())
        }
    };
    let body = indented(&parts.join("\n"));
    let fork = entry.parent_id.filter(|parent| parent + 1 != entry.id);
    let fork = fork.map(|parent| format!("(branches after #{parent}) ")).unwrap_or_default();
    format!("\n#{} {fork}{}{body}", entry.id, text::line(&heading))
}

fn show_call(ToolCall { id, name, arguments }: &ToolCall, later: &[Entry]) -> String {
    let RenderedCall { diffs, rest } =
        render::call(name, &serde_json::from_str(arguments).unwrap_or_default());
    let shown = match (diffs.is_empty(), rest.is_empty()) {
        (true, _) => arguments.clone(),
        (false, true) => String::new(),
        (false, false) => serde_json::Value::from(rest).to_string(),
    };
    let is_result =
        |it: &&Entry| matches!(&it.kind, EntryKind::ToolResult { call_id, .. } if call_id == id);
    let overwrite = || later.iter().find(is_result)?.overwrite.as_deref();
    let lines = diffs.iter().flat_map(|it| {
        diff::draw(it.is_whole_file.then(overwrite).flatten().unwrap_or(it), Colour::ForStdout)
    });
    let heading = text::lines(format!("→ {name} {shown}").trim_end());
    lines.fold(heading, |all, line| all + "\n  " + &line)
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("\n    {line}")).collect()
}
