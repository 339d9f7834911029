//! What reaches a run between its turns: steers, and the results of children that no call took.

use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, RunId};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::RunRecord;
use crate::base::secrets;
use crate::runs::RunHandle;
use crate::runs::tools::report;

const MAX_STEERS: usize = 100;

pub struct Inbox {
    record: Arc<RunRecord>,
    /// The children whose results the run has yet to be given. `None` once it reads no more.
    expected: Mutex<Option<Vec<Arc<RunHandle>>>>,
    news: Notify,
}

/// A message for the model.
pub struct Mail {
    pub text: String,
    /// Set if it is a child's result.
    pub child: Option<RunId>,
}

impl Inbox {
    pub fn new(record: Arc<RunRecord>) -> Self {
        Self { record, expected: Mutex::new(Some(Vec::new())), news: Notify::new() }
    }

    pub fn steer(&self, message: &str) -> Result<(), Error> {
        if message.trim().is_empty() {
            return Err(
                ErrorCode::InvalidParams.with("`message` is empty; say what the run is to do")
            );
        }
        if self.expected.lock().is_none() {
            return Err(self.record.read(|run| undelivered(&run.run_id)));
        }
        if self.record.queued_steers() >= MAX_STEERS {
            let problem = format!("{MAX_STEERS} messages already wait for its next turn");
            return Err(ErrorCode::LimitExceeded.with(problem));
        }
        self.record.queue_steer(secrets::mask(message).into_owned());
        self.wake();
        Ok(())
    }

    pub fn expect(&self, child: &Arc<RunHandle>) {
        if let Some(expected) = self.expected.lock().as_mut() {
            expected.push(Arc::clone(child));
        }
    }

    pub fn expected(&self, id: &RunId) -> Option<Arc<RunHandle>> {
        self.expected.lock().iter().flatten().rfind(|child| child.id == *id).cloned()
    }

    /// The children whose results are still to come.
    pub fn outstanding(&self) -> Vec<Arc<RunHandle>> {
        self.expected.lock().clone().unwrap_or_default()
    }

    /// A call has taken this child's result, so it is not mail any more.
    pub fn claim(&self, child: &RunHandle) {
        if let Some(expected) = self.expected.lock().as_mut() {
            expected.retain(|it| !std::ptr::eq(&**it, child));
        }
    }

    /// Says that something has arrived.
    pub fn wake(&self) {
        self.news.notify_one();
    }

    pub fn close(&self) {
        self.expected.lock().take();
    }

    /// Takes all that has arrived.
    pub fn collect(&self) -> Vec<Mail> {
        let mut mail = Vec::new();
        if let Some(expected) = self.expected.lock().as_mut() {
            for child in expected.extract_if(.., |child| child.record.result().is_some()) {
                let text = child.record.read(report::message);
                mail.push(Mail { text, child: Some(child.id.clone()) });
            }
        }
        mail.extend(
            self.record.deliver_steers().into_iter().map(|text| Mail { text, child: None }),
        );
        mail
    }

    /// Whether a steer or a child's result is here or on its way.
    pub fn expects_mail(&self) -> bool {
        self.expected.lock().iter().flatten().next().is_some() || self.record.queued_steers() > 0
    }

    /// Returns when there is something to collect.
    pub async fn arrival(&self) {
        let has_ended_child =
            || self.expected.lock().iter().flatten().any(|child| child.record.result().is_some());
        while !has_ended_child() && self.record.queued_steers() == 0 {
            self.news.notified().await;
        }
    }
}

pub fn undelivered(run: &RunId) -> Error {
    ErrorCode::RunEnded.with(format!(
        "{run} takes no more turns, so the message is undelivered; resume it with that as its prompt"
    ))
}
