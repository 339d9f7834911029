//! What a resume and `--reuse` run again.

use super::*;

#[test]
fn failed_agents_are_listed_and_a_resume_retries_only_those() {
    let (world, model) = Echo::new("");
    model.refuse(&["b", "d"]);
    let body = "const all = await parallel(['a', 'b', 'c'].map((it) => () => agent(it, { label: `L${it}` })))
        return [...all, await agent('d'), await agent('e')]";
    let failed = world.workflow(body, &[]);
    let output = json!(["<a>", null, "<c>", null, "<e>"]);
    assert_fields(
        &failed,
        json!({"status": "failed", "output": output, "error": {"code": "agents_failed"}}),
    );
    let failures = list(&failed["failures"]);
    assert_eq!(failures.iter().map(|it| text(&it["label"])).collect::<Vec<_>>(), ["Lb", "d"]);
    assert_has(text(&failures[0]["error"]["message"]), "no good");

    model.refuse(&[]);
    model.asked();
    let output = json!(["<a>", "<b>", "<c>", "<d>", "<e>"]);
    for retried in [vec!["b", "d"], vec![]] {
        assert_fields(
            &world.resumed(&failed),
            json!({"status": "completed", "output": output, "failures": []}),
        );
        assert_eq!(model.asked(), retried);
    }
    assert_has(
        &world.brood(&["resume", text(&failed["runId"]), "more"]).exits(2).stderr,
        "is a workflow",
    );
}

#[test]
fn a_retried_agent_that_writes_outdates_what_followed_it() {
    let (world, model) = Echo::new("");
    model.refuse(&["fix"]);
    let failed =
        world.workflow("await agent('look'); await agent('fix'); return agent('test')", &[]);
    model.asked();

    let write = calls(API, "write", json!({"path": "fixed", "content": ""}));
    model.rule(move |prompt, request| match prompt {
        "fix" if !has_called(request) => Some(write.clone()),
        "test" => Some(Answer::error(400, "no good")),
        _ => None,
    });
    assert_eq!(world.resumed(&failed)["status"], "failed");
    assert_eq!(model.asked(), ["fix", "fix", "test"]);
    // The answer from before the fix stays outdated.
    model.refuse(&[]);
    world.resumed(&failed);
    assert_eq!(model.asked(), ["test"]);
}

#[test]
fn an_edit_to_one_prompt_of_64_costs_one_agent() {
    let (world, model) = Echo::new("");
    let body = |fourth: &str| {
        format!(
            "return parallel(Array.from({{ length: 64 }}, (_, i) => () => agent(i === 3 ? '{fourth}' : `p${{i % 60}}`)))"
        )
    };
    let first = world.workflow(&body("old"), &[]);
    assert_eq!(model.asked().len(), 64);

    // A try that fails at once passes on what it reused.
    let broken = world.workflow("let x = ;", &["--reuse", text(&first["runId"])]);
    let edited = world.workflow(&body("new"), &["--reuse", text(&broken["runId"])]);
    assert_eq!(model.asked(), ["new"]);
    assert_eq!((&edited["output"][3], &edited["output"][4]), (&json!("<new>"), &json!("<p4>")));
    assert_fields(&edited["phases"][0], json!({"done": 64, "reused": 63}));

    world.brood(&["prune", text(&first["runId"])]).exits(0);
    assert_eq!((&world.resumed(&edited)["output"], model.asked().len()), (&edited["output"], 0));
}

#[test]
fn a_step_is_reused_after_a_rerun_reader_and_never_after_a_rerun_writer() {
    let (world, model) = Echo::new("");
    let body = |read: &str, write: &str| {
        format!(
            "await agent('{read}', {{ agentType: 'explore' }})
            return pipeline(['{write}', 'other'], (it) => agent(it), (_, __, i) => agent(`check ${{i}}`))"
        )
    };
    let mut last = world.workflow(&body("look", "mend"), &[]);
    model.asked();
    for (read, write, rerun) in [
        ("look 2", "mend", vec!["look 2"]),
        ("look 2", "mend 2", vec!["check 0", "mend 2"]),
        // The files are as `mend 2` left them.
        ("look 2", "mend", vec!["check 0", "mend"]),
    ] {
        last = world.workflow(&body(read, write), &["--reuse", text(&last["runId"])]);
        assert_eq!(model.asked(), rerun);
    }
}

#[test]
fn an_edited_role_or_another_pick_of_model_is_a_change() {
    let (world, model) = Echo::new("");
    world.role("reader", "read_only: true");
    let body = "return parallel([() => agent('a', { agentType: 'reader' }), () => agent('b')])";
    let first = world.workflow(body, &[]);
    let reuse = ["--reuse", text(&first["runId"])];
    model.asked();

    world.role("reader", "read_only: true\ntools: read");
    world.workflow(body, &reuse);
    assert_eq!(model.asked(), ["a"]);
    world.workflow(body, &[&reuse[..], &["--model", "real/better"]].concat());
    assert_eq!(model.asked(), ["a", "b"]);
}

