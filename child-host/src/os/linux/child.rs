//! How a child host begins: from its orders to its agent loop.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use brood_protocol::keeper::{RunOrders, SandboxSpec};
use brood_protocol::link::{self, FromChild, ToChild, read_frame, write_frame};
use brood_protocol::snapshot::Confinement;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, getppid};

use super::landlock::{Access, Landlock};
use super::shell::Shell;
use super::{files, processes, sys};
use crate::agent;
use crate::js::workflow;
use crate::tools::Toolbox;

/// File tools run on this many threads at most.
const TOOL_THREADS: usize = 4;

/// A child host's whole life. Its descriptors are the link and the way to its shell.
pub fn main(keeper: Pid, orders: &RunOrders, descriptors: Vec<OwnedFd>) -> i32 {
    let Ok([link, commands]) = <[_; 2]>::try_from(descriptors) else { return 1 };
    let link = UnixStream::from(link);
    let Err(error) = serve(keeper, orders, &link, Shell::new(commands)) else { return 0 };
    write_frame(&link, &FromChild::Failed(error.to_string())).ok();
    1
}

fn serve(keeper: Pid, orders: &RunOrders, link: &UnixStream, shell: Shell) -> io::Result<()> {
    prctl::set_name(c"brood-child")?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    if getppid() != keeper {
        return Err(io::Error::other("its keeper is gone"));
    }
    SigSet::empty().thread_set_mask()?;
    let SandboxSpec { confinement, max_landlock_abi, .. } = &orders.sandbox;
    if !confinement.unsandboxed {
        confine(confinement, Landlock::available(*max_landlock_abi))?;
    }

    greet(link)?;
    let mut snapshot = match read_frame(link).map_err(io::Error::other)? {
        ToChild::Snapshot(snapshot) => snapshot,
        ToChild::Script(start) => {
            if !confinement.unsandboxed {
                // These rules grant nothing.
                Landlock::available(*max_landlock_abi).rules_without_network()?.enforce()?;
            }
            return workflow::run(link.try_clone()?, start, processes::peak_memory);
        }
        _ => return Err(io::Error::other("the link's second frame is not a snapshot")),
    };
    if snapshot.builtin_tools.iter().any(|tool| tool == "write") {
        files::advance_clock(&confinement.scratch).ok();
    }
    let toolbox = Toolbox::new(&snapshot, &orders.files, shell);
    let extensions = std::mem::take(&mut snapshot.extensions);
    drop(snapshot);

    link.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(TOOL_THREADS)
        .enable_io()
        .enable_time()
        .build()?;
    let worked = runtime.block_on(async {
        let link = tokio::net::UnixStream::from_std(link.try_clone()?)?;
        agent::work(link, &toolbox, extensions).await.map_err(io::Error::other)
    });
    runtime.shutdown_background();
    worked
}

/// A frame of another version may decode as nonsense, so the versions are compared first.
fn greet(link: &UnixStream) -> io::Result<()> {
    let ToChild::Hello { version } = read_frame(link).map_err(io::Error::other)? else {
        return Err(io::Error::other("the link's first frame is not a greeting"));
    };
    if version != link::VERSION {
        let mismatch = FromChild::OtherVersion { version: link::VERSION };
        write_frame(link, &mismatch).map_err(io::Error::other)?;
        return Err(io::Error::other("its supervisor is another version"));
    }
    Ok(())
}

/// Has the kernel hold this process to what its file tools check for themselves.
fn confine(confinement: &Confinement, landlock: Landlock) -> io::Result<()> {
    let Confinement { read_only, workspace, scratch, attachments, read, write, .. } = confinement;
    let mut rules = landlock.rules_without_network()?;
    rules.grant(scratch, Access::Write)?;
    for path in write.iter().chain([workspace]) {
        rules.grant(path, if *read_only { Access::Read } else { Access::Write })?;
    }
    for path in read.iter().chain(attachments) {
        rules.grant(path, Access::Read)?;
    }
    rules.enforce()?;
    sys::drop_privileges()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_supervisor_of_another_version_is_told_which_this_is()
    -> Result<(), Box<dyn std::error::Error>> {
        let (supervisor, child) = UnixStream::pair()?;
        write_frame(&supervisor, &ToChild::Hello { version: link::VERSION + 1 })?;
        assert!(greet(&child).is_err());
        let answer: FromChild = read_frame(&supervisor)?;
        assert_eq!(answer, FromChild::OtherVersion { version: link::VERSION });
        Ok(())
    }
}
