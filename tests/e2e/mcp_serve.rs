//! `brood mcp serve`, as a client of an old and of a new protocol revision sees it.

use std::io::Write;

use crate::harness::script::{agent, bash, echo, hang, say};
use crate::harness::*;

const OLD: &str = "2025-06-18";
const NEW: &str = "2026-07-28";

struct Client {
    process: Running,
    meta: Value,
    last_id: u64,
    unread: Vec<Value>,
}

impl Client {
    fn new(world: &World, revision: &str, capabilities: Value, flags: &[&str]) -> Self {
        let process = world.start(&[&["mcp", "serve"], flags].concat());
        let mut client = Self { process, meta: json!({}), last_id: 0, unread: Vec::new() };
        let info = json!({"name": "test", "version": "1"});
        if revision == NEW {
            client.meta = json!({
                "io.modelcontextprotocol/protocolVersion": NEW,
                "io.modelcontextprotocol/clientInfo": info,
                "io.modelcontextprotocol/clientCapabilities": capabilities,
            });
        } else {
            let hello = json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": info});
            assert_eq!(client.request("initialize", hello)["protocolVersion"], revision);
            client.write(json!({"method": "notifications/initialized"}));
        }
        client
    }

    fn plain(world: &World, flags: &[&str]) -> Self {
        Self::new(world, OLD, json!({}), flags)
    }

    fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.process.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn send(&mut self, method: &str, mut params: Value) -> u64 {
        self.last_id += 1;
        params["_meta"] = self.meta.clone();
        params["_meta"]["progressToken"] = self.last_id.into();
        self.write(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    fn next(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(place) = self.unread.iter().position(&fits) {
                return self.unread.remove(place);
            }
            self.unread.push(self.process.json_line());
        }
    }

    fn told(&mut self, method: &str) -> Value {
        self.next(|it| it["method"] == method)
    }

    fn answer(&mut self, id: u64) -> Value {
        let mut answer = self.next(|it| it["id"] == id && it["method"].is_null());
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].take()
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.answer(id)
    }

    fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": name, "arguments": arguments}))
    }

    /// Replies to the next form, and gives its message.
    fn fill(&mut self, reply: Value) -> String {
        let form = self.told("elicitation/create");
        self.write(json!({"id": form["id"], "result": reply}));
        text(&form["params"]["message"]).into()
    }

    fn description(&mut self) -> String {
        text(&named(&self.request("tools/list", json!({}))["tools"], "agent")["description"]).into()
    }

    fn cancel(&mut self, id: u64) {
        self.write(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    }

    /// Polls a task, as its client must.
    fn task_when(&mut self, task: &Value, status: &str) -> Value {
        let start = std::time::Instant::now();
        loop {
            let now = self.request("tasks/get", json!({"taskId": task["taskId"]}));
            if now["status"] == status {
                return now;
            }
            assert!(start.elapsed() < PATIENCE, "{now}");
        }
    }
}

fn delegation(prompt: &str) -> Value {
    json!({"name": "agent", "arguments": {"description": "A task", "prompt": prompt}})
}

fn said(result: &Value) -> String {
    list(&result["content"]).iter().map(|part| text(&part["text"])).collect()
}

/// The first id with this prefix in a result.
fn id_in(result: &Value, prefix: &str) -> String {
    let said = said(result);
    let mut words = said.split(|it: char| !it.is_alphanumeric() && it != '_');
    words.find(|it| it.starts_with(prefix) && it.len() == 16).expect(&said).into()
}

fn accept(content: Value) -> Value {
    json!({"action": "accept", "content": content})
}

fn forms() -> Value {
    json!({"elicitation": {}})
}

fn asking_world() -> World {
    let world = World::new();
    world.config("[approvals]\nbash = 'ask'");
    world.turns([bash("echo plums"), echo()]);
    world
}

