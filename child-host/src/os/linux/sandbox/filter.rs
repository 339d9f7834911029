//! The seccomp filter: system calls that Landlock does not see.

use std::io;
use std::mem::offset_of;
use std::os::fd::OwnedFd;

use brood_protocol::snapshot::{Confinement, Network};
use nix::errno::Errno;
use nix::libc::{self, c_long, seccomp_data, sock_filter};

use super::{Isolation, sys, syscalls};
use crate::os::linux::landlock::Landlock;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;

/// From `setxattrat` on, calls are new enough that programs do without them. This also shuts out
/// the x32 numbers, and calls that are yet to come.
const FIRST_UNKNOWN_CALL: u32 = 463;

/// io_uring would make calls unfiltered, and the kernel's keyrings hold the user's secrets.
const ABSENT: &[c_long] =
    &[libc::SYS_io_uring_setup, libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key];

/// Without namespaces, these would reach other programs' objects.
#[rustfmt::skip]
const ABSENT_WITHOUT_NAMESPACES: &[c_long] = &[
    libc::SYS_shmget, libc::SYS_shmat, libc::SYS_shmctl, libc::SYS_semget, libc::SYS_semop,
    libc::SYS_semtimedop, libc::SYS_semctl, libc::SYS_msgget, libc::SYS_msgsnd, libc::SYS_msgrcv,
    libc::SYS_msgctl, libc::SYS_mq_open, libc::SYS_mq_unlink,
    // C libraries use `utimensat` for all three.
    #[cfg(target_arch = "x86_64")] libc::SYS_utime,
    #[cfg(target_arch = "x86_64")] libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")] libc::SYS_futimesat,
];

#[rustfmt::skip]
const ATTRIBUTES: &[c_long] = &[
    libc::SYS_setxattr, libc::SYS_lsetxattr, libc::SYS_fsetxattr,
    libc::SYS_removexattr, libc::SYS_lremovexattr, libc::SYS_fremovexattr,
];

/// Requests that change a file that is open only for reading: its flags, attributes, version,
/// verity and encryption. The last two have a socket signal any process.
const IOCTLS: &[u32] =
    &[0x4008_6602, 0x401c_5820, 0x4008_7602, 0x4008_6604, 0x4080_6685, 0x800c_6613, 0x8901, 0x8902];

const F_SETOWN_EX: i32 = 15;

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;

const fn fail(errno: Errno) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

pub struct Filter<'a> {
    pub confinement: &'a Confinement,
    pub isolation: Isolation,
    pub landlock: Landlock,
}

