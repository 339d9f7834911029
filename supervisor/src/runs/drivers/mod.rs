//! What drives a run: it says which process to start, and then talks to it until the work is over.
//!
//! All else is the same for every run: its lifecycle, slot, budget, approvals, events and storage.

mod acp;
mod call_events;
mod link;
mod model_progress;
mod native;
mod workflow;

use std::fmt::Display;
use std::sync::Arc;

use async_trait::async_trait;
use brood_protocol::api::{Entry, Error, ErrorCode};
use brood_protocol::keeper::Orders;
use brood_protocol::link::CallNumber;

use self::acp::AcpDriver;
#[cfg(any(test, feature = "fuzz"))]
pub use self::acp::fuzz::acp_updates;
use self::native::NativeDriver;
pub use self::native::drop_compacted;
pub use self::workflow::WarmUps;
use self::workflow::WorkflowDriver;
use super::life::outcome::Outcome;
use super::{RunHandle, pod};
use crate::launcher::Stream;

/// One driver lasts through all the processes of a run, and so through its restarts.
#[async_trait]
pub trait Driver: Send {
    /// What a keeper is to start.
    fn orders(&mut self) -> Result<Orders, Error>;

    /// Talks until the run's work is over. It must send the run's actor `Ready` before that work
    /// begins, and be safe to drop at any point.
    async fn drive(&mut self, link: &mut dyn Stream) -> Ending;

    /// Adds what only the driver knows of why its process ended.
    fn explain(&mut self, outcome: Outcome) -> Outcome {
        outcome
    }

    /// Stores what was cut short, once the process is to be stopped.
    fn wrap_up(&mut self);

    /// Whether the run has its final answer.
    fn is_answered(&self) -> bool;
}

/// The driver of a run whose transcript so far is `entries`.
pub fn for_run(run: &Arc<RunHandle>, entries: Vec<Entry>) -> Box<dyn Driver> {
    match (&run.spec.workflow, &run.spec.runner) {
        (Some(workflow), _) => Box::new(WorkflowDriver::new(Arc::clone(run), Arc::clone(workflow))),
        (None, Some(runner)) => Box::new(AcpDriver::new(Arc::clone(run), runner.clone(), entries)),
        (None, None) => Box::new(NativeDriver::new(Arc::clone(run), entries)),
    }
}

/// A call's changes leave its Pod before its result is stored, so no stored result can be lost.
async fn fetch_work(run: &RunHandle, after: Option<CallNumber>) -> Result<(), Ending> {
    let Some(files) = pod::files_of_writer(run) else { return Ok(()) };
    match Arc::clone(&files).fetch(after).await {
        Ok(_) => Ok(()),
        Err(_) if files.is_lost().await => Err(Ending::LinkClosed),
        Err(error) => {
            let message = format!("the work of its last call did not come back: {error}");
            Err(Ending::Outcome(error.code.with(message).into()))
        }
    }
}

pub enum Ending {
    Outcome(Outcome),
    /// The process's keeper knows why.
    LinkClosed,
}

impl Ending {
    /// The process broke the link's rules.
    pub fn breach(what: impl Display) -> Self {
        Self::Outcome(
            ErrorCode::ChildFailed.with(format!("its process broke the link: {what}")).into(),
        )
    }
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        Self::Outcome(outcome)
    }
}
