//! Moves bytes from one connection to another inside the kernel.

use std::io;

use rustix::pipe::{self, PipeFlags, SpliceFlags};
use tokio::io::Interest;
use tokio::net::TcpStream;

/// A user's pipes share one allowance of memory, so only a long download gets a large one.
const LONG_DOWNLOAD_BYTES: usize = 4 << 20;
const LARGE_PIPE_BYTES: usize = 1 << 20;

/// Returns when `from` has no more.
pub async fn splice(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    let (output, input) = pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    let (flags, mut total) = (SpliceFlags::MOVE | SpliceFlags::NONBLOCK, 0_usize);
    loop {
        let fill = || Ok(pipe::splice(from, None, &input, None, LARGE_PIPE_BYTES, flags)?);
        let mut held = from.async_io(Interest::READABLE, fill).await?;
        if held == 0 {
            return Ok(());
        }
        if (total..total + held).contains(&LONG_DOWNLOAD_BYTES) {
            pipe::fcntl_setpipe_size(&input, LARGE_PIPE_BYTES).ok();
        }
        total += held;
        while held > 0 {
            let drain = || Ok(pipe::splice(&output, None, to, None, held, flags)?);
            held -= to.async_io(Interest::WRITABLE, drain).await?;
        }
    }
}
