//! What a released brood stored opens whole. `record.py` made each fixture with that release.

use std::fs;

use crate::harness::script::{bash, echo, say};
use crate::harness::*;
use crate::history::{listed, usage};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/e2e/released/0.1.0");

/// A world with the fixture's files, database and worktree, and what the release showed of them.
fn restore() -> (World, Value) {
    let world = World::new();
    let read = |name| {
        let text = fs::read_to_string(format!("{FIXTURE}/{name}")).unwrap();
        text.replace("@ROOT@", world.root.to_str().unwrap())
    };
    let shown: Value = serde_json::from_str(&read("shown.json")).unwrap();
    for (name, content) in shown["files"].as_object().unwrap() {
        world.write(world.root.join(name), text(content));
    }
    let worktree = &run_of(&shown, "branch")["worktree"];
    let (branch, path) = (text(&worktree["branch"]), text(&worktree["path"]));
    let git = format!(
        "git init -q && git add . && git commit -qm first && git worktree add -qb {branch} {path} \
         && echo kept > {path}/kept.txt && git rev-parse HEAD"
    );
    let head = world.program("sh").args(["-c", &git]).output().unwrap().stdout;
    let rebased =
        |json: String| json.replace(text(&worktree["base"]), str::from_utf8(&head).unwrap().trim());

    let database = rusqlite::Connection::open(world.global.join("state/brood.db")).unwrap();
    database.pragma_update(None, "journal_mode", "WAL").unwrap();
    database.execute_batch(&rebased(read("database.sql"))).unwrap();
    let shown = serde_json::from_str(&rebased(shown.to_string())).unwrap();
    (world, shown)
}

fn run_of<'a>(shown: &'a Value, description: &str) -> &'a Value {
    list(&shown["runs"]).iter().find(|run| run["description"] == description).unwrap()
}

#[test]
fn its_runs_transcripts_events_trust_and_grants_open_whole() {
    let (world, shown) = restore();
    let mut host = world.host_with(&[], json!({"sessionId": shown["sessionId"]}));
    assert_eq!(host.events_where(list(&shown["events"]).len(), |_| true), list(&shown["events"]));

    let runs = host.call("run/list", json!({}));
    assert_eq!(list(&runs["runs"]).len(), list(&shown["runs"]).len());
    for (run, before) in list(&runs["runs"]).iter().zip(list(&shown["runs"])) {
        match text(&before["state"]) {
            "ended" => assert_fields(run, before.clone()),
            _ => assert_fields(run, json!({"runId": before["runId"], "status": "interrupted"})),
        }
    }
    for transcript in list(&shown["transcripts"]) {
        let mut entries = host.transcript(&transcript["runId"]);
        // The release had no such field.
        entries
            .iter_mut()
            .for_each(|entry| drop(entry.as_object_mut().unwrap().remove("childRunId")));
        assert_eq!(entries, list(&transcript["entries"]));
    }

    assert_eq!(host.call("grant/list", json!({}))["grants"], shown["grants"]);
    let trust = host.session_call("trust/get", json!({}));
    assert_eq!(list(&trust["entries"]).len(), 5);
    assert!(list(&trust["entries"]).iter().all(|entry| entry["blocked"].is_null()), "{trust:#}");
    let choices = host.session_call("model/choices", json!({}));
    assert_fields(&choices["modelChoices"][0], json!({"section": "pinned", "model": "test/large"}));
}

#[test]
fn its_runs_are_found_and_their_spend_is_counted() {
    let (world, shown) = restore();
    assert_eq!(listed(&world, &["--status", "failed"]), ["fail"]);
    assert_eq!(listed(&world, &["--search", "HANG ON"]), ["hang on"]);
    let own = list(&shown["runs"]).iter().map(|run| &run["usage"]["own"]["inputTokens"]);
    let tokens: u64 = own.filter_map(Value::as_u64).sum();
    let projects = usage(&world, &["--by", "project"]);
    assert_eq!(projects.len(), 1);
    assert_fields(&projects[0], json!({"key": world.root.join("project"), "inputTokens": tokens}));
}

#[test]
fn each_of_its_runs_resumes() {
    let (world, shown) = restore();
    let mut host = world.host();
    let mut resume = |description, turns: Vec<Value>| {
        world.turns(turns);
        let run = &run_of(&shown, description)["runId"];
        host.session_call("run/resume", json!({"runId": run, "prompt": "go on"}));
        if description == "ask" {
            let approval = host.event_of(run, "approval/requested")["approvalId"].take();
            host.call("approval/decide", json!({"approvalId": approval, "decision": "allow-once"}));
        }
        host.wait(run)
    };
    for description in ["hang on", "hang", "write", "fail", "Look", "ask"] {
        assert_eq!(resume(description, vec![say("Again."); 4])["text"], "Again.", "{description}");
    }
    assert_eq!(world.read("notes.txt").unwrap(), "pears\n");

    let shaped = resume("shape", vec![say(r#"{"fruit": "fig"}"#); 3]);
    assert_fields(&shaped, json!({"output": {"fruit": "fig"}, "model": "test/large"}));
    let third_turn = |command| vec![say(""), say(""), bash(command), echo()];
    assert_eq!(resume("branch", third_turn("cat kept.txt"))["text"], "kept\n");
    assert_has(text(&resume("delegate", third_turn("ls"))["text"]), "only for [\"git *\"]");
}

#[test]
fn it_takes_a_workflow_and_its_steps() {
    let (world, _) = restore();
    world.turns([say("Again.")]);
    world
        .write("one.js", "export const meta = { name: 'a', description: 'b' }\nreturn agent('go')");
    let first = world.brood(&["workflow", "run", "one.js", "--json"]).exits(0).json();
    let resumed = world.brood(&["resume", text(&first["runId"]), "--json"]).exits(0).json();
    assert_fields(&resumed, json!({"output": "Again.", "usage": {"tree": {"requests": 1}}}));
}

#[test]
fn its_mcp_login_still_works() {
    let (world, shown) = restore();
    let mut server = world.program("python3");
    server.arg(format!("{FIXTURE}/../../mcp/oauth.py"));
    let mut server = Running::start(server);
    let url = server.json_line();
    world.write(world.global.join("mcp.json"), json!({"s": {"url": url}}).to_string());

    let login = &shown["login"];
    assert_eq!(login_file(text(&login["url"])), login["name"]);
    // This server has another port, and has issued no token yet.
    let [before, now] = [&login["url"], &url].map(|it| text(it).trim_end_matches("/mcp"));
    let tokens = text(&login["text"]).replace(before, now).replace("-1\"", "-0\"");
    world.write(world.global.join("state/oauth").join(login_file(text(&url))), tokens);
    assert_has(&world.brood(&["mcp", "test", "s"]).exits(0).stdout, "whoami");
}

fn login_file(url: &str) -> String {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    for part in ["the global MCP server `s`", "", url] {
        digest.update(&(part.len() as u64).to_le_bytes());
        digest.update(part.as_bytes());
    }
    digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
