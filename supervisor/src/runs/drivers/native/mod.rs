//! The supervisor's end of the link to a child host, which has the agent loop. It makes each model
//! request, and checks all that the child asks against its own copy of the snapshot.

mod calls;
pub(super) mod compaction;
mod context;
mod extensions;
mod file_history;
mod markup;
mod model_request;
mod nested;
mod repeats;
mod replies;
mod summaries;
mod turns;

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use brood_child_host::builtin_specs;
use brood_protocol::ToolCall;
use brood_protocol::api::{Entry, Error, ErrorCode, Question, StopReason};
use brood_protocol::keeper::Orders;
use brood_protocol::link::{FrameError, FromChild, MAX_FRAME_BYTES, ToChild, VERSION};
use futures_util::SinkExt;

use self::calls::Calls;
pub use self::compaction::drop_compacted;
use self::extensions::Additions;
use self::turns::Turns;
use super::link::{self, Link, receive};
use super::{Driver, Ending, fetch_work};
use crate::base::service::ask;
use crate::launcher::Stream;
use crate::policy::confinement;
use crate::runs::life::actor::RunMessage;
use crate::runs::tools::{self, Guard};
use crate::runs::{RunHandle, pod};

pub struct NativeDriver {
    run: Arc<RunHandle>,
    turns: Turns,
    calls: Calls,
    /// When it began to work on its files.
    began: Option<SystemTime>,
}

#[async_trait]
impl Driver for NativeDriver {
    fn orders(&mut self) -> Result<Orders, Error> {
        let began =
            *self.began.get_or_insert_with(|| self.run.record.read(file_history::beginning));
        let files = file_history::of(began, self.turns.entries());
        let config = &self.run.view_at_start.config;
        let mut orders = confinement::orders(&self.run.spec.snapshot, config, files);
        self.run.lend_to(&mut orders.sandbox);
        Ok(Orders::Run(Box::new(orders)))
    }

    async fn drive(&mut self, stream: &mut dyn Stream) -> Ending {
        let mut link = link::over(stream);
        let talk = async {
            let guard = self.greet(&mut link).await?;
            self.answer(&mut link, &guard).await
        };
        match talk.await {
            Ok(()) => Ending::Outcome(StopReason::EndTurn.into()),
            Err(ending) => ending,
        }
    }

    /// Keeps a reply that was cut short, and closes the calls that are still open.
    fn wrap_up(&mut self) {
        self.turns.store_partial();
        self.turns.extend(self.calls.close());
    }

    fn is_answered(&self) -> bool {
        self.turns.is_answered()
    }
}

impl NativeDriver {
    pub fn new(run: Arc<RunHandle>, entries: Vec<Entry>) -> Self {
        let turns = Turns::new(Arc::clone(&run), entries);
        Self { calls: Calls::new(Arc::clone(&run)), run, turns, began: None }
    }

    async fn greet(&mut self, link: &mut Link<'_>) -> Result<Arc<Guard>, Ending> {
        link.feed(ToChild::Hello { version: VERSION }).await?;
        let mut snapshot = Box::new(self.run.spec.snapshot.clone());
        if let Some(loan) = self.run.loan() {
            loan.extend_confinement(&mut snapshot.confinement);
        }
        match link.send(ToChild::Snapshot(snapshot)).await {
            Err(FrameError::TooLarge(_)) => {
                let limit = MAX_FRAME_BYTES >> 20;
                let message =
                    format!("its system prompt and extensions are over {limit} MiB in all");
                return Err(Ending::Outcome(ErrorCode::LimitExceeded.with(message).into()));
            }
            sent => sent?,
        }
        self.calls.allow_startup_calls();
        Ok(Arc::new(Guard::new(Arc::clone(&self.run), builtin_specs())))
    }

