//! Runs tasks in one engine, serves what they ask for, and ends those that would never end.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::{Duration, Instant};

use brood_protocol::link::MAX_FRAME_BYTES;
use brood_protocol::{ToolOutput, ToolSpec};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, Semaphore, mpsc, watch};
use tokio::time::timeout;

use super::engine::Engine;
use super::extension::Hook;

/// How long one task may compute. Its waits for tools and people are not counted.
const COMPUTING_TIME: Duration = Duration::from_secs(5);

/// More of one task's requests wait their turn.
const REQUESTS_AT_ONCE: usize = 16;

/// Whatever is made of a message then fits in a frame.
const MAX_MESSAGE_BYTES: usize = MAX_FRAME_BYTES / 2;

/// What JavaScript waits for.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    Call { tool: String, args: Value },
    Search(String),
    Ask { text: String, choices: Vec<String> },
}

/// What JavaScript only tells.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Note {
    Tool { spec: ToolSpec, place: String },
    Hook(Hook),
    Log(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Message {
    Request { task: u64, id: u64, request: Request },
    Done { task: u64, outcome: Result<Value, String> },
    Note(Note),
}

/// The world, as one task reaches it.
pub trait Host {
    /// An error ends the task, whatever it would catch.
    async fn serve(&self, request: Request) -> Result<ToolOutput, String>;

    fn note(&self, note: Note);

    /// How many tasks of the same realm wait for this one.
    fn callers(&self) -> usize;
}

pub struct Realm {
    /// Locked for each step, so that a task is not charged for another's time.
    engine: Mutex<Engine>,
    last_task: Cell<u64>,
    inboxes: RefCell<HashMap<u64, mpsc::UnboundedSender<Message>>>,
    /// The steps and requests under way, less those that only wait for an idle task.
    busy: watch::Sender<isize>,
}

struct Task<'a, H> {
    realm: &'a Realm,
    host: &'a H,
    id: u64,
    time_left: Cell<Duration>,
    turns: Semaphore,
}

impl Realm {
    pub fn start() -> Result<Self, String> {
        Ok(Self {
            engine: Mutex::new(Engine::start()?),
            last_task: Cell::default(),
            inboxes: RefCell::default(),
            busy: watch::Sender::default(),
        })
    }

    /// Does one of the prelude's jobs. It returns only when no call that it began is under way.
    pub async fn perform(&self, job: Value, host: &impl Host) -> Result<Value, String> {
        self.last_task.update(|last| last + 1);
        let (id, turns) = (self.last_task.get(), Semaphore::new(REQUESTS_AT_ONCE));
        let task = Task { realm: self, host, id, time_left: Cell::new(COMPUTING_TIME), turns };
        let (sender, mut inbox) = mpsc::unbounded_channel();
        self.inboxes.borrow_mut().insert(id, sender);
        let (mut work, mut outcome) = (FuturesUnordered::new(), None);
        work.push(task.step(json!({ "task": id, "job": job })).left_future());
        self.count(1);
        let outcome = loop {
            let message = tokio::select! {
                biased;
                Some(message) = inbox.recv() => message,
                worked = work.next() => match worked.inspect(|_| self.count(-1)) {
                    Some(Ok(())) => continue,
                    Some(Err(error)) => Message::Done { task: id, outcome: Err(error) },
                    None => match outcome {
                        Some(outcome) => break outcome,
                        None => task.idle(&mut inbox).await,
                    },
                },
            };
            match message {
                Message::Request { id, request, .. } => {
                    self.count(1);
                    work.push(task.serve(id, request).right_future())
                }
                Message::Note(note) => host.note(note),
                Message::Done { outcome: Ok(value), .. } => drop(outcome.get_or_insert(Ok(value))),
                Message::Done { outcome: Err(error), .. } => {
                    task.turns.close();
                    outcome = outcome.filter(Result::is_err).or(Some(Err(error)));
                }
            }
        };
        self.inboxes.borrow_mut().remove(&id);
        outcome
    }

    fn count(&self, change: isize) {
        self.busy.send_modify(|busy| *busy += change);
    }
}

impl<H: Host> Task<'_, H> {
    /// A task that has failed begins nothing more.
    async fn serve(&self, id: u64, request: Request) -> Result<(), String> {
        let Ok(_turn) = self.turns.acquire().await else { return Ok(()) };
        let output = self.host.serve(request).await?;
        self.step(json!({ "id": id, "text": output.to_text(), "isError": output.is_error })).await
    }

    async fn step(&self, message: Value) -> Result<(), String> {
        let engine = self.realm.engine.lock().await;
        let began = Instant::now();
        let posted = timeout(self.time_left.get(), engine.step(message.to_string())).await;
        self.time_left.update(|left| left.saturating_sub(began.elapsed()));
        let posted = posted.map_err(|_| {
            format!("it computed for over {COMPUTING_TIME:?} and was stopped; is a loop endless?")
        })??;
        posted.iter().try_for_each(|message| self.deliver(message))
    }

    /// A step can wake other tasks. What belongs to no live one becomes this one's.
    fn deliver(&self, message: &str) -> Result<(), String> {
        if message.len() > MAX_MESSAGE_BYTES {
            return Err(format!("it passed on a value of over {} MiB", MAX_MESSAGE_BYTES >> 20));
        }
        let message = serde_json::from_str(message)
            .map_err(|error| format!("it passed on a value that cannot be read: {error}"))?;
        let inboxes = self.realm.inboxes.borrow();
        let inbox = match &message {
            Message::Done { task, .. } => inboxes.get(task),
            Message::Request { task, .. } => inboxes.get(task).or(inboxes.get(&self.id)),
            Message::Note(_) => inboxes.get(&self.id),
        };
        inbox.map(|inbox| inbox.send(message));
        Ok(())
    }

    /// There are no timers, so only another task's work can still settle this one's promise.
    async fn idle(&self, inbox: &mut mpsc::UnboundedReceiver<Message>) -> Message {
        let callers = self.host.callers().cast_signed();
        self.realm.count(-callers);
        let mut watched = self.realm.busy.subscribe();
        let message = tokio::select! {
            biased;
            Some(message) = inbox.recv() => message,
            _ = watched.wait_for(|busy| *busy <= 0) => Message::Done {
                task: self.id,
                outcome: Err("it waits for a promise that can never settle".into()),
            },
        };
        self.realm.count(callers);
        message
    }
}
