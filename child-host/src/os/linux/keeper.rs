//! A keeper starts one payload and outlives everything that the payload starts.
//!
//! When the payload ends or the supervisor closes its socket, it stops in this order:
//!
//! 1. SIGTERM to everything below it. A child host has nothing to save, and gets SIGKILL.
//! 2. After a grace period, SIGKILL to what is left, until it has no children.
//! 3. It reviews and reports changes to protected files, removes the run's scratch directory, and exits.

use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{self, Stdio};
use std::time::{Duration, Instant};

use brood_protocol::keeper::{
    AgentOrders, CommandOrders, Exit, Orders, Report, RunOrders, SandboxSpec,
};
use brood_protocol::link::{read_frame, write_frame};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, getpid, setpgid};

use super::agent_home::{AgentHome, SYNC_INTERVAL};
use super::reaper::Reaper;
use super::sandbox::{self, Measured, Sandbox};
use super::scratch::Scratch;
use super::shell::{Launch, Outcome};
use super::{child, sys};

/// A sandbox with nothing in it ends by itself, which saves reading the process table.
const IDLE_SANDBOX_EXIT: Duration = Duration::from_millis(10);

/// A keeper's whole life. The first descriptor is its socket, and the rest are the payload's.
pub fn keep(mut descriptors: Vec<OwnedFd>) -> i32 {
    let control = UnixStream::from(descriptors.remove(0));
    report(&control, Report::Keeping { pid: process::id() });
    let kept = Keeper::new(&control).and_then(|keeper| {
        match read_frame(&control).map_err(io::Error::other)? {
            Orders::Run(orders) => keeper.keep_run(&orders, descriptors),
            Orders::Agent(orders) => keeper.keep_agent(&orders, descriptors),
            Orders::Probe(spec) => {
                report(&control, Report::Probed(sandbox::probe(&spec)?));
                Ok(())
            }
            Orders::Command { command, sandbox: None } => keeper.keep_command(command, descriptors),
            Orders::Command { command, sandbox: Some(spec) } => {
                keeper.keep_confined(command, &spec, descriptors, None)
            }
        }
    });
    if let Err(error) = &kept {
        report(&control, Report::Failed(error.to_string()));
    }
    report(&control, Report::Clean);
    kept.is_err().into()
}

/// The supervisor may be gone, which changes nothing about what has to be done.
fn report(control: &UnixStream, report: Report) {
    write_frame(control, &report).ok();
}

struct Keeper<'a> {
    control: &'a UnixStream,
    reaper: Reaper,
}

impl<'a> Keeper<'a> {
    fn new(control: &'a UnixStream) -> io::Result<Self> {
        setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
        prctl::set_name(c"brood-keeper")?;
        Ok(Self { control, reaper: Reaper::new()? })
    }

    fn keep_run(&self, orders: &RunOrders, mut descriptors: Vec<OwnedFd>) -> io::Result<()> {
        let proxy = descriptors.pop_if(|_| orders.sandbox.has_proxy);
        self.with_sandbox(&orders.sandbox, proxy, orders.has_shell, |sandbox, alarms| {
            let (commands, to_shell) = sys::packet_pair()?;
            descriptors.push(to_shell);
            let host = self.host(orders, std::mem::take(&mut descriptors))?;
            if let Some(exit) = self.watch_run(host, &commands, alarms, sandbox) {
                report(self.control, Report::Exited(exit));
            } else {
                kill(host, Signal::SIGKILL).ok();
                waitpid(host, None).ok();
            }
            Ok(())
        })
    }

    /// Does `work` with a sandbox and the socket for its alarms, and then cleans up after both.
    fn with_sandbox(
        &self,
        spec: &SandboxSpec,
        proxy: Option<OwnedFd>,
        is_needed: bool,
        work: impl FnOnce(&mut Sandbox, &UnixStream) -> io::Result<()>,
    ) -> io::Result<()> {
        let _scratch = Scratch::create(&spec.confinement.scratch)?;
        let work_directories = sandbox::work_directories(&spec.confinement);
        let _work: Vec<_> = work_directories.iter().flat_map(|it| Scratch::create(it)).collect();
        let (alarms, alarm) = UnixStream::pair()?;
        let mut sandbox = Sandbox::new(spec, alarm.into(), proxy);
        let worked = match if is_needed { sandbox.check() } else { Ok(()) } {
            Ok(()) => work(&mut sandbox, &alarms),
            Err(reason) => {
                report(self.control, Report::Unconfinable(reason.to_string()));
                // The payload's descriptors stay open until the supervisor has heard why.
                while self.reaper.wait([self.control.as_fd()], None) == Some([false]) {}
                Ok(())
            }
        };
        let closed = sandbox.close();
        self.reaper.wait_for_children(IDLE_SANDBOX_EXIT);
        self.reaper.stop_all();
        let changes = closed.protected_changes(&alarms);
        // The review may have run git.
        self.reaper.kill_all();
        if !changes.is_empty() {
            let sent = write_frame(self.control, &Report::ProtectedChanges(changes));
            // A keeper that never says `Clean` has the supervisor look for changes itself.
            if sent.is_err() {
                self.control.shutdown(Shutdown::Write).ok();
            }
        }
        worked
    }

