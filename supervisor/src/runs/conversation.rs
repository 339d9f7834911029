//! The supervisor's end of the link: it answers what the child asks, and believes none of it.

use std::sync::Arc;

use brood_protocol::api::{Entry, ErrorCode, Question, StopReason};
use brood_protocol::link::{Codec, FrameError, FromChild, MAX_FRAME_BYTES, ToChild, VERSION};
use futures_util::{SinkExt, StreamExt};
use tokio::net::UnixStream;
use tokio_util::codec::Framed;

use super::RunHandle;
use super::actor::RunMessage;
use super::calls::Calls;
use super::extensions::Additions;
use super::outcome::Outcome;
use super::seat::Seat;
use super::tools::Guard;
use super::turns::Turns;
use crate::service::ask;

/// Most frames are small, and a thousand runs pay for this a thousand times.
const BUFFER_BYTES: usize = 1024;

type Link<'a> = Framed<&'a mut UnixStream, Codec<FromChild>>;

pub enum Ending {
    Outcome(Outcome),
    /// The child's keeper knows why.
    LinkClosed,
}

impl Ending {
    /// The child broke the link's rules.
    pub fn breach(what: impl std::fmt::Display) -> Self {
        Self::Outcome(
            ErrorCode::ChildFailed.with(format!("its process broke the link: {what}")).into(),
        )
    }
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        Self::Outcome(outcome)
    }
}

impl From<FrameError> for Ending {
    fn from(error: FrameError) -> Self {
        match error {
            FrameError::Io(_) => Self::LinkClosed,
            FrameError::TooLarge(_) | FrameError::Malformed(_) => Self::breach(error),
        }
    }
}

/// It outlives the link, so that what a stop cuts short can still be stored.
pub struct Conversation {
    run: Arc<RunHandle>,
    seat: Arc<Seat>,
    turns: Turns,
    calls: Calls,
}

impl Conversation {
    pub fn new(run: Arc<RunHandle>, entries: Vec<Entry>, seat: Seat) -> Self {
        let seat = Arc::new(seat);
        let turns = Turns::new(Arc::clone(&run), Arc::clone(&seat), entries);
        Self { calls: Calls::new(Arc::clone(&run)), run, seat, turns }
    }

    /// Talks until the run's work is over. It is safe to drop at any point.
    pub async fn hold(&mut self, stream: &mut UnixStream) -> Ending {
        let mut link = Framed::with_capacity(stream, Codec::default(), BUFFER_BYTES);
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
    pub fn wrap_up(&mut self) {
        self.turns.store_partial();
        self.turns.extend(self.calls.close());
    }

    pub fn entries(&self) -> &[Entry] {
        self.turns.entries()
    }

    pub fn is_answered(&self) -> bool {
        self.turns.is_answered()
    }

    async fn greet(&mut self, link: &mut Link<'_>) -> Result<Arc<Guard>, Ending> {
        link.feed(ToChild::Hello { version: VERSION }).await?;
        match link.send(ToChild::Snapshot(Box::new(self.run.charter.snapshot.clone()))).await {
            Err(FrameError::TooLarge(_)) => {
                let limit = MAX_FRAME_BYTES >> 20;
                let message =
                    format!("its system prompt and extensions are over {limit} MiB in all");
                return Err(Ending::Outcome(ErrorCode::LimitExceeded.with(message).into()));
            }
            sent => sent?,
        }
        let FromChild::Confined(declared) = receive(link).await? else {
            return Err(Ending::breach("it spoke before it was confined"));
        };
        self.calls.allow_startup_calls();
        Ok(Arc::new(Guard::new(Arc::clone(&self.run), Arc::clone(&self.seat), declared)))
    }

    async fn answer(&mut self, link: &mut Link<'_>, guard: &Arc<Guard>) -> Result<(), Ending> {
        let mut additions = Additions::new(Arc::clone(&self.run));
        let mut is_ready = false;
        loop {
            let frame = tokio::select! {
                biased;
                Some((number, verdict)) = self.calls.next_verdict() => {
                    link.send(ToChild::Verdict(number, verdict)).await?;
                    continue;
                }
                frame = receive(link) => frame?,
            };
            if !is_ready && needs_servers(&frame, guard) {
                guard.refresh().await;
            }
            match frame {
                FromChild::Ready if !is_ready && self.calls.are_settled() => {
                    is_ready = true;
                    self.turns.set_system_prompt(additions.system_prompt());
                    // A run that was stopped meanwhile gets no answer.
                    ask(self.run.actor(), RunMessage::Ready).await.ok_or(Ending::LinkClosed)?;
                }
                FromChild::NextTurn
                    if is_ready && self.calls.are_settled() && !self.turns.is_answered() =>
                {
                    guard.refresh().await;
                    let table = guard.table();
                    let mut calls = self.turns.next_calls(&table.for_model()).await?;
                    calls.iter_mut().for_each(|call| table.coerce(call));
                    self.calls.open(calls.clone());
                    link.send(ToChild::Turn(calls)).await?;
                }
                FromChild::Call(call) => self.calls.ask(guard, call)?,
                FromChild::Output(number, output) => {
                    self.turns.extend(self.calls.finish(number, output)?)
                }
                FromChild::Register { extension, place, spec } => {
                    additions.tool(guard, extension, &place, spec, is_ready)?
                }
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
                | FromChild::Confined(_)
                | FromChild::Ready
                | FromChild::Skill(_)
                | FromChild::OtherVersion { .. }
                | FromChild::Failed(_) => {
                    return Err(Ending::breach("it spoke out of turn"));
                }
            }
        }
    }
}

/// MCP tools are listed for the first turn, unless an extension that is starting wants them sooner.
fn needs_servers(frame: &FromChild, guard: &Guard) -> bool {
    match frame {
        FromChild::Call(call) => guard.table().callable().all(|spec| spec.name != call.tool),
        frame => matches!(frame, FromChild::Search { .. }),
    }
}

async fn receive(link: &mut Link<'_>) -> Result<FromChild, Ending> {
    match link.next().await.ok_or(Ending::LinkClosed)?? {
        FromChild::Failed(reason) => {
            Err(Outcome::from(ErrorCode::ChildFailed.with(format!("its process failed: {reason}")))
                .into())
        }
        FromChild::OtherVersion { version } => {
            let problem = format!(
                "its process speaks version {version} of the link, and this brood {VERSION}; \
                 install the same brood in both places"
            );
            Err(Outcome::from(ErrorCode::UnsupportedVersion.with(problem)).into())
        }
        frame => Ok(frame),
    }
}
