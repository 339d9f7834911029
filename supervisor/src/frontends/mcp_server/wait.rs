//! Waits for a run on a client's behalf, but never in silence and never past the client's patience.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::ToolOutput;
use brood_protocol::api::{AgentCall, AgentCalled, Approval, Error, RunCancel, RunId};
use serde_json::{Map, Value, json};
use tokio::time::{sleep, timeout};

use super::Server;
use super::activity::{Stage, Tree};
use super::person::Person;
use crate::frontends::cli::approve;

/// A client that restarts its timeout on progress hears this often, even from a silent run.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// How long before a request expires its form is taken for abandoned.
const ABANDONED_MARGIN_MS: u64 = 1000;

#[derive(Clone)]
pub struct Wait {
    pub server: Arc<Server>,
    pub run: RunId,
    pub tree: Tree,
    pub person: Person,
}

pub enum Waited {
    Output(ToolOutput),
    /// Only for [`Person::ByRetry`].
    Questions(Vec<Approval>),
    TooLong,
    Cancelled,
}

impl Wait {
    pub async fn until<Told: Future<Output = ()>>(
        &self,
        patience: Duration,
        cancelled: impl Future<Output = ()>,
        mut tell: impl FnMut(String) -> Told,
    ) -> Result<Waited, Error> {
        let mut result =
            pin!(self.server.call("agent_result", json!({ "run_id": self.run }), None));
        let (mut too_long, mut cancelled) = (pin!(sleep(patience)), pin!(cancelled));
        let (mut activity, mut told) = (self.tree.subscribe(), String::new());
        activity.mark_changed();
        loop {
            let is_due = tokio::select! {
                biased;
                () = &mut cancelled => return self.cancel().await,
                () = self.server.hung_up.cancelled() => return Ok(Waited::Cancelled),
                called = &mut result => return Ok(Waited::Output(called?.output.unwrap_or_default())),
                () = &mut too_long => return Ok(Waited::TooLong),
                _ = activity.changed() => false,
                () = sleep(HEARTBEAT) => true,
            };
            if let Some(waited) = self.put_requests() {
                return Ok(waited);
            }
            let latest = activity.borrow().latest.clone();
            if is_due || latest != told {
                told.clone_from(&latest);
                tell(latest).await;
            }
        }
    }

    /// What the model is told of a run that goes on without its call.
    pub fn unfinished(&self) -> ToolOutput {
        let run = &self.run;
        let next = format!("call agent_result with run_id {run} to go on waiting");
        match requests_note(&self.tree) {
            Some(note) => ToolOutput::error(format!("{run} has not ended. {note}\n\nThen {next}.")),
            None => ToolOutput::text(format!(
                "{run} is still running. Do not start it again: {next}, or agent_stop to stop it."
            )),
        }
    }

    /// A client that gives up while it shows a form has no call in flight to cancel. The request
    /// would expire as a denial, and the run would go on unattended.
    pub fn cancel_if_abandoned(self, approval: &Approval) {
        let left = approval.expires_at.saturating_sub(crate::base::now() + ABANDONED_MARGIN_MS);
        let (id, mut activity) = (approval.approval_id.clone(), self.tree.subscribe());
        tokio::spawn(async move {
            let replied =
                activity.wait_for(|it| it.at(Stage::New).iter().all(|it| it.approval_id != id));
            if timeout(Duration::from_millis(left), replied).await.is_err() {
                self.cancel().await.ok();
            }
        });
    }

    fn put_requests(&self) -> Option<Waited> {
        let at = |stage| self.tree.borrow().at(stage);
        let (new, mut untold) = (at(Stage::New), at(Stage::Dismissed));
        match &self.person {
            Person::Unreachable => untold.extend(new),
            Person::ByRetry if new.is_empty() => {}
            Person::ByRetry => return Some(Waited::Questions(new)),
            Person::Directly(line) => {
                new.into_iter().for_each(|it| self.server.put(line.clone(), self.tree.clone(), it))
            }
        }
        for approval in &untold {
            self.tree.send_modify(|it| it.advance(&approval.approval_id, Stage::Put));
        }
        (!untold.is_empty()).then(|| Waited::Output(self.unfinished()))
    }

    async fn cancel(&self) -> Result<Waited, Error> {
        if self.tree.borrow().is_foreground {
            self.server.client.call(RunCancel { run_id: self.run.clone() }).await?;
        }
        Ok(Waited::Cancelled)
    }
}

/// What a tree waits for a person to answer, and how they can.
pub fn requests_note(tree: &Tree) -> Option<String> {
    let requests: Vec<_> =
        tree.borrow().requests.iter().map(|it| approve::with_instructions(&it.approval)).collect();
    (!requests.is_empty()).then(|| {
        format!(
            "It waits for the user. Show them this, and do not answer for them:\n\n{}",
            requests.join("\n\n")
        )
    })
}

impl Server {
    /// `meta` is that of the client's request, which may name the span that made it.
    pub(super) async fn call(
        &self,
        name: &str,
        arguments: Value,
        meta: Option<&Map<String, Value>>,
    ) -> Result<AgentCalled, Error> {
        let given = |key| Some(meta?.get(key)?.as_str()?.to_owned());
        let (traceparent, tracestate) = (given("traceparent"), given("tracestate"));
        let (session_id, name) = (self.session.clone(), name.into());
        self.client.call(AgentCall { session_id, name, arguments, traceparent, tracestate }).await
    }
}
