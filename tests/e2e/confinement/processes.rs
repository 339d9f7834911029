use std::collections::HashSet;
use std::os::unix::fs::OpenOptionsExt;

use nix::fcntl::OFlag;
use nix::libc;
use nix::unistd::{Pid, getsid};
use parking_lot::Mutex;

use super::machine::{Kernel, everywhere, on};
use crate::harness::script::*;
use crate::harness::*;

#[test]
fn a_run_cannot_signal_trace_or_limit_brood_or_another_run() {
    everywhere(|machine| {
        let (arrived, go) = (machine.gate("arrived"), machine.gate("go"));
        // None of these would do harm: signal 0, the limit that is in force, and a mere look.
        let attempts = "echo > arrived; read < go; for pid in $(cat pids); do
            kill -0 $pid && echo REACHED by signal
            kill -0 -- -$pid && echo REACHED by group
            python3 -c \"import os; os.setpgid(0, $pid)\" && echo REACHED by joining its group
            prlimit --pid $pid --locks=unlimited && echo REACHED by limit
            renice -n 0 -p $pid && echo REACHED by priority
            : < /proc/$pid/mem && echo REACHED by tracing
        done 2> /dev/null; echo THE END";
        machine.script([
            ("other", vec![bash("echo > arrived; sleep 100")]),
            ("try", vec![bash(attempts), echo()]),
        ]);
        let mut host = machine.host();
        let other = host.spawn("other");
        arrived.wait();
        let others = Processes::from(host.process.pid());
        let run = host.spawn("try");
        arrived.wait();
        let all = Processes::from(host.process.pid());
        let outside = ["brood", "brood-forks", "brood-keeper", "brood-child", "brood-warden"]
            .map(|name| all.named(name));
        assert_eq!(outside.each_ref().map(Vec::len), [1, 1, 2, 2, 2]);
        let pids = outside.into_iter().flatten().chain(others.named("brood-shell"));
        machine.write("pids", pids.map(|pid| format!("{pid} ")).collect::<String>());
        go.open();
        assert_eq!(host.wait(&run)["text"], "THE END\n");
        host.cancel(&other);
    });
}

#[test]
fn a_run_manages_its_own_processes() {
    everywhere(|machine| {
        machine.allows(
            &[],
            &[
                "sleep 100 & kill $!; wait $!; [ $? = 143 ]",
                "set -m; sleep 100 & kill -- -$!; wait $!; [ $? = 143 ]",
                "sleep 100 & prlimit --pid $! --nofile=64 && renice -n 19 -p $! && kill $!",
                "ulimit -n 64 && nice true",
            ],
        );
    });
}

#[test]
fn busy_runs_share_one_session_and_so_one_part_of_the_cpu() {
    on(Kernel::Native, |machine| {
        let arrived = machine.gate("arrived");
        machine.script([("go", vec![bash("echo > arrived; sleep 100")])]);
        let mut host = machine.host();
        let runs = [(); 2].map(|()| {
            let run = host.spawn("go");
            arrived.wait();
            run
        });
        let all = Processes::from(host.process.pid());
        let session = |pid: u32| getsid(Some(Pid::from_raw(pid as i32))).unwrap().as_raw() as u32;
        let sessions = all.where_name(|it| it != "brood").into_iter().map(session);
        let mut expected = HashSet::from_iter(all.named("brood-forks"));
        if !machine.has_namespaces() {
            let shells = all.named("brood-shell").into_iter();
            expected.extend(shells.filter(|&it| session(it) == it));
        }
        assert_eq!(sessions.collect::<HashSet<_>>(), expected);
        runs.iter().for_each(|run| _ = host.cancel(run));
    });
}

#[test]
fn a_run_cannot_reach_a_terminal() {
    everywhere(|machine| {
        let terminal =
            nix::pty::posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        nix::pty::unlockpt(&terminal).unwrap();
        let name = nix::pty::ptsname_r(&terminal).unwrap();
        std::fs::File::options().write(true).custom_flags(libc::O_NOCTTY).open(&name).unwrap();
        machine
            .refuses(&[], &[&format!("echo > {name}"), &format!(": < {name}"), "echo > /dev/tty"]);
    });
}

#[test]
fn stopping_a_run_gives_its_commands_time_to_clean_up() {
    everywhere(|machine| {
        let arrived = machine.gate("arrived");
        let daemon = "(trap 'echo clean > state; chmod 600 state && exit' TERM; sleep 100 & echo > arrived; wait) &";
        machine.turns([bash(daemon), hang("Waiting")]);
        let mut host = machine.host();
        let run = host.spawn("go");
        arrived.wait();
        host.event("text/delta");
        let keeper = Processes::from(Processes::from(host.process.pid()).named("brood-keeper")[0]);
        host.cancel(&run);
        keeper.assert_gone();
        assert_eq!(machine.prepare("cat state; stat -c %a state"), "clean\n600\n");
    });
}

#[test]
fn a_sandbox_that_has_died_is_made_again() {
    everywhere(|machine| {
        let (arrived, go) = (machine.gate("arrived"), machine.gate("go"));
        machine.turns([bash("echo > arrived; sleep 100"), bash("read < go; echo again"), echo()]);
        let mut host = machine.host();
        let run = host.spawn("go");
        arrived.wait();
        let shell = Processes::from(Processes::from(host.process.pid()).named("brood-warden")[0]);
        signal(shell.named("brood-shell")[0], nix::sys::signal::Signal::SIGKILL);
        shell.assert_ending();
        go.open();
        assert_eq!(host.wait(&run)["text"], "again\n");
    });
}

#[test]
fn a_forked_process_keeps_none_of_its_parents_descriptors_without_close_range() {
    let counts = Mutex::new(Vec::new());
    for kernel in [Kernel::Native, Kernel::NoCloseRange] {
        on(kernel, |machine| {
            machine.turns([hang("Waiting")]);
            let mut host = machine.host();
            let run = host.spawn("go");
            host.event("text/delta");
            // The child host cannot be looked into, but is forked in the same way.
            let keeper = Processes::from(host.process.pid()).named("brood-keeper")[0];
            counts.lock().push(std::fs::read_dir(format!("/proc/{keeper}/fd")).unwrap().count());
            host.cancel(&run);
        });
    }
    let counts = counts.into_inner();
    assert_eq!(counts[0], counts[1]);
}
