//! The unsafe system calls, each behind a safe function.
#![allow(unsafe_code)]

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use brood_protocol::keeper::Exit;
use nix::errno::Errno;
use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, Signal};
use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, recvmsg,
    sendmsg, socketpair,
};
use nix::unistd::{ForkResult, Pid};

const MAX_DESCRIPTORS: usize = 4;

/// Runs `body` in a copy of this process, which must have only one thread.
///
/// The copy keeps `descriptors` and no others, and never returns to the caller.
pub fn fork(descriptors: Vec<OwnedFd>, body: impl FnOnce(Vec<OwnedFd>) -> i32) -> io::Result<Pid> {
    let explain = |errno| match errno {
        Errno::EAGAIN => {
            io::Error::other("the user's or the machine's limit on processes is reached")
        }
        other => other.into(),
    };
    // SAFETY: of brood's forked processes only a child host starts threads, and it never forks. So
    // the copy inherits no lock that is held.
    match unsafe { nix::unistd::fork() }.map_err(explain)? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            close_all_but(descriptors.iter().map(AsRawFd::as_raw_fd).collect());
            let code = catch_unwind(AssertUnwindSafe(|| body(descriptors))).unwrap_or(101);
            // SAFETY: ends the process. No destructor runs for the descriptors closed above.
            unsafe { libc::_exit(code) }
        }
    }
}

/// Closes every descriptor above stderr that is not in `kept`.
pub fn close_all_but(mut kept: Vec<RawFd>) {
    kept.sort_unstable();
    let mut first = libc::STDERR_FILENO + 1;
    for end in kept.into_iter().chain([RawFd::MAX]) {
        if first < end {
            // SAFETY: this runs as a process begins, and nothing that owns a closed descriptor is
            // used or dropped afterwards.
            unsafe { libc::syscall(libc::SYS_close_range, first, end - 1, 0) };
        }
        first = end.saturating_add(1);
    }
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
pub fn die_with_parent(command: &mut Command) -> &mut Command {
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
    let raw: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let (byte, rights) = ([IoSlice::new(&[0])], [ControlMessage::ScmRights(&raw)]);
    sendmsg::<()>(socket.as_raw_fd(), &byte, &rights, MsgFlags::MSG_NOSIGNAL, None)?;
    Ok(())
}

/// Receives one packet of descriptors, or `None` once the sender is gone.
pub fn receive_descriptors(socket: BorrowedFd<'_>) -> io::Result<Option<Vec<OwnedFd>>> {
    let (mut byte, mut space) = ([0], nix::cmsg_space!([RawFd; MAX_DESCRIPTORS]));
    let mut buffers = [IoSliceMut::new(&mut byte)];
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
    const VERSION_3: u32 = 0x2008_0522;
    let (header, none) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: the kernel reads a header of two words and two sets of three.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_ptr(), none.as_ptr()) })?;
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
