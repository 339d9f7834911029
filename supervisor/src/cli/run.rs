//! `brood run`.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use brood_protocol::api::{
    self, Error, ErrorCode, Event, EventKind, EventsSubscribe, MAX_LINE_BYTES, ModelPick, RunId,
    RunSpawn, RunStatus, SessionId, SessionOpen, Status, Thinking,
};
use serde_json::json;
use tokio::time::{MissedTickBehavior, interval};

use super::embedded::{Local, supervise};
use super::progress::Progress;
use super::{Exit, Outcome, text, trust, working_directory};
use crate::config::Flags;
use crate::places::Places;
use crate::root::Purpose;

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// Delegate one task, and print the answer
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood run --role explore 'Where is the config parsed?'")]
pub struct Run {
    /// The task, or `-` to read it from stdin
    prompt: String,
    /// The role to delegate to [default: general-purpose]
    #[arg(long)]
    role: Option<String>,
    /// The model, as PROVIDER/ID. It outranks the role's own
    #[arg(long)]
    model: Option<String>,
    /// How hard the model reasons: off, minimal, low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL", value_parser = thinking)]
    thinking: Option<Thinking>,
    /// A file or image that the run may read
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: Flags,
}

/// How a command that waits for a run shows it.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct Output {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Print each event as a line of JSON, and the result last
    #[arg(long, conflicts_with = "json")]
    events: bool,
}

impl Run {
    pub fn execute(self, places: Places) -> Outcome {
        let Self { prompt, role, model, thinking, attach, output, flags } = self;
        let prompt = read_prompt(prompt)?;
        let delegate = async move |mut local: Local| {
            trust::before_run(&local.client).await?;
            let session_id = open_session(&local, SessionOpen::default(), output).await?;
            let spawn = RunSpawn {
                session_id,
                prompt,
                role,
                model_override: model.map(ModelPick::Name),
                thinking_level: thinking,
                attachments: attach,
                ..RunSpawn::default()
            };
            let run = local.client.call(spawn).await?.run_id;
            output.conclude(&follow(&mut local, &run, output, async |_, _| {}).await?)
        };
        output.or_error(supervise(places, Purpose::Serve { socket: None, flags }, delegate))
    }
}

impl Output {
    /// Prints a result, and gives the exit code for it.
    pub fn conclude(self, result: &api::Run) -> Outcome {
        if self.json || self.events {
            text::print_json(result)?;
        } else if !result.text.is_empty() {
            text::print_answer(&result.text)?;
        }
        Ok(match result.status {
            Some(RunStatus::Completed) => Exit::Success,
            Some(RunStatus::Interrupted) => Exit::Interrupted,
            Some(RunStatus::Failed | RunStatus::Cancelled) | None => Exit::Failure,
        })
    }

    /// A program that reads JSON is told in JSON why there is no result.
    pub fn or_error(self, outcome: Outcome) -> Outcome {
        outcome.inspect_err(|error| {
            if self.json || self.events {
                text::print_json(&json!({ "error": error })).ok();
            }
        })
    }
}

/// Opens a session in the working directory, and subscribes to it.
pub async fn open_session(
    local: &Local,
    open: SessionOpen,
    output: Output,
) -> Result<SessionId, Error> {
    let cwd = working_directory()?;
    let session_id = local.client.call(SessionOpen { cwd, ..open }).await?.session_id;
    let subscribe = EventsSubscribe {
        session_id: session_id.clone(),
        after: None,
        deltas: Some(output.events),
    };
    local.client.call(subscribe).await.map(|_| session_id)
}

/// Shows a session's events until `run` has ended, and gives its result.
pub async fn follow(
    local: &mut Local,
    run: &RunId,
    output: Output,
    mut react: impl AsyncFnMut(&brood_protocol::client::Client, &Event),
) -> Result<api::Run, Error> {
    let Local { client, events, .. } = local;
    let progress = std::cell::RefCell::new((!output.events).then(Progress::new));
    let redraw = async {
        let mut ticks = interval(REDRAW_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while progress.borrow().as_ref().is_some_and(Progress::is_live) {
            ticks.tick().await;
            let tree = client.call(Status {}).await?;
            progress.borrow().iter().for_each(|progress| progress.draw(&tree));
        }
        std::future::pending().await
    };
    let listen = async {
        while let Some(event) = events.next().await {
            match &mut *progress.borrow_mut() {
                Some(progress) => progress.note(&event),
                None => text::print_json(&event)?,
            }
            react(client, &event).await;
            if let EventKind::RunEnded { result } = event.kind
                && result.run_id == *run
            {
                return Ok(*result);
            }
        }
        Err(ErrorCode::Disconnected.with("the supervisor went away before the run ended"))
    };
    tokio::select! {
        result = listen => result,
        failure = redraw => failure,
    }
}

pub fn read_prompt(argument: String) -> Result<String, Error> {
    if argument != "-" {
        return Ok(argument);
    }
    let stdin = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(io::stdin());
    // One byte past the limit is enough for the request to be refused.
    io::read_to_string(io::Read::take(stdin, MAX_LINE_BYTES as u64 + 1)).map_err(|error| {
        ErrorCode::InvalidParams.with(format!("cannot read the prompt from stdin: {error}"))
    })
}

pub fn thinking(level: &str) -> Result<Thinking, serde_json::Error> {
    serde_json::from_value(level.to_lowercase().into())
}
