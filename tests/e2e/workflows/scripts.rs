//! What a script can use, with Claude Code's nulls and throws.

use super::*;

#[test]
fn agents_run_in_parallel_and_in_pipelines_as_the_workflows_children() {
    let (world, _model) = Echo::new("");
    let body = "phase('One'); log('begun', { n: args.n })
        const fanned = await parallel([() => agent('a'), () => 7, () => { throw new Error('no') }])
        phase('Two')
        const piped = await pipeline(['b', null, 'c', 0],
            (item) => item === 'c' ? null : agent(`${item}`),
            (previous, item, index) => [previous, item, index])
        return { fanned, piped, plain: [new Date(0), new Map()], budget: [budget.total, budget.spent()] }";
    let lines = world
        .start_workflow(body, &["--events", "--args", r#""{\"n\": 1}""#])
        .finish()
        .exits(0)
        .json_lines();

    let result = lines.last().unwrap();
    let output = json!({
        "fanned": ["<a>", 7, null],
        "piped": [["<b>", "b", 0], null, null, ["<0>", 0, 3]],
        "plain": [{}, {}],
        "budget": [null, 18],
    });
    assert_eq!(result["output"], output);
    let usage = json!({"own": {"requests": 0}, "tree": {"requests": 3}});
    assert_fields(result, json!({"role": "workflow", "depth": 0, "failures": [], "usage": usage}));
    assert_fields(&result["phases"][1], json!({"title": "Two", "agents": 2, "done": 2}));

    let of_type = |kind: &'static str| lines.iter().filter(move |it| it["type"] == kind);
    let logs: Vec<_> = of_type("workflow/log").map(|it| text(&it["text"])).collect();
    assert_eq!(logs, [r#"begun {"n":1}"#, "an item became null: test.js:3: Error: no"]);
    for created in of_type("run/created").skip(1) {
        assert_fields(&created["run"], json!({"parentRunId": result["runId"], "depth": 1}));
    }
}

#[test]
fn an_agents_options_choose_its_role_model_tools_and_schema() {
    let (world, model) = Echo::new("models = ['m', 'other', 'fixed']");
    world.role("pinned", "model: real/fixed\ntools: read");
    model.rule(|prompt, request| {
        let tools: Vec<_> =
            list(&request.body["tools"]).iter().map(|it| &it["function"]["name"]).collect();
        let said = format!("{} {}", text(&request.body["model"]), tools.contains(&&json!("bash")));
        Some(match prompt {
            "shape" => calls(API, "submit", json!({"n": "2", "note": null})),
            _ => wire::answer(API, &said),
        })
    });
    let body =
        "const properties = { n: { type: 'integer' }, note: { type: 'string', nullable: true } }
        return parallel([{}, { model: 'other', unknown: 1, effort: 'plum' }, { model: 'haiku' },
            { agentType: 'Pinned', model: 'other' }, { disallowedTools: ['Bash'] }]
            .map((options) => () => agent('go', options))
            .concat(() => agent('shape', { schema: { type: 'object', properties } })))";
    let shaped = json!({"n": 2, "note": null});
    let output = json!(["m true", "other true", "m true", "fixed false", "m false", shaped]);
    assert_eq!(world.workflow(body, &[])["output"], output);
    assert_eq!(world.workflow(body, &["--model", "real/other"])["output"][3], "other false");
}

#[test]
fn a_mistake_in_a_call_throws_before_any_request() {
    let (world, model) = Echo::new("");
    let mistakes = [
        ("agent('a', { agentType: 'nobody' })", "there is no role"),
        ("agent('a', { isolation: 'worktree' })", "not a git repository"),
        ("agent('a', { schema: { type: 'array' } })", "at its root"),
        ("agent('a', { schema: { type: 'object', requried: [] } })", "unknown keyword"),
        ("agent('a', { schema: { type: 'object', properties: { a: { type: 'plum' } } } })", "plum"),
        (
            "agent('a', { schema: { type: 'object', required: ['a'], additionalProperties: false } })",
            "forbids",
        ),
        ("agent('a', { resume: 'nobody' })", "no agent with the label"),
        ("parallel([Promise.resolve()])", "list of functions"),
        ("pipeline('abc')", "list of items"),
        ("workflow('nothing')", "there is no workflow"),
        ("workflow({ scriptPath: '../outside.js' })", "cannot read"),
        ("Date.now()", "would differ on a resume"),
        ("new Date()", "would differ on a resume"),
        ("Math.random()", "would differ on a resume"),
        ("eval('1')", "code from text"),
        ("import('os')", "could not load"),
        ("fetch('x')", "not defined"),
        ("meta", "not defined"),
        ("undeclared = 1", "not defined"),
    ];
    world.write("../outside.js", script("return 1"));
    let tries: Vec<_> = mistakes.iter().map(|(call, _)| format!("async () => {call}")).collect();
    let body = format!(
        "return Promise.all([{}].map((f) => f().catch((e) => e.message)))",
        tries.join(",")
    );
    let result = world.workflow(&body, &[]);

    // The script dealt with each of them.
    assert_fields(&result, json!({"status": "completed", "failures": []}));
    for (message, (_, expected)) in list(&result["output"]).iter().zip(mistakes) {
        assert_has(text(message), expected);
    }
    assert!(model.asked().is_empty());
}

#[test]
fn a_script_runs_another_and_that_one_no_third() {
    let (world, _model) = Echo::new("");
    world.write(
        "inner.js",
        script(
            "return [args, await agent('in'), await workflow('review').catch((e) => e.message)]",
        ),
    );
    let result =
        world.workflow("const log = 1; return workflow({ scriptPath: 'inner.js' }, { log })", &[]);
    let refusal = "a workflow that another one runs cannot run a third";
    assert_eq!(result["output"], json!([{"log": 1}, "<in>", refusal]));
}

#[test]
fn text_is_printed_as_text_and_a_file_may_be_saved_any_way() {
    let world = World::new();
    let body =
        "await new Promise((done) => setTimeout(done, 1))\nagent('unawaited')\nreturn `a\nb`";
    world.write(
        "saved.js",
        format!("\u{feff}#!/usr/bin/env x\n// c\n{}", script(body)).replace('\n', "\r\n"),
    );
    assert_eq!(world.brood(&["workflow", "run", "saved.js"]).exits(0).stdout, "a\nb\n");

    world.write("schema.json", r#"{"type": "integer"}"#);
    let misfit = world.workflow("return 'x'", &["--output-schema", "schema.json"]);
    assert_fields(&misfit, json!({"output": "x", "error": {"code": "invalid_output"}}));
    assert_has(
        &world.brood(&["workflow", "run", "saved.js", "--args", "{"]).exits(2).stderr,
        "not JSON",
    );
}

#[test]
fn a_broken_script_fails_alone_with_its_line_and_keeps_what_was_finished() {
    let (world, model) = Echo::new("");
    let mut host = world.host();
    let cases = [
        ("let x = ;", "test:3: SyntaxError"),
        ("null.x", "test:3: TypeError"),
        ("for (let i = 0; ; ) i += 1", "test:3: it computed for over"),
        ("let all; for (;;) all = { all, more: [1, 2, 3] }", "test:3: out of memory"),
        (
            "await parallel([() => { const all = []; for (;;) all.push(new ArrayBuffer(1e8)) }])",
            "out of memory",
        ),
        ("const f = () => f(); f()", "test:3: RangeError"),
        ("return 'x'.repeat(1e7)", "over 8 MiB"),
        ("await new Promise(() => {})", "can never settle"),
        ("const a = []; a.push(a); return a", "circular"),
    ];
    let runs = cases.map(|(line, _)| {
        let source = script(&format!("await agent('first')\n{line}"));
        host.session_call("workflow/start", json!({ "script": source }))["runId"].take()
    });
    for (run, (_, expected)) in runs.iter().zip(cases) {
        let result = host.wait(run);
        assert_fields(&result, json!({"status": "failed", "error": {"code": "script_failed"}}));
        assert_has(text(&result["error"]["message"]), expected);
    }
    model.asked();
    let mended = json!({"script": script("return agent('first')"), "reuse": runs[2]});
    let run = host.session_call("workflow/start", mended)["runId"].take();
    assert_eq!((&host.wait(&run)["output"], model.asked().len()), (&json!("<first>"), 0));

    let refusal =
        host.session_refused("workflow/start", json!({"script": "\nreturn 1"}), "invalid_params");
    assert_has(&refusal, "script:2: a workflow begins with `export const meta");
}
