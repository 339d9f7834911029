//! Answers the system calls that the filter holds back, since seccomp cannot tell a path or whose
//! a process is.
//!
//! A caller can change its memory once it has been read. So a call that names a path is carried
//! out here, on what was checked, and only one that is decided by its numbers is let through.
//! A caller is read by its pid, so nothing is done until it is known to be waiting still.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use brood_protocol::snapshot::Confinement;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, FcntlArg, OFlag, fcntl, openat};
use nix::libc::{self, c_long, seccomp_notif};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr};
use nix::sys::stat::{Mode, UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::{Pid, getpid};

use super::path_rules;
use super::sys::{self, Answer};
use crate::os::linux::files;
use crate::os::linux::processes::{Process, Table};

const LINGER_MILLISECONDS: u8 = 5;

const SYS_FCHMODAT2: c_long = 452;

/// Calls that change a file's mode, owner or times.
#[rustfmt::skip]
pub const METADATA: &[c_long] = &[
    libc::SYS_fchmod, libc::SYS_fchmodat, SYS_FCHMODAT2, libc::SYS_fchown, libc::SYS_fchownat,
    libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")] libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")] libc::SYS_chown,
    #[cfg(target_arch = "x86_64")] libc::SYS_lchown,
];

/// In these and in [`LIMITS`], the first argument is a process.
#[rustfmt::skip]
pub const SIGNALS: &[c_long] = &[
    libc::SYS_kill, libc::SYS_tkill, libc::SYS_tgkill, libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
];

#[rustfmt::skip]
pub const LIMITS: &[c_long] = &[
    libc::SYS_prlimit64, libc::SYS_sched_setaffinity, libc::SYS_sched_setattr,
    libc::SYS_sched_setparam, libc::SYS_sched_setscheduler,
];

/// The first argument says whether the second is a process, a group or a user.
pub const PRIORITIES: &[c_long] = &[libc::SYS_setpriority, libc::SYS_ioprio_set];

pub struct SyscallHandler<'a> {
    listener: OwnedFd,
    /// The `/proc` in which callers have the pids that the kernel gives here.
    proc: File,
    writable: Vec<PathBuf>,
    sockets: &'a [PathBuf],
}

impl AsFd for SyscallHandler<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl<'a> SyscallHandler<'a> {
    pub fn new(listener: OwnedFd, proc: File, confinement: &'a Confinement) -> Self {
        Self {
            listener,
            proc,
            writable: path_rules::writable(confinement),
            sockets: &confinement.sockets,
        }
    }

    pub fn answer(&self) {
        // The caller may have been killed since.
        if let Ok(call) = sys::receive_call(self.as_fd()) {
            let answer = self.decide(&Call(call)).unwrap_or_else(|error| {
                Answer::Fail(error.raw_os_error().map_or(Errno::EPERM, Errno::from_raw))
            });
            sys::answer_call(self.as_fd(), call.id, answer);
        }
    }

    fn decide(&self, call: &Call) -> io::Result<Answer> {
        let own = |is_own| Ok(if is_own { Answer::Proceed } else { Answer::Fail(Errno::EPERM) });
        match (call.number(), call.int(0)) {
            (libc::SYS_socket, _) => self.stand_in(call),
            (libc::SYS_connect, _) => self.connect(call),
            (libc::SYS_setpriority, 0) | (libc::SYS_ioprio_set, 1) => own(is_own(call.int(1))),
            (libc::SYS_kill, group @ ..-1) => own(is_own_group(group.saturating_neg())),
            (libc::SYS_kill, pid @ 1..) if is_own(pid) => kill_and_linger(pid, call.int(1)),
            // A process that has ended is told apart from one that is out of reach.
            (number, pid) if SIGNALS.contains(&number) || LIMITS.contains(&number) => {
                match kill(Pid::from_raw(pid.max(0)), None) {
                    Err(Errno::ESRCH) => Ok(Answer::Fail(Errno::ESRCH)),
                    _ => own(is_own(pid)),
                }
            }
            _ => self.change_metadata(call).map(|()| Answer::Return(0)),
        }
    }

