//! Scripts that call a run's tools, and give the model only what they choose.

use crate::harness::script::{code, echo};
use crate::harness::*;

fn world() -> World {
    let world = World::new();
    world.role("coder", "code_mode: true");
    world
}

fn spawn(host: &mut Host) -> Value {
    host.spawn_with(json!({"role": "coder", "prompt": "go"}))
}

#[test]
fn it_is_off_by_default_and_comes_with_signatures_and_tool_search() {
    let world = world();
    assert_has(&world.outputs("general-purpose", [code("")])[0], "no tool named `code`");
    let server = world.recorded_model(1, "[limits]\nmax_depth = 2");
    world.run(&["--role", "coder", "go"]);
    let tools = server.tools().into();
    named(&tools, "tool_search");
    let description = text(&named(&tools, "code")["description"]);
    assert_has(description, "\ntools.bash({command: string, timeout_s?: number})");
    assert!(!description.contains("tools.agent") && !description.contains("tools.code"));
}

#[test]
fn the_model_gets_what_a_script_returns_and_logs() {
    let world = world();
    let cases = [
        ("", "[The script returned nothing.]"),
        ("return 'text' // a comment", "text"),
        (
            "console.log('seen', {a: 1}); return [new Set([1]), new Map([['k', 2n]])]",
            "seen {\"a\":1}\n[[1],{\"k\":\"2\"}]",
        ),
        ("return '😀'.slice(0, 1)", "\u{fffd}"),
        ("left = 1; return left", "1"),
        ("return typeof left", "undefined"),
        (
            "return [typeof fetch, typeof require, typeof process, typeof std, typeof os].join()",
            "undefined,undefined,undefined,undefined,undefined",
        ),
        ("return import('node:fs').catch(() => 'no imports')", "no imports"),
        ("return (await searchTools('bash'))[0].parameters.required", r#"["command"]"#),
        ("return tools.read({path: 'none'}).catch(() => 'caught')", "caught"),
        ("\nnull.x", "The script failed: script:2: TypeError: cannot read property 'x' of null"),
        ("throw {code: 1}", "The script failed: script: {\"code\":1}"),
    ];
    assert_eq!(world.outputs("coder", cases.map(|(source, _)| code(source))), cases.map(|it| it.1));
    let [syntax, failed] =
        world.outputs("coder", [code("\n\nlet = = 1"), code("\nawait tools.read({path: 'none'})")]);
    assert_has(&syntax, "script:3: SyntaxError");
    assert_has(&failed, "script:2: Error: read: Cannot read none");
}

#[test]
fn calls_run_in_parallel_and_none_is_lost() {
    let world = world();
    world.gate("pipe");
    world.write("list", (0..40).map(|it| format!("<{it}>")).collect::<String>());
    let [met, _] = world.outputs(
        "coder",
        [
            code("return (await Promise.all(['cat pipe', 'echo met > pipe'].map(command => tools.bash({command}))))[0]"),
            code("for (let i = 0; i < 40; i++) tools.edit({path: 'list', old_text: `<${i}>`, new_text: '.'})"),
        ],
    );
    assert_eq!(met, "met\n");
    assert_eq!(world.read("list").unwrap(), ".".repeat(40));
}

#[test]
fn a_script_can_neither_delegate_nor_start_a_script() {
    let world = world();
    world.config("[limits]\nmax_depth = 2");
    let [found, refused @ ..] = world.outputs(
        "coder",
        [
            code("return (await searchTools()).map(it => it.name).join(' ')"),
            code("await tools.agent({description: 'x', prompt: 'x'})"),
            code("await tools.agent_stop({run_id: 'x'})"),
            code("await tools.code({source: ''})"),
        ],
    );
    assert_eq!(found, "read write edit grep find ls bash tool_search");
    refused.iter().for_each(|output| assert_has(output, "can neither delegate nor start"));
}

#[test]
fn a_runaway_script_ends_only_its_call() {
    let cases = [
        ("for (;;) try { for (;;); } catch {}", "is a loop endless?"),
        ("const all = []; for (;;) all.push(new Array(1e6).fill(0))", "out of memory"),
        (
            "all = []; for (;;) all = [all, 'x'.repeat(1000) + 1, new ArrayBuffer(9000)]",
            "out of memory",
        ),
        ("const f = () => f() + 1; f()", "Maximum call stack size exceeded"),
        ("JSON.parse('['.repeat(1e6))", "Maximum call stack size exceeded"),
        ("await tools.ls(); await new Promise(() => {})", "can never settle"),
        ("const a = {}; a.a = a; return a", "circular"),
        ("return 'still here'", "still here"),
    ];
    let outputs = world().outputs("coder", cases.map(|(source, _)| code(source)));
    outputs.iter().zip(cases).for_each(|(output, (_, expected))| assert_has(output, expected));
}

#[test]
fn a_script_that_calls_for_ever_is_stopped() {
    let [output] = world().outputs("coder", [code("await Promise.all([1, 2, 3, 4].map(async () => { for (;;) await searchTools('zzz').catch(() => {}) }))")]);
    // On a slow machine, its time runs out first.
    assert!(
        output.contains("over 10000 calls") || output.contains("computed for over"),
        "{output}"
    );
}

#[test]
fn cancel_interrupts_a_busy_script_and_ends_its_calls() {
    let world = world();
    let _never = world.gate("never");
    world.turns([
        code("tools.bash({command: 'read < never'}); await tools.ls(); for (;;);"),
        echo(),
    ]);
    let mut host = world.host();
    let run = spawn(&mut host);
    host.event("tool/ended");
    assert_eq!(host.cancel(&run)["status"], "cancelled");
    let ended: Vec<_> =
        host.events_of(3, "tool/ended").iter().map(|it| it["tool"].clone()).collect();
    assert_eq!(ended, ["ls", "bash", "code"]);
    assert!(!texts_of(&host.transcript(&run), "toolResult")[0].contains("endless"));
}

#[test]
fn a_script_that_waits_for_approval_holds_no_slot() {
    let world = world();
    world.config("[limits]\nmax_running = 1\n[approvals]\nbash = 'ask'");
    world.script([
        ("other", vec![script::say("Done.")]),
        ("go", vec![code("return tools.bash({command: 'printf ran'})"), echo()]),
    ]);
    let mut host = world.host();
    let run = spawn(&mut host);
    let approval = host.event("approval/requested")["approval"].take();
    assert_fields(
        &approval,
        json!({"tool": "bash", "callId": host.events_of(2, "tool/started")[1]["callId"]}),
    );
    assert_eq!(host.run("other")["status"], "completed");
    host.call(
        "approval/decide",
        json!({"approvalId": approval["approvalId"], "decision": "allow-once"}),
    );
    assert_eq!(host.wait(&run)["text"], "ran");
}
