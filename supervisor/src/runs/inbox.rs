//! What reaches a run between its turns: steers, and the results of children that no call took.

use std::mem;
use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, EventKind, RunId};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::RunHandle;
use super::tools::report;
use crate::secrets;

const MAX_STEERS: usize = 100;

pub struct Inbox {
    /// The children whose results the run has yet to be given. `None` once it reads no more.
    expected: Mutex<Option<Vec<Arc<RunHandle>>>>,
    news: Notify,
}

impl Inbox {
    pub fn new() -> Self {
        Self { expected: Mutex::new(Some(Vec::new())), news: Notify::new() }
    }

    pub fn expect(&self, child: &Arc<RunHandle>) {
        if let Some(expected) = self.expected.lock().as_mut() {
            expected.push(Arc::clone(child));
        }
    }

    pub fn expected(&self, id: &RunId) -> Option<Arc<RunHandle>> {
        self.expected.lock().iter().flatten().rfind(|child| child.id == *id).cloned()
    }

    pub fn claim(&self, child: &RunHandle) {
        if let Some(expected) = self.expected.lock().as_mut() {
            expected.retain(|it| !std::ptr::eq(&**it, child));
        }
    }

    /// Says that an expected child has ended.
    pub fn wake(&self) {
        self.news.notify_one();
    }

    pub fn close(&self) {
        self.expected.lock().take();
    }
}

/// Steers wait in the run's record, so that a result names those that it never read.
impl RunHandle {
    pub async fn steer(&self, message: String) -> Result<(), Error> {
        if message.trim().is_empty() {
            return Err(
                ErrorCode::InvalidParams.with("`message` is empty; say what the run is to do")
            );
        }
        let message = secrets::mask(&message).into_owned();
        {
            let expected = self.inbox.expected.lock();
            let steers = &mut self.record.lock().undelivered_steers;
            if expected.is_none() {
                return Err(undelivered(&self.id));
            }
            if steers.len() >= MAX_STEERS {
                return Err(ErrorCode::LimitExceeded
                    .with(format!("{MAX_STEERS} messages already wait for its next turn")));
            }
            steers.push(message.clone());
        }
        self.announce(EventKind::SteerQueued { message });
        self.inbox.wake();
        self.recorder.commit().await
    }

    /// Takes all that has arrived, as messages for the model.
    pub(super) fn collect_mail(&self) -> Vec<String> {
        let mut messages = Vec::new();
        if let Some(expected) = self.inbox.expected.lock().as_mut() {
            expected.retain(|child| {
                let Some(result) = child.result.get() else { return true };
                messages.push(report::message(result));
                false
            });
        }
        let steers = mem::take(&mut self.record.lock().undelivered_steers);
        for message in steers {
            self.announce(EventKind::SteerDelivered { message: message.clone() });
            messages.push(message);
        }
        messages
    }

    /// Whether a steer or a child's result is here or on its way.
    pub(super) fn expects_mail(&self) -> bool {
        self.inbox.expected.lock().iter().flatten().next().is_some()
            || !self.record.lock().undelivered_steers.is_empty()
    }

    /// Returns when there is something to collect.
    pub(super) async fn wait_for_mail(&self) {
        let has_ended_child =
            || self.inbox.expected.lock().iter().flatten().any(|child| child.result.initialized());
        while !has_ended_child() && self.record.lock().undelivered_steers.is_empty() {
            self.inbox.news.notified().await;
        }
    }
}

pub fn undelivered(run: &RunId) -> Error {
    ErrorCode::RunEnded.with(format!("{run} takes no more turns, so the message is undelivered; resume it with that as its prompt"))
}