    fn change_metadata(&self, call: &Call) -> io::Result<()> {
        let (first, path) = (call.int(0), |index| call.path(index));
        let at = |flags| call.locate(first, &path(1)?, call.int(flags));
        let times = || call.times(2).map(Change::Times);
        let by_descriptor = || call.locate(first, "".as_ref(), libc::AT_EMPTY_PATH);
        #[cfg(target_arch = "x86_64")]
        let by_path = |flags| call.locate(libc::AT_FDCWD, &path(0)?, flags);
        let (file, change) = match call.number() {
            libc::SYS_fchmod => (by_descriptor()?, Change::Mode(1)),
            libc::SYS_fchmodat => (call.locate(first, &path(1)?, 0)?, Change::Mode(2)),
            SYS_FCHMODAT2 => (at(3)?, Change::Mode(2)),
            libc::SYS_fchown => (by_descriptor()?, Change::Owner(1)),
            libc::SYS_fchownat => (at(4)?, Change::Owner(2)),
            libc::SYS_utimensat if call.0.data.args[1] == 0 => (by_descriptor()?, times()?),
            libc::SYS_utimensat => (at(3)?, times()?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => (by_path(0)?, Change::Mode(1)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chown => (by_path(0)?, Change::Owner(1)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_lchown => (by_path(libc::AT_SYMLINK_NOFOLLOW)?, Change::Owner(1)),
            _ => return Err(Errno::EPERM.into()),
        };
        sys::check_waiting(self.as_fd(), call.0.id)?;
        let file = self.if_writable(file)?;
        let (handle, word) = (handle(&file), |index| call.int(index).cast_unsigned());
        match change {
            Change::Mode(index) => {
                fs::set_permissions(handle, fs::Permissions::from_mode(word(index)))
            }
            Change::Owner(index) => chown(handle, Some(word(index)), Some(word(index + 1))),
            Change::Times([accessed, modified]) => Ok(utimensat(
                AT_FDCWD,
                &handle,
                &accessed,
                &modified,
                UtimensatFlags::FollowSymlink,
            )?),
        }
    }

    fn if_writable(&self, file: File) -> io::Result<File> {
        let real = fs::read_link(handle(&file))?;
        if !self.writable.iter().any(|root| real.starts_with(root)) {
            return Err(Errno::EACCES.into());
        }
        // The name may be from a mount of the caller's own, so what it means here is what counts.
        if file.metadata()?.nlink() == 0 { Ok(file) } else { files::locate(&real) }
    }

    /// In place of a new Unix socket, one that is connected already, and so cannot be again.
    fn stand_in(&self, call: &Call) -> io::Result<Answer> {
        let flags = SockFlag::from_bits_truncate(call.int(1));
        if call.int(1) & !flags.bits() != libc::SOCK_STREAM {
            return Err(Errno::EACCES.into());
        }
        let (socket, _) = socket::socketpair(AddressFamily::Unix, SockType::Stream, None, flags)?;
        let close_on_exec = flags.contains(SockFlag::SOCK_CLOEXEC);
        Ok(Answer::Return(sys::give_descriptor(
            self.as_fd(),
            call.0.id,
            &socket,
            None,
            close_on_exec,
        )?))
    }

    /// Swaps a stand-in for a connection, if it is to a socket that the user listed.
    fn connect(&self, call: &Call) -> io::Result<Answer> {
        let address = call.memory(1, (call.int(2) as usize).min(size_of::<libc::sockaddr_un>()))?;
        let Some(path) = address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes()) else {
            return Ok(Answer::Proceed);
        };
        sys::check_waiting(self.as_fd(), call.0.id)?;
        let real = up_to_nul(path).canonicalize().ok().filter(|real| self.sockets.contains(real));
        let address = UnixAddr::new(&real.ok_or(Errno::EACCES)?)?;
        let connection =
            socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_NONBLOCK, None)?;
        socket::connect(connection.as_raw_fd(), &address)?;

        let facts = format!("{}/fdinfo/{}", call.0.pid, call.int(0));
        let facts = io::read_to_string(File::from(openat(
            &self.proc,
            &*facts,
            OFlag::O_RDONLY,
            Mode::empty(),
        )?))?;
        let flags = facts
            .lines()
            .find_map(|it| i32::from_str_radix(it.strip_prefix("flags:")?.trim(), 8).ok());
        let flags = OFlag::from_bits_truncate(flags.ok_or(Errno::EBADF)?);
        fcntl(&connection, FcntlArg::F_SETFL(flags & OFlag::O_NONBLOCK))?;
        let close_on_exec = flags.contains(OFlag::O_CLOEXEC);
        sys::give_descriptor(
            self.as_fd(),
            call.0.id,
            &connection,
            Some(call.int(0)),
            close_on_exec,
        )?;
        Ok(Answer::Return(0))
    }
}

enum Change {
    /// With the index of its first argument.
    Mode(usize),
    Owner(usize),
    Times([TimeSpec; 2]),
}

/// A path that leads to exactly this file, even if it is a symlink.
fn handle(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Whether a process or thread is below the warden. 0 is the caller, or its group.
fn is_own(pid: i32) -> bool {
    let parent = |&pid: &Pid| Process::read(pid).map(|process| process.parent);
    let mut above = std::iter::successors(Some(Pid::from_raw(pid)), parent).skip(1);
    pid == 0 || above.any(|pid| pid == getpid())
}

/// A signal can interrupt a call that is not yet here, and in `kill A B` the end of A would often
/// interrupt the call for B. So a process that is about to end gets a moment to do it in.
fn kill_and_linger(pid: i32, signal: i32) -> io::Result<Answer> {
    let ending = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGKILL, Signal::SIGTERM];
    let signal = ending.into_iter().find(|&it| it as i32 == signal);
    let Some((signal, process)) = signal.zip(sys::open_process(pid).ok()) else {
        return Ok(Answer::Proceed);
    };
    kill(Pid::from_raw(pid), signal)?;
    poll(&mut [PollFd::new(process.as_fd(), PollFlags::POLLIN)], LINGER_MILLISECONDS).ok();
    Ok(Answer::Return(0))
}

/// A group lies within one session, and the shell began its own.
fn is_own_group(group: i32) -> bool {
    is_own(group) || Table::read().below(getpid(), &[]).iter().any(|it| it.group.as_raw() == group)
}

fn up_to_nul(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(&bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]).as_ref()
}

