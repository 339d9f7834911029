//! A run's progress on stderr: a line for what happens, and on a terminal the live tree below.

use std::collections::{HashMap, HashSet};
use std::io::{self, IsTerminal};
use std::time::Duration;

use brood_protocol::api::{
    Actor, ErrorCode, Event, EventKind, Node, Phase, Run, RunId, RunStatus, Worktree,
};
use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{text, tree};

const PRINTED_LINES: usize = 5;

pub struct Progress {
    /// The lines at the bottom that are redrawn in place.
    live: Option<ProgressBar>,
    /// How each live run's lines begin.
    labels: HashMap<RunId, String>,
    /// While a question is shown, the lines that would push it off the screen.
    held: Option<Vec<String>>,
    /// The live workflows, each with what has been said of its agents.
    workflows: HashMap<RunId, HashSet<String>>,
    /// The lines that are redrawn, and below them the one that a person types in.
    menu: Vec<String>,
    prompt: Option<String>,
}

impl Progress {
    pub fn has_terminal() -> bool {
        io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
    }

    pub fn new(may_redraw: bool) -> Self {
        let is_live = may_redraw && Self::has_terminal();
        let live = is_live.then(|| {
            let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
            // Without indicatif's own rate limit, which would drop the frame after a key.
            let target = ProgressDrawTarget::term_like(Box::new(Term::buffered_stderr()));
            ProgressBar::with_draw_target(None, target).with_style(style)
        });
        Self {
            live,
            labels: HashMap::new(),
            held: None,
            workflows: HashMap::new(),
            menu: Vec::new(),
            prompt: None,
        }
    }

    pub fn is_live(&self) -> bool {
        self.live.is_some()
    }

    pub fn note(&mut self, event: &Event) {
        let Some(line) = self.line(event) else { return };
        match &mut self.held {
            Some(held) => held.push(line),
            None => self.say(line),
        }
    }

    /// An event in words, if it is worth a line.
    pub fn line(&mut self, event: &Event) -> Option<String> {
        let id = event.run_id.as_ref()?;
        if let Some(said) = event.parent_run_id.as_ref().and_then(|it| self.workflows.get_mut(it)) {
            // Its workflow tells of an agent's end, and what a thousand agents meet is said once.
            let is_news = match &event.kind {
                EventKind::Notice { text, .. } | EventKind::ModelRetry { reason: text, .. } => {
                    said.insert(text.replace(|it: char| it.is_ascii_digit(), ""))
                }
                EventKind::RunEnded { result } => {
                    result.worktree.as_ref().is_some_and(Worktree::may_have_work)
                }
                EventKind::RunCreated { .. } | EventKind::ToolStarted { .. } => false,
                _ => true,
            };
            if !is_news {
                return None;
            }
        }
        let what = match &event.kind {
            EventKind::RunCreated { run, resumed } => {
                let indent = "  ".repeat(usize::from(run.depth.saturating_sub(1)));
                self.labels.insert(id.clone(), format!("{indent}{} {id}", text::line(&run.role)));
                if run.is_workflow() {
                    self.workflows.insert(id.clone(), HashSet::new());
                }
                let verb = if *resumed { "resumes" } else { "starts" };
                format!(
                    "{verb} on {}: {}",
                    text::runs_on(&run.runner, &run.cluster, &tree::model(&run.choice)),
                    text::brief(&run.description, 60)
                )
            }
            // The live tree shows these in its own way.
            EventKind::ToolStarted { tool, arguments, .. } if !self.is_live() => {
                format!("{} {}", text::brief(tool, 64), text::brief(arguments, 100))
            }
            EventKind::ModelRetry { delay_ms: 0, reason, .. } => format!("asks again: {reason}"),
            EventKind::ModelRetry { delay_ms, reason, .. } => {
                format!("retries in {}: {reason}", text::age(Duration::from_millis(*delay_ms)))
            }
            EventKind::ModelChanged(choice) => format!("goes on with {}", tree::model(choice)),
            EventKind::ApprovalResolved { approval_id, resolution } => {
                format!("{approval_id} is {}", text::name(resolution))
            }
            EventKind::McpDecision { server, tool: Some(tool), allowed: false, reason, .. } => {
                format!("is denied {tool} of the MCP server {server}: {reason}")
            }
            EventKind::NetworkDecision { host, allowed: false, reason } => {
                format!("is refused {host}: {reason}")
            }
            EventKind::Compacted {} => "has compacted its conversation".into(),
            EventKind::Notice { text, .. } => format!("notice: {text}"),
            EventKind::WorkflowPhase { title } if !self.is_live() => format!("phase: {title}"),
            EventKind::WorkflowLog { text } => format!("log: {text}"),
            EventKind::WorkflowStep(step)
                if step.error.is_some() || !(self.is_live() || step.reused) =>
            {
                let run =
                    step.agent_run_id.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
                let end =
                    step.error.as_ref().map_or("is done".into(), |it| format!("failed: {it}"));
                format!("agent \"{}\"{run} {end}", text::brief(&step.label, 60))
            }
            EventKind::RunEnded { result } => ending(result),
            _ => return None,
        };
        let line = format!(
            "{} {}",
            self.labels.get(id).map_or(id.as_str(), String::as_str),
            text::line(&what)
        );
        if matches!(event.kind, EventKind::RunEnded { .. }) {
            self.labels.remove(id);
            self.workflows.remove(id);
        }
        Some(line)
    }

