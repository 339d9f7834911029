//! The child's end of the link, as calls that wait for their answers.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::future::pending;
use std::io;

use brood_protocol::ToolCall;
use brood_protocol::link::{CallNumber, Codec, FrameError, FromChild, ToChild, Verdict};
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio_util::codec::{FramedRead, FramedWrite};

/// Most frames are small, and a thousand children pay for this a thousand times.
const BUFFER_BYTES: usize = 1024;

pub struct Link {
    /// Paced by the calls in flight, and by the memory that JavaScript may use.
    outbox: mpsc::UnboundedSender<FromChild>,
    turn: Cell<Option<oneshot::Sender<Vec<ToolCall>>>>,
    verdicts: RefCell<HashMap<CallNumber, oneshot::Sender<Verdict>>>,
    /// The verdicts that need no asking, until their calls are made.
    promised: RefCell<HashMap<CallNumber, oneshot::Receiver<Verdict>>>,
    next_nested: Cell<CallNumber>,
}

impl Link {
    /// Runs `work` while carrying its frames over `stream`, until its end is sent.
    pub async fn carry(
        stream: impl AsyncRead + AsyncWrite,
        work: impl AsyncFnOnce(&Self) -> Result<(), String>,
    ) -> Result<(), FrameError> {
        let (reader, writer) = tokio::io::split(stream);
        let (outbox, unsent) = mpsc::unbounded_channel();
        let link = Self {
            outbox,
            turn: Cell::default(),
            verdicts: RefCell::default(),
            promised: RefCell::default(),
            next_nested: Cell::new(CallNumber::FIRST_NESTED),
        };
        let work = async {
            link.send(work(&link).await.map_or_else(FromChild::Failed, |()| FromChild::Finished));
            pending().await
        };
        // Reading never waits for writing, so two large frames cannot block each other.
        tokio::select! {
            biased;
            error = link.receive(reader) => Err(error),
            never = work => never,
            sent = send_all(writer, unsent) => sent,
        }
    }

    pub fn send(&self, frame: FromChild) {
        self.outbox.send(frame).ok();
    }

    pub async fn next_turn(&self) -> Vec<ToolCall> {
        let (answer, answered) = oneshot::channel();
        self.turn.set(Some(answer));
        self.send(FromChild::NextTurn);
        answered.await.expect("one turn is asked for at a time")
    }

    pub fn nested_number(&self) -> CallNumber {
        self.next_nested.replace(CallNumber(self.next_nested.get().0 + 1))
    }

    /// Waits for the verdict on a frame that has this number, and sends that frame if it is needed.
    pub async fn ask(&self, number: CallNumber, frame: FromChild) -> Verdict {
        let promised = self.promised.borrow_mut().remove(&number);
        let answered = promised.unwrap_or_else(|| {
            self.send(frame);
            self.expect_verdict(number)
        });
        answered.await.expect("calls in flight have distinct numbers")
    }

    fn expect_verdict(&self, number: CallNumber) -> oneshot::Receiver<Verdict> {
        let (answer, answered) = oneshot::channel();
        self.verdicts.borrow_mut().insert(number, answer);
        answered
    }

    async fn receive(&self, reader: impl AsyncRead + Unpin) -> FrameError {
        let mut frames = FramedRead::with_capacity(reader, Codec::default(), BUFFER_BYTES);
        let unasked = || FrameError::Malformed("nothing asked for it".into());
        loop {
            match frames.next().await {
                None => return io::Error::from(io::ErrorKind::UnexpectedEof).into(),
                Some(Err(error)) => return error,
                Some(Ok(ToChild::Hello { .. } | ToChild::Snapshot(_) | ToChild::Script(_))) => {
                    return unasked();
                }
                Some(Ok(ToChild::Turn { calls, unasked: count })) => {
                    let Some(answer) = self.turn.take() else { return unasked() };
                    for number in (0..count).map(CallNumber) {
                        self.promised.borrow_mut().insert(number, self.expect_verdict(number));
                    }
                    answer.send(calls).ok();
                }
                Some(Ok(ToChild::Verdict(number, verdict))) => {
                    let Some(answer) = self.verdicts.borrow_mut().remove(&number) else {
                        return unasked();
                    };
                    answer.send(verdict).ok();
                }
            }
        }
    }
}

async fn send_all(
    writer: impl AsyncWrite + Unpin,
    mut unsent: mpsc::UnboundedReceiver<FromChild>,
) -> Result<(), FrameError> {
    let mut frames = FramedWrite::with_capacity(writer, Codec::<ToChild>::default(), BUFFER_BYTES);
    while let Some(frame) = unsent.recv().await {
        let last = matches!(frame, FromChild::Finished | FromChild::Failed(_));
        frames.feed(frame).await?;
        if last || unsent.is_empty() {
            SinkExt::<FromChild>::flush(&mut frames).await?;
        }
        if last {
            break;
        }
    }
    Ok(())
}
