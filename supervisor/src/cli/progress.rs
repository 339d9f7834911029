//! A run's progress on stderr: a line for what happens, and on a terminal the live tree below.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::time::Duration;

use brood_protocol::api::{Actor, Event, EventKind, Node, Run, RunId, RunStatus};
use console::Term;
use indicatif::{ProgressBar, ProgressStyle};

use super::{text, tree};

pub struct Progress {
    live_tree: Option<ProgressBar>,
    /// How each live run's lines begin.
    labels: HashMap<RunId, String>,
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
        let bar = io::stderr().is_terminal().then(|| ProgressBar::no_length().with_style(style));
        Self { live_tree: bar.filter(|bar| !bar.is_hidden()), labels: HashMap::new() }
    }

    pub fn is_live(&self) -> bool {
        self.live_tree.is_some()
    }

    pub fn note(&mut self, event: &Event) {
        let Some(id) = &event.run_id else { return };
        let what = match &event.kind {
            EventKind::RunCreated { run } => {
                let indent = "  ".repeat(usize::from(run.depth.saturating_sub(1)));
                self.labels.insert(id.clone(), format!("{indent}{} {id}", text::line(&run.role)));
                format!(
                    "starts on {}: {}",
                    tree::model(&run.choice),
                    text::brief(&run.description, 60)
                )
            }
            // The live tree shows these in its own way.
            EventKind::ToolStarted { tool, arguments, .. } if !self.is_live() => {
                format!("{} {}", text::brief(tool, 64), text::brief(arguments, 100))
            }
            EventKind::ModelRetry { delay_ms, reason, .. } => {
                format!("retries in {}: {reason}", text::age(Duration::from_millis(*delay_ms)))
            }
            EventKind::Notice { text } => format!("notice: {text}"),
            EventKind::RunEnded { result } => ending(result),
            _ => return,
        };
        let line = format!(
            "{} {}",
            self.labels.get(id).map_or(id.as_str(), String::as_str),
            text::line(&what)
        );
        self.aside(|| text::tell(line));
    }

    /// Redraws the runs of this supervisor.
    pub fn draw(&self, supervisor: &Node) {
        let Some(bar) = &self.live_tree else { return };
        let (rows, columns) = Term::stderr().size();
        let sessions =
            supervisor.children.iter().filter(|node| matches!(node.actor, Actor::Session { .. }));
        let mut lines: Vec<_> = sessions
            .flat_map(|it| &it.children)
            .flat_map(|run| tree::draw(run, tree::in_brief))
            .collect();
        let room = usize::from(rows / 2).max(1);
        if lines.len() > room + 1 {
            let more = lines.drain(room..).len();
            lines.push(format!("… and {more} more"));
        }
        let fitted =
            lines.iter().map(|line| console::truncate_str(line, usize::from(columns), "…"));
        bar.set_message(fitted.collect::<Vec<_>>().join("\n"));
    }

    /// Does `work` with the live tree off the screen.
    pub fn aside<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.live_tree {
            Some(bar) => bar.suspend(work),
            None => work(),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.live_tree.iter().for_each(ProgressBar::finish_and_clear);
    }
}

/// How a run ended, with what it spent.
pub fn ending(result: &Run) -> String {
    let took =
        Duration::from_millis(result.ended_at.unwrap_or(0).saturating_sub(result.created_at));
    let (status, spend) = (text::name(result.status), text::spend(&result.usage.tree));
    let summary = format!("{status} in {}, {spend}", text::age(took));
    if result.status == Some(RunStatus::Completed) {
        summary
    } else {
        format!("{summary}: {}", result.ending())
    }
}
