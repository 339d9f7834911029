//! JSON-RPC with an agent. While a request of brood's is open, this serves all that the agent sends.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{ErrorCode, MAX_LINE_BYTES};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};
use tokio_util::codec::{Framed, LinesCodec, LinesCodecError};

use super::local_server::{LocalServer, ToDriver};
use super::transcript::Transcript;
use super::wire::{Message, PermissionOption, PermissionRequest, RpcError, ToolUpdate, Update};
use crate::base::json::shape;
use crate::launcher::Stream;
use crate::runs::drivers::Ending;
use crate::runs::life::outcome::Outcome;

const METHOD_NOT_FOUND: i32 = -32601;
const SHOWN_BYTES: usize = 200;
const MAX_OPEN_QUESTIONS: usize = 1024;

pub struct Connection<'a> {
    lines: Framed<&'a mut dyn Stream, LinesCodec>,
    server: &'a mut LocalServer,
    pub transcript: &'a mut Transcript,
    last_id: u64,
    rulings: FuturesUnordered<BoxFuture<'static, Ruling>>,
    pub turn: Turn,
}

/// What has happened during the present prompt.
#[derive(Default)]
pub struct Turn {
    /// Set while a prompt is open. At other times an update only replays the past.
    pub session: Option<String>,
    pub may_be_cut_short: bool,
    /// brood has cancelled it, to deliver a steer.
    pub is_cut_short: bool,
    pub last_refusal: Option<String>,
    refused_calls: HashSet<String>,
}

struct Ruling {
    asker: Asker,
    call: String,
    verdict: Result<(), String>,
}

enum Asker {
    Request { id: Value, options: Vec<PermissionOption> },
    Hook(oneshot::Sender<Result<(), String>>),
}

impl<'a> Connection<'a> {
    pub fn new(
        stream: &'a mut dyn Stream,
        server: &'a mut LocalServer,
        transcript: &'a mut Transcript,
    ) -> Self {
        let lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
        let (rulings, turn) = Default::default();
        Self { lines, server, transcript, last_id: 0, rulings, turn }
    }

