//! It is a run like any other.

use super::*;
use crate::harness::script::{agent_as, echo};

#[test]
fn what_an_agent_does_becomes_the_same_events_and_transcript() {
    let world = world("", "");
    world.role("writer", "runner: mine");
    world.agent_turns(&[
        "say('Hm.', 'agent_thought_chunk'); say('First this.'); bash('echo hi | tee made'); say(prompts[0])",
    ]);
    let mut host = world.host();
    let run = host.spawn_with(json!({ "role": "writer", "prompt": "/logout now" }));
    let result = host.wait(&run);
    let usage = json!({ "own": { "inputTokens": 7, "outputTokens": 3 } });
    let expected = json!({ "stopReason": "end_turn", "runner": "mine", "changedFiles": ["made"], "usage": usage });
    assert_fields(&result, expected);
    assert_has(text(&result["text"]), "You are writer.");
    assert!(text(&result["text"]).ends_with("Message: /logout now"), "{result}");
    assert_fields(&host.event("thinking/delta"), json!({ "text": "Hm." }));
    assert_fields(&host.event("tool/started"), json!({ "tool": "bash" }));
    assert_fields(&host.event("tool/ended"), json!({ "preview": "hi\n", "isError": false }));
    let transcript = host.transcript(&run);
    let kinds: Vec<_> = transcript.iter().map(|it| text(&it["type"])).collect();
    assert_eq!(kinds, ["model", "user", "assistant", "toolResult", "assistant"]);
}

#[test]
fn a_parent_delegates_to_a_role_with_a_runner_and_a_person_can_choose_broods_own_loop() {
    let world = world("[limits]\nmax_depth = 2", "");
    world.role("other", "runner: mine");
    world.agent_turns(&["say('A second opinion.')"]);
    world.script([
        ("top", vec![agent_as("other", "look"), echo()]),
        ("", vec![script::say("Own.")]),
    ]);
    assert_has(text(&world.run(&["top"])["text"]), "A second opinion.");
    let own = world.run(&["--role", "other", "--runner", "brood", "look"]);
    assert_eq!((text(&own["text"]), own.get("runner")), ("Own.", None));
}

#[test]
fn the_answer_is_the_last_message_and_not_a_remark_before_it() {
    let turn = "[update('agent_message_chunk', messageId=it[0], content={'type': 'text', 'text': it}) for it in ('Hm.', 'a', 'an')]";
    assert_eq!(world("", "").by_agent(&[], &[turn])["text"], "aan");
}

#[test]
fn a_resume_takes_up_the_agents_own_session_until_the_run_is_pruned() {
    let world = world("", "");
    let first = world.by_agent(&[], &["say('One.')", "say(f'{len(prompts)}: {prompts[-1]}')"]);
    let id = text(&first["runId"]);
    assert_has(
        &world.brood(&["resume", "--from", "2", id, "x"]).exits(2).stderr,
        "its own history",
    );
    assert_eq!(world.brood(&["resume", id, "more"]).exits(0).stdout, "2: more\n");
    assert!(!json!(world.transcript(&first["runId"])).to_string().contains("replayed"));

    let files = world.global.join("state/runners").join(id);
    assert!(files.join("home/history").exists());
    world.brood(&["prune", id]).exits(0);
    assert!(!files.exists());
}

#[test]
fn a_steer_is_delivered_after_the_agents_turn() {
    let world = world("", "");
    let (reached, go) = (world.gate("reached"), world.gate("go"));
    world.agent_turns(&["bash('echo > reached; read x < go'); say('Early.')", "say(prompts[-1])"]);
    let mut host = world.host();
    let run = spawn(&mut host);
    reached.wait();
    host.call("run/steer", json!({ "runId": run, "message": "Turn left." }));
    go.open();
    let result = host.wait(&run);
    assert_fields(&result, json!({ "status": "completed" }));
    assert_has(text(&result["text"]), "Turn left.");
}

#[test]
fn an_answer_is_held_to_its_schema_whether_it_is_said_or_submitted() {
    let world = world("", "");
    world.write("schema.json", json!({ "type": "object", "required": ["n"] }).to_string());
    let flags = ["--output-schema", "schema.json"];
    let said = world.by_agent(&flags, &["say('{}')", "say('{\"n\": 1}')"]);
    assert_eq!(said["output"], json!({ "n": 1 }), "{said}");
    let submitted =
        world.by_agent(&flags, &["mcp('tools/call', name='submit', arguments={'n': 2})"]);
    assert_eq!(submitted["output"], json!({ "n": 2 }), "{submitted}");
    let never = world.by_agent(&flags, &["say('no')"; 3]);
    assert_fields(&never, json!({ "error": { "code": "invalid_output" } }));
}

