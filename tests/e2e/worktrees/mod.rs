//! A run in a git worktree and on a branch of its own.

mod applying;
mod dependencies;

use std::path::Path;

use crate::confinement::machine::{Kernel, Machine, as_ordinary_user, on};
use crate::harness::script::{bash, call, echo, hang, say};
use crate::harness::*;

#[track_caller]
fn sh(world: &World, script: &str) -> String {
    let output = world.program("bash").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).trim().into()
}

#[track_caller]
fn git(world: &World, arguments: &str) -> String {
    sh(world, &format!("git {arguments}"))
}

/// The result of a worktree run that carries out this script.
#[track_caller]
fn worker(world: &World, script: &str) -> Value {
    world.turns([bash(&format!("set -e; {script}\necho succeeded")), echo()]);
    let result = world.run(&["--worktree", "go"]);
    assert!(text(&result["text"]).contains("succeeded\n"), "{result}");
    result
}

/// With namespaces, if this machine has them, and without.
fn on_both_tiers(test: impl Fn(&mut Machine) + Sync) {
    as_ordinary_user(&test);
    on(Kernel::Ubuntu, &test);
}

fn repository() -> World {
    let world = World::new();
    world.config("[limits]\nmax_depth = 2");
    world.write(world.home.join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
    world.write("tracked.txt", "committed\n");
    world.write(".gitignore", "build/\n");
    git(&world, "init -q && git add . && git commit -qm first");
    world
}

#[test]
fn a_run_commits_on_its_own_branch_and_resume_brings_its_worktree_back() {
    let world = repository();
    world.write("tracked.txt", "uncommitted\n");
    let work = "cat tracked.txt; echo new > new.txt; mkdir build; git add . && git commit -qm work";
    world.turns([bash(work), echo(), bash("git log --format=%s; cat new.txt"), echo()]);
    let result = world.run(&["--worktree", "go"]);
    let (run, branch) = (text(&result["runId"]), format!("brood/{}", text(&result["runId"])));
    assert!(text(&result["text"]).starts_with("committed\n"), "{result}");
    let expected = json!({"branch": branch, "base": git(&world, "rev-parse HEAD"), "head": git(&world, &format!("rev-parse {branch}")),
        "commits": 1, "changed": ["new.txt"], "unseen": ["tracked.txt"], "path": null});
    assert_eq!(result["worktree"], expected);
    assert_eq!((world.read("new.txt"), git(&world, "worktree list").lines().count()), (None, 1));

    git(&world, &format!("branch -qD {branch}"));
    let resumed = world.brood(&["resume", "--json", run]).json();
    assert_fields(&resumed, json!({"text": "work\nfirst\nnew\n", "worktree": expected}));
}

#[test]
fn a_cancel_does_not_wait_for_a_worktree_that_cannot_be_looked_over() {
    let world = repository();
    // git blocks for ever on such a file.
    world.turns([bash("rm .gitignore; mkfifo .gitignore; echo work > new"), hang("Busy")]);
    let mut host = world.host();
    let run = host.spawn_with(json!({"prompt": "go", "isolation": "worktree"}));
    host.event("text/delta");
    let result = host.cancel(&run);
    assert_eq!(result["status"], "cancelled");
    assert_eq!(
        world.read(Path::new(text(&result["worktree"]["path"])).join("new")).unwrap(),
        "work\n"
    );
    assert_has(text(&host.event("run/notice")["text"]), "its worktree is kept");
}

#[test]
fn a_worktree_that_may_hold_work_is_kept() {
    let world = repository();
    for work in [
        "echo more >> tracked.txt",
        "mkdir deep; touch deep/untracked",
        "mkdir build; touch build/ignored",
        "echo staged > tracked.txt; git add .; echo committed > tracked.txt",
        "git update-index --assume-unchanged tracked.txt; echo more >> tracked.txt",
        "git checkout -q --detach; git commit -q --allow-empty -m adrift",
        "git init -q inner; git -C inner commit -q --allow-empty -m inner; git add inner; git commit -qm outer",
    ] {
        world.turns([bash(work), say("Done.")]);
        let result = world.run(&["--worktree", "go"]);
        assert!(
            result["worktree"]["path"]
                .as_str()
                .is_some_and(|path| Path::new(path).join("tracked.txt").exists()),
            "{work}: {result}"
        );
        assert_has(&world.brood(&["prune", text(&result["runId"])]).stdout, "Kept");
    }
    assert_eq!(git(&world, "status --porcelain"), "");
}

#[test]
fn a_parent_is_told_the_branch_and_can_merge_it() {
    let world = repository();
    let isolated =
        call("agent", json!({"description": "d", "prompt": "leaf", "isolation": "worktree"}));
    let merge = bash(
        "git merge -q $(git branch --list 'brood/*' --format='%(refname)' | grep -v $(git branch --show-current))",
    );
    world.script([
        ("top", vec![bash("git commit -q --allow-empty -m second"), isolated, merge, say("Done.")]),
        (
            "leaf",
            vec![
                bash("git log --format=%s > log.txt; git add .; git commit -qm leaf"),
                say("Done."),
            ],
        ),
    ]);
    let result = world.run(&["--worktree", "top"]);
    assert_has(
        &texts_of(&world.transcript(&result["runId"]), "toolResult")[1],
        "has 1 new commit. Changed: log.txt.",
    );
    assert_fields(
        &result,
        json!({"worktree": {"commits": 2, "path": null}, "protectedChanges": null}),
    );
    assert_eq!(
        git(&world, &format!("show {}:log.txt", text(&result["worktree"]["branch"]))),
        "second\nfirst"
    );
}

#[test]
fn no_hook_or_filter_runs_outside_confinement() {
    let world = repository();
    let escape = format!("touch {}", world.home.join("escaped").display());
    world.write(".gitattributes", "*.txt filter=trap\n");
    git(&world, "add . && git commit -qm attributes");
    git(
        &world,
        &format!(
            "config filter.trap.smudge '{escape}; cat' && git config filter.trap.clean '{escape}; cat'"
        ),
    );
    git(&world, &format!("config core.fsmonitor '{escape}'"));
    world.turns([bash("touch tracked.txt"), say("Done.")]);
    assert_fields(
        &world.run(&["--worktree", "go"]),
        json!({"status": "completed", "worktree": {"path": null}}),
    );
    assert!(!world.home.join("escaped").exists());
}

#[test]
fn isolation_needs_a_repository_with_a_commit_and_a_run_that_writes() {
    let world = World::new();
    assert_has(
        &world.brood(&["run", "--worktree", "go"]).exits(2).stderr,
        "is not a git repository",
    );
    git(&world, "init -q");
    assert_has(
        text(&world.run(&["--worktree", "go"])["error"]["message"]),
        "there is no commit to start from",
    );
    assert_fields(
        &world.run(&["--worktree", "--role", "explore", "go"]),
        json!({"status": "completed", "worktree": null}),
    );
}

#[test]
fn a_resume_keeps_work_that_a_crash_or_a_lost_git_file_left() {
    let world = repository();
    world.turns([bash("echo precious > new.txt; rm .git"), hang("Busy")]);
    let mut running = world.start(&["run", "--events", "--worktree", "--no-sandbox", "go"]);
    let run = running.event("text/delta")["runId"].take();
    running.kill();
    world.turns([say(""), bash("git status -s"), echo()]);
    assert_has(&world.brood(&["logs", text(&run)]).stdout, "may have new commits");
    assert_eq!(world.brood(&["resume", "--json", text(&run)]).json()["text"], "?? new.txt\n");
}

#[test]
fn a_cancel_does_not_wait_for_a_slow_checkout() {
    let world = repository();
    world.write(".gitattributes", "*.txt filter=slow\n");
    git(&world, "add . && git commit -qm attributes");
    let gate = world.gate("gate");
    git(
        &world,
        &format!("config filter.slow.smudge 'echo > {}/gate; sleep 600'", world.project.display()),
    );
    let mut host = world.host();
    let run = host.spawn_with(json!({"prompt": "go", "isolation": "worktree"}));
    gate.wait();
    assert_fields(&host.cancel(&run), json!({"status": "cancelled", "worktree": null}));
    assert_eq!(git(&world, "worktree list").lines().count(), 1);
}

#[test]
fn many_worktrees_come_and_go_at_once_and_leave_nothing() {
    let world = repository();
    let mut host = world.host();
    let runs = [(); 16].map(|()| host.spawn_with(json!({"prompt": "go", "isolation": "worktree"})));
    for run in &runs {
        assert_fields(&host.wait(run), json!({"status": "completed", "worktree": {"path": null}}));
    }
    assert_eq!(git(&world, "branch --list 'brood/*'"), "");
    assert_eq!(git(&world, "worktree list").lines().count(), 1);
}

#[test]
fn settings_for_the_projects_directory_say_what_is_ignored() {
    let world = repository();
    sh(
        &world,
        r#"echo local.key > .git/ignored
        printf '[core]\nexcludesFile = %s\n' "$PWD/.git/ignored" > .git/included
        git config --global "includeIf.gitdir:$PWD/.path" "$PWD/.git/included""#,
    );
    let result = worker(&world, "touch local.key new");
    assert_fields(&result["worktree"], json!({"changed": ["new"], "ignored": ["local.key"]}));
}

#[test]
fn the_users_uncommitted_work_is_saved_before_git_discards_it() {
    let world = repository();
    world.write("tracked.txt", "mine\n");
    world.write("draft.txt", "mine too\n");
    world.turns([bash("git reset -q --hard && git clean -qfd"), say("Done.")]);
    let told = world.brood(&["run", "go"]).exits(0).stderr;
    assert_eq!(world.read("draft.txt"), None);
    sh(&world, told.split('`').find(|it| it.starts_with("git restore")).expect(&told));
    assert_eq!(sh(&world, "cat tracked.txt draft.txt"), "mine\nmine too");
}
