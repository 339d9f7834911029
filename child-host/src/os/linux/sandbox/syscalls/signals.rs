//! Signals, limits and priorities, which may reach only the run's own processes.

use std::io;
use std::os::fd::AsFd;

use nix::errno::Errno;
use nix::libc::{self, c_long};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};

use super::call::Call;
use crate::os::linux::processes::{Process, Table};
use crate::os::linux::sandbox::sys::{self, Answer};

const LINGER_MILLISECONDS: u8 = 5;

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

pub(super) fn covers(number: c_long) -> bool {
    [SIGNALS, LIMITS, PRIORITIES].iter().any(|calls| calls.contains(&number))
}

pub(super) fn answer(call: &Call) -> io::Result<Answer> {
    let own = |is_own| Ok(if is_own { Answer::Proceed } else { Answer::Fail(Errno::EPERM) });
    match (call.number(), call.int(0)) {
        (libc::SYS_setpriority, 0) | (libc::SYS_ioprio_set, 1) => own(is_own(call.int(1))),
        (libc::SYS_setpriority | libc::SYS_ioprio_set, _) => own(false),
        (libc::SYS_kill, group @ ..-1) => own(is_own_group(group.saturating_neg())),
        (libc::SYS_kill, pid @ 1..) if is_own(pid) => kill_and_linger(pid, call.int(1)),
        // A process that has ended is told apart from one that is out of reach.
        (_, pid) => match kill(Pid::from_raw(pid.max(0)), None) {
            Err(Errno::ESRCH) => Ok(Answer::Fail(Errno::ESRCH)),
            _ => own(is_own(pid)),
        },
    }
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
