//! `brood logs`.

use brood_protocol::Content;
use brood_protocol::api::{BlockKind, Entry, EntryKind, RunGet, RunId, RunTranscript};

use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, progress, text, tree};
use crate::base::places::Places;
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
        supervise(places, Purpose::Query, async move |Local { client, .. }| {
            let run_id = RunId::from(self.run);
            let run = client.call(RunGet { run_id: run_id.clone() }).await?;
            if !self.json {
                let parent = run
                    .parent_run_id
                    .as_ref()
                    .map(|id| format!(", child of {id}"))
                    .unwrap_or_default();
                text::print(text::line(&format!("{run_id}: {}{parent}", run.role)))?;
            }
            let mut next = Some(None);
            while let Some(cursor) = next {
                let page = client
                    .call(RunTranscript { run_id: run_id.clone(), cursor, limit: None })
                    .await?;
                for entry in &page.entries {
                    if self.json { text::print_json(entry) } else { text::print(show(entry)) }?;
                }
                next = page.next_cursor.map(Some);
            }
            if !self.json {
                let state =
                    run.status.map_or_else(|| text::name(run.state), |_| progress::ending(&run));
                text::print(format!("\n{}", text::line(&state)))?;
            }
            Ok(Exit::Success)
        })
    }
}

/// Only headings start at the margin, so no text can pass for one.
pub fn show(entry: &Entry) -> String {
    let part = |content: &Content| match content {
        Content::Text(text) => text.clone(),
        Content::Image { media_type, .. } => format!("[{media_type}]"),
    };
    let (heading, parts): (String, Vec<String>) = match &entry.kind {
        EntryKind::Model(choice) => (format!("model {}", tree::model(choice)), vec![]),
        EntryKind::User { content } => ("user".into(), content.iter().map(part).collect()),
        EntryKind::Compaction { content, .. } => {
            ("compaction".into(), content.iter().map(part).collect())
        }
        EntryKind::Assistant(reply) => {
            let blocks = reply.blocks.iter().map(|block| match &block.kind {
                BlockKind::Text { text } => text.clone(),
                BlockKind::Reasoning { text } => format!("(thinking) {text}"),
                BlockKind::ToolCall(call) => format!("→ {} {}", call.name, call.arguments),
            });
            ("assistant".into(), blocks.collect())
        }
        EntryKind::ToolResult { tool, output, .. } => {
            let kind = if output.is_error { "error" } else { "result" };
            (format!("{tool} {kind}"), output.content.iter().map(part).collect())
        }
    };
    let body: String =
        text::lines(&parts.join("\n")).lines().map(|line| format!("\n    {line}")).collect();
    let fork = entry.parent_id.filter(|parent| parent + 1 != entry.id);
    let fork = fork.map(|parent| format!("(branches after #{parent}) ")).unwrap_or_default();
    format!("\n#{} {fork}{}{body}", entry.id, text::line(&heading))
}
