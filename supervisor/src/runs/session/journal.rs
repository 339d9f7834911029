//! A session's events: numbered, stored, and only then published.

use std::collections::VecDeque;
use std::sync::Arc;

use brood_protocol::api::{EVENT_METHOD, Event, EventKind, RunId, SessionId, rpc};
use parking_lot::Mutex;
use rusqlite::Connection;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::mpsc;

use crate::base::now;
use crate::store::{self, Sequence, Sql, Store, WriteFailure};

/// A subscriber that falls this far behind is dropped, and catches up from the database.
const BACKLOG: usize = 16_384;

/// An event as a line for the socket, made once for all subscribers.
#[derive(Clone)]
pub struct Published {
    pub seq: u64,
    pub line: Arc<str>,
}

/// The run that an event is about.
#[derive(Debug, Clone, Default)]
pub struct EventOrigin {
    pub run: Option<RunId>,
    pub parent: Option<RunId>,
}

pub struct Journal {
    pub session: SessionId,
    pub store: Store,
    state: Mutex<State>,
}

struct State {
    last_seq: u64,
    /// The latest events, in order, from the first that awaits its commit.
    held: VecDeque<Held>,
    /// `None` once the session is closed.
    subscribers: Option<Vec<Subscriber>>,
}

enum Held {
    Committing,
    Ready {
        json: Arc<RawValue>,
        is_delta: bool,
    },
    /// Nobody is told of it: its write failed, or it is a delta that nobody wants.
    Void,
}

struct Subscriber {
    events: mpsc::Sender<Published>,
    wants_deltas: bool,
}

impl Journal {
    pub fn new(session: SessionId, store: Store, last_seq: u64) -> Self {
        let state = State { last_seq, held: VecDeque::new(), subscribers: Some(Vec::new()) };
        Self { session, store, state: Mutex::new(state) }
    }

    /// Publishes an event without storing it, and gives its `seq`.
    pub fn stream(&self, origin: &EventOrigin, kind: EventKind) -> u64 {
        let (mut state, is_delta) = (self.state.lock(), kind.is_delta());
        let mut subscribers = state.subscribers.iter().flatten();
        let wanted = subscribers.any(|subscriber| subscriber.wants_deltas || !is_delta);
        if wanted && matches!(state.held.back(), Some(Held::Committing)) {
            self.store.hurry();
        }
        state.last_seq += 1;
        let json = wanted.then(|| event(&self.session, state.last_seq, origin, kind).into());
        state.held.push_back(json.map_or(Held::Void, |json| Held::Ready { json, is_delta }));
        state.release();
        state.last_seq
    }

    /// Stores an event together with `change`, and then publishes it. It is not stored if `change`
    /// gives false, nor published if `done` does. With no `sequence`, it is attempted only once.
    pub fn record(
        self: &Arc<Self>,
        sequence: Option<&Sequence>,
        origin: &EventOrigin,
        kind: EventKind,
        change: impl Fn(&Connection) -> Sql<bool> + Send + 'static,
        done: impl FnOnce(Result<(), WriteFailure>) -> bool + Send + 'static,
    ) {
        let seq = {
            let mut state = self.state.lock();
            state.held.push_back(Held::Committing);
            state.last_seq += 1;
            state.last_seq
        };
        let json: Arc<RawValue> = event(&self.session, seq, origin, kind).into();
        let (session, stored) = (self.session.clone(), Arc::clone(&json));
        let insert = move |db: &Connection| {
            if change(db)? {
                store::events::insert(db, &session, seq, stored.get())?;
            }
            Ok(())
        };
        let journal = Arc::clone(self);
        let publish = move |outcome| {
            // Locked first, since whoever `done` wakes may close the journal.
            let mut state = journal.state.lock();
            let place = seq - state.published() - 1;
            state.held[place as usize] =
                if done(outcome) { Held::Ready { json, is_delta: false } } else { Held::Void };
            state.release();
        };
        match sequence {
            Some(sequence) => self.store.write(sequence, insert, publish),
            None => self.store.attempt(insert, publish),
        }
    }

    /// Gives the `seq` that is published so far, and all that follows it. `None` once closed.
    pub fn attach(&self, wants_deltas: bool) -> (u64, Option<mpsc::Receiver<Published>>) {
        let mut state = self.state.lock();
        let live = state.subscribers.as_mut().map(|subscribers| {
            let (events, live) = mpsc::channel(BACKLOG);
            subscribers.retain(|subscriber| !subscriber.events.is_closed());
            subscribers.push(Subscriber { events, wants_deltas });
            live
        });
        (state.published(), live)
    }

    /// Lets subscribers finish, and gives the last `seq`.
    pub fn close(&self) -> u64 {
        let mut state = self.state.lock();
        state.subscribers = None;
        state.last_seq
    }
}

impl State {
    fn published(&self) -> u64 {
        self.last_seq - self.held.len() as u64
    }

    fn release(&mut self) {
        while let Some(held) = self.held.pop_front_if(|held| !matches!(held, Held::Committing)) {
            let seq = self.published();
            let Held::Ready { json, is_delta } = held else { continue };
            let Some(subscribers) = self.subscribers.as_mut().filter(|it| !it.is_empty()) else {
                continue;
            };
            let event = Published { seq, line: line(&json) };
            subscribers.retain(|subscriber| {
                (is_delta && !subscriber.wants_deltas)
                    || subscriber.events.try_send(event.clone()).is_ok()
            });
        }
    }
}

pub fn event(
    session: &SessionId,
    seq: u64,
    origin: &EventOrigin,
    kind: EventKind,
) -> Box<RawValue> {
    let EventOrigin { run: run_id, parent: parent_run_id } = origin.clone();
    let event = Event { seq, at: now(), session_id: session.clone(), run_id, parent_run_id, kind };
    to_raw_value(&event).expect("an event serializes")
}

pub fn line(event: &RawValue) -> Arc<str> {
    rpc::notification(EVENT_METHOD, event).into()
}