    /// The inner error is the agent's own. It has hung once it has done nothing for `patience`.
    pub async fn request(
        &mut self,
        method: &str,
        params: Value,
        patience: Duration,
    ) -> Result<Result<Value, RpcError>, Ending> {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params})).await?;
        let mut heard = Instant::now();
        loop {
            tokio::select! {
                biased;
                Some(ruling) = self.rulings.next() => self.answer(ruling).await?,
                line = self.lines.next() => match read(line)? {
                    Some(Message { method: Some(method), id, params, .. }) => self.serve(&method, id, params).await?,
                    Some(Message { id: Some(id), result, error, .. }) if id == self.last_id => {
                        self.rulings.clear();
                        return Ok(error.map_or(Ok(result), Err));
                    }
                    Some(_) | None => {}
                },
                Some(message) = self.server.for_driver.recv() => match message {
                    ToDriver::Ask(call, verdict) => self.ask(*call, Asker::Hook(verdict))?,
                    ToDriver::VoidText(_done) => self.transcript.void_text(),
                },
                () = sleep_until(heard + patience) => {
                    let is_waiting = self.transcript.has_open_calls() || !self.rulings.is_empty();
                    if !is_waiting && self.server.shared.idle_for().is_some_and(|idle| idle >= patience) {
                        let patience = humantime::format_duration(patience);
                        return Err(failure(format!("did nothing for {patience} after `{method}`")));
                    }
                }
            }
            heard = Instant::now();
        }
    }

    async fn serve(
        &mut self,
        method: &str,
        id: Option<Value>,
        mut params: Value,
    ) -> Result<(), Ending> {
        match (method, id) {
            ("session/update", None) => {
                let Some(session) = self.turn.session.clone() else { return Ok(()) };
                let update =
                    parse(method, params.get_mut("update").map(Value::take).unwrap_or_default())?;
                if matches!(&update, Update::ToolCall(it) if self.turn.refused_calls.contains(&it.tool_call_id))
                {
                    return Ok(());
                }
                // The protocol takes no message in the middle of a turn, so the turn ends between calls.
                if self.transcript.add(update).await?
                    && self.turn.may_be_cut_short
                    && !self.transcript.has_open_calls()
                    && self.server.shared.run.record.queued_steers() > 0
                    && !std::mem::replace(&mut self.turn.is_cut_short, true)
                {
                    self.send(
                        json!({"method": "session/cancel", "params": {"sessionId": session}}),
                    )
                    .await?;
                }
            }
            ("session/request_permission", Some(id)) => {
                let PermissionRequest { tool_call, options } = parse(method, params)?;
                self.ask(tool_call, Asker::Request { id, options })?;
            }
            (_, Some(id)) => {
                let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
                self.send(json!({"id": id, "error": error})).await?;
            }
            (_, None) => {}
        }
        Ok(())
    }

    fn ask(&mut self, tool_call: ToolUpdate, asker: Asker) -> Result<(), Ending> {
        if self.rulings.len() == MAX_OPEN_QUESTIONS {
            return Err(Ending::breach(format!("it has over {MAX_OPEN_QUESTIONS} questions open")));
        }
        // A hook may ask about a patch that is only a part of a command.
        let is_reported =
            !matches!(asker, Asker::Hook(_)) || tool_call.kind.as_deref() == Some("execute");
        let asked = self.transcript.asked(tool_call, is_reported)?;
        let settled = match asked.served_tool() {
            // The guard rules on it when it arrives.
            Some(_) => Some(Ok(())),
            None => asked.switches_mode().then(|| Err("The mode cannot be changed.".into())),
        };
        let (run, used) = (Arc::clone(&self.server.shared.run), asked.as_use());
        let ruling = async move {
            let verdict = match settled {
                Some(verdict) => verdict,
                None => used.rule(&run).await,
            };
            Ruling { asker, call: used.call.id, verdict }
        };
        self.rulings.push(ruling.boxed());
        Ok(())
    }

    /// No answer is ever "always", so the agent asks each time and brood's queue keeps the grants.
    async fn answer(&mut self, Ruling { asker, call, verdict }: Ruling) -> Result<(), Ending> {
        if let Err(why) = &verdict {
            self.transcript.refuse(&call, why);
            self.turn.refused_calls.insert(call);
            self.turn.last_refusal = Some(why.clone());
        }
        let (id, options) = match asker {
            Asker::Request { id, options } => (id, options),
            Asker::Hook(hook) => return hook.send(verdict).or(Ok(())),
        };
        let wanted = if verdict.is_ok() { "allow_once" } else { "reject_once" };
        let outcome = match options.iter().find(|option| option.kind == wanted) {
            Some(option) => json!({"outcome": "selected", "optionId": option.option_id}),
            None => json!({"outcome": "cancelled"}),
        };
        self.send(json!({"id": id, "result": {"outcome": outcome}})).await
    }

    async fn send(&mut self, mut message: Value) -> Result<(), Ending> {
        message["jsonrpc"] = "2.0".into();
        self.lines.send(message.to_string()).await.map_err(|_| Ending::LinkClosed)
    }
}

/// `None` for a blank line.
fn read(line: Option<Result<String, LinesCodecError>>) -> Result<Option<Message>, Ending> {
    let line = match line {
        Some(Ok(line)) if line.trim().is_empty() => return Ok(None),
        Some(Ok(line)) => line,
        Some(Err(LinesCodecError::MaxLineLengthExceeded)) => {
            return Err(failure(format!("wrote a line of over {} MiB", MAX_LINE_BYTES >> 20)));
        }
        Some(Err(LinesCodecError::Io(error)))
            if error.kind() == std::io::ErrorKind::InvalidData =>
        {
            return Err(failure("wrote what is not UTF-8"));
        }
        Some(Err(LinesCodecError::Io(_))) | None => return Err(Ending::LinkClosed),
    };
    shape::check_values(line.as_bytes())
        .map_err(|excess| failure(format!("sent a message {excess}")))?;
    let message = serde_json::from_str::<Message>(&line)
        .ok()
        .filter(|it| it.id.is_some() || it.method.is_some());
    let start = &line[..line.floor_char_boundary(SHOWN_BYTES)];
    message.map(Some).ok_or_else(|| failure(format!("wrote what is not ACP: {start:?}")))
}

pub fn parse<T: DeserializeOwned>(method: &str, value: Value) -> Result<T, Ending> {
    serde_json::from_value(value)
        .map_err(|error| failure(format!("sent a malformed `{method}`: {error}")))
}

pub fn failure(what: impl std::fmt::Display) -> Ending {
    Outcome::from(ErrorCode::ChildFailed.with(format!("its agent {what}"))).into()
}

impl RpcError {
    pub fn ending(self, method: &str) -> Ending {
        let data = self.data.map(|it| it.to_string()).unwrap_or_default();
        let data = &data[..data.floor_char_boundary(5 * SHOWN_BYTES)];
        failure(format!("failed at `{method}`: {} {data}", self.message).trim_end())
    }
}
