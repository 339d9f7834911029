//! The sandbox, which a keeper makes for a confined program or for a run's first command, and again
//! if it has died.
//!
//! Landlock and seccomp confine it everywhere. What Landlock cannot see (modes, times, other
//! processes) is out of reach in namespaces of its own, and is otherwise put to a [`syscalls::SyscallHandler`].

mod caches;
mod commands;
mod copy;
mod denied;
mod filter;
mod memory;
mod namespaces;
mod overlays;
mod packages;
mod path_rules;
mod pnpm;
mod probe;
mod proxy_variables;
mod review;
mod sys;
mod syscalls;
mod toolchains;
mod usage;
mod warden;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use brood_protocol::keeper::{Excess, SandboxSpec};
use brood_protocol::link::read_frame;
use brood_protocol::snapshot::{Confinement, Network};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

pub use self::caches::CACHE_VARIABLES;
pub(super) use self::overlays::work_directories;
pub(super) use self::probe::probe;
use self::review::{GitWrite, Review};
pub use self::toolchains::TOOLCHAIN_VARIABLES;
use super::landlock::Landlock;
use super::processes::Process;
use super::sys::{fork, packet_pair, send_descriptors};
use crate::common::protected::Fingerprints;

/// How a shell is kept from what Landlock does not cover.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Isolation {
    Namespaces,
    Handler,
    /// The user turned the sandbox off, and Landlock with it.
    None,
}

/// How one sandbox is made, which decides what its handler must do.
#[derive(Clone, Copy)]
struct Setup<'a> {
    spec: &'a SandboxSpec,
    isolation: Isolation,
    landlock: Landlock,
    /// The handler guards protected files, and writes there for git.
    guards_files: bool,
}

impl Setup<'_> {
    fn handles_unix_sockets(self) -> bool {
        !self.landlock.covers_unix_sockets()
    }

    fn handles_loopback(self) -> bool {
        self.isolation == Isolation::Handler
            && self.spec.confinement.network != Network::On
            && self.landlock.covers_tcp()
    }
}

/// What the keeper is told when a sandbox has been made, or could not be.
#[derive(Serialize, Deserialize)]
enum Made {
    Ready { has_handler: bool },
    NoNamespaces(String),
    Failed(String),
}

/// What a warden tells its keeper.
#[derive(Serialize, Deserialize)]
pub(super) enum Measured {
    /// The bytes that the commands hold now.
    Memory(u64),
    Excess(Excess),
    GitWrite(GitWrite),
}

/// The keeper's handle.
pub(super) struct Sandbox<'a> {
    spec: &'a SandboxSpec,
    /// Takes what is [`Measured`] to the keeper.
    alarm: OwnedFd,
    requests: Option<OwnedFd>,
    /// Takes connections to the supervisor's proxy.
    proxy: Option<OwnedFd>,
    /// From before the first command.
    protected: Option<Fingerprints>,
    /// Set where guarded commands can write.
    review: Option<Review>,
}

/// What is left to do about protected files once a sandbox's processes are gone.
pub(super) struct Closed<'a> {
    spec: &'a SandboxSpec,
    protected: Option<Fingerprints>,
    review: Option<Review>,
}

impl Closed<'_> {
    /// Sets the run's own work in protected files aside, and gives all of them that have changed.
    pub fn protected_changes(self, alarms: &UnixStream) -> Vec<PathBuf> {
        let Some(before) = self.protected else { return Vec::new() };
        let mut aside = Vec::new();
        if let Some(mut review) = self.review {
            // The warden is gone, so all that it said has arrived.
            alarms.set_nonblocking(true).ok();
            while let Ok(measured) = read_frame(alarms) {
                if let Measured::GitWrite(write) = measured {
                    review.add(write);
                }
            }
            aside = review.conclude(self.spec);
        }
        before.changes(&self.spec.confinement, aside)
    }
}

impl<'a> Sandbox<'a> {
    pub fn new(spec: &'a SandboxSpec, alarm: OwnedFd, proxy: Option<OwnedFd>) -> Self {
        let Confinement { read_only, unsandboxed, .. } = spec.confinement;
        let review = (spec.is_guarded && !read_only && !unsandboxed).then(Review::default);
        Self { spec, alarm, requests: None, proxy, protected: None, review }
    }

    pub fn note(&mut self, write: GitWrite) {
        if let Some(review) = &mut self.review {
            review.add(write);
        }
    }

