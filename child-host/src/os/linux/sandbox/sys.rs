//! The sandbox's unsafe system calls, each behind a safe function.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc::{self, c_char, c_short};
use nix::sys::signal::{
    SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction,
};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

/// A copy of the mounts at and below `source`, attached nowhere.
pub fn copy_tree(source: &File) -> io::Result<File> {
    let flags = libc::OPEN_TREE_CLONE
        | libc::OPEN_TREE_CLOEXEC
        | (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE) as u32;
    // SAFETY: the path is a C string.
    let tree =
        unsafe { libc::syscall(libc::SYS_open_tree, source.as_raw_fd(), c"".as_ptr(), flags) };
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(Errno::result(tree)? as RawFd) })
}

pub fn attach_tree(tree: &File, point: &File) -> io::Result<()> {
    let flags = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH;
    let (tree, point, empty) = (tree.as_raw_fd(), point.as_raw_fd(), c"".as_ptr());
    // SAFETY: both paths are C strings.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_move_mount, tree, empty, point, empty, flags)
    })?;
    Ok(())
}

/// Makes a mount read-only, and with `recursive` those below it.
pub fn seal(mount: &File, recursive: bool) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (mount, size) = (mount.as_raw_fd(), size_of_val(&change));
    // SAFETY: the path is a C string, and `change` has the size given.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), flags, &change, size)
    })?;
    Ok(())
}

pub fn raise_loopback() -> nix::Result<()> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: all zeros is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as c_char, b'o' as c_char]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as c_short;
    // SAFETY: this request reads one `ifreq`.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })
        .map(drop)
}

pub fn has_seccomp() -> bool {
    let action = libc::SECCOMP_RET_USER_NOTIF;
    // SAFETY: this operation reads one word.
    unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0 }
}

/// Filters this process's calls, and with `listen` gives the descriptor for those held back.
pub fn install_filter(program: &[libc::sock_filter], listen: bool) -> nix::Result<Option<OwnedFd>> {
    let program =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // A call that is being carried out must not be interrupted, and then made again.
    let listening =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let flags = if listen { listening } else { 0 };
    // SAFETY: the kernel only reads the program, which has the length given.
    let listener = Errno::result(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    })?;
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    Ok(listen.then(|| unsafe { OwnedFd::from_raw_fd(listener as RawFd) }))
}

/// Has a caller and the handler take turns on one CPU, which is quicker. It needs Linux 6.6.
pub fn prefer_direct_handover(listener: BorrowedFd<'_>) {
    const SET_FLAGS: u32 = 0x4008_2104;
    const SYNC_WAKE_UP: u64 = 1;
    // SAFETY: this request takes a number, and touches no memory.
    unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS as _, SYNC_WAKE_UP) };
}

pub fn receive_call(listener: BorrowedFd<'_>) -> nix::Result<libc::seccomp_notif> {
    // SAFETY: all zeros is a valid `seccomp_notif`.
    let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
    // SAFETY: this request writes one `seccomp_notif`.
    Errno::result(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)
    })?;
    Ok(call)
}

/// Fails if the caller no longer waits. Its pid may then have been another process's when read.
pub fn check_waiting(listener: BorrowedFd<'_>, id: u64) -> nix::Result<()> {
    // SAFETY: this request reads one id.
    Errno::result(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id)
    })
    .map(drop)
}

pub enum Answer {
    /// The kernel carries the call out.
    Proceed,
    Return(i32),
    Fail(Errno),
}

/// A caller that has been killed needs no answer, so this cannot fail.
pub fn answer_call(listener: BorrowedFd<'_>, id: u64, answer: Answer) {
    let (val, error, flags) = match answer {
        Answer::Proceed => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Answer::Return(value) => (value.into(), 0, 0),
        Answer::Fail(errno) => (0, -(errno as i32), 0),
    };
    let response = libc::seccomp_notif_resp { id, val, error, flags };
    // SAFETY: this request reads one `seccomp_notif_resp`.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
}

/// Copies a descriptor into a waiting caller, as `number` if that is given, and says which it is.
pub fn give_descriptor(
    listener: BorrowedFd<'_>,
    id: u64,
    descriptor: &OwnedFd,
    number: Option<RawFd>,
    close_on_exec: bool,
) -> nix::Result<RawFd> {
    let request = libc::seccomp_notif_addfd {
        id,
        flags: number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
        srcfd: descriptor.as_raw_fd().cast_unsigned(),
        newfd: number.unwrap_or(0).cast_unsigned(),
        newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
    };
    // SAFETY: this request reads one `seccomp_notif_addfd`.
    Errno::result(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request)
    })
}

/// Runs `call`, and has any system call that it blocks in fail with `EINTR` after this long.
pub fn interrupt_after<T>(milliseconds: u8, call: impl FnOnce() -> T) -> nix::Result<T> {
    extern "C" fn ignore(_: libc::c_int) {}
    let action = SigAction::new(SigHandler::Handler(ignore), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler does nothing.
    unsafe { sigaction(Signal::SIGALRM, &action) }?;
    let alarm = SigevNotify::SigevSignal { signal: Signal::SIGALRM, si_value: 0 };
    let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, SigEvent::new(alarm))?;
    // It repeats, since the first may come before the call blocks.
    let period = Duration::from_millis(milliseconds.into());
    timer.set(Expiration::Interval(period.into()), TimerSetTimeFlags::empty())?;
    Ok(call())
}

pub fn lower_priority(by: i32) {
    // SAFETY: it takes a number, and touches no memory.
    unsafe { libc::nice(by) };
}

/// A descriptor that becomes readable when the process ends.
pub fn open_process(pid: i32) -> nix::Result<OwnedFd> {
    // SAFETY: it takes two numbers, and touches no memory.
    let process = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) })?;
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(process as RawFd) })
}
