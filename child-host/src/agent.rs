//! The agent loop: ask for a turn, carry out its calls, and ask again.

use brood_protocol::ToolCall;
use brood_protocol::link::{CallNumber, FrameError, FromChild, Verdict};
use futures_util::future::join_all;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::link::Link;
use crate::tools::Toolbox;

pub async fn work(stream: impl AsyncRead + AsyncWrite, tools: &Toolbox) -> Result<(), FrameError> {
    Link::carry(stream, async |link| {
        link.send(FromChild::Ready(tools.specs()));
        loop {
            let calls: Vec<_> = (0..).map(CallNumber).zip(link.next_turn().await).collect();
            if calls.is_empty() {
                return;
            }
            // A call that changes things runs alone, so it sees all before it and none after.
            let shares = |(_, call): &(_, ToolCall)| !tools.runs_alone(&call.name);
            for together in calls.chunk_by(|first, next| shares(first) && shares(next)) {
                let outputs = together.iter().map(|(number, call)| async move {
                    let output =
                        match link.ask(*number, call.name.clone(), call.arguments.clone()).await {
                            Verdict::Proceed => tools.run(&call.name, &call.arguments).await,
                            Verdict::Settled(output) => output,
                        };
                    link.send(FromChild::Output(*number, tools.fit(output)));
                });
                join_all(outputs).await;
            }
        }
    })
    .await
}
