//! Moves bytes from one socket to another inside the kernel.

use std::io;

use rustix::pipe::{PipeFlags, SpliceFlags, pipe_with, splice};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::task::coop::consume_budget;

/// Most connections carry less, and are spared a pipe.
const COPIED_BYTES: u64 = 64 << 10;
const STEP_BYTES: usize = 1 << 20;

/// Passes on all that `from` sends, and then its end.
pub async fn pass_on(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
    if tokio::io::copy(&mut (&mut from).take(COPIED_BYTES), &mut to).await? == COPIED_BYTES {
        let (from, to, flags) = (from.as_ref(), to.as_ref(), SpliceFlags::NONBLOCK);
        let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC)?;
        let fill = || Ok(splice(from, None, &inlet, None, STEP_BYTES, flags)?);
        // The pipe is emptied each time, so only a socket can be what would block.
        while let mut held @ 1.. = from.async_io(Interest::READABLE, fill).await? {
            while held > 0 {
                let drain = || Ok(splice(&outlet, None, to, None, held, flags)?);
                held -= to.async_io(Interest::WRITABLE, drain).await?;
            }
            consume_budget().await;
        }
    }
    to.shutdown().await
}
