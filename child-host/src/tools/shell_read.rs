//! Gets a file's content from the shell's sandbox, so that `read` reaches exactly what it does.
//!
//! Giving the child host the same rules would cost every run their set-up, and would still miss the
//! shell's own mounts.

use std::io;
use std::path::Path;
use std::time::Duration;

use brood_protocol::keeper::Exit;

use crate::os::shell::{Outcome, Shell};

const MAX_BYTES: usize = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

/// `None` if the shell has no regular file there that it may read.
pub async fn content(shell: &Shell, absolute: &Path) -> Option<io::Result<Vec<u8>>> {
    let quoted = format!("'{}'", absolute.to_str()?.replace('\'', r"'\''"));
    let command = format!("test -f {quoted} && head -c {} {quoted} 2>/dev/null", MAX_BYTES + 1);
    let mut content = Vec::new();
    let outcome = shell.run(&command, TIMEOUT, |bytes| content.extend(bytes)).await.ok()?;
    if content.len() > MAX_BYTES {
        return Some(Err(io::Error::other("it is over 32 MiB. Print a part of it with `bash`")));
    }
    (outcome == Outcome::Exited(Exit::Code(0))).then_some(Ok(content))
}
