//! The warden makes the shell's process, and from outside its reach measures and answers it.
//!
//! The shell is confined in this order, since each step gives up what those before it need:
//! namespaces, mounts, Landlock, capabilities, seccomp.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use brood_protocol::keeper::{Excess, SandboxSpec};
use brood_protocol::link::write_frame;
use brood_protocol::snapshot::Network;
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use rustix::thread::CapabilitySet;

use super::commands::{self, Setting};
use super::path_rules::PathRules;
use super::syscalls::{Outside, SyscallHandler};
use super::usage::{self, Usage};
use super::{Isolation, Made, Measured, Setup, filter, namespaces, overlays};
use crate::os::linux::landlock::Access;
use crate::os::linux::proxy_socket;
use crate::os::linux::reaper::Reaper;
use crate::os::linux::sys::{
    drop_privileges, drop_privileges_except, fork, packet_pair, receive_descriptors,
    receive_packet, send_descriptors,
};

/// A warden's whole life. Its descriptors carry commands in, and `Made` and alarms out. A fourth
/// leads to the proxy.
pub fn guard(setup: Setup, mut descriptors: Vec<OwnedFd>) -> i32 {
    let Setup { spec, isolation, .. } = setup;
    let mut proxy = descriptors.drain(descriptors.len().min(3)..).next();
    let Ok([requests, made, alarm]) = <[_; 3]>::try_from(descriptors) else { return 1 };
    let Ok(outside) = Outside::open() else { return 1 };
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
        let mut for_shell = vec![requests, made, warden];
        for_shell.extend(proxy.take_if(|_| isolation == Isolation::Namespaces));
        let pid = fork(for_shell, |it| be_shell(setup, it))?;
        // To move protected files' mounts and refresh overlays. It reaches only the run's namespaces.
        let mut kept = CapabilitySet::empty();
        kept.set(
            CapabilitySet::SYS_ADMIN,
            isolation == Isolation::Namespaces && setup.guards_files,
        );
        drop_privileges_except(kept)?;
        let listener = receive_descriptors(shell.as_fd())?.and_then(|mut sent| sent.pop());
        let mut handler =
            listener.map(|listener| SyscallHandler::new(listener, outside, proxy, setup));
        let mut usage = Usage::new(spec, isolation == Isolation::Namespaces);
        let mut alarm = File::from(alarm);
        if let Some(excess) = watch(spec, &reaper, &shell, &mut handler, &mut usage, &alarm)? {
            write_frame(&alarm, &Measured::Excess(excess)).map_err(io::Error::other)?;
            // The keeper hangs up once the host can no longer take this for a command's own end.
            io::copy(&mut alarm, &mut io::sink())?;
            kill(pid, Signal::SIGKILL)?;
            usage.kill();
        }
        waitpid(pid, None)?;
        // Without namespaces a command can kill the shell's process, and must not go on unwatched.
        reaper.kill_all();
        report_git_writes(&mut handler, &alarm)?;
        write_frame(&alarm, &Measured::Memory(0)).ok();
        io::Result::Ok(())
    };
    guard().is_err().into()
}

/// Returns once the shell's process is ending, or the run is over a limit.
fn watch(
    spec: &SandboxSpec,
    reaper: &Reaper,
    shell: &OwnedFd,
    handler: &mut Option<SyscallHandler>,
    usage: &mut Usage,
    keeper: &File,
) -> io::Result<Option<Excess>> {
    loop {
        let sources = [shell.as_fd(), handler.as_ref().map_or(shell.as_fd(), AsFd::as_fd)];
        let retry = handler.as_ref().and_then(SyscallHandler::next_retry);
        let deadline = usage.next_look().into_iter().chain(retry).min();
        // Commands that are told to stop still need answers, so SIGTERM changes nothing here.
        let [told, asked] = reaper.wait(sources, deadline).unwrap_or_default();
        if told {
            let mut word = [0];
            match receive_packet(shell.as_fd(), &mut word)? {
                Some(_) if word == [commands::REFRESH] => {
                    overlays::refresh(&spec.confinement);
                    send_descriptors(shell.as_fd(), &[])?;
                }
                Some(_) => usage.wake(),
                None => return Ok(None),
            }
        } else if asked && let Some(handler) = handler {
            handler.answer();
        }
        if let Some(handler) = handler {
            handler.retry();
        }
        report_git_writes(handler, keeper)?;
        match usage.look() {
            Some(Measured::Excess(excess)) => return Ok(Some(excess)),
            Some(memory) => write_frame(keeper, &memory).map_err(io::Error::other)?,
            None => {}
        }
    }
}

fn report_git_writes(handler: &mut Option<SyscallHandler>, keeper: &File) -> io::Result<()> {
    for write in handler.iter_mut().flat_map(SyscallHandler::git_writes) {
        write_frame(keeper, &Measured::GitWrite(write)).map_err(io::Error::other)?;
    }
    Ok(())
}

fn be_shell(setup: Setup, mut descriptors: Vec<OwnedFd>) -> i32 {
    let Setup { spec, isolation, .. } = setup;
    let proxy = descriptors.drain(descriptors.len().min(3)..).next();
    let Ok([requests, made, warden]) = <[_; 3]>::try_from(descriptors) else { return 1 };
    let network = spec.confinement.network == Network::On;
    let furnished = match isolation {
        Isolation::Namespaces => namespaces::furnish(network),
        Isolation::Handler | Isolation::None => Ok(()),
    };
    let finish = |()| {
        // This closes the socket, so that no command inherits it.
        proxy.map_or(Ok(()), |it| proxy_socket::hand_over_listeners(&it, spec))?;
        confine(setup, &warden)
    };
    let (outcome, setting) = match furnished.map(finish) {
        Err(error) => (Made::NoNamespaces(error.to_string()), None),
        Ok(Err(error)) => (Made::Failed(format!("cannot confine the shell: {error}")), None),
        Ok(Ok(Confined { has_handler, setting })) => (Made::Ready { has_handler }, Some(setting)),
    };
    let (Ok(()), Some(setting)) = (write_frame(File::from(made), &outcome), setting) else {
        return 1;
    };
    commands::serve(&requests, &warden, &setting).is_err().into()
}

struct Confined<'a> {
    has_handler: bool,
    setting: Setting<'a>,
}

/// Confines this process, and hands the warden its handler's descriptor.
fn confine<'a>(setup: Setup<'a>, warden: &OwnedFd) -> io::Result<Confined<'a>> {
    let Setup { spec, isolation, landlock, .. } = setup;
    prctl::set_name(c"brood-shell")?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    usage::restrain(spec, isolation)?;
    let mut overlaid = Vec::new();
    if isolation != Isolation::None {
        let paths = PathRules::new(spec);
        let mut rules = match setup.handles_loopback() {
            true => landlock.rules_without_tcp_connections()?,
            false => landlock.rules()?,
        };
        if isolation == Isolation::Namespaces {
            overlaid = namespaces::mount(&paths, spec, &mut rules)?;
        } else {
            paths.allow_around_secrets(&mut rules)?;
            // This only makes new terminals. In a container it is a symlink.
            if let Ok(multiplexer) = fs::canonicalize("/dev/ptmx") {
                rules.grant(&multiplexer, Access::Write)?;
            }
        }
        rules.enforce()?;
        drop_privileges()?;
    }
    // This makes links in the caches, and the handler refuses a process that it cannot look into.
    let setting = Setting::new(spec, overlaid);
    let listener = if isolation == Isolation::None { None } else { filter::install(setup)? };
    send_descriptors(warden.as_fd(), listener.as_slice())?;
    Ok(Confined { has_handler: listener.is_some(), setting })
}
