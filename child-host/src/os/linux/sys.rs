//! The unsafe system calls, each behind a safe function.
#![allow(unsafe_code)]

use std::fs;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, Stdio};

use brood_protocol::keeper::{CommandOrders, Exit};
use nix::errno::Errno;
use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, Signal};
use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, recvmsg,
    sendmsg, socketpair,
};
use nix::unistd::{ForkResult, Pid};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

const MAX_DESCRIPTORS: usize = 5;

/// Runs `body` in a copy of this process. A process with several threads is refused.
///
/// The copy keeps `descriptors` and no others, and never returns to the caller.
pub fn fork(descriptors: Vec<OwnedFd>, body: impl FnOnce(Vec<OwnedFd>) -> i32) -> io::Result<Pid> {
    // This directory has a link for each thread, beside its own two.
    if fs::metadata("/proc/self/task")?.nlink() > 3 {
        return Err(io::Error::other("a process with several threads cannot fork"));
    }
    let explain = |errno| match errno {
        Errno::EAGAIN => {
            io::Error::other("the user's or the machine's limit on processes is reached")
        }
        other => other.into(),
    };
    // SAFETY: this is the only thread, so the copy inherits no lock that another holds.
    match unsafe { nix::unistd::fork() }.map_err(explain)? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            let kept = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
            // SAFETY: the owners of the other descriptors are in the callers' frames, to which the
            // copy never returns.
            let code = match unsafe { close_all_but(kept) } {
                Ok(()) => catch_unwind(AssertUnwindSafe(|| body(descriptors))).unwrap_or(101),
                // It must not run with its parent's sockets.
                Err(_) => 1,
            };
            // SAFETY: ends the process. No destructor runs for the descriptors closed above.
            unsafe { libc::_exit(code) }
        }
    }
}

/// Closes every descriptor above stderr that is not in `kept`.
///
/// # Safety
///
/// Nothing that owns a closed descriptor may be used or dropped afterwards.
unsafe fn close_all_but(mut kept: Vec<RawFd>) -> io::Result<()> {
    kept.sort_unstable();
    let mut first = libc::STDERR_FILENO + 1;
    for &end in kept.iter().chain(&[RawFd::MAX]) {
        // SAFETY: the caller has given these descriptors up.
        if first < end && unsafe { libc::syscall(libc::SYS_close_range, first, end - 1, 0) } != 0 {
            // Some containers' seccomp filters refuse the call.
            for descriptor in open_descriptors()?.into_iter().filter(|it| !kept.contains(it)) {
                // SAFETY: the same.
                unsafe { libc::close(descriptor) };
            }
            break;
        }
        first = end.saturating_add(1);
    }
    Ok(())
}

/// Closes the descriptors above stderr that the program which started this one leaked into it.
pub fn close_inherited() -> io::Result<()> {
    for descriptor in open_descriptors()? {
        // SAFETY: all that brood opens is close-on-exec, so nothing here owns one that is not.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
    Ok(())
}

/// Those above stderr. One of them was the listing's own, and is closed again.
fn open_descriptors() -> io::Result<Vec<RawFd>> {
    let mut descriptors = Vec::new();
    for entry in fs::read_dir("/proc/self/fd")? {
        let number = entry?.file_name().to_str().and_then(|name| name.parse::<RawFd>().ok());
        descriptors.extend(number.filter(|&number| number > libc::STDERR_FILENO));
    }
    Ok(descriptors)
}

/// Whether the kernel reaps this process's children for it.
pub fn reap_automatically(automatic: bool) -> nix::Result<()> {
    let handler = if automatic { SigHandler::SigIgn } else { SigHandler::SigDfl };
    // SAFETY: neither disposition runs any code.
    unsafe { nix::sys::signal::signal(Signal::SIGCHLD, handler) }.map(drop)
}

/// Reaps one child that has ended, if there is one. `ECHILD` means that there are no children.
///
/// nix's `waitpid` loses a child that a real-time signal killed.
pub fn reap_one() -> nix::Result<Option<(Pid, Exit)>> {
    let mut status = 0;
    // SAFETY: `status` is valid for the one write that the kernel makes.
    let pid =
        Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) })?;
    let exit = if libc::WIFSIGNALED(status) {
        Exit::Signal(libc::WTERMSIG(status))
    } else {
        Exit::Code(libc::WEXITSTATUS(status))
    };
    Ok((pid != 0).then(|| (Pid::from_raw(pid), exit)))
}

