//! The warden makes the shell's process, and from outside its reach measures and answers it.
//!
//! The shell is confined in this order, since each step gives up what those before it need:
//! namespaces, mounts, Landlock, capabilities, seccomp.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use brood_protocol::keeper::{Excess, SandboxSpec};
use brood_protocol::link::write_frame;
use brood_protocol::snapshot::Network;
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::setsid;

use super::commands::{self, Setting};
use super::filter::Filter;
use super::path_rules::PathRules;
use super::syscalls::SyscallHandler;
use super::usage::{self, Usage};
use super::{Isolation, Made, Measured, namespaces, packages};
use crate::os::linux::landlock::Landlock;
use crate::os::linux::reaper::Reaper;
use crate::os::linux::sys::{
    drop_privileges, fork, packet_pair, receive_descriptors, send_descriptors,
};

/// A warden's whole life. Its descriptors carry commands in, and `Made` and alarms out.
pub fn guard(spec: &SandboxSpec, isolation: Isolation, descriptors: Vec<OwnedFd>) -> i32 {
    let Ok([requests, made, alarm]) = <[_; 3]>::try_from(descriptors) else { return 1 };
    // The shell's own will be mounted over it.
    let Ok(proc) = File::open("/proc") else { return 1 };
    if isolation == Isolation::Namespaces
        && let Err(error) = namespaces::enter()
    {
        return write_frame(File::from(made), &Made::NoNamespaces(error.to_string()))
            .is_err()
            .into();
    }
    let guard = || {
        prctl::set_name(c"brood-warden")?;
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        let (reaper, (shell, warden)) = (Reaper::new()?, packet_pair()?);
        let pid = fork(vec![requests, made, warden], |it| be_shell(spec, isolation, it))?;
        drop_privileges()?;
        let listener = receive_descriptors(shell.as_fd())?.and_then(|mut sent| sent.pop());
        let handler =
            listener.map(|listener| SyscallHandler::new(listener, proc, &spec.confinement));
        let mut usage = Usage::new(spec, isolation == Isolation::Namespaces);
        let mut alarm = File::from(alarm);
        if let Some(excess) = watch(&reaper, &shell, handler.as_ref(), &mut usage, &alarm)? {
            write_frame(&alarm, &Measured::Excess(excess)).map_err(io::Error::other)?;
            // The keeper hangs up once the host can no longer take this for a command's own end.
            io::copy(&mut alarm, &mut io::sink())?;
            kill(pid, Signal::SIGKILL)?;
            usage.kill();
        }
        waitpid(pid, None)?;
        // Without namespaces a command can kill the shell's process, and must not go on unwatched.
        reaper.kill_all();
        write_frame(&alarm, &Measured::Memory(0)).ok();
        io::Result::Ok(())
    };
    guard().is_err().into()
}

/// Returns once the shell's process is ending, or the run is over a limit.
fn watch(
    reaper: &Reaper,
    shell: &OwnedFd,
    handler: Option<&SyscallHandler>,
    usage: &mut Usage,
    keeper: &File,
) -> io::Result<Option<Excess>> {
    loop {
        let sources = [shell.as_fd(), handler.map_or(shell.as_fd(), AsFd::as_fd)];
        // Commands that are told to stop still need answers, so SIGTERM changes nothing here.
        let [told, asked] = reaper.wait(sources, usage.next_look()).unwrap_or_default();
        if told {
            match receive_descriptors(shell.as_fd())? {
                Some(_) => usage.wake(),
                None => return Ok(None),
            }
        } else if asked && let Some(handler) = handler {
            handler.answer();
        }
        match usage.look() {
            Some(Measured::Excess(excess)) => return Ok(Some(excess)),
            Some(memory) => write_frame(keeper, &memory).map_err(io::Error::other)?,
            None => {}
        }
    }
}

fn be_shell(spec: &SandboxSpec, isolation: Isolation, descriptors: Vec<OwnedFd>) -> i32 {
    let Ok([requests, made, warden]) = <[_; 3]>::try_from(descriptors) else { return 1 };
    let network = spec.confinement.network == Network::On;
    let furnished = match isolation {
        Isolation::Namespaces => namespaces::furnish(network),
        Isolation::Handler | Isolation::None => Ok(()),
    };
    let outcome = match furnished.map(|()| confine(spec, isolation, &warden)) {
        Err(error) => Made::NoNamespaces(error.to_string()),
        Ok(Err(error)) => Made::Failed(format!("cannot confine the shell: {error}")),
        Ok(Ok(has_handler)) => Made::Ready { has_handler },
    };
    if write_frame(File::from(made), &outcome).is_err() || !matches!(outcome, Made::Ready { .. }) {
        return 1;
    }
    let setting = Setting { cwd: &spec.confinement.cwd, environment: packages::environment(spec) };
    commands::serve(&requests, &warden, &setting).is_err().into()
}

/// Confines this process, hands the warden its handler's descriptor, and says if there is one.
fn confine(spec: &SandboxSpec, isolation: Isolation, warden: &OwnedFd) -> io::Result<bool> {
    setsid()?;
    prctl::set_name(c"brood-shell")?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    usage::restrain(spec)?;
    let mut listener = None;
    if isolation != Isolation::None {
        let landlock = Landlock::available(spec.max_landlock_abi);
        let (paths, mut rules) = (PathRules::new(spec), landlock.rules()?);
        if isolation == Isolation::Namespaces {
            namespaces::mount(&paths, spec, &mut rules)?;
        } else {
            paths.allow_around_secrets(&mut rules)?;
        }
        rules.enforce()?;
        drop_privileges()?;
        listener = Filter { confinement: &spec.confinement, isolation, landlock }.install()?;
    }
    send_descriptors(warden.as_fd(), listener.as_slice())?;
    Ok(listener.is_some())
}
