//! The way back for a worktree's work: `diff`, `apply`, `discard`, `agent_apply` and `--base`.

use std::path::Path;

use super::{git, on_both_tiers, repository, sh, worker};

use crate::harness::script::{bash, call, echo, hang, say};
use crate::harness::*;

/// Every file's name, mode, kind and content, with the index and `HEAD`.
fn state(world: &World) -> String {
    let files = "find . -mindepth 1 -name .git -prune -o -printf '%p %m %y %l\\n' -type f -exec cksum {} \\; | sort";
    sh(world, &format!("{files}; git ls-files -s; git rev-parse HEAD"))
}

#[test]
fn three_writers_work_in_parallel_and_are_verified_and_applied_with_no_git_by_hand() {
    on_both_tiers(|machine| {
        machine.repository();
        machine
            .prepare("seq 30 > shared; git add shared; git commit -qm shared; echo mine >> file");
        let writer = |line: u32, then: &str| {
            let work = format!("sed -i '{line}s/$/ done/' shared; echo {line} > new{line}; {then}");
            vec![bash(&work), say("Done.")]
        };
        machine.script([
            ("first", writer(1, "git add .; git commit -qm all")),
            ("second", writer(15, "git commit -qam part")),
            ("third", writer(30, "")),
            ("check", vec![bash("grep done shared; cat new*"), echo()]),
        ]);
        let mut host = machine.host();
        let writers = ["first", "second", "third"]
            .map(|prompt| host.spawn_with(json!({"prompt": prompt, "isolation": "worktree"})));
        for (run, line) in writers.iter().zip([1, 15, 30]) {
            assert_eq!(host.wait(run)["changedFiles"], json!([format!("new{line}"), "shared"]));
            let check = host.spawn_with(json!({"prompt": "check", "role": "verify", "base": run}));
            assert_eq!(host.wait(&check)["text"], format!("{line} done\n{line}\n"));
        }
        let applying = writers.each_ref().map(|run| machine.start(&["apply", text(run)]));
        for (apply, run) in applying.into_iter().zip(&writers) {
            apply.finish().exits(0);
            machine.brood(&["discard", text(run)]).exits(0);
        }
        let all = machine.prepare("grep done shared; cat new* file; git branch --list 'brood/*'");
        assert_eq!(all, "1 done\n15 done\n30 done\n1\n15\n30\none\nmine\n");
        assert_eq!(machine.prepare("git worktree list").lines().count(), 1);
    });
}

#[test]
fn a_patch_and_an_apply_carry_every_kind_of_change() {
    let world = repository();
    sh(
        &world,
        r"seq 50 > moved; printf 'a\r\nb\r\n' > dos; printf 'caf\351\n' > latin; mkdir dir
        touch dir/in gone plain script; git add .; git commit -qm more",
    );
    git(
        &world,
        "config diff.noprefix true && git config color.ui always && git config diff.external false",
    );
    let work = r"git mv moved 'new name'; git commit -qm move; printf 'c\r\n' >> dos; printf '\351\n' >> latin
        rm -r gone dir plain; echo file > dir; mkdir plain; touch plain/empty; chmod +x script
        printf '\0\1\377' > binary; ln -s dos link; echo odd > $'-odd\n\377*'
        mkdir build; echo kept > build/forced; git add -f build/forced
        git update-index --assume-unchanged tracked.txt; printf 'no end' >> tracked.txt";
    let result = worker(&world, work);
    let (run, theirs) = (text(&result["runId"]), text(&result["worktree"]["path"]));

    let brood = env!("CARGO_BIN_EXE_brood");
    sh(&world, &format!("git clone -q . ../copy; {brood} diff {run} | git -C ../copy apply"));
    world.brood(&["apply", run]).exits(0);
    let listing = "find . -mindepth 1 -name .git -prune -o -printf '%p %m %y\\n' | sort | cat -v";
    for other in [theirs, "../copy"] {
        sh(&world, &format!("diff -r --no-dereference -x .git . {other}"));
        assert_eq!(sh(&world, listing), sh(&world, &format!("cd {other}; {listing}")));
    }
    assert_eq!(git(&world, "diff --cached --no-ext-diff"), "");
    assert_has(&world.brood(&["apply", run]).exits(0).stdout, "There was nothing");
}

