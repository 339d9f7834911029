//! Carries out the `host/call`s that a connection is sent.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::ToolOutput;
use crate::api::{
    HostAnswer, HostCall, HostCallId, HostCancel, MAX_LINE_BYTES, Method, SessionId, rpc,
};

type Handler = Arc<dyn Fn(HostCall) -> BoxFuture<'static, ToolOutput> + Send + Sync>;

/// No request has this id, so the reply to an answer is dropped.
const UNAWAITED: u64 = 0;

#[derive(Default)]
pub struct Host {
    handlers: Mutex<HashMap<SessionId, Handler>>,
    running: Mutex<HashMap<HostCallId, AbortOnDropHandle<()>>>,
}

impl Host {
    pub fn handle(&self, session: SessionId, handler: Handler) {
        self.handlers.lock().insert(session, handler);
    }

    pub fn start(&self, call: HostCall, requests: mpsc::Sender<String>) {
        let handler = self.handlers.lock().get(&call.session_id).cloned();
        let (session_id, call_id, id) =
            (call.session_id.clone(), call.call_id.clone(), call.call_id.clone());
        let task = tokio::spawn(async move {
            let line = |output| {
                let answer =
                    HostAnswer { session_id: session_id.clone(), call_id: call_id.clone(), output };
                rpc::request(UNAWAITED, HostAnswer::NAME, answer).expect("an answer serializes")
            };
            let output = AssertUnwindSafe(async { Some(handler?(call).await) })
                .catch_unwind()
                .await
                .ok()
                .flatten();
            let answer = output.map(line).filter(|line| line.len() <= MAX_LINE_BYTES);
            requests
                .send(answer.unwrap_or_else(|| line(ToolOutput::error("The host's tool failed."))))
                .await
                .ok();
        });
        let mut running = self.running.lock();
        running.retain(|_, task| !task.is_finished());
        running.insert(id, AbortOnDropHandle::new(task));
    }

    pub fn cancel(&self, cancel: &HostCancel) {
        self.running.lock().remove(&cancel.call_id);
    }

    pub fn cancel_all(&self) {
        self.running.lock().clear();
    }
}