    /// Fails if it cannot be made. Only in doubt is it made to find out.
    pub fn check(&mut self) -> io::Result<()> {
        if !self.spec.confinement.unsandboxed && self.need_for_namespaces()?.is_some() {
            self.requests = Some(self.make()?);
        }
        Ok(())
    }

    /// Starts the command that these descriptors stand for, or answers why it cannot.
    pub fn start(&mut self, command: Vec<OwnedFd>) {
        let send = |requests: &OwnedFd| send_descriptors(requests.as_fd(), &command);
        if self.requests.as_ref().is_none_or(|requests| send(requests).is_err())
            && let Err(error) = self.make().and_then(|made| send(self.requests.insert(made)))
        {
            commands::refuse(command, &error);
        }
    }

    /// Lets the sandbox end once it is empty.
    pub fn close(self) -> Closed<'a> {
        Closed { spec: self.spec, protected: self.protected, review: self.review }
    }

    /// Why only namespaces will do, if that is so. An error means that not even they will.
    fn need_for_namespaces(&self) -> io::Result<Option<String>> {
        let landlock = Landlock::available(self.spec.max_landlock_abi);
        if !landlock.is_usable() {
            return Err(io::Error::other("this system lacks Landlock 2 (Linux 5.19)"));
        }
        if !sys::has_seccomp() {
            return Err(io::Error::other("this system lacks seccomp"));
        }
        let confinement = &self.spec.confinement;
        // A mount over the root would cover nothing, and be an unmasked copy at `/..`.
        if path_rules::writable(confinement).iter().any(|path| path == Path::new("/")) {
            return Err(io::Error::other(
                "it could write all of /, so work in a narrower directory",
            ));
        }
        let mut exposed = path_rules::secrets_in_reach(confinement).peekable();
        let refusal = |(secret, root): (&Path, &Path)| {
            let (secret, root) = (secret.display(), root.display());
            format!("{secret} cannot be hidden inside {root}, so work in a narrower directory")
        };
        let first = exposed.peek().copied().map(refusal);
        // A file loses its mask when its owner replaces it, and a writer is granted all around it.
        // For an `unreadable` one, that risk is accepted.
        let needs_lasting_mask = |secret: &Path| {
            !secret.is_dir() && !confinement.unreadable.iter().any(|it| secret == Path::new(it))
        };
        if let Some(file) = exposed.find(|it| !confinement.read_only && needs_lasting_mask(it.0)) {
            return Err(io::Error::other(refusal(file)));
        }
        Ok(if !landlock.covers_truncation() {
            Some("Landlock before Linux 6.2 cannot stop writes".into())
        } else if Process::read(Pid::from_raw(1)).is_none() {
            Some("the `hidepid` of /proc keeps a run's commands from being measured".into())
        } else {
            first
        })
    }

    fn make(&mut self) -> io::Result<OwnedFd> {
        let outcome = if self.spec.confinement.unsandboxed {
            self.attempt(Isolation::None)?
        } else {
            let need = self.need_for_namespaces()?;
            match (self.attempt(Isolation::Namespaces)?, need) {
                ((Made::NoNamespaces(_), _), None) => self.attempt(Isolation::Handler)?,
                ((Made::NoNamespaces(why), _), Some(need)) => {
                    let reason = format!("without user namespaces ({why}), {need}");
                    return Err(io::Error::other(reason));
                }
                (outcome, _) => outcome,
            }
        };
        match outcome {
            (Made::Ready { .. }, requests) => Ok(requests),
            (Made::NoNamespaces(why) | Made::Failed(why), _) => Err(io::Error::other(why)),
        }
    }

    fn attempt(&mut self, isolation: Isolation) -> io::Result<(Made, OwnedFd)> {
        let ((requests, theirs), (made, tell)) = (packet_pair()?, io::pipe()?);
        let mut descriptors = vec![theirs, tell.into(), self.alarm.try_clone()?];
        descriptors.extend(self.proxy.as_ref().map(OwnedFd::try_clone).transpose()?);
        let landlock = Landlock::available(self.spec.max_landlock_abi);
        let setup =
            Setup { spec: self.spec, isolation, landlock, guards_files: self.review.is_some() };
        fork(descriptors, |descriptors| warden::guard(setup, descriptors))?;
        let confinement = &self.spec.confinement;
        if !confinement.read_only && !confinement.unsandboxed {
            self.protected.get_or_insert_with(|| Fingerprints::take(confinement));
        }
        let died = |_| Made::Failed("the sandbox died as it was made".into());
        Ok((read_frame(made).unwrap_or_else(died), requests))
    }
}