impl Filter<'_> {
    /// Gives the descriptor on which calls are put to the handler, if any are.
    pub fn install(&self) -> io::Result<Option<OwnedFd>> {
        if self.isolation == Isolation::Handler || self.handles_sockets() {
            match sys::install_filter(&self.program(true), true) {
                // A process can have one handler, and some containers have given it theirs.
                Err(Errno::EBUSY) => {}
                installed => return Ok(installed?),
            }
        }
        Ok(sys::install_filter(&self.program(false), false)?)
    }

    fn handles_sockets(&self) -> bool {
        !self.landlock.covers_unix_sockets() && !self.confinement.sockets.is_empty()
    }

    fn program(&self, has_handler: bool) -> Vec<sock_filter> {
        let ask = |otherwise| if has_handler { libc::SECCOMP_RET_USER_NOTIF } else { otherwise };
        let mut program = Program::new();
        program.calls(ABSENT, fail(Errno::ENOSYS));
        self.sockets(&mut program, ask(fail(Errno::EACCES)), has_handler);
        if self.isolation == Isolation::Handler {
            let refuse = fail(Errno::EPERM);
            program.calls(ABSENT_WITHOUT_NAMESPACES, fail(Errno::ENOSYS));
            program.calls(ATTRIBUTES, fail(Errno::EOPNOTSUPP));
            program.calls(syscalls::METADATA, ask(refuse));
            let ioctls: Vec<_> = IOCTLS.iter().map(|it| (it.cast_signed(), refuse)).collect();
            program.by_argument(libc::SYS_ioctl, 1, &ioctls, ALLOW);
            for &call in syscalls::LIMITS {
                program.by_argument(call, 0, &[(0, ALLOW)], ask(refuse));
            }
            program.calls(syscalls::PRIORITIES, ask(refuse));
            if !self.landlock.covers_signals() {
                program.calls(syscalls::SIGNALS, ask(ALLOW));
                program.calls(&[libc::SYS_pidfd_send_signal], fail(Errno::ENOSYS));
                let owners = [(libc::F_SETOWN, refuse), (F_SETOWN_EX, refuse)];
                program.by_argument(libc::SYS_fcntl, 1, &owners, ALLOW);
            }
        }
        program.finish()
    }

    fn sockets(&self, program: &mut Program, ask: u32, has_handler: bool) {
        let has_ip =
            self.confinement.network == Network::On || self.isolation == Isolation::Namespaces;
        let ip = if has_ip { ALLOW } else { fail(Errno::ENETUNREACH) };
        let unix = match (self.landlock.covers_unix_sockets(), self.handles_sockets()) {
            (true, _) => ALLOW,
            (false, true) => ask,
            (false, false) => fail(Errno::EACCES),
        };
        let families = [
            (libc::AF_INET, ip),
            (libc::AF_INET6, ip),
            (libc::AF_UNIX, unix),
            (libc::AF_NETLINK, ALLOW),
        ];
        program.by_argument(libc::SYS_socket, 0, &families, fail(Errno::EAFNOSUPPORT));
        if unix != ALLOW {
            // One of a pair of datagram sockets could still send to any path.
            let flags = [
                0,
                libc::SOCK_CLOEXEC,
                libc::SOCK_NONBLOCK,
                libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK,
            ];
            let kinds = flags
                .map(|it| [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].map(|kind| (kind | it, ALLOW)));
            program.by_argument(libc::SYS_socketpair, 1, kinds.as_flattened(), fail(Errno::EACCES));
        }
        if has_handler && self.handles_sockets() {
            program.calls(&[libc::SYS_connect], ask);
        }
    }
}

/// Classic BPF. Between rules, the accumulator holds the number of the call.
struct Program(Vec<sock_filter>);

impl Program {
    fn new() -> Self {
        let mut program = Self(Vec::new());
        program.load(offset_of!(seccomp_data, arch));
        program.jump(libc::BPF_JEQ, ARCHITECTURE, 1, 0);
        program.give(libc::SECCOMP_RET_KILL_PROCESS);
        program.load(offset_of!(seccomp_data, nr));
        program.jump(libc::BPF_JGE, FIRST_UNKNOWN_CALL, 0, 1);
        program.give(fail(Errno::ENOSYS));
        program
    }

    fn calls(&mut self, calls: &[c_long], action: u32) {
        for (later, &call) in (0..calls.len()).rev().zip(calls) {
            self.jump(libc::BPF_JEQ, call as u32, later, (later == 0).into());
        }
        self.give(action);
    }

    /// Decides by the low half of an argument, which is all of an `int` that the kernel reads.
    fn by_argument(&mut self, call: c_long, index: usize, cases: &[(i32, u32)], otherwise: u32) {
        self.jump(libc::BPF_JEQ, call as u32, 0, 2 * cases.len() + 2);
        self.load(offset_of!(seccomp_data, args) + index * size_of::<u64>());
        for &(value, action) in cases {
            self.jump(libc::BPF_JEQ, value.cast_unsigned(), 0, 1);
            self.give(action);
        }
        self.give(otherwise);
    }

    fn finish(mut self) -> Vec<sock_filter> {
        self.give(ALLOW);
        self.0
    }

    fn load(&mut self, offset: usize) {
        self.push(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    }

    /// Skips `then` instructions if the test holds, and `otherwise` if not.
    fn jump(&mut self, test: u32, value: u32, then: usize, otherwise: usize) {
        self.push(libc::BPF_JMP | test | libc::BPF_K, value, then as u8, otherwise as u8);
    }

    fn give(&mut self, action: u32) {
        self.push(libc::BPF_RET | libc::BPF_K, action, 0, 0);
    }

    fn push(&mut self, code: u32, k: u32, jt: u8, jf: u8) {
        self.0.push(sock_filter { code: code as u16, jt, jf, k });
    }
}
