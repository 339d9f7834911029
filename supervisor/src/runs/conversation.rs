//! The supervisor's end of the link: it answers what the child asks, and believes none of it.

use std::sync::Arc;

use brood_protocol::api::{Entry, ErrorCode, StopReason};
use brood_protocol::link::{Codec, FrameError, FromChild, ToChild};
use futures_util::{SinkExt, StreamExt};
use tokio::net::UnixStream;
use tokio_util::codec::Framed;

use super::RunHandle;
use super::actor::RunMessage;
use super::calls::Calls;
use super::outcome::Outcome;
use super::seat::Seat;
use super::tools::Guard;
use super::turns::Turns;
use crate::service::ask;

/// Most frames are small, and a thousand runs pay for this a thousand times.
const BUFFER_BYTES: usize = 1024;

type Link = Framed<UnixStream, Codec<FromChild>>;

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
    pub async fn hold(&mut self, stream: UnixStream) -> Ending {
        let mut link = Framed::with_capacity(stream, Codec::default(), BUFFER_BYTES);
        let talk = async {
            let guard = self.greet(&mut link).await?;
            self.answer(&mut link, &guard).await
        };
        talk.await.map_or_else(|ending| ending, |()| Outcome::from(StopReason::EndTurn).into())
    }

    /// Keeps a reply that was cut short, and closes the calls that are still open.
    pub fn wrap_up(&mut self) {
        self.turns.keep_partial();
        self.turns.extend(self.calls.close());
    }

    pub fn is_answered(&self) -> bool {
        self.turns.is_answered()
    }

    async fn greet(&mut self, link: &mut Link) -> Result<Arc<Guard>, Ending> {
        link.send(ToChild::Snapshot(Box::new(self.run.charter.snapshot.clone()))).await?;
        let FromChild::Ready(declared) = receive(link).await? else {
            return Err(Ending::breach("it spoke before it was ready"));
        };
        let guard = Guard::new(Arc::clone(&self.run), Arc::clone(&self.seat), declared);
        // A run that was stopped meanwhile gets no answer.
        ask(self.run.actor(), RunMessage::Ready).await.ok_or(Ending::LinkClosed)?;
        Ok(Arc::new(guard))
    }

    async fn answer(&mut self, link: &mut Link, guard: &Arc<Guard>) -> Result<(), Ending> {
        loop {
            let frame = tokio::select! {
                biased;
                Some((number, verdict)) = self.calls.next_verdict() => {
                    link.send(ToChild::Verdict(number, verdict)).await?;
                    continue;
                }
                frame = receive(link) => frame?,
            };
            match frame {
                FromChild::NextTurn if self.calls.are_settled() && !self.turns.is_answered() => {
                    guard.refresh().await;
                    let calls = self.turns.next(&guard.table().declared).await?;
                    self.calls.open(calls.clone());
                    link.send(ToChild::Turn(calls)).await?;
                }
                FromChild::Call { number, tool, arguments } => {
                    self.calls.ask(guard, number, tool, arguments)?
                }
                FromChild::Output(number, output) => {
                    self.turns.extend(self.calls.finish(number, output)?)
                }
                FromChild::Finished if self.turns.is_answered() => return Ok(()),
                FromChild::NextTurn
                | FromChild::Finished
                | FromChild::Ready(_)
                | FromChild::Failed(_) => {
                    return Err(Ending::breach("it spoke out of turn"));
                }
            }
        }
    }
}

async fn receive(link: &mut Link) -> Result<FromChild, Ending> {
    match link.next().await.ok_or(Ending::LinkClosed)?? {
        FromChild::Failed(reason) => {
            Err(Outcome::from(ErrorCode::ChildFailed.with(format!("its process failed: {reason}")))
                .into())
        }
        frame => Ok(frame),
    }
}
