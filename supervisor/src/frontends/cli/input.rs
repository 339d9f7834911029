//! Text that a command is given on stdin or in a file.

use std::io::{self, ErrorKind, IsTerminal, Read};
use std::os::fd::AsFd;
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode, MAX_LINE_BYTES};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::text;
use crate::base::os::pipes;

/// A launcher may leave stdin open and never write to it.
const STDIN_PATIENCE: Duration = Duration::from_secs(3);

/// The argument, or for `-` all of stdin.
pub fn read_prompt(argument: String) -> Result<String, Error> {
    if argument == "-" { read_stdin() } else { Ok(argument) }
}

/// The same, followed by whatever is piped in.
pub fn read_prompt_and_input(argument: Option<String>) -> Result<Option<String>, Error> {
    if argument.as_deref() == Some("-") {
        return read_stdin().map(Some);
    }
    Ok(match (argument, piped_input()?) {
        (Some(prompt), Some(input)) => Some(format!("{prompt}\n\n{input}")),
        (prompt, input) => prompt.or(input),
    })
}

fn piped_input() -> Result<Option<String>, Error> {
    if io::stdin().is_terminal() {
        return Ok(None);
    }
    if !wait_for_stdin(Some(STDIN_PATIENCE)).map_err(unreadable)? {
        if !pipes::stdin_has_producer() {
            text::tell(format!(
                "brood: stdin was silent for {STDIN_PATIENCE:?}, so it is not read. Add \
                 `</dev/null` to skip this wait, or use `-` as the prompt to wait for all of it"
            ));
            return Ok(None);
        }
        text::tell("brood: waiting for the command that is piped in");
    }
    // One Latin-1 file in a piped diff must not stop its review.
    let input = read_bytes(BlockingStdin).map_err(unreadable)?;
    Ok(Some(String::from_utf8_lossy(&input).into_owned()).filter(|it| !it.trim().is_empty()))
}

/// Reads to the end, however long that takes, since a part would pass for the whole.
fn read_stdin() -> Result<String, Error> {
    read_text(BlockingStdin).map_err(unreadable)
}

fn unreadable(error: io::Error) -> Error {
    ErrorCode::InvalidParams.with(format!("cannot read the prompt from stdin: {error}"))
}

/// Says whether stdin has data or has ended.
fn wait_for_stdin(limit: Option<Duration>) -> io::Result<bool> {
    let timeout = limit.and_then(|it| it.try_into().ok()).unwrap_or(PollTimeout::NONE);
    loop {
        match poll(&mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)], timeout) {
            Err(Errno::EINTR) => {}
            ready => return Ok(ready? > 0),
        }
    }
}

/// Waits for data even where the launcher has made stdin non-blocking.
struct BlockingStdin;

impl Read for BlockingStdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match io::stdin().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => wait_for_stdin(None)?,
                read => return read,
            };
        }
    }
}

pub fn read_text(source: impl Read) -> io::Result<String> {
    String::from_utf8(read_bytes(source)?).map_err(|_| not_text())
}

fn not_text() -> io::Error {
    io::Error::other("it is not UTF-8 text")
}

/// All of a file or a pipe, if that is not binary and could fit in a request.
fn read_bytes(source: impl Read) -> io::Result<Vec<u8>> {
    let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source);
    let mut bytes = Vec::new();
    if decoded.take(MAX_LINE_BYTES as u64).read_to_end(&mut bytes)? == MAX_LINE_BYTES {
        let limit = MAX_LINE_BYTES >> 20;
        return Err(io::Error::other(format!("it is over the limit of {limit} MiB")));
    }
    if bytes.contains(&0) { Err(not_text()) } else { Ok(bytes) }
}