    /// Writes lines that stay, above those that are redrawn.
    pub fn say(&self, lines: String) {
        self.aside(|| text::tell(lines));
    }

    /// Takes the lines that are redrawn away while `write` writes to the terminal.
    pub fn aside<T>(&self, write: impl FnOnce() -> T) -> T {
        match &self.live {
            Some(live) => live.suspend(write),
            None => write(),
        }
    }

    /// Redraws the runs of this supervisor, and the last lines that a command has `printed`.
    pub fn show_tree(&mut self, supervisor: &Node, printed: &str) {
        if self.held.is_none() {
            let sessions = supervisor
                .children
                .iter()
                .filter(|node| matches!(node.actor, Actor::Session { .. }));
            let phases = supervisor.runs().into_iter().flat_map(|run| tree::phases(&run.phases));
            let runs = sessions
                .flat_map(|it| &it.children)
                .flat_map(|run| tree::draw(run, tree::in_brief));
            let mut last: Vec<_> = printed.lines().rev().take(PRINTED_LINES).collect();
            last.reverse();
            let printed =
                last.iter().map(|line| format!("  │ {}", text::line(&line.replace('\t', " "))));
            self.show_menu(phases.chain(runs).chain(printed).collect());
        }
    }

    pub fn show_question(&mut self, question: String) {
        self.say(format!("\n{question}"));
        self.held = Some(Vec::new());
    }

    pub fn show_menu(&mut self, mut lines: Vec<String>) {
        let room = usize::from(Term::stderr().size().0 / 2).max(1);
        if lines.len() > room + 1 {
            let more = lines.drain(room..).len();
            lines.push(format!("… and {more} more"));
        }
        self.menu = lines;
        self.redraw();
    }

    pub fn show_prompt(&mut self, prompt: Option<String>) {
        if self.prompt != prompt {
            self.prompt = prompt;
            self.redraw();
        }
    }

    fn redraw(&self) {
        let columns = Term::stderr().size().1;
        let fitted: Vec<_> = self
            .menu
            .iter()
            .chain(&self.prompt)
            .map(|line| console::truncate_str(line, usize::from(columns), "…"))
            .collect();
        if let Some(live) = &self.live {
            live.set_message(fitted.join("\n"));
        }
    }

    pub fn end_question(&mut self) {
        self.show_menu(Vec::new());
        self.held.take().into_iter().flatten().for_each(|line| self.say(line));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.end_question();
        if let Some(live) = &self.live {
            live.finish_and_clear();
        }
    }
}

/// How a run ended, with what it spent.
pub fn ending(result: &Run) -> String {
    let took = Duration::from_millis(
        result.ended_at.unwrap_or(0).saturating_sub(result.resumed_at.unwrap_or(result.created_at)),
    );
    let (status, spend) = (text::name(result.status), text::spend(&result.usage.tree));
    let mut summary = format!("{status} in {}, {spend}", text::age(took));
    let code = result.error.as_ref().map(|error| error.code);
    // That error has the count already.
    if !result.phases.is_empty() && code != Some(ErrorCode::AgentsFailed) {
        summary = format!("{summary}, agents: {}", Phase::total(&result.phases));
    }
    if result.status != Some(RunStatus::Completed) {
        summary = format!("{summary}: {}", result.ending());
    }
    if !result.undelivered_steers.is_empty() {
        summary = format!("{summary}; undelivered: {:?}", result.undelivered_steers);
    }
    if result.is_cut_short() {
        let id = &result.run_id;
        let next = match code {
            Some(ErrorCode::ScriptFailed) => {
                format!("Once it is mended, run it with `--reuse {id}`")
            }
            _ => format!("To go on, run `brood resume {id}`"),
        };
        summary = format!("{}. {next}", summary.trim_end_matches('.'));
    }
    result.worktree.iter().fold(summary, |summary, worktree| format!("{summary}. {worktree}"))
}
