//! Waits for a run on a person's behalf: shows its progress, and puts its questions to them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::pending;
use std::path::PathBuf;
use std::time::Duration;

use brood_protocol::api::{
    Error, ErrorCode, Event, EventKind, EventsSubscribe, Run, RunId, RunStatus, SessionId,
    SessionOpen, Status,
};
use brood_protocol::client::Client;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval};

use super::card::{self, Card};
use super::embedded::Local;
use super::keyboard::Keyboard;
use super::progress::Progress;
use super::{CommandResult, Exit, approve, text};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// Keys in this time are dropped, so that one pressed twice does not answer the next question.
const PAUSE_BETWEEN_QUESTIONS: Duration = Duration::from_millis(300);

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

impl Output {
    pub fn is_json(self) -> bool {
        self.json || self.events
    }

    /// Opens a session, and subscribes to it.
    pub async fn open_session(
        self,
        local: &Local,
        cwd: PathBuf,
        open: SessionOpen,
    ) -> Result<SessionId, Error> {
        let attended = !self.events && Progress::has_terminal() && Keyboard::is_there();
        let session_id = local.client.call(SessionOpen { cwd, attended, ..open }).await?.session_id;
        let subscribe = EventsSubscribe {
            session_id: session_id.clone(),
            after: None,
            deltas: Some(self.events),
        };
        local.client.call(subscribe).await.map(|_| session_id)
    }

    /// Shows a session's events until `run` has ended, and gives its result.
    pub async fn follow(
        self,
        local: &mut Local,
        run: &RunId,
        react: impl AsyncFnMut(&Client, &Event),
    ) -> Result<Run, Error> {
        self.follow_beside(local, run, react, async |_, _| pending().await).await
    }

    /// The same, while `beside` goes on until it fails.
    pub async fn follow_beside(
        self,
        local: &mut Local,
        run: &RunId,
        mut react: impl AsyncFnMut(&Client, &Event),
        beside: impl AsyncFnOnce(&Client, &RefCell<Progress>) -> Error,
    ) -> Result<Run, Error> {
        let Local { client, events, .. } = local;
        let screen = Screen {
            progress: RefCell::new(Progress::new(!self.events)),
            cards: RefCell::default(),
            changed: Notify::new(),
        };
        // Replies queue behind events, so events are read while the other two wait for theirs.
        let listen = async {
            while let Some(event) = events.next().await {
                if self.events {
                    text::print_json(&event)?;
                } else {
                    screen.progress.borrow_mut().note(&event);
                }
                screen.track_requests(&event);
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
            failure = screen.redraw(client) => failure,
            never = screen.put_questions(client) => never,
            failure = beside(client, &screen.progress) => Err(failure),
        }
    }

    /// Prints a result, and gives the exit code for it.
    pub fn conclude(self, result: &Run) -> CommandResult {
        if self.is_json() {
            text::print_json(result)?;
        } else if let Some(output) =
            result.output.as_ref().filter(|it| !(result.is_workflow() && it.is_string()))
        {
            text::print_json(output)?;
        } else if !result.text.is_empty() {
            text::print_answer(&result.text)?;
        }
        Ok(exit_for(result))
    }

    /// A program that reads JSON is told in JSON why there is no result.
    pub fn or_error<T>(self, outcome: Result<T, Error>) -> Result<T, Error> {
        outcome.inspect_err(|error| {
            if self.is_json() {
                text::print_json(&json!({ "error": error })).ok();
            }
        })
    }
}

pub fn exit_for(result: &Run) -> Exit {
    match result.status {
        Some(RunStatus::Completed) => Exit::Success,
        Some(RunStatus::Interrupted) => Exit::Interrupted,
        Some(RunStatus::Failed | RunStatus::Cancelled) | None => Exit::Failure,
    }
}

struct Screen {
    progress: RefCell<Progress>,
    /// The requests that have yet to be shown or answered, oldest first.
    cards: RefCell<VecDeque<Card>>,
    /// The first card is another one now.
    changed: Notify,
}

impl Screen {
    fn track_requests(&self, event: &Event) {
        let mut cards = self.cards.borrow_mut();
        let first = cards.front().map(|card| card.approval.approval_id.clone());
        match &event.kind {
            EventKind::ApprovalRequested { approval, .. } => {
                cards.push_back(Card::new((**approval).clone()))
            }
            EventKind::ApprovalResolved { approval_id, .. } => {
                cards.retain(|card| card.approval.approval_id != *approval_id)
            }
            _ => return,
        }
        if first.as_ref() != cards.front().map(|card| &card.approval.approval_id) {
            self.changed.notify_one();
        }
    }

    async fn redraw(&self, client: &Client) -> Result<Run, Error> {
        let mut ticks = interval(REDRAW_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.progress.borrow().is_live() {
            ticks.tick().await;
            let tree = client.call(Status {}).await?;
            self.progress.borrow_mut().show_tree(&tree);
        }
        pending().await
    }

    async fn put_questions(&self, client: &Client) -> Result<Run, Error> {
        loop {
            self.changed.notified().await;
            while !self.cards.borrow().is_empty() {
                let keyboard = self.progress.borrow().is_live().then(Keyboard::take).flatten();
                match keyboard {
                    Some(keyboard) => self.put_first(client, keyboard).await,
                    None => self.cards.take().iter().for_each(|card| {
                        self.progress.borrow().say(approve::with_instructions(&card.approval))
                    }),
                }
            }
        }
    }

    /// Returns once the first card is answered, here or elsewhere.
    async fn put_first(&self, client: &Client, mut keyboard: Keyboard) {
        let Some(approval) = self.cards.borrow().front().map(|card| card.approval.clone()) else {
            return;
        };
        self.progress.borrow_mut().show_question(card::describe(&approval));
        let with_card = |act: &mut dyn FnMut(&mut Card)| {
            self.cards
                .borrow_mut()
                .front_mut()
                .filter(|card| card.approval.approval_id == approval.approval_id)
                .map(act)
                .is_some()
        };
        while with_card(&mut |card| self.progress.borrow_mut().show_menu(card.lines())) {
            let mut decision = None;
            tokio::select! {
                () = self.changed.notified() => {}
                key = keyboard.key() => drop(with_card(&mut |card| decision = card.press(key))),
            }
            if let Some(decision) = decision
                && let Err(error) = client.call(decision).await
            {
                self.progress.borrow().say(text::line(&format!("brood: {error}")));
            }
        }
        self.progress.borrow_mut().end_question();
        tokio::time::sleep(PAUSE_BETWEEN_QUESTIONS).await;
    }
}
