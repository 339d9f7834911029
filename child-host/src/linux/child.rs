//! How a child host begins: from its snapshot to its agent loop.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use brood_protocol::link::{FromChild, ToChild, read_frame, write_frame};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, getppid};

use super::shell::Shell;
use crate::agent;
use crate::tools::Toolbox;

/// File tools run on this many threads at most.
const TOOL_THREADS: usize = 4;

/// A child host's whole life. Its descriptors are the link and the way to its shell.
pub fn host(keeper: Pid, mut descriptors: Vec<OwnedFd>) -> i32 {
    let link = UnixStream::from(descriptors.remove(0));
    let Err(error) = serve(keeper, &link, Shell::new(descriptors.remove(0))) else { return 0 };
    write_frame(&link, &FromChild::Failed(error.to_string())).ok();
    1
}

fn serve(keeper: Pid, link: &UnixStream, shell: Shell) -> io::Result<()> {
    prctl::set_name(c"brood-child")?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    if getppid() != keeper {
        return Err(io::Error::other("its keeper is gone"));
    }
    SigSet::empty().thread_set_mask()?;

    let ToChild::Snapshot(snapshot) = read_frame(link).map_err(io::Error::other)? else {
        return Err(io::Error::other("the link's first frame is not a snapshot"));
    };
    let toolbox = Toolbox::new(*snapshot, shell);

    link.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(TOOL_THREADS)
        .enable_io()
        .enable_time()
        .build()?;
    let worked = runtime.block_on(async {
        let link = tokio::net::UnixStream::from_std(link.try_clone()?)?;
        agent::work(link, &toolbox).await.map_err(io::Error::other)
    });
    runtime.shutdown_background();
    worked
}
