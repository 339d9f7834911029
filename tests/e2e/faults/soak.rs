//! Many delegations, workflows and runners under random faults.

use std::collections::HashMap;
use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::descriptors;
use crate::harness::script::{agent, agent_as, bash, call, hang, say, together};
use crate::harness::*;
use crate::mcp::{of_s, world_with};

/// More than SQLite's caches, which fill as the database grows.
const MEMORY_SLACK_KIB: u64 = 6 << 10;

/// What the runner does, by the last word of its task.
const AGENT: &str = "task = prompts[0].split()[-1]
bash('setsid sleep 600 >/dev/null 2>&1 &')
if task == 'exit': os._exit(3)
if task == 'babble': update('tool_call')
say('Waiting')
if task == 'stay': sh('sleep 600')";

const WORKFLOW: &str =
    "export const meta = { name: 'soak', description: 'Has agents of every kind' }
const own = ['look', 'fail', 'leak'].map((it) => () => agent(it))
await parallel([...own, () => agent(args, { agentType: 'outsider' })])
log('Waiting')
await agent('stay')";

/// `BROOD_TEST_RUNS` asks for more delegations.
#[test]
fn every_run_ends_once_and_nothing_is_left_whatever_goes_wrong() {
    let wanted = std::env::var("BROOD_TEST_RUNS").map_or(200, |it| it.parse().unwrap());
    let world = world_with(&[], json!({}));
    world.config("[limits]\nmax_depth = 2\nmax_running = 8");
    world.add_runner("");
    world.agent_turns(&[AGENT]);
    world.role("outsider", "runner: mine");
    let children = ["look", "fail", "quick", "leak"].map(agent);
    world.script([
        ("top", vec![together(children), hang("Waiting")]),
        ("broker", vec![together([agent_as("user", "crash"), agent("look")]), hang("Waiting")]),
        ("hire", vec![together([agent_as("outsider", "answer"), agent("look")]), hang("Waiting")]),
        ("stay", vec![hang("Waiting")]),
        ("look", vec![call("ls", json!({})), say("Done.")]),
        ("fail", vec![json!({"text": "Half", "fail": "The provider failed"})]),
        ("leak", vec![bash("setsid sleep 600 & touch $TMPDIR/file"), say("Done.")]),
        ("crash", vec![of_s("echo"), of_s("crash"), say("Done.")]),
        ("quick", vec![say("Done.")]),
    ]);
    let (mut host, mut random) = (world.host(), fastrand::Rng::with_seed(11));
    host.run("quick");
    host.call("run/list", json!({}));
    let pid = host.process.pid();
    let (before, mut halfway, mut endings) = (descriptors(pid), None, HashMap::new());

    while endings.values().sum::<u32>() < wanted || !has_met_every_fault(&world, &endings) {
        assert!(
            endings.values().sum::<u32>() < wanted + 2000,
            "some fault never came: {endings:?}"
        );
        for reason in round(&world, &mut host, &mut random) {
            *endings.entry(reason).or_default() += 1;
        }
        let own = ["brood", "brood-forks"];
        assert_eq!(Processes::from(pid).where_name(|name| !own.contains(&name)), [] as [u32; 0]);
        if endings.values().sum::<u32>() >= wanted / 2 {
            halfway.get_or_insert_with(|| memory_kib(pid));
        }
    }
    host.run("quick");
    assert_eq!(host.live_runs(), [] as [Value; 0]);
    // The last owner's connection may not have been closed yet.
    assert!(descriptors(pid) <= before + 1);
    let (halfway, last) = (halfway.unwrap(), memory_kib(pid));
    eprintln!("{endings:?}; memory went from {halfway} KiB halfway to {last} KiB");
    assert!(last <= halfway + MEMORY_SLACK_KIB);
}

fn has_met_every_fault(world: &World, endings: &HashMap<String, u32>) -> bool {
    let own =
        ["end_turn", "provider_error", "child_failed", "cancelled", "parent_stopped", "owner_gone"];
    let others = ["runner end_turn", "runner child_failed", "workflow owner_gone"];
    own.iter().chain(&others).all(|&reason| endings.contains_key(reason))
        && world.log("s").contains(&"crash".into())
}

/// Starts a run that at last says "Waiting", and does not end by itself.
fn start_any(owner: &mut Connection, random: &mut fastrand::Rng) -> Value {
    match random.u8(..6) {
        0 => owner.spawn("broker"),
        1 => owner.spawn("hire"),
        2 => owner.spawn_with(json!({"role": "outsider", "prompt": "stay"})),
        _ => {
            let task = random.choice(["answer", "exit", "babble"]);
            let start = json!({"script": WORKFLOW, "args": task});
            owner.session_call("workflow/start", start)["runId"].take()
        }
    }
}

/// One session's life, which gives the reason that each of its runs ended with.
fn round(world: &World, host: &mut Host, random: &mut fastrand::Rng) -> Vec<String> {
    let mut owner = Connection::to(&host.socket);
    owner.open(&world.project, json!({}));
    let last = start_any(&mut owner, random);
    let tops = [owner.spawn("top"), owner.spawn("top"), last];
    match random.u8(..3) {
        0 => _ = owner.events_where(1, |it| it["runId"] == tops[2] && it["text"] == "Waiting"),
        _ => _ = owner.events_where(random.usize(..70), |_| true),
    }
    // One of the three is left for the owner's leaving to end.
    for _ in 0..2 {
        let live = owner.live_runs();
        let Some(victim) = random.choice(&live) else { break };
        // Only a top-level run is sure to be there still, under that pid.
        let is_top = tops.contains(&victim["runId"]) && victim["state"] == "running";
        match victim["pid"].as_i64().filter(|_| is_top && random.bool()) {
            Some(pid) => _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL),
            None => _ = owner.send("run/cancel", json!({"runId": victim["runId"]})),
        }
    }
    host.events.clear();
    let session = json!({"sessionId": owner.session});
    host.call("events/subscribe", session.clone());
    drop(owner);
    tops.iter().for_each(|top| _ = host.event_of(top, "run/ended"));
    // A session opens again only once it has closed, with its servers.
    host.call("session/open", json!({"sessionId": session["sessionId"], "cwd": world.project}));
    host.call("session/close", session);

    let of_type = |kind: &'static str| host.events.iter().filter(move |it| it["type"] == kind);
    let [created, ended] = ["run/created", "run/ended"].map(|kind| {
        let mut runs: Vec<_> = of_type(kind).map(|event| text(&event["runId"])).collect();
        runs.sort_unstable();
        runs
    });
    assert_eq!(created, ended);
    let reason = |result: &Value| {
        let kind = match text(&result["role"]) {
            "outsider" => "runner ",
            "workflow" => "workflow ",
            _ => "",
        };
        kind.to_owned() + result["error"]["code"].as_str().unwrap_or(text(&result["stopReason"]))
    };
    of_type("run/ended").map(|event| reason(&event["result"])).collect()
}

fn memory_kib(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}