    fn host(&self, orders: &RunOrders, descriptors: Vec<OwnedFd>) -> io::Result<Pid> {
        let keeper = getpid();
        let host = sys::fork(descriptors, |descriptors| child::main(keeper, orders, descriptors))?;
        report(self.control, Report::Started { pid: host.as_raw().cast_unsigned() });
        Ok(host)
    }

    /// Hands commands to the sandbox until the host ends, which gives its exit, or it is time to
    /// stop.
    fn watch_run(
        &self,
        host: Pid,
        commands: &OwnedFd,
        alarms: &UnixStream,
        sandbox: &mut Sandbox,
    ) -> Option<Exit> {
        loop {
            let sources = [self.control.as_fd(), commands.as_fd(), alarms.as_fd()];
            let [stop, asked, alarmed] = self.reaper.wait(sources, None)?;
            if let Some((_, exit)) = self.reaper.reaped().find(|&(pid, _)| pid == host) {
                return Some(exit);
            }
            if stop {
                return None;
            }
            if alarmed {
                match read_frame(alarms).ok()? {
                    Measured::Memory(bytes) => report(self.control, Report::Memory(bytes)),
                    Measured::GitWrite(write) => sandbox.note(write),
                    Measured::Excess(excess) => {
                        // Frozen, the host can neither go on nor be taken for one that crashed.
                        kill(host, Signal::SIGSTOP).ok();
                        report(self.control, Report::Exceeded(excess));
                        alarms.shutdown(Shutdown::Write).ok();
                        break;
                    }
                }
            }
            if asked {
                match sys::receive_descriptors(commands.as_fd()) {
                    Ok(Some(command)) => sandbox.start(command),
                    // The host closes its end by exiting.
                    Ok(None) | Err(_) => break,
                }
            }
        }
        self.reaper.watch(host, self.control.as_fd())
    }

    fn keep_command(&self, orders: CommandOrders, stdio: Vec<OwnedFd>) -> io::Result<()> {
        let stdio: [OwnedFd; 3] = stdio.try_into().map_err(|_| Errno::EBADF)?;
        let payload = sys::spawn(orders, stdio.map(Stdio::from))?;
        report(self.control, Report::Started { pid: payload.as_raw().cast_unsigned() });
        if let Some(exit) = self.reaper.watch(payload, self.control.as_fd()) {
            report(self.control, Report::Exited(exit));
        }
        self.reaper.stop_all();
        Ok(())
    }

    /// The home outlives the agent's processes, so a login that they refresh last is kept.
    fn keep_agent(&self, orders: &AgentOrders, mut descriptors: Vec<OwnedFd>) -> io::Result<()> {
        let mut home = AgentHome::furnish(orders)?;
        let stdout = descriptors.first().ok_or(Errno::EBADF)?.try_clone()?;
        descriptors.splice(1..1, [stdout, File::create(&orders.log)?.into()]);
        let home = Some(&mut home).filter(|it| it.has_login());
        self.keep_confined(orders.command.clone(), &orders.sandbox, descriptors, home)
    }

    fn keep_confined(
        &self,
        orders: CommandOrders,
        spec: &SandboxSpec,
        mut stdio: Vec<OwnedFd>,
        home: Option<&mut AgentHome>,
    ) -> io::Result<()> {
        let proxy = stdio.pop_if(|_| spec.has_proxy);
        let [stdin, stdout, stderr] = stdio.try_into().map_err(|_| Errno::EBADF)?;
        self.with_sandbox(spec, proxy, true, |sandbox, alarms| {
            let (socket, theirs) = UnixStream::pair()?;
            sandbox.start(vec![theirs.into(), stdout, stderr, stdin]);
            // If this fails, the answer says why.
            write_frame(&socket, &Launch::Program(orders)).ok();
            report(self.control, Report::Started { pid: process::id() });
            if let Some(last) = self.watch_confined(&socket, alarms, sandbox, home) {
                report(self.control, last);
            }
            Ok(())
        })
    }

    /// Gives the report of how a confined program ended, or `None` when it is time to stop.
    fn watch_confined(
        &self,
        socket: &UnixStream,
        alarms: &UnixStream,
        sandbox: &mut Sandbox,
        mut home: Option<&mut AgentHome>,
    ) -> Option<Report> {
        loop {
            let sources = [self.control.as_fd(), socket.as_fd(), alarms.as_fd()];
            let next_sync = home.is_some().then(|| Instant::now() + SYNC_INTERVAL);
            let [stop, ended, alarmed] = self.reaper.wait(sources, next_sync)?;
            if let Some(home) = &mut home {
                home.sync();
            }
            if stop {
                return None;
            }
            if ended {
                return Some(match read_frame(socket) {
                    Ok(Outcome::Exited(exit)) => Report::Exited(exit),
                    Ok(Outcome::Failed(reason)) => Report::Failed(reason),
                    _ => Report::Failed("its sandbox was killed".into()),
                });
            }
            if alarmed {
                match read_frame(alarms).ok()? {
                    Measured::Memory(bytes) => report(self.control, Report::Memory(bytes)),
                    Measured::GitWrite(write) => sandbox.note(write),
                    Measured::Excess(excess) => {
                        alarms.shutdown(Shutdown::Write).ok();
                        return Some(Report::Exceeded(excess));
                    }
                }
            }
        }
    }
}
