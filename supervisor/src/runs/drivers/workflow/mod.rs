//! The driver of a workflow. Its process runs the script, and each thing that the script asks for
//! is a step: most often an agent, which is a child run like any other.
//!
//! A resume runs the script again from its start. [`journal`] has what it was told before, and
//! [`steps`] tells it the same again, in the same order, before anything new.

mod actions;
mod agents;
mod journal;
mod messages;
mod schema;
mod staleness;
mod steps;
mod tally;
mod warm_ups;

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use brood_protocol::api::{Error, ErrorCode, EventKind, StopReason};
use brood_protocol::keeper::{FileHistory, Orders};
use brood_protocol::link::{FromChild, SCRIPT_COMPUTING_TIME, ToChild, VERSION};
use futures_util::SinkExt;
use serde_json::{Value, json};
use tokio::time::timeout;

use self::journal::Journal;
use self::messages::{Loaded, Posted};
use self::steps::Steps;
use self::tally::Tally;
pub use self::warm_ups::WarmUps;
use super::link::{self, Link, receive};
use super::{Driver, Ending};
use crate::base::json::{schemas, shape};
use crate::base::secrets;
use crate::base::service::ask;
use crate::launcher::Stream;
use crate::policy::{WorkflowSpec, confinement};
use crate::resources::Workflow;
use crate::runs::RunHandle;
use crate::runs::life::actor::RunMessage;
use crate::runs::life::outcome::Outcome;
use crate::runs::life::slot;

pub struct WorkflowDriver {
    run: Arc<RunHandle>,
    workflow: Arc<WorkflowSpec>,
    tally: Tally,
    is_answered: bool,
}

#[async_trait]
impl Driver for WorkflowDriver {
    fn orders(&mut self) -> Result<Orders, Error> {
        let files = FileHistory { began: SystemTime::now(), seen: Vec::new() };
        let config = &self.run.view_at_start.config;
        Ok(Orders::Run(Box::new(confinement::orders(&self.run.spec.snapshot, config, files))))
    }

    async fn drive(&mut self, stream: &mut dyn Stream) -> Ending {
        match self.converse(&mut link::over(stream)).await {
            Ok(returned) => Ending::Outcome(self.conclude(returned)),
            Err(ending) => ending,
        }
    }

    fn wrap_up(&mut self) {
        self.tally.close();
    }

    fn is_answered(&self) -> bool {
        self.is_answered
    }
}

impl WorkflowDriver {
    pub fn new(run: Arc<RunHandle>, workflow: Arc<WorkflowSpec>) -> Self {
        // Its steps take their agents' results, so none is mail.
        run.inbox.close();
        Self { tally: Tally::new(Arc::clone(&run)), run, workflow, is_answered: false }
    }

    /// Gives what the script returned.
    async fn converse(&mut self, link: &mut Link<'_>) -> Result<Option<Value>, Ending> {
        let Self { run, workflow, tally, .. } = self;
        let script = Workflow::parse(Some(&workflow.file), &workflow.source).map_err(failure)?;
        script.meta.phases.iter().for_each(|title| _ = tally.phase(title));
        link.feed(ToChild::Hello { version: VERSION }).await?;
        ask(run.actor(), RunMessage::Ready).await.ok_or(Ending::LinkClosed)?;
        slot::release(run);
        let journal = Journal::load(run, workflow).await.map_err(Outcome::from)?;
        let mut steps = Steps::new(run, workflow, journal, tally);

        let mut message = json!({ "script": Loaded::from(&script), "budget": workflow.budget });
        if let Some(args) = &workflow.args {
            message["args"] = args.clone();
        }
        loop {
            link.send(ToChild::Script(message.to_string())).await?;
            while let Some(posted) = next_posted(link).await? {
                match posted {
                    Posted::Request { number, request } => steps.take(number, request)?,
                    Posted::Dropped(number) => steps.note_dropped(number),
                    Posted::Phase(title) => {
                        run.recorder
                            .event(EventKind::WorkflowPhase { title: tally::title(&title) });
                    }
                    Posted::Log(text) => {
                        let text = secrets::mask(&text).into();
                        run.recorder.event(EventKind::WorkflowLog { text });
                    }
                    Posted::Returned { value } => {
                        steps.note_unawaited();
                        return Ok(value);
                    }
                    Posted::Failed(cause) => return Err(failure(cause)),
                }
            }
            message = steps.next_answer().await?;
        }
    }

    /// What the script returned is kept, whatever is wrong.
    fn conclude(&mut self, returned: Option<Value>) -> Outcome {
        let schema = self.run.spec.output_schema.as_ref().filter(|_| !self.workflow.is_batch);
        let fits = schema.map_or(Ok(()), |schema| {
            schemas::check(&schemas::compile(schema)?, returned.as_ref().unwrap_or(&Value::Null))
        });
        let text =
            returned.as_ref().map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into));
        self.run.record.set_answer(text.unwrap_or_default(), returned);
        if let Some(error) = self.tally.error() {
            return error.into();
        }
        if let Err(problem) = fits {
            let message = format!("what it returned does not fit outputSchema: {problem}");
            return ErrorCode::InvalidOutput.with(message).into();
        }
        self.is_answered = true;
        StopReason::EndTurn.into()
    }
}

/// The script's next message, or `None` once it is idle.
async fn next_posted(link: &mut Link<'_>) -> Result<Option<Posted>, Ending> {
    // The engine stops a script itself, except within one long call of a built-in function.
    let frame = timeout(3 * SCRIPT_COMPUTING_TIME, receive(link)).await;
    match frame.map_err(|_| failure("its script computed for too long, and was stopped"))?? {
        FromChild::Posted(json) => shape::check_values(json.as_bytes())
            .and_then(|()| serde_json::from_str(&json).map_err(|error| error.to_string()))
            .map_err(|error| failure(format!("its script passed on a bad value: {error}"))),
        FromChild::Idle => Ok(None),
        _ => Err(Ending::breach("it spoke out of turn")),
    }
}

fn failure(cause: impl ToString) -> Ending {
    const MAX_BYTES: usize = 4000;
    let mut cause = secrets::mask(&cause.to_string()).into_owned();
    cause.truncate(cause.floor_char_boundary(MAX_BYTES));
    Ending::Outcome(ErrorCode::ScriptFailed.with(cause).into())
}