#[test]
fn a_stop_reason_is_truthful_and_a_broken_agent_shows_the_end_of_its_stderr() {
    let world = world("", "");
    let moan = "print('x' * 9000, 'out of luck', file=sys.stderr, flush=True)";
    for (turn, reason, words) in [
        ("raise Stop('max_tokens')", "max_output_tokens", "output limit"),
        ("raise Stop('refusal')", "refusal", "refused"),
        ("raise Stop('cancelled')", "error", "stopped by itself"),
        ("pass", "error", "no answer"),
        (&format!("{moan}; os._exit(3)"), "error", "exited with code 3; its stderr ends: xx"),
        (&format!("{moan}; print('Welcome!', flush=True); receive()"), "error", "out of luck"),
        ("update('tool_call'); receive()", "error", "malformed"),
    ] {
        let result = world.by_agent(&[], &[turn; 3]);
        assert_fields(&result, json!({ "status": "failed", "stopReason": reason }));
        assert_has(text(&result["error"]["message"]), words);
    }
}

#[test]
fn an_agent_that_hangs_is_timed_out() {
    let world = world("", "");
    world.role("hasty", "timeout: 1s");
    let result = world.by_agent(&["--role", "hasty"], &["sh('sleep 1000')"]);
    assert_fields(&result, json!({ "stopReason": "timeout" }));
}

#[test]
fn an_agents_worktree_comes_back_as_a_branch() {
    let world = world("", "");
    world.write("file", "old\n");
    let git = "git init -q && git add -A && git -c user.name=t -c user.email=t@t commit -qm first";
    assert!(world.program("sh").args(["-c", git]).status().unwrap().success());
    let result = world.by_agent(&["--worktree"], &["bash('echo new > file'); say('Done.')"]);
    assert_eq!(world.read("file").unwrap(), "old\n");
    assert_has(&world.brood(&["diff", text(&result["runId"])]).exits(0).stdout, "+new");
}

#[test]
fn a_missing_agent_is_named_with_its_install_command_and_only_the_global_config_defines_one() {
    let mut world = world("", "");
    world.env.push(("PATH", "/usr/bin:/bin".into()));
    world.role("second", "runner: codex");
    let refusal = world.brood(&["run", "--role", "second", "go"]).exits(2).stderr;
    assert_has(&refusal, "npm install -g @agentclientprotocol/codex-acp");
    let refusal = world.brood(&["run", "--runner", "cloude", "go"]).exits(2).stderr;
    assert_has(&refusal, "claude, codex, gemini, mine, opencode");

    let checks = world.brood(&["doctor", "--json"]).json()["checks"].take();
    assert_fields(named(&checks, "mine"), json!({ "area": "runners", "status": "ok" }));
    assert_fields(named(&checks, "codex"), json!({ "status": "problem" }));

    let open =
        json!({ "cwd": world.project, "settings": { "runners": { "x": { "command": ["sh"] } } } });
    assert_has(&world.host().refused("session/open", open, "invalid_config"), "global config");
}

#[test]
fn a_running_command_shows_what_its_agent_reports_and_a_cancel_keeps_it() {
    let world = world("", "");
    for report in [
        "_meta={'terminal_output_delta': {'data': 'ripe'}}",
        "content=[{'type': 'content', 'content': {'type': 'text', 'text': 'ripe'}}]",
    ] {
        world.agent_turns(&[&format!(
            "update('tool_call', toolCallId='1', kind='execute', status='in_progress', title='make')\n\
             update('tool_call_update', toolCallId='1', {report})\n\
             sh('sleep 600')"
        )]);
        let mut terminal = world.terminal(&["run", "--runner", "mine", "go"]);
        terminal.shows("│ ripe");
        let run = world.brood(&["cancel", "last", "--json"]).exits(0).json();
        terminal.exits(1);
        assert_eq!(
            texts_of(&world.transcript(&run["runId"]), "toolResult"),
            ["ripe\nThis call was interrupted, outcome unknown."]
        );
    }
}