#[test]
fn an_apply_keeps_the_users_commits_staged_changes_and_modes() {
    let world = repository();
    sh(&world, "seq 30 > list; git add .; git commit -qm list");
    let result = worker(&world, "sed -i '30s/$/ theirs/' list");
    sh(&world, "git mv list renamed; sed -i '1s/$/ committed/' renamed; git commit -qam mine
        sed -i '10s/$/ staged/' renamed; git add .; sed -i '20s/$/ unstaged/' renamed; chmod 600 renamed
        git update-index --split-index");
    let index = git(&world, "ls-files -s");
    let applied = world.brood(&["apply", "--json", text(&result["runId"])]).exits(0).json();
    assert_eq!(
        applied,
        json!({"outcome": "applied", "files": ["renamed"], "checkout": world.project})
    );
    let expected = "1 committed\n10 staged\n20 unstaged\n30 theirs\n600";
    assert_eq!(sh(&world, "grep ' ' renamed; stat -c %a renamed"), expected);
    assert_eq!(git(&world, "ls-files -s"), index);
}

#[test]
fn a_conflict_is_named_and_nothing_is_changed() {
    let world = repository();
    let work = "mkdir build deep; echo theirs | tee tracked.txt added clean build/x deep/x; git add -f build";
    let result = worker(&world, work);
    for (mine, conflict) in [
        ("echo mine > tracked.txt", "tracked.txt"),
        ("rm tracked.txt", "tracked.txt"),
        ("git update-index --skip-worktree tracked.txt; echo mine > tracked.txt", "tracked.txt"),
        ("echo mine > added", "added"),
        ("mkdir added; echo mine > added/inside", "added"),
        ("mkdir build; echo ignored > build/x", "build/x"),
        ("ln -s .. deep", "deep"),
    ] {
        sh(&world, mine);
        let before = state(&world);
        let refused = world.brood(&["apply", text(&result["runId"])]).exits(1);
        assert_has(&refused.stderr, &format!("Conflicts: {conflict}."));
        assert_eq!(state(&world), before, "{mine}");
        sh(
            &world,
            "git update-index --no-skip-worktree tracked.txt; git reset -q --hard; git clean -qfdx",
        );
    }
}

#[test]
fn an_apply_writes_files_as_a_checkout_would_even_outside_a_sparse_one() {
    let world = repository();
    sh(
        &world,
        "echo '*.bat eol=crlf' > .gitattributes; mkdir far; echo a | tee far/a > far/b; git add .; git commit -qm far",
    );
    let result = worker(&world, "echo new > new.bat; echo b >> far/a");
    git(&world, "sparse-checkout set --sparse-index near");
    world.brood(&["apply", text(&result["runId"])]).exits(0);
    assert_eq!(
        [world.read("new.bat"), world.read("far/a")].map(Option::unwrap),
        ["new\r\n", "a\nb\n"]
    );
    assert_eq!(worker(&world, "touch one")["changedFiles"], json!(["one"]));
}

#[test]
fn nothing_that_the_run_wrote_is_run_or_takes_effect_unasked() {
    let world = repository();
    let escaped = world.project.join("escaped");
    git(&world, "config extensions.worktreeConfig true");
    let trap = format!("touch {}; echo trapped", escaped.display());
    let work = format!(
        "echo '* filter=trap diff=trap' > .gitattributes; echo plain > tracked.txt; echo '{{}}' > .mcp.json
        for key in filter.trap.clean filter.trap.smudge diff.trap.textconv core.fsmonitor; do
            git config --worktree $key '{trap}'
        done"
    );
    world.turns([bash(&work), say("Done.")]);
    let result = world.run(&["--worktree", "--no-sandbox", "go"]);
    let (run, before) = (text(&result["runId"]), state(&world));
    assert_has(&world.brood(&["diff", run]).exits(0).stdout, "\n+plain\n");
    assert_has(&world.brood(&["apply", run]).exits(1).stderr, "unconfined: .mcp.json.");
    let by_model = json!({"name": "agent_apply", "arguments": {"run_id": run}});
    assert_eq!(world.host().session_call("agent/call", by_model)["output"]["isError"], true);
    assert_eq!(state(&world), before);

    world.brood(&["apply", "--allow-protected", run]).exits(0);
    assert_eq!(
        [world.read("tracked.txt"), world.read(".mcp.json")].map(Option::unwrap),
        ["plain\n", "{}\n"]
    );
    assert!(!escaped.exists());
}

#[test]
fn a_second_writer_builds_on_a_runs_work_and_either_order_of_applies_holds() {
    let world = repository();
    let first = worker(&world, "echo one > tracked.txt; touch first");
    let first = text(&first["runId"]);
    world.turns([bash("echo \"$(cat tracked.txt) two\" > tracked.txt"), say("Done.")]);
    let second = world.run(&["--base", first, "go"]);
    assert_eq!(second["changedFiles"], json!(["tracked.txt"]));
    let second = text(&second["runId"]);
    for order in [&[second][..], &[first, second]] {
        sh(&world, "git reset -q --hard; git clean -qfd");
        for run in order {
            world.brood(&["apply", run]).exits(0);
        }
        assert_eq!(sh(&world, "cat tracked.txt first"), "one two");
    }

    world.turns([say(""), say(""), bash("echo three > tracked.txt"), say("Done.")]);
    world.brood(&["resume", second, "more"]).exits(0);
    world.brood(&["apply", second]).exits(0);
    assert_eq!(world.read("tracked.txt").unwrap(), "three\n");
}

#[test]
fn a_base_may_be_any_commit_and_an_empty_branch_goes_by_itself() {
    let world = repository();
    sh(&world, "git tag old; echo later > tracked.txt; git commit -qam later");
    world.turns([bash("cat tracked.txt"), echo()]);
    for role in ["explore", "general-purpose"] {
        let result = world.run(&["--base", "old", "--role", role, "go"]);
        assert_fields(
            &result,
            json!({"text": "committed\n", "changedFiles": [], "worktree": {"path": null}}),
        );
    }
    assert_eq!(git(&world, "branch --list 'brood/*'"), "");
    for base in ["--base=missing", "--base=--all"] {
        assert_has(
            &world.brood(&["run", base, "go"]).exits(2).stderr,
            "neither a run nor a commit",
        );
    }
    let plain = world.run(&["go"]);
    assert_has(&world.brood(&["diff", text(&plain["runId"])]).exits(2).stderr, "has no worktree");
}

#[test]
fn a_parent_applies_its_own_childs_work_to_its_own_workspace() {
    let world = repository();
    let stranger = worker(&world, "touch strange");
    let delegate =
        call("agent", json!({"description": "d", "prompt": "leaf", "isolation": "worktree"}));
    let leaf = ("leaf", vec![bash("echo leaf > new"), say("Done.")]);
    world.script([("top", vec![delegate, echo()]), leaf]);
    let top = world.run(&["--worktree", "top"]);
    assert_has(text(&top["text"]), "`agent_apply`");
    let children = world.host().call("run/list", json!({"parentRunId": top["runId"]}));

    let apply = |run: &Value| call("agent_apply", json!({"run_id": run["runId"]}));
    world.turns([
        say(""),
        say(""),
        apply(&stranger),
        apply(&children["runs"][0]),
        bash("cat new"),
        echo(),
    ]);
    let top = world.brood(&["resume", "--json", text(&top["runId"]), "apply"]).json();
    assert_fields(&top, json!({"text": "leaf\n", "changedFiles": ["new"]}));
    assert_has(
        &texts_of(&world.transcript(&top["runId"]), "toolResult")[1],
        "You started no subagent",
    );
    assert_eq!(git(&world, "status --porcelain"), "");

    let mut reader = world.host_with(&[], json!({"readOnly": true}));
    let by_model = json!({"name": "agent_apply", "arguments": {"run_id": stranger["runId"]}});
    assert_has(&reader.session_call("agent/call", by_model).to_string(), "read-only");
    assert_eq!(world.read("strange"), None);
}

#[test]
fn a_live_runs_work_can_be_seen_and_only_an_ended_ones_discarded() {
    let world = repository();
    world.turns([bash("echo draft > new"), hang("Busy")]);
    let mut host = world.host();
    let run = host.spawn_with(json!({"prompt": "go", "isolation": "worktree"}));
    host.event("text/delta");
    assert_eq!(host.call("run/diff", json!({"runId": run}))["files"], json!(["new"]));
    for method in ["run/apply", "run/discard"] {
        host.refused(method, json!({"runId": run}), "run_active");
    }
    let path = host.cancel(&run)["worktree"]["path"].take();
    assert_fields(
        &host.call("run/discard", json!({"runId": run})),
        json!({"worktree": {"path": null}}),
    );
    assert!(!Path::new(text(&path)).exists());
    host.refused("run/diff", json!({"runId": run}), "invalid_params");
    assert_has(&world.brood(&["prune", text(&run)]).stdout, "Removed 1 run");
}

#[test]
fn a_nested_repository_is_never_dropped_silently() {
    let world = repository();
    let result = worker(&world, "touch plain; git init -q inner; touch inner/work");
    assert_has(
        &world.brood(&["apply", text(&result["runId"])]).exits(1).stderr,
        "inner/ is a git repository",
    );
    assert_eq!(world.read("plain"), None);
}

#[test]
fn a_later_apply_brings_a_reversal_and_a_rebase() {
    on_both_tiers(|machine| {
        machine.repository();
        machine.prepare("git branch -M main");
        let steps = [
            "echo debug >> file; touch debug",
            "git checkout file; rm debug",
            "echo run > file; git commit -qam run",
            "git rebase main; echo both > file; git add .; git rebase --continue",
        ];
        machine.turns(steps.iter().flat_map(|it| [bash(it), say("Done.")]).collect::<Vec<_>>());
        let run = machine.run(&["--worktree", "go"])["runId"].take();
        let brood = |command| machine.brood(&[command, text(&run)]);
        let go_on = || machine.brood(&["resume", text(&run), "more"]).exits(0);
        brood("apply").exits(0);
        go_on();
        brood("apply").exits(0);
        assert_eq!(machine.prepare("git status -s"), "");

        go_on();
        machine.prepare("echo mine > file; git commit -qam mine");
        brood("apply").exits(1);
        go_on();
        brood("apply").exits(0);
        assert_eq!(machine.prepare("cat file"), "both\n");
    });
}

#[test]
fn a_rebased_runs_work_leaves_out_the_users_commits() {
    let world = repository();
    sh(&world, "git branch -M main; echo mine > mine; git add .; git commit -qm mine");
    world.turns([bash("echo run > run; git add .; git commit -qm run; git rebase main"), echo()]);
    let result = world.run(&["--base", "HEAD~", "go"]);
    assert_fields(&result, json!({"changedFiles": ["run"], "worktree": {"commits": 1}}));
    assert_eq!(
        world.brood(&["diff", "--json", text(&result["runId"])]).json()["files"],
        json!(["run"])
    );
}

#[test]
fn discarding_names_a_commit_with_the_work_unless_it_was_applied() {
    let world = repository();
    let [lost, applied] = ["lost", "applied"].map(|it| worker(&world, &format!("echo {it} > new")));
    let [lost, applied] = [&lost, &applied].map(|it| text(&it["runId"]));
    let said = world.brood(&["discard", lost]).exits(0).stdout;
    let commit = said.split_whitespace().last().unwrap();
    assert_eq!(git(&world, &format!("show {commit}:new")), "lost");
    assert_has(&world.brood(&["apply", lost]).stderr, commit);

    world.brood(&["apply", applied]).exits(0);
    assert!(!world.brood(&["discard", applied]).exits(0).stdout.contains("never applied"));
}

#[test]
fn work_that_is_not_all_in_its_checkout_is_neither_applied_nor_built_on() {
    let world = repository();
    let commits = "for name in one two; do touch $name; git add .; git commit -qm $name; done";
    for (step, cause) in [
        ("git checkout -q HEAD~", "left commits behind"),
        ("! git rebase -q --exec false HEAD~2", "middle of a rebase"),
    ] {
        let run = worker(&world, &format!("{commits}; {step}"))["runId"].take();
        assert_has(&world.brood(&["apply", text(&run)]).exits(1).stderr, cause);
        assert_has(&world.brood(&["run", "--base", text(&run), "go"]).stderr, cause);
        assert_eq!(world.read("one"), None);
    }
}
