//! The seccomp filter: system calls that Landlock does not see.

use std::io;
use std::mem::offset_of;
use std::os::fd::OwnedFd;

use brood_protocol::snapshot::Network;
use nix::errno::Errno;
use nix::libc::{self, c_long, seccomp_data, sock_filter};

use super::syscalls::{changes, metadata, shared_memory, signals};
use super::{Isolation, Setup, sys};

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

const ASK: u32 = libc::SECCOMP_RET_USER_NOTIF;

/// Succeeds, and does nothing.
const IGNORE: u32 = libc::SECCOMP_RET_ERRNO;

const fn fail(errno: Errno) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

/// Filters this process's calls. Gives the descriptor on which some are put to the handler, if any are.
pub fn install(setup: Setup) -> io::Result<Option<OwnedFd>> {
    if setup.isolation == Isolation::Handler || setup.guards_files || setup.handles_unix_sockets() {
        match sys::install_filter(&program(setup, true), true) {
            // A process can have one handler, and some containers have given it theirs.
            Err(Errno::EBUSY) => {}
            installed => return Ok(installed?),
        }
    }
    Ok(sys::install_filter(&program(setup, false), false)?)
}

fn program(setup: Setup, has_handler: bool) -> Vec<sock_filter> {
    let ask = |otherwise| if has_handler { ASK } else { otherwise };
    let mut program = Program::new();
    program.calls(ABSENT, fail(Errno::ENOSYS));
    sockets(&mut program, setup, has_handler);
    if has_handler {
        // The handler could not read the calls of a process that forbids tracing.
        program.by_arguments(libc::SYS_prctl, [libc::PR_SET_DUMPABLE, 0], IGNORE);
    }
    if has_handler && setup.guards_files {
        for &(call, flags) in changes::OPENS {
            program.by_flags(call, flags, changes::WRITING, ASK);
        }
        program.calls(changes::CALLS, ASK);
        if setup.spec.confinement.git.is_some() {
            program.calls(&[changes::CHMOD], ASK);
        }
    } else if has_handler && setup.isolation == Isolation::Handler {
        for &(call, flags) in changes::OPENS {
            program.by_flags(call, flags, libc::O_RDWR, ASK);
        }
        program.calls(shared_memory::CALLS, ASK);
    }
    if setup.isolation == Isolation::Handler {
        let refuse = fail(Errno::EPERM);
        program.calls(ABSENT_WITHOUT_NAMESPACES, fail(Errno::ENOSYS));
        program.calls(ATTRIBUTES, fail(Errno::EOPNOTSUPP));
        program.calls(metadata::CALLS, ask(refuse));
        let ioctls: Vec<_> = IOCTLS.iter().map(|it| (it.cast_signed(), refuse)).collect();
        program.by_argument(libc::SYS_ioctl, 1, &ioctls, ALLOW);
        for &call in signals::LIMITS {
            program.by_argument(call, 0, &[(0, ALLOW)], ask(refuse));
        }
        program.calls(signals::PRIORITIES, ask(refuse));
        if !setup.landlock.covers_signals() {
            program.calls(signals::SIGNALS, ask(ALLOW));
            program.calls(&[libc::SYS_pidfd_send_signal], fail(Errno::ENOSYS));
            let owners = [(libc::F_SETOWN, refuse), (F_SETOWN_EX, refuse)];
            program.by_argument(libc::SYS_fcntl, 1, &owners, ALLOW);
        }
    }
    program.finish()
}

fn sockets(program: &mut Program, setup: Setup, has_handler: bool) {
    let has_ip =
        setup.spec.confinement.network == Network::On || setup.isolation == Isolation::Namespaces;
    let ip = match (has_ip, has_handler && setup.handles_loopback()) {
        (true, _) => ALLOW,
        (false, true) => ASK,
        (false, false) => fail(Errno::ENETUNREACH),
    };
    let unix = match (setup.handles_unix_sockets(), has_handler) {
        (false, _) => ALLOW,
        (true, true) => ASK,
        (true, false) => fail(Errno::EACCES),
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
        let flags =
            [0, libc::SOCK_CLOEXEC, libc::SOCK_NONBLOCK, libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK];
        let kinds = flags
            .map(|it| [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].map(|kind| (kind | it, ALLOW)));
        program.by_argument(libc::SYS_socketpair, 1, kinds.as_flattened(), fail(Errno::EACCES));
    }
    if unix == ASK || ip == ASK {
        program.calls(&[libc::SYS_bind, libc::SYS_connect, libc::SYS_listen], ASK);
    }
    if ip == ASK {
        // TCP Fast Open connects without `connect`.
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            program.by_flags(call, flags, libc::MSG_FASTOPEN, fail(Errno::EOPNOTSUPP));
        }
        // The first would let the run share a port with one of the user's servers, and the second
        // would put a connection off until after the handler has looked.
        let options = [(libc::SO_REUSEPORT, IGNORE), (libc::TCP_FASTOPEN_CONNECT, IGNORE)];
        program.by_argument(libc::SYS_setsockopt, 2, &options, ALLOW);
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

    /// Takes `action` if the first two arguments are these, and otherwise allows the call.
    fn by_arguments(&mut self, call: c_long, [first, second]: [i32; 2], action: u32) {
        self.jump(libc::BPF_JEQ, call as u32, 0, 6);
        self.load(offset_of!(seccomp_data, args));
        self.jump(libc::BPF_JEQ, first.cast_unsigned(), 0, 3);
        self.load(offset_of!(seccomp_data, args) + size_of::<u64>());
        self.jump(libc::BPF_JEQ, second.cast_unsigned(), 0, 1);
        self.give(action);
        self.give(ALLOW);
    }

    /// Takes `action` if an argument has any of these bits, and otherwise allows the call.
    fn by_flags(&mut self, call: c_long, index: usize, flags: i32, action: u32) {
        self.jump(libc::BPF_JEQ, call as u32, 0, 4);
        self.load(offset_of!(seccomp_data, args) + index * size_of::<u64>());
        self.jump(libc::BPF_JSET, flags.cast_unsigned(), 0, 1);
        self.give(action);
        self.give(ALLOW);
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
