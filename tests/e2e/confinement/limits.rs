//! Each command here takes only a little more than a small limit, and no more if it is not stopped.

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
fn a_run_that_floods_its_output_is_stopped_alone() {
    let flood = bash("head -c 260M /dev/zero");
    on(Kernel::Native, |machine| is_stopped_alone(machine, vec![flood.clone()], "max_output"));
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