#[test]
fn each_revision_delegates_on_the_models_that_the_flags_name() {
    let world = World::new();
    world.role("scout", "model: sonnet");
    for revision in ["2024-11-05", OLD, "2025-11-25", NEW] {
        let flags = ["--model", "test/parent", "--alias", "sonnet=test/aliased"];
        let mut client = Client::new(&world, revision, json!({}), &flags);
        assert_has(&client.description(), "The scout role.");
        for (role, model) in [("scout", "test/aliased"), ("general-purpose", "test/parent")] {
            let result = client.call("agent", json!({"prompt": "go", "subagent_type": role}));
            assert_has(&said(&result), "Done.");
            assert_has(&world.brood(&["runs", "--json"]).stdout, model);
        }
        let refused = client.call("agent", json!({"promt": "go"}));
        assert_eq!(refused["isError"], true);
        assert_has(&said(&refused), "promt");
        client.process.finish().exits(0);
    }
    assert_has(&world.brood(&["mcp", "serve", "--alias", "sonnet"]).exits(2).stderr, "NAME=");
    assert_eq!(world.brood(&["mcp", "serve"]).exits(0).stdout, "");
}

#[test]
fn a_workflow_is_started_and_puts_its_question_in_a_form() {
    let world = World::new();
    world.turns([say("{{prompt}}")]);
    let mut client = Client::new(&world, OLD, forms(), &[]);
    let script = "export const meta = { name: 'a', description: 'b' }
        return agent(`${args.verb} ${await ask('Which fruit?', ['figs', 'pears'])}`)";
    let arguments = json!({"script": script, "args": {"verb": "count"}});
    let call = client.send("tools/call", json!({"name": "workflow", "arguments": arguments}));
    assert_has(&client.fill(accept(json!({"answer": "pears"}))), "Which fruit?");
    assert_has(&said(&client.answer(call)), "count pears");
}

#[test]
fn descendants_give_progress_and_stop_with_the_call_or_the_client() {
    let world = World::new();
    let gate = world.gate("gate");
    world.script([("top", vec![agent("below")]), ("below", vec![bash("echo > gate; sleep 600")])]);
    let mut client = Client::plain(&world, &["--max-depth", "2"]);
    let call = client.send("tools/call", delegation("top"));
    gate.wait();
    let message = |it: &Value| it["params"]["message"].to_string();
    let progress = client.next(|it| message(it).contains("sleep 600"));
    assert_eq!(progress["params"]["progressToken"], call);
    let top =
        list(&world.brood(&["runs", "--json"]).json()["runs"]).last().unwrap()["runId"].clone();
    client.cancel(call);
    assert_has(&said(&client.call("agent_result", json!({"run_id": top}))), "cancelled");
    assert!(Processes::from(client.process.pid()).named("sleep").is_empty());

    client.send("tools/call", delegation("top"));
    gate.wait();
    let processes = Processes::from(client.process.pid());
    client.process.finish().exits(0);
    processes.assert_gone();
}

#[test]
fn a_long_run_outlasts_its_call_and_a_cancelled_wait_spares_a_background_run() {
    let world = World::new();
    world.turns([hang("Half")]);
    let mut client = Client::plain(&world, &["--max-wait", "50ms"]);
    let left = client.request("tools/call", delegation("go"));
    assert_has(&said(&left), "still running");
    let about = json!({"run_id": id_in(&left, "run_")});
    assert_has(&said(&client.call("agent_result", about.clone())), "still running");
    assert_has(&said(&client.call("agent_stop", about)), "cancelled");

    let mut client = Client::plain(&world, &[]);
    let started = client.call("agent", json!({"prompt": "go", "background": true}));
    let run = id_in(&started, "run_");
    let wait =
        client.send("tools/call", json!({"name": "agent_result", "arguments": {"run_id": run}}));
    client.told("notifications/progress");
    client.cancel(wait);
    let steered = client.call("agent_steer", json!({"run_id": run, "message": "Hurry."}));
    assert_has(&said(&steered), "next turn");
    assert_has(
        &said(&client.call("agent_result", json!({"run_id": run, "wait": false}))),
        "not ended",
    );
}