    async fn answer(&mut self, link: &mut Link<'_>, guard: &Arc<Guard>) -> Result<(), Ending> {
        let mut additions = Additions::new(Arc::clone(&self.run));
        // With no extension, the child can add nothing to a turn and has nothing to do at the end.
        let (is_plain, mut is_ready) = (self.run.spec.snapshot.extensions.is_empty(), false);
        let mut first_turn = None;
        if is_plain {
            self.begin(&additions).await?;
            first_turn = Some(self.next_turn(guard).await?);
        }
        while !(is_plain && self.turns.is_answered()) {
            let frame = tokio::select! {
                biased;
                Some((number, verdict)) = self.calls.next_verdict() => {
                    if self.calls.may_write(number) {
                        pod::expect_work(&self.run, number).await;
                    }
                    link.send(ToChild::Verdict(number, verdict)).await?;
                    continue;
                }
                frame = receive(link) => frame?,
            };
            if !is_ready && !is_plain && needs_servers(&frame, guard) {
                tools::mcp::refresh(guard).await;
            }
            match frame {
                FromChild::Ready if !is_ready && self.calls.are_settled() => {
                    is_ready = true;
                    if !is_plain {
                        self.begin(&additions).await?;
                    }
                }
                FromChild::NextTurn
                    if is_ready && self.calls.are_settled() && !self.turns.is_answered() =>
                {
                    let calls = match first_turn.take() {
                        Some(calls) => calls,
                        None => self.next_turn(guard).await?,
                    };
                    self.calls.open(calls.clone());
                    let unasked = if is_plain { self.calls.put_first_to_guard(guard)? } else { 0 };
                    link.send(ToChild::Turn { calls, unasked }).await?;
                }
                FromChild::Call(call) => self.calls.put_to_guard(guard, call)?,
                FromChild::Output(number, output) => {
                    if self.calls.may_write(number) {
                        fetch_work(&self.run, Some(number)).await?;
                    }
                    self.turns.extend(self.calls.finish(number, output)?)
                }
                FromChild::Register { extension, place, spec } => {
                    additions.tool(guard, extension, &place, spec, is_ready)?
                }
                FromChild::Printed(number, text) => self.calls.note_printed(number, text)?,
                FromChild::Secrets(found) => self.calls.note_secrets(found),
                FromChild::Refused(refusal) => self.calls.note_refusal(refusal),
                FromChild::Skill(skill) if !is_ready => additions.skill(skill)?,
                FromChild::Notice(text) => additions.notice(&text),
                FromChild::Search { number, query } => self.calls.search(guard, number, query)?,
                FromChild::Question { number, within, extension, text, choices } => {
                    additions.check_selected(&extension)?;
                    self.calls.put_question(
                        guard,
                        number,
                        within,
                        extension,
                        Question { text, choices },
                    )?
                }
                FromChild::Finished if self.turns.is_answered() => return Ok(()),
                FromChild::NextTurn
                | FromChild::Finished
                | FromChild::Ready
                | FromChild::Skill(_)
                | FromChild::Posted(_)
                | FromChild::Idle
                | FromChild::OtherVersion { .. }
                | FromChild::Failed(_) => {
                    return Err(Ending::breach("it spoke out of turn"));
                }
            }
        }
        Ok(())
    }

    async fn begin(&mut self, additions: &Additions) -> Result<(), Ending> {
        self.turns.set_system_prompt(additions.system_prompt());
        ask(self.run.actor(), RunMessage::Ready).await.ok_or(Ending::LinkClosed)
    }

    async fn next_turn(&mut self, guard: &Guard) -> Result<Vec<ToolCall>, Ending> {
        tools::mcp::refresh(guard).await;
        let table = guard.table();
        let mut calls = self.turns.next_calls(&table.for_model()).await?;
        calls.iter_mut().for_each(|call| table.coerce(call));
        Ok(calls)
    }
}

/// MCP tools are listed for the first turn, unless an extension that is starting wants them sooner.
fn needs_servers(frame: &FromChild, guard: &Guard) -> bool {
    match frame {
        FromChild::Call(call) => guard.table().callable().all(|spec| spec.name != call.tool),
        frame => matches!(frame, FromChild::Search { .. }),
    }
}
