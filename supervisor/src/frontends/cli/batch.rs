//! `brood batch`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use brood_protocol::api::{
    self, AgentStep, Error, ErrorCode, Event, EventKind, RunGet, RunId, RunStatus, WorkflowStart,
};
use brood_protocol::client::Client;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::embedded::{Local, supervise};
use super::follow::{Output, exit_for};
use super::input::read_prompt;
use super::progress::Progress;
use super::workflow::AgentFlags;
use super::{CommandResult, text};
use crate::base::places::Places;
use crate::config::Flags;
use crate::root::Purpose;

/// Run one agent for each line of stdin, and print each result as a line of JSON, in order
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  brood batch 'Translate into French: {}' < lines.txt\n  git ls-files '*.rs' | brood batch --role explore -j 8 'Summarize {}'"
)]
pub struct Batch {
    /// The prompt. A line replaces each `{}`, or follows it if there is none
    template: String,
    #[command(flatten)]
    agents: AgentFlags,
    #[command(flatten)]
    flags: Flags,
}

impl Batch {
    pub fn execute(self, places: Places) -> CommandResult {
        let Self { template, agents, flags } = self;
        if io::stdin().is_terminal() {
            text::tell("brood: type one item on each line, and then Ctrl-D");
        }
        let input = read_prompt("-".into())?;
        let items = input.lines().filter(|it| !it.trim().is_empty()).map(Into::into).collect();
        let order = WorkflowStart {
            batch: Some(api::Batch { template, items }),
            ..WorkflowStart::default()
        };
        supervise(places, Purpose::Serve { socket: None, flags }, async move |mut local: Local| {
            let run = agents.start(&local, Output::default(), order).await?;
            follow(&mut local, &run).await
        })
    }
}

/// Prints each item's result as soon as those before it are printed.
pub async fn follow(local: &mut Local, batch: &RunId) -> CommandResult {
    let lines = Lines::default();
    let note = async |_: &Client, event: &Event| {
        if let EventKind::WorkflowStep(step) = &event.kind
            && event.run_id.as_ref() == Some(batch)
        {
            lines.unprinted.borrow_mut().insert(step.number, step.clone());
            lines.news.notify_one();
        }
    };
    let print = async |client: &Client, progress: &RefCell<Progress>| loop {
        lines.news.notified().await;
        while lines.unprinted.borrow().contains_key(&lines.next.get()) {
            let print = |line: &Value| progress.borrow().aside(|| text::print_json(line));
            if let Err(error) = lines.print_first(client, print).await {
                return error;
            }
        }
    };
    let result = Output::default().follow_beside(local, batch, note, print).await?;
    // A batch that was stopped has gaps, which its resume fills.
    while !lines.unprinted.borrow().is_empty() {
        lines.print_first(&local.client, text::print_json).await?;
    }
    Ok(exit_for(&result))
}

#[derive(Default)]
struct Lines {
    unprinted: RefCell<BTreeMap<u32, AgentStep>>,
    next: Cell<u32>,
    news: Notify,
}

impl Lines {
    /// It is safe to cancel.
    async fn print_first(
        &self,
        client: &Client,
        print: impl FnOnce(&Value) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(step) = self.unprinted.borrow().values().next().cloned() else { return Ok(()) };
        let mut line = match step.agent_run_id {
            Some(run_id) => match client.call(RunGet { run_id }).await {
                // It was reused from a batch that has since been pruned.
                Err(error) if error.code == ErrorCode::UnknownRun => json!({ "error": error }),
                result => json!(result?),
            },
            None => json!({ "status": RunStatus::Failed, "error": step.error }),
        };
        if let Some(fields) = line.as_object_mut() {
            fields.shift_insert(0, "item".into(), step.label.into());
        }
        print(&line)?;
        self.unprinted.borrow_mut().remove(&step.number);
        self.next.set(step.number + 1);
        Ok(())
    }
}