#[test]
fn a_task_carries_a_long_run_with_its_forms_and_its_cancellation() {
    let world = World::new();
    world.config("[approvals]\nwrite = 'ask'");
    let gate = world.gate("gate");
    let write = script::call("write", json!({"path": "note", "content": "plums"}));
    world.turns([bash("read < gate"), write, say("Written.")]);
    let capabilities =
        json!({"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
    let mut client = Client::new(&world, NEW, capabilities, &["--max-wait", "1ms"]);
    let task = client.request("tools/call", delegation("go"));
    gate.open();
    let asking = client.task_when(&task, "input_required");
    let key = asking["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let replies = json!({key: accept(json!({"decision": "allow-once"}))});
    client.request("tasks/update", json!({"taskId": task["taskId"], "inputResponses": replies}));
    assert_has(&said(&client.task_when(&task, "completed")["result"]), "Written.");
    assert_eq!(world.read("note").unwrap(), "plums");

    let task = client.request("tools/call", delegation("go"));
    client.request("tasks/cancel", json!({"taskId": task["taskId"]}));
    client.task_when(&task, "cancelled");
    assert_eq!(world.brood(&["runs", "--json"]).json()["runs"][0]["status"], "cancelled");
}

#[test]
fn role_edits_and_trust_change_the_tool_list() {
    for revision in [OLD, NEW] {
        let world = World::new();
        let mut client = Client::new(&world, revision, json!({}), &[]);
        if revision == NEW {
            client
                .send("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
            client.told("notifications/subscriptions/acknowledged");
        }
        assert!(!client.description().contains("scout"));
        let mut changes_to = |part: &str| loop {
            client.told("notifications/tools/list_changed");
            if client.description().contains(part) {
                break;
            }
        };
        world.role("scout", "");
        changes_to("The scout role.");
        world.write(".brood/roles/local.md", "---\ndescription: Knows this place.\n---\nWork.");
        changes_to("`brood trust`");
        world.brood(&["trust", "--yes"]).exits(0);
        changes_to("Knows this place.");
    }
}

#[test]
fn without_forms_a_call_says_which_command_frees_it() {
    let world = asking_world();
    let mut client = Client::plain(&world, &[]);
    let blocked = client.request("tools/call", delegation("go"));
    let approval = id_in(&blocked, "apr_");
    assert_has(&said(&blocked), &format!("brood approve {approval}"));
    world.brood(&["approve", &approval]).exits(0);
    assert_has(
        &said(&client.call("agent_result", json!({"run_id": id_in(&blocked, "run_")}))),
        "plums",
    );

    let mut denying = Client::plain(&world, &["--on-ask", "deny"]);
    assert_eq!(denying.request("tools/call", delegation("go"))["isError"], false);

    world.write(".brood/config.toml", "[limits]\nmax_turns = 5");
    let refused = Client::plain(&world, &[]).request("tools/call", delegation("go"));
    assert_has(&said(&refused), "run `brood trust`");
}

#[test]
fn only_a_client_with_forms_is_asked_for_a_host() {
    let world = World::new();
    world.turns([bash("curl https://a.test/"), echo()]);
    let refused = Client::plain(&world, &[]).call("agent", json!({"prompt": "go"}));
    assert_has(&said(&refused), "nobody is there");

    let mut client = Client::new(&world, OLD, forms(), &[]);
    let call = client.send("tools/call", delegation("go"));
    assert_has(&client.fill(json!({"action": "decline"})), "host: a.test");
    assert_has(&said(&client.answer(call)), "The user denied it");
}

#[test]
fn a_form_allows_denies_or_leaves_a_request_to_another_place() {
    let world = asking_world();
    let mut client = Client::new(&world, OLD, forms(), &[]);
    for (reply, outcome) in [
        (accept(json!({"decision": "allow-once"})), "plums"),
        (accept(json!({"decision": "deny", "reason": "Not today."})), "Not today."),
        (json!({"action": "decline"}), "denied"),
        (accept(json!({})), "brood approve"),
        (json!({"action": "cancel"}), "brood approve"),
    ] {
        let call = client.send("tools/call", delegation("go"));
        assert_has(&client.fill(reply), "command: echo plums");
        assert_has(&said(&client.answer(call)), outcome);
    }

    let call = client.send("tools/call", delegation("go"));
    let form = client.told("elicitation/create");
    world.brood(&["approve", &text(&form["params"]["message"])[..16]]).exits(0);
    assert_eq!(client.told("notifications/cancelled")["params"]["requestId"], form["id"]);
    assert_has(&said(&client.answer(call)), "plums");
}

#[test]
fn a_delegations_form_picks_its_model() {
    let world = World::new();
    let other = "[providers.other]\napi = 'scripted'\nscript = 'script.json'\nmodels = ['large']";
    world.config(&format!("[approvals]\nagent = 'ask'\n{other}"));
    let mut client = Client::new(&world, OLD, forms(), &[]);
    let call = client.send("tools/call", delegation("go"));
    let form = client.told("elicitation/create");
    let models = &form["params"]["requestedSchema"]["properties"]["model"];
    assert_fields(models, json!({"default": "test/model", "enum": ["test/model", "other/large"]}));
    let reply = accept(json!({"decision": "allow-once", "model": "other/large"}));
    client.write(json!({"id": form["id"], "result": reply}));
    assert_has(&said(&client.answer(call)), "Done.");
    assert_eq!(world.brood(&["runs", "--json"]).json()["runs"][0]["model"], "other/large");
}

#[test]
fn an_extensions_question_is_a_form() {
    let world = World::new();
    world.role("curious", "extensions: [e]");
    world.extension("e", "brood.on('start', async ({ask}) => { await ask(`Sure of ${await ask('Which?', ['a', 'b'])}?`) })");
    let mut client = Client::new(&world, OLD, forms(), &[]);
    let call = client.send(
        "tools/call",
        json!({"name": "agent", "arguments": {"prompt": "go", "subagent_type": "curious"}}),
    );
    assert_has(&client.fill(accept(json!({"answer": "b"}))), "Which?");
    assert_has(&client.fill(accept(json!({"answer": "quite"}))), "Sure of b?");
    assert_has(&said(&client.answer(call)), "Done.");
}

#[test]
fn a_project_is_trusted_only_by_a_yes_and_is_asked_about_once() {
    let world = World::new();
    world.write(".brood/roles/local.md", role_file(""));
    let task = json!({"name": "agent", "arguments": {"prompt": "go", "subagent_type": "local"}});
    for (trust, outcome) in [(false, "brood trust"), (true, "Done.")] {
        let mut client = Client::new(&world, OLD, forms(), &[]);
        let calls = [(); 2].map(|()| client.send("tools/call", task.clone()));
        assert_has(&client.fill(accept(json!({"trust": trust}))), "role local");
        calls.into_iter().for_each(|call| assert_has(&said(&client.answer(call)), outcome));
        assert_has(&said(&client.request("tools/call", task.clone())), outcome);
    }
}

#[test]
fn a_new_client_repeats_its_call_with_each_reply_and_one_run_is_started() {
    let world = asking_world();
    world.write(".brood/roles/local.md", role_file(""));
    let mut client = Client::new(&world, NEW, forms(), &[]);
    let mut call = delegation("go");
    for content in [json!({"trust": true}), json!({"decision": "allow-once"})] {
        let asked = client.request("tools/call", call.clone());
        let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
        call["inputResponses"] = json!({key: accept(content)});
        if let Some(state) = asked.get("requestState") {
            call["requestState"] = state.clone();
        }
    }
    assert_has(&said(&client.request("tools/call", call)), "plums");
    assert_eq!(list(&world.brood(&["runs", "--json"]).json()["runs"]).len(), 1);
    assert_eq!(world.brood(&["trust", "--json"]).json()["trusted"], true);
}

#[test]
fn a_role_that_selects_brood_itself_gets_no_second_supervisor() {
    let world = World::new();
    let entry = json!({"command": env!("CARGO_BIN_EXE_brood"), "args": ["mcp", "serve"]});
    world.write(".mcp.json", json!({"mcpServers": {"brood": entry}}).to_string());
    world.role("loop", "load_mcp: true\nmcp_servers: [{scope: project, name: brood}]");
    world.turns([
        script::call("mcp__brood__agent", json!({"prompt": "go", "subagent_type": "loop"})),
        echo(),
    ]);
    let finished = world.brood(&["run", "--trust", "--role", "loop", "go"]);
    assert_has(&(finished.stdout + &finished.stderr), "brood does not serve its own runs");
    assert_eq!(list(&world.brood(&["runs", "--json"]).json()["runs"]).len(), 1);
}

#[test]
fn a_form_that_a_new_client_abandons_stops_its_run() {
    let world = asking_world();
    world.config("[approvals]\nbash = 'ask'\ntimeout = '2s'");
    let mut client = Client::new(&world, NEW, forms(), &[]);
    let asked = client.request("tools/call", delegation("go"));
    let state: Value = serde_json::from_str(text(&asked["requestState"])).unwrap();
    let mut other = Connection::to(
        text(&world.brood(&["status", "--json"]).json()["supervisors"][0]["socket"]).as_ref(),
    );
    assert_eq!(other.wait(&state["run"])["status"], "cancelled");
}

#[test]
fn a_trust_form_comes_back_until_it_is_answered() {
    let world = World::new();
    world.write(".brood/roles/local.md", role_file(""));
    let mut new = Client::new(&world, NEW, forms(), &[]);
    let mut old = Client::new(&world, OLD, forms(), &["--max-wait", "10ms"]);
    for _ in 0..2 {
        assert!(new.request("tools/call", delegation("go"))["inputRequests"].is_object());
        assert_has(&said(&old.request("tools/call", delegation("go"))), "Call again");
    }
}

#[test]
fn a_prompt_cut_inside_a_surrogate_pair_is_served() {
    let world = World::new();
    world.turns([say("{{prompt}}")]);
    let mut client = Client::plain(&world, &[]);
    let call = json!({"jsonrpc": "2.0", "id": 99, "method": "tools/call", "params": delegation("cut HALF")});
    writeln!(
        client.process.stdin.as_ref().unwrap(),
        "{}",
        call.to_string().replace("HALF", r"\ud83d")
    )
    .unwrap();
    assert_has(&said(&client.answer(99)), "cut \u{fffd}");
}

#[test]
fn a_client_that_makes_one_call_at_a_time_gets_each_back_before_its_run_ends() {
    let world = World::new();
    world.script([("slow", vec![hang("Busy")]), ("quick", vec![say("Done.")])]);
    let mut client = Client::new(&world, NEW, json!({}), &["--max-wait", "1h"]);
    client.meta["io.modelcontextprotocol/clientInfo"]["name"] = "claude-code".into();
    let tools = client.request("tools/list", json!({}))["tools"].take();
    let marks =
        json!({"annotations": {"readOnlyHint": false}, "_meta": {"anthropic/alwaysLoad": true}});
    assert_fields(named(&tools, "agent"), marks);
    assert_eq!(named(&tools, "agent_result")["annotations"]["readOnlyHint"], true);

    let started = client.call("agent", json!({"description": "", "prompt": "slow"}));
    assert_has(&started.to_string(), "call agent_result with run_id");
    let waited =
        client.call("agent", json!({"description": "", "prompt": "quick", "background": false}));
    assert_has(&waited.to_string(), "Done.");
}

#[test]
fn a_run_goes_below_the_span_that_the_call_names() {
    let (mut world, collector) =
        (World::new(), model_server(vec![wire::Answer::json(200, &json!({})); 9]));
    world.env.push(("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.clone()));
    world.env.push(("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json".into()));
    world.config("[approvals]\nworkflow = 'allow'");
    let mut client = Client::plain(&world, &[]);
    let script = "export const meta = {name: 'w', description: 'd'};\nreturn 1";
    for (digit, name, arguments) in [
        ("a", "agent", json!({"description": "d", "prompt": "go"})),
        ("b", "workflow", json!({ "script": script })),
    ] {
        let span = format!("00-{}-{}-01", digit.repeat(32), digit.repeat(16));
        client.meta = json!({ "traceparent": span });
        client.request("tools/call", json!({"name": name, "arguments": arguments}));
    }
    drop(client.process.stdin.take());
    client.process.finish();
    let sent = collector.bodies().concat();
    let has = |digit: &str| sent.contains(&format!(r#""parentSpanId":"{}""#, digit.repeat(16)));
    assert_eq!(["a", "b"].map(has), [true, true], "{sent}");
}
