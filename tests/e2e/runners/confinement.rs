//! The kernel holds an agent, whatever it asks or does not ask.

use super::*;
use crate::confinement::machine::{Kernel, everywhere, on};
use crate::harness::site::Site;

#[test]
fn an_agent_that_never_asks_writes_only_what_its_role_may_and_still_reaches_its_gateway() {
    everywhere(|machine| {
        machine.env.push(("ANTHROPIC_API_KEY", "sk-made-up-for-this-test".into()));
        machine.add_runner(GATEWAY);
        machine.role("reader", "read_only: true\nnetwork: false");
        machine.write(machine.home.join("diary"), "private");
        let home = machine.home.display();
        let tries = format!(
            "touch inside {home}/outside; cat {home}/diary; env; echo kept > ~/own; cat ~/own"
        );
        let turn = format!("say(sh('{tries}')); say(model(key='wrong')[0])");

        let said = machine.agent_says(&["--role", "reader"], &turn);
        assert!(said.contains("kept\n") && said.ends_with("401"), "{said}");
        assert!(!said.contains("private") && !said.contains("made-up"), "{said}");
        assert_eq!(machine.read("inside"), None);
        machine.agent_says(&[], &turn);
        assert!(machine.read("inside").is_some() && !machine.home.join("outside").exists());
    });
}

#[test]
fn an_agent_reaches_only_the_listed_hosts() {
    everywhere(|machine| {
        let (listed, other) = (Site::hello(), Site::hello());
        machine.add_runner("");
        let turn = format!(
            "for host in {}:\n try: say(urllib.request.urlopen(f'http://{{host}}').status)\n except OSError: say(' no')",
            json!([listed.host(), other.host()])
        );
        assert_eq!(machine.agent_says(&["--allow-host", &listed.host()], &turn), "200 no");
        assert_eq!(other.heads().len(), 0);
    });
}

#[test]
fn nothing_of_an_agent_is_left_after_a_cancel_or_a_killed_supervisor() {
    for kernel in [Kernel::Native, Kernel::Docker] {
        on(kernel, |machine| {
            machine.add_runner("");
            machine.agent_turns(&["bash('setsid sleep 1000 & echo > reached; sleep 1001')"]);
            let reached = machine.gate("reached");
            let mut host = machine.host();
            let run = spawn(&mut host);
            reached.wait();
            let processes = Processes::from(host.process.pid());
            assert_eq!(processes.named("python3").len(), 1);
            assert_fields(&host.cancel(&run), json!({ "status": "cancelled" }));
            assert_eq!(processes.where_name(|it| !it.starts_with("brood")), [0; 0]);

            let running = machine.start(&["run", "--runner", "mine", "go"]);
            reached.wait();
            let processes = Processes::from(running.pid());
            running.kill();
            processes.assert_ending();
        });
    }
}

#[test]
fn an_agent_is_held_to_the_memory_limit() {
    let world = world("[limits]\nmax_memory = '64MiB'", "");
    let result = world.by_agent(&[], &["held = b'x' * (200 << 20); receive()"]);
    assert_fields(&result, json!({ "stopReason": "max_memory" }));
}

#[test]
fn an_agents_commands_have_the_users_git_config() {
    let world = world("", "");
    world.write(world.home.join(".gitconfig"), "[user]\nname = Tester\n");
    assert_eq!(world.agent_says(&[], "say(sh('git config user.name'))"), "Tester\n");
}
