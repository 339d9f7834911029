//! Saved workflows: where they are found, their trust, and the two that are built in.

use super::*;

fn saved(name: &str, value: &str) -> String {
    format!("export const meta = {{ name: '{name}', description: 'Saved' }}\nreturn '{value}'")
}

#[test]
fn they_are_found_by_name_nearest_first_and_a_projects_need_trust() {
    let mut world = World::new();
    world.write(world.home.join(".claude/workflows/x.js"), saved("mine", "home"));
    world.write(world.global.join("workflows/broken.js"), "return 1");
    world.write(".claude/workflows/x.js", saved("audit", "root"));
    world.write(".claude/workflows/deeper/y.js", saved("hidden", ""));
    world.write("app/.claude/workflows/x.js", saved("audit", "app"));
    commit_all(&world);
    let run = |world: &World, name: &str| world.brood(&["workflow", "run", name]);

    let listed = world.brood(&["workflow", "list", "--json"]).exits(0).json()["workflows"].take();
    let seen: Vec<_> = list(&listed)
        .iter()
        .map(|it| format!("{} {}", text(&it["name"]), text(&it["status"])))
        .collect();
    assert_eq!(
        seen,
        ["audit blocked", "best-of usable", "broken invalid", "mine usable", "review usable"]
    );
    assert_eq!(run(&world, "mine").exits(0).stdout, "home\n");
    assert_has(&run(&world, "audit").exits(2).stderr, "its project is not trusted");

    world.brood(&["trust", "--yes"]).exits(0);
    assert_eq!(run(&world, "audit").exits(0).stdout, "root\n");
    world.write(".claude/workflows/x.js", saved("audit", "edited"));
    assert_has(&run(&world, "audit").exits(2).stderr, "has changed since it was trusted");

    world.project.push("app");
    assert_has(&run(&world, "audit").exits(2).stderr, "new since the project was trusted");
    world.brood(&["trust", "--yes"]).exits(0);
    assert_eq!(run(&world, "audit").exits(0).stdout, "app\n");
}

#[test]
fn review_keeps_the_findings_that_another_agent_confirms() {
    let (world, model) = Echo::new("");
    model.rule(|prompt, request| {
        let finding =
            |title: &str| json!({"file": "a.rs", "line": 1, "title": title, "detail": "d"});
        let answer = if prompt.starts_with("Review src") {
            json!({"findings": [finding("Overflow"), finding("Imagined")]})
        } else {
            json!({"isReal": request.body.to_string().contains("Overflow"), "evidence": "e"})
        };
        Some(calls(API, "submit", answer))
    });
    let output = world.brood(&["workflow", "run", "review", "--args", "\"src\""]).exits(0).json();
    let titles =
        |key: &str| list(&output[key]).iter().map(|it| text(&it["title"])).collect::<Vec<_>>();
    assert_eq!(
        [titles("confirmed"), titles("refuted"), titles("unverified")],
        [vec!["Overflow"], vec!["Imagined"], vec![]]
    );
    assert_eq!(model.asked().len(), 3 + 2);
}

#[test]
fn best_of_applies_the_attempt_that_the_judge_picks() {
    let (world, model) = Echo::new("");
    world.write("README", "");
    commit_all(&world);
    let mut contents = ["poor", "good", "fair"].into_iter();
    model.rule(move |prompt, request| {
        if prompt.starts_with("Pick the best") {
            let shown = request.body["messages"][1].to_string();
            let good = shown.split("# attempt ").find(|it| it.contains("+good")).unwrap();
            let verdict =
                json!({"winner": format!("attempt {}", &good[..1]), "reason": "It is good"});
            return Some(calls(API, "submit", verdict));
        }
        (!has_called(request))
            .then(|| calls(API, "write", json!({"path": "work", "content": contents.next()})))
    });
    let args = r#"{"task": "Work", "apply": true}"#;
    let result =
        world.brood(&["workflow", "run", "best-of", "--json", "--args", args]).exits(0).json();
    assert_fields(&result, json!({"output": {"applied": "applied"}, "changedFiles": ["work"]}));
    assert_eq!(world.read("work").unwrap(), "good");
    assert_has(&world.brood(&["diff", text(&result["output"]["winner"])]).stdout, "+good");
}

#[test]
fn an_agent_starts_from_anothers_work_and_a_conflict_changes_nothing() {
    let (world, model) = Echo::new("");
    world.write("file", "0\n");
    commit_all(&world);
    model.rule(|prompt, request| {
        (!has_called(request))
            .then(|| calls(API, "bash", json!({"command": format!("echo {prompt} >> file")})))
    });
    let body = "await parallel(['a', 'c'].map((label) => () => agent(label, { label, isolation: 'worktree' })))
        await agent('b', { label: 'b', base: 'a' })
        return [(await diff('b')).files, await apply('b'), await apply('c')]";
    let result = world.workflow(body, &[]);
    let [applied, conflict] =
        ["applied", "conflict"].map(|it| json!({"outcome": it, "files": ["file"]}));
    assert_eq!(result["output"], json!([["file"], applied, conflict]));
    assert_eq!(world.resumed(&result)["output"], result["output"]);
    assert_eq!(world.read("file").unwrap(), "0\na\nb\n");
}
