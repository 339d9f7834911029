//! The agent loop: ask for a turn, carry out its calls, and ask again.

pub mod calls;
pub mod link;

use std::cell::Cell;

use brood_protocol::ToolCall;
use brood_protocol::link::{CODE, CallNumber, FrameError, FromChild};
use brood_protocol::snapshot::Extension;
use futures_util::future::join_all;
use tokio::io::{AsyncRead, AsyncWrite};

use self::calls::Calls;
use self::link::Link;
use crate::js::Extensions;
use crate::tools::Toolbox;

pub async fn work(
    stream: impl AsyncRead + AsyncWrite,
    tools: &Toolbox,
    extensions: Vec<Extension>,
) -> Result<(), FrameError> {
    Link::carry(stream, async |link| {
        let extensions = &Extensions::new(extensions)?;
        let calls = Calls { link, tools, extensions };
        if !extensions.is_empty() {
            Box::pin(extensions.start(&calls)).await?;
        }
        link.send(FromChild::Ready);
        loop {
            let turn: Vec<_> = (0..).map(CallNumber).zip(link.next_turn().await).collect();
            if turn.is_empty() {
                return Ok(());
            }
            tools.begin_turn();
            // A call that can change things runs alone, so it sees all before it and none after.
            let shares = |(_, ToolCall { name, .. }): &(_, ToolCall)| {
                !(tools.runs_alone(name) || name == CODE || extensions.have_tool(name))
            };
            let image_bytes = &Cell::new(0);
            for together in turn.chunk_by(|first, next| shares(first) && shares(next)) {
                join_all(
                    together.iter().map(|(number, call)| calls.direct(*number, call, image_bytes)),
                )
                .await;
            }
        }
    })
    .await
}
