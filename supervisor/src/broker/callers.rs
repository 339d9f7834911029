//! Whom a server's progress and its questions are for, of all those with a request in flight.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::{ElicitResult, ElicitationAction, ProgressToken, RequestId};
use serde_json::Value;
use tokio::sync::{SetOnce, watch};

use super::Progress;

/// Puts the params of an `elicitation/create` to a person.
pub type Ask = Arc<dyn Fn(Value) -> BoxFuture<'static, ElicitResult> + Send + Sync>;

#[derive(Default)]
pub struct Callers {
    /// Oldest first.
    in_flight: Mutex<Vec<Arc<Caller>>>,
    /// While the server waits for a person, its silence is no fault.
    open_questions: watch::Sender<usize>,
}

pub struct Caller {
    pub id: RequestId,
    pub token: ProgressToken,
    pub progress: watch::Sender<Option<Progress>>,
    /// A list has nobody to ask.
    pub ask: Option<Ask>,
    pub end: SetOnce<End>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Answered,
    Abandoned,
}

impl Callers {
    pub fn add(&self, caller: Arc<Caller>) {
        self.in_flight.lock().push(caller);
    }

    pub fn remove(&self, caller: &Caller, end: End) {
        self.in_flight.lock().retain(|it| it.id != caller.id);
        caller.end.set(end).ok();
    }

    pub fn open_questions(&self) -> watch::Receiver<usize> {
        self.open_questions.subscribe()
    }

    pub fn tell(&self, progress: Progress) {
        let in_flight = self.in_flight.lock();
        if let Some(caller) = in_flight.iter().find(|it| it.token == progress.progress_token) {
            caller.progress.send_replace(Some(progress));
        }
    }

    /// Before 2026-07-28, only streamable HTTP says which request a question belongs to. Otherwise
    /// it goes to the newest call, and to the next if that one is answered without it.
    pub async fn ask(&self, question: Value, origin: Option<&RequestId>) -> ElicitResult {
        let mut candidates = self.in_flight.lock().clone();
        candidates.retain(|caller| origin.is_none_or(|id| *id == caller.id));
        let _open = OpenQuestion::new(&self.open_questions);
        for caller in candidates.iter().rev() {
            let Some(ask) = &caller.ask else { continue };
            tokio::select! {
                biased;
                end = caller.end.wait() => if *end == End::Abandoned { break },
                answer = ask(question.clone()) => return answer,
            }
        }
        ElicitResult::new(ElicitationAction::Cancel)
    }
}

struct OpenQuestion<'a>(&'a watch::Sender<usize>);

impl<'a> OpenQuestion<'a> {
    fn new(count: &'a watch::Sender<usize>) -> Self {
        count.send_modify(|count| *count += 1);
        Self(count)
    }
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