/// Makes the command start with no signal blocked, and be killed if its parent is.
fn die_with_parent(command: &mut Command) -> &mut Command {
    let prepare = || {
        SigSet::empty().thread_set_mask()?;
        Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
    };
    // SAFETY: the closure makes two system calls and allocates nothing.
    unsafe { command.pre_exec(prepare) }
}

/// Two connected sockets that keep the bounds of packets.
pub fn packet_pair() -> nix::Result<(OwnedFd, OwnedFd)> {
    socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)
}

/// Sends one packet of descriptors.
pub fn send_descriptors(socket: BorrowedFd<'_>, descriptors: &[OwnedFd]) -> io::Result<()> {
    send_packet(socket, &[0], descriptors)
}

/// `bytes` may not be empty.
pub fn send_packet(
    socket: BorrowedFd<'_>,
    bytes: &[u8],
    descriptors: &[OwnedFd],
) -> io::Result<()> {
    let raw: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let (bytes, rights) = ([IoSlice::new(bytes)], [ControlMessage::ScmRights(&raw)]);
    sendmsg::<()>(socket.as_raw_fd(), &bytes, &rights, MsgFlags::MSG_NOSIGNAL, None)?;
    Ok(())
}

/// Receives one packet of descriptors, or `None` once the sender is gone.
pub fn receive_descriptors(socket: BorrowedFd<'_>) -> io::Result<Option<Vec<OwnedFd>>> {
    receive_packet(socket, &mut [0])
}

/// The same, with the packet's bytes at the start of `buffer`.
pub fn receive_packet(
    socket: BorrowedFd<'_>,
    buffer: &mut [u8],
) -> io::Result<Option<Vec<OwnedFd>>> {
    let mut space = nix::cmsg_space!([RawFd; MAX_DESCRIPTORS]);
    let mut buffers = [IoSliceMut::new(buffer)];
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let packet = recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut space), flags)?;
    let mut descriptors = Vec::new();
    for message in packet.cmsgs()? {
        if let ControlMessageOwned::ScmRights(raw) = message {
            // SAFETY: the kernel has just made these descriptors, and nothing else owns them.
            descriptors.extend(raw.into_iter().map(|raw| unsafe { OwnedFd::from_raw_fd(raw) }));
        }
    }
    Ok((packet.bytes > 0).then_some(descriptors))
}

/// Gives up every capability for good, and stops other processes from looking into this one.
pub fn drop_privileges() -> io::Result<()> {
    drop_privileges_except(CapabilitySet::empty())
}

pub fn drop_privileges_except(kept: CapabilitySet) -> io::Result<()> {
    let inheritable = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?;
    // Without this, root would get them back at its next `exec`.
    prctl::set_no_new_privs()?;
    Ok(prctl::set_dumpable(false)?)
}

/// The version of Landlock that the kernel has, or 0.
pub fn landlock_abi() -> u8 {
    const VERSION: usize = 1;
    // SAFETY: with this flag the kernel reads no memory.
    let abi = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) };
    abi.try_into().unwrap_or(0)
}

/// Starts a program in a process group of its own. It is killed if this process ends.
pub fn spawn(orders: CommandOrders, [stdin, stdout, stderr]: [Stdio; 3]) -> io::Result<Pid> {
    // The `Command` is a temporary, so that only the program keeps its pipes open.
    let program = die_with_parent(&mut Command::new(orders.program))
        .args(orders.args)
        .current_dir(orders.cwd)
        .envs(orders.environment.0)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr)
        .process_group(0)
        .spawn()?
        .id();
    Ok(Pid::from_raw(program.cast_signed()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_process_with_threads_is_not_forked() {
        let forked = std::thread::spawn(|| super::fork(Vec::new(), |_| 0)).join().unwrap();
        assert!(forked.unwrap_err().to_string().contains("several threads"));
    }
}