#[test]
fn an_answer_about_a_file_that_has_changed_since_is_not_reused() {
    let (world, model) = Echo::new("");
    world.write("a.rs", "");
    world.write("b.rs", "");
    let body = "return parallel(['a', 'b'].map((it) => () => agent(`Review ${it}.rs.`, { agentType: 'explore' })))";
    let first = world.workflow(body, &[]);
    let broken = world.workflow("let x = ;", &["--reuse", text(&first["runId"])]);
    model.asked();
    world.write("b.rs", "mended");
    let second = world.workflow(body, &["--reuse", text(&broken["runId"])]);
    assert_eq!(model.asked(), ["Review b.rs."]);
    world.workflow(body, &["--reuse", text(&second["runId"])]);
    assert!(model.asked().is_empty());
}

#[test]
fn answers_are_replayed_in_the_order_in_which_they_came() {
    let (world, model) = Echo::new("");
    let body = "const order = []
        const pause = () => new Promise((done) => setTimeout(done, 1))
        const late = async () => { await agent('one'); await pause(); order.push(await agent('two')) }
        await parallel([late, ...Array.from({ length: 20 }, (_, i) => async () => order.push(await agent(`p${i}`)))])
        return agent(order.join())";
    let first = world.workflow(body, &[]);
    model.asked();
    assert_eq!(world.resumed(&first)["output"], first["output"]);
    assert_eq!(
        world.workflow(body, &["--reuse", text(&first["runId"])])["output"],
        first["output"]
    );
    assert!(model.asked().is_empty());
}

#[test]
fn an_agent_is_continued_from_its_answer_even_one_that_was_reused() {
    let (world, model) = Echo::new("");
    model.rule(|_, request| {
        let said = list(&request.body["messages"]).iter().filter(|it| it["role"] == "user");
        Some(wire::answer(API, &said.map(|it| text(&it["content"])).collect::<Vec<_>>().join("+")))
    });
    let body = |more: &str| {
        format!("await agent('draft', {{ label: 'w' }}); return agent('{more}', {{ resume: 'w' }})")
    };
    let first = world.workflow(&body("shorten"), &[]);
    assert_eq!((&first["output"], model.asked().len()), (&json!("draft+shorten"), 2));

    let edited = world.workflow(&body("lengthen"), &["--reuse", text(&first["runId"])]);
    assert_eq!((&edited["output"], model.asked().len()), (&json!("draft+lengthen"), 1));
    assert_eq!((&world.resumed(&edited)["output"], model.asked().len()), (&edited["output"], 0));
}

#[test]
fn a_workflow_with_a_worktree_is_reused_from_the_files_that_it_left() {
    let (world, model) = Echo::new("");
    world.write("file", "0\n");
    commit_all(&world);
    model.rule(|prompt, request| {
        (!has_called(request))
            .then(|| calls(API, "bash", json!({"command": format!("echo {prompt} >> file")})))
    });
    let first = world.workflow("await agent('a')", &["--worktree"]);
    let longer =
        world.workflow("await agent('a'); await agent('b')", &["--reuse", text(&first["runId"])]);
    assert_eq!((model.asked().len(), world.read("file").unwrap()), (4, "0\n".into()));
    world.brood(&["apply", text(&longer["runId"])]).exits(0);
    assert_eq!(world.read("file").unwrap(), "0\na\nb\n");
}

#[test]
fn another_attachment_or_level_or_discarded_work_is_never_reused() {
    let (world, model) = Echo::new("");
    for name in ["x", "y"] {
        world.write(name, name);
    }
    commit_all(&world);
    let write = calls(API, "write", json!({"path": "made", "content": "new"}));
    model.rule(move |_, request| (!has_called(request)).then(|| write.clone()));
    let body =
        "await agent('a', { label: 'a', isolation: 'worktree' }); return (await diff('a')).runId";
    let first = world.workflow(body, &["--attach", "x"]);
    let is_reused = |flags: &[&str]| {
        let flags = [&["--reuse", text(&first["runId"])], flags].concat();
        world.workflow(body, &flags)["output"] == first["output"]
    };
    assert!(is_reused(&["--attach", "x"]));
    assert!(!is_reused(&["--attach", "y"]));
    assert!(!is_reused(&["--attach", "x", "--thinking", "high"]));
    world.brood(&["discard", text(&first["output"])]).exits(0);
    assert!(!is_reused(&["--attach", "x"]));
}
