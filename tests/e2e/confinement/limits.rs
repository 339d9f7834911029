//! Each command here takes only a little more than a small limit, and no more if it is not stopped.

use std::time::Instant;

use super::machine::{Kernel, Machine, everywhere, on};
use crate::harness::script::*;
use crate::harness::*;

fn is_stopped_alone(machine: &Machine, turns: Vec<Value>, reason: &str) {
    machine.config("[limits]\nmax_memory = '24MiB'\nmax_processes = 8");
    let (arrived, go) = (machine.gate("arrived"), machine.gate("go"));
    machine.script([
        ("greedy", turns),
        ("modest", vec![bash("echo > arrived; read < go"), say("Done.")]),
    ]);
    let mut host = machine.host();
    let sibling = host.spawn("modest");
    arrived.wait();
    let result = host.run("greedy");
    assert_fields(
        &result,
        json!({ "status": "failed", "stopReason": reason, "error": { "code": "limit_exceeded" } }),
    );
    assert_eq!(host.live_runs().len(), 1);
    go.open();
    assert_fields(&host.wait(&sibling), json!({ "status": "completed" }));
}

#[test]
fn a_run_that_eats_memory_is_stopped_alone() {
    let eat = "perl -e '$size = 2e7; $text = q(x) x $size; sleep 100'";
    everywhere(|machine| {
        is_stopped_alone(machine, vec![bash(&format!("{eat} & {eat}"))], "max_memory")
    });
}

#[test]
fn a_run_that_keeps_forking_is_stopped_alone_even_between_commands() {
    let turns = vec![bash("for i in {1..12}; do setsid sleep 100 & done"), hang("Waiting")];
    everywhere(|machine| is_stopped_alone(machine, turns.clone(), "max_processes"));
}

#[test]
fn a_run_that_forks_quickly_leaves_nothing() {
    let tree = bash("flock held perl -e 'fork for 1..7; sleep 100'");
    everywhere(|machine| {
        is_stopped_alone(machine, vec![tree.clone()], "max_processes");
        machine.prepare("flock -n held true");
    });
}

#[test]
fn a_command_that_floods_its_output_fails_and_the_run_goes_on() {
    on(Kernel::Native, |machine| {
        let flood = bash("flock held yes retrying");
        let seen = machine.sees(&[], together([flood, bash("flock -n held ls -A $TMPDIR")]));
        assert!(seen.starts_with("retrying\n") && seen.len() < 32 << 10);
        assert_has(&seen, "printed over 256 MiB of output and was killed");
        assert!(seen.ends_with("[The command succeeded, with no output.]"), "it left its output");
    });
}

#[test]
fn a_background_process_that_floods_its_output_is_ended() {
    on(Kernel::Native, |machine| {
        let (_go, _ended) = (machine.gate("go"), machine.gate("ended"));
        let start = bash("(read < go; yes; echo $? > ended) &");
        let seen = machine.sees(&[], together([start, bash("echo > go; head -1 ended")]));
        assert!(seen.ends_with("141\n"), "{seen}");
    });
}

/// A command that puts `mebibytes` in a memfd, and then runs `rest`.
fn memfd(mebibytes: u32, rest: &str) -> Value {
    let fill = format!(
        "f = os.memfd_create('x'); [os.write(f, bytes(1 << 20)) for _ in range({mebibytes})]"
    );
    bash(&format!("python3 -c \"import mmap, os, time; {fill}; {rest}\""))
}

#[test]
fn a_memfd_counts_as_memory() {
    everywhere(|machine| {
        is_stopped_alone(machine, vec![memfd(30, "time.sleep(100)")], "max_memory")
    });
}

#[test]
fn a_memfd_counts_once_however_it_is_shared() {
    on(Kernel::Native, |machine| {
        machine.config("[limits]\nmax_memory = '64MiB'");
        let share = "m = mmap.mmap(f, 0); m.find(b'x'); os.fork(); time.sleep(.4); print('held')";
        assert_has(&machine.sees(&[], memfd(40, share)), "held");
    });
}