struct Call(seccomp_notif);

impl Call {
    fn number(&self) -> c_long {
        self.0.data.nr.into()
    }

    fn int(&self, index: usize) -> i32 {
        self.0.data.args[index] as i32
    }

    /// What an argument points to, or as much of it as is mapped.
    fn memory(&self, index: usize, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let remote = [RemoteIoVec { base: self.0.data.args[index] as usize, len }];
        let caller = Pid::from_raw(self.0.pid.cast_signed());
        let read = process_vm_readv(caller, &mut [IoSliceMut::new(&mut bytes)], &remote)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    fn path(&self, index: usize) -> io::Result<PathBuf> {
        Ok(up_to_nul(&self.memory(index, libc::PATH_MAX as usize)?).into())
    }

    fn times(&self, index: usize) -> io::Result<[TimeSpec; 2]> {
        if self.0.data.args[index] == 0 {
            return Ok([TimeSpec::UTIME_NOW; 2]);
        }
        let bytes = self.memory(index, 4 * size_of::<i64>())?;
        let words: [_; 4] = bytes.as_chunks().0.try_into().map_err(|_| Errno::EFAULT)?;
        let words = words.map(i64::from_ne_bytes);
        Ok([TimeSpec::new(words[0], words[1]), TimeSpec::new(words[2], words[3])])
    }

    /// The file that the caller means by a directory, a path and `AT_` flags.
    fn locate(&self, directory: i32, path: &Path, flags: i32) -> io::Result<File> {
        let caller = PathBuf::from(format!("/proc/{}", self.0.pid));
        let start = match directory {
            libc::AT_FDCWD => caller.join("cwd"),
            descriptor => caller.join(format!("fd/{descriptor}")),
        };
        let nofollow = if flags & libc::AT_SYMLINK_NOFOLLOW == 0 { 0 } else { libc::O_NOFOLLOW };
        let own = if path.starts_with("/dev/fd") { "/dev" } else { "/proc/self" };
        let (path, nofollow) = match path.strip_prefix(own) {
            Ok(own) => (caller.join(own), nofollow),
            Err(_) if !path.as_os_str().is_empty() => (start.join(path), nofollow),
            Err(_) if flags & libc::AT_EMPTY_PATH != 0 => (start, 0),
            Err(_) => return Err(Errno::ENOENT.into()),
        };
        File::options().read(true).custom_flags(libc::O_PATH | nofollow).open(path)
    }
}
