//! The tools with which a run goes on working with its children.

use brood_protocol::api::{RunId, RunState, StopReason};
use brood_protocol::{ToolOutput, ToolSpec};
use serde::Deserialize;

use super::{Guard, Refusal, parse, report};
use crate::runs::{RunHandle, find};

pub const ACTIONS: [Action; 3] = [Action::Result, Action::Steer, Action::Stop];

#[derive(Clone, Copy)]
pub enum Action {
    Result,
    Steer,
    Stop,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    run_id: RunId,
    wait: Option<bool>,
    message: Option<String>,
}

impl Action {
    pub fn spec(self) -> ToolSpec {
        let (name, description, more, required) = match self {
            Self::Result => (
                "agent_result",
                "Gives a subagent's result, or says how far it is.",
                r#","wait":{"type":"boolean","description":"Wait until it has ended. Default true."}"#,
                "",
            ),
            Self::Steer => (
                "agent_steer",
                "Sends a running subagent a message, which it reads at its next turn.",
                r#","message":{"type":"string"}"#,
                r#","message""#,
            ),
            Self::Stop => ("agent_stop", "Stops a subagent, and gives what it had so far.", "", ""),
        };
        let properties = format!(r#"{{"run_id":{{"type":"string"}}{more}}}"#);
        let schema = format!(
            r#"{{"type":"object","properties":{properties},"required":["run_id"{required}]}}"#
        );
        ToolSpec { name: name.into(), description: description.into(), schema }
    }

    pub(super) async fn call(self, guard: &Guard, arguments: &str) -> Result<ToolOutput, Refusal> {
        let Arguments { run_id, wait, message } = parse(arguments)?;
        let (parent, supervisor) = (&guard.run, &guard.run.session.supervisor);
        let found = find(supervisor, &run_id)
            .await
            .ok()
            .filter(|run| run.parent_run_id.as_ref() == Some(&parent.id));
        let record = found.ok_or_else(|| format!("You started no subagent {run_id}."))?;
        let live = supervisor.live_run(&run_id).or_else(|| parent.inbox.expected(&run_id));
        match (self, live) {
            (Self::Steer, Some(child)) => {
                child.steer(message.unwrap_or_default()).await.map_err(|error| error.message)?;
                Ok(ToolOutput::text("It will read this at its next turn."))
            }
            (Self::Steer, None) => Err(format!(
                "{run_id} is not running, so the message is undelivered. `agent` can resume it."
            )),
            (Self::Result, Some(child))
                if wait == Some(false) && record.state != RunState::Ended =>
            {
                let waiting_for = child.waits.describe().unwrap_or_else(|| "its start".into());
                let turns = record.usage.own.requests;
                Ok(ToolOutput::text(format!(
                    "It has not ended. It has taken {turns} turns, and waits for {waiting_for}."
                )))
            }
            (Self::Result, Some(child)) => Ok(guard.await_child(&child).await),
            (Self::Stop, Some(child)) => {
                child.stop(StopReason::Cancelled);
                Ok(ToolOutput { is_error: false, ..guard.await_child(&child).await })
            }
            (Self::Result | Self::Stop, None) => Ok(report::output(&record)),
        }
    }
}

impl Guard {
    /// Takes a child's result as a call's output, so that it does not also come as a message.
    pub(super) async fn await_child(&self, child: &RunHandle) -> ToolOutput {
        let result = self.idle("a child", child.ended()).await;
        self.run.inbox.claim(child);
        report::output(result)
    }
}