#[test]
fn a_detached_system_v_segment_counts_as_memory() {
    on(Kernel::Native, |machine| {
        let fill = "perl -e '$id = shmget 0, 4e7, 0600; shmwrite $id, q(x), $_ * 1e6, 1e6 for 0..39; sleep 100'";
        if machine.has_namespaces() {
            is_stopped_alone(machine, vec![bash(fill)], "max_memory");
        } else {
            machine.refuses(&[], &["perl -e 'defined shmget 0, 4e7, 0600 or die'"]);
        }
    });
}

#[test]
fn the_largest_run_is_stopped_when_all_together_hold_too_much() {
    on(Kernel::Native, |machine| {
        machine.config("[limits]\nmax_total_memory = '80MiB'");
        let (arrived, go) = (machine.gate("arrived"), machine.gate("go"));
        let wait = "os.system('echo > arrived; read _ < go')";
        machine.script([
            ("large", vec![memfd(55, "os.system('echo > arrived'); time.sleep(100)")]),
            ("small", vec![memfd(25, wait), say("Done.")]),
        ]);
        let mut host = machine.host();
        let large = host.spawn("large");
        arrived.wait();
        let small = host.spawn("small");
        let result = host.wait(&large);
        assert_fields(&result, json!({ "status": "failed", "stopReason": "max_total_memory" }));
        assert_has(text(&result["error"]["message"]), "max_total_memory = 80.0 MiB");
        go.open();
        assert_fields(&host.wait(&small), json!({ "status": "completed" }));
    });
}

#[test]
fn status_counts_what_a_runs_commands_hold() {
    on(Kernel::Native, |machine| {
        machine.turns([memfd(55, "time.sleep(100)")]);
        let mut host = machine.host();
        let run = host.spawn("go");
        let began = Instant::now();
        // No event tells of a measurement.
        while runs_in(&host.call("status", json!({})))[0]["memoryBytes"].as_u64() < Some(50 << 20) {
            assert!(began.elapsed() < PATIENCE, "the command's memory is not counted");
        }
        host.cancel(&run);
    });
}

#[test]
fn shared_memory_counts_once() {
    on(Kernel::Native, |machine| {
        machine.config("[limits]\nmax_memory = '64MiB'");
        // Six processes with the same 20 MB, for several looks.
        let share = "perl -e '$size = 2e7; $text .= q(x) x $size; fork or last for 1..5; select undef, undef, undef, .3; 1 while wait > 0'";
        machine.allows(&[], &[share]);
    });
}

#[test]
fn shared_memory_counts_once_while_its_sharers_end() {
    on(Kernel::Native, |machine| {
        machine.config("[limits]\nmax_memory = '64MiB'");
        // Pool after pool, so that many a look finds workers that are gone a moment later.
        let pools = "perl -e '$size = 2e7; $text .= q(x) x $size; for (1..60) { fork or select(undef, undef, undef, .02), exit for 1..20; 1 while wait > 0 }'";
        machine.allows(&[], &[pools]);
    });
}

#[test]
fn an_idle_sandbox_is_not_watched() {
    for kernel in [Kernel::Native, Kernel::Docker] {
        on(kernel, |machine| {
            machine.turns([bash("true"), hang("Waiting")]);
            let mut host = machine.host();
            let run = host.spawn("go");
            host.event("text/delta");
            let warden = Processes::from(host.process.pid()).named("brood-warden")[0];
            // It comes to rest: it does not wake once in three of its intervals.
            let switches = format!("grep ctxt /proc/{warden}/status");
            machine.prepare(&format!("for i in {{1..100}}; do a=$({switches}); sleep .3; [ \"$a\" = \"$({switches})\" ] && exit; done; false"));
            host.cancel(&run);
        });
    }
}
