//! Waits for a run on a person's behalf: shows its progress, and puts its questions to them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::pending;
use std::path::PathBuf;
use std::time::Duration;

use brood_protocol::api::{
    Error, ErrorCode, Event, EventKind, EventsSubscribe, Run, RunId, RunPending, RunStatus,
    RunSteer, SessionId, SessionOpen, Status,
};
use brood_protocol::client::Client;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::card::{self, Card};
use super::diff::Colour;
use super::embedded::Local;
use super::keyboard::Keyboard;
use super::progress::Progress;
use super::steering::SteerLine;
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
            typed: RefCell::default(),
            takes_steers: Cell::new(false),
        };
        // Replies queue behind events, so events are read while the other two wait for theirs.
        let listen = async {
            while let Some(event) = events.next().await {
                if self.events {
                    text::print_json(&event)?;
                } else {
                    screen.progress.borrow_mut().note(&event);
                }
                if let EventKind::RunCreated { run: created, .. } = &event.kind
                    && created.run_id == *run
                {
                    let is_live = screen.progress.borrow().is_live();
                    screen
                        .takes_steers
                        .set(is_live && !created.is_workflow() && SteerLine::is_possible());
                    screen.changed.notify_one();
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
        let result = tokio::select! {
            result = listen => result,
            failure = screen.redraw(client, run) => failure,
            never = screen.read_keys(client, run) => never,
            failure = beside(client, &screen.progress) => Err(failure),
        };
        if let Some(unsent) = screen.typed.borrow_mut().take() {
            screen.progress.borrow().say(text::line(&format!("brood: not sent: {unsent}")));
        }
        result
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
    typed: RefCell<SteerLine>,
    takes_steers: Cell<bool>,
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

    async fn redraw(&self, client: &Client, run: &RunId) -> Result<Run, Error> {
        let mut ticks = interval(REDRAW_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.progress.borrow().is_live() {
            ticks.tick().await;
            let tree = client.call(Status {}).await?;
            let pending = client.call(RunPending { run_id: run.clone() }).await.unwrap_or_default();
            let printed = pending.commands.last().map_or("", |it| &it.text);
            self.progress.borrow_mut().show_tree(&tree, printed);
        }
        pending().await
    }

    /// Returns once a request waits. A message that is half typed comes first, or its next letter
    /// could answer that request.
    async fn take_steers(&self, client: &Client, run: &RunId, mut keyboard: Option<Keyboard>) {
        loop {
            let has_request = !self.cards.borrow().is_empty();
            if has_request && (keyboard.is_none() || self.typed.borrow().is_empty()) {
                return self.progress.borrow_mut().show_prompt(None);
            }
            if !self.takes_steers.get() {
                self.changed.notified().await;
                continue;
            }
            keyboard = keyboard.filter(Keyboard::is_held).or_else(Keyboard::take);
            let prompt = keyboard.as_ref().map(|_| self.typed.borrow().draw(has_request));
            self.progress.borrow_mut().show_prompt(prompt);
            let mut key = tokio::select! {
                biased;
                () = sleep(REDRAW_INTERVAL) => continue,
                Some(key) = async { Some(keyboard.as_mut()?.key().await) } => key,
                () = self.changed.notified() => continue,
            };
            if let Some(keyboard) = &mut keyboard {
                key = keyboard.as_text(key).await;
            }
            let Some(message) = self.typed.borrow_mut().press(key) else { continue };
            let steer = RunSteer { run_id: run.clone(), message: message.clone() };
            let said = match client.call(steer).await {
                Ok(_) => format!("For its next turn: {message}"),
                Err(error) => format!("brood: not sent: {message}: {error}"),
            };
            self.progress.borrow().say(text::line(&said));
        }
    }

    async fn read_keys(&self, client: &Client, run: &RunId) -> Result<Run, Error> {
        let mut typing = None;
        loop {
            self.take_steers(client, run, typing.take()).await;
            while typing.is_none() && !self.cards.borrow().is_empty() {
                let keyboard = self.progress.borrow().is_live().then(Keyboard::take).flatten();
                match keyboard {
                    Some(keyboard) => typing = self.put_first(client, keyboard).await,
                    None => self.cards.take().iter().for_each(|card| {
                        self.progress.borrow().say(approve::with_instructions(&card.approval))
                    }),
                }
            }
        }
    }

    /// Returns once the first card is answered, here or elsewhere. If the person begins a message
    /// instead, it gives the keyboard back, so that no letter of that is taken for an answer.
    async fn put_first(&self, client: &Client, mut keyboard: Keyboard) -> Option<Keyboard> {
        let approval = self.cards.borrow().front()?.approval.clone();
        self.progress.borrow_mut().show_question(card::describe_in(&approval, Colour::ForStderr));
        let with_card = |act: &mut dyn FnMut(&mut Card)| {
            self.cards
                .borrow_mut()
                .front_mut()
                .filter(|card| card.approval.approval_id == approval.approval_id)
                .map(act)
                .is_some()
        };
        while with_card(&mut |card| self.progress.borrow_mut().show_menu(card.lines())) {
            let mut key = tokio::select! {
                () = self.changed.notified() => continue,
                key = keyboard.key() => key,
            };
            if self.cards.borrow().front().is_some_and(Card::takes_text) {
                key = keyboard.as_text(key).await;
            }
            let (mut decision, mut may_be_text) = (None, false);
            with_card(&mut |card| {
                let was_deciding = card.is_deciding();
                decision = card.press(key);
                may_be_text = was_deciding
                    && card.is_deciding()
                    && key.as_char().is_some_and(|it| !it.is_control());
            });
            if may_be_text
                && self.takes_steers.get()
                && (decision.is_none() || keyboard.is_typing().await)
            {
                self.typed.borrow_mut().press(key);
                self.progress.borrow_mut().end_question();
                return Some(keyboard);
            }
            if let Some(decision) = decision
                && let Err(error) = client.call(decision).await
            {
                self.progress.borrow().say(text::line(&format!("brood: {error}")));
            }
        }
        self.progress.borrow_mut().end_question();
        sleep(PAUSE_BETWEEN_QUESTIONS).await;
        None
    }
}
