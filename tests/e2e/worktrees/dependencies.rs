//! What a worktree gets of the user's checkout besides its commit.

use std::path::Path;

use super::{git, on_both_tiers, repository, sh, worker};

use crate::harness::script::{agent, bash, call, echo};
use crate::harness::*;

/// A library, and a package of the project's own, as npm installs a workspace.
const NODE_PROJECT: &str = "mkdir -p packages/own node_modules/{library,@app,.bin}
    echo node_modules/ > .gitignore; echo old > packages/own/index; git add .; git commit -qm app
    printf '#!/bin/sh\\necho tool' > node_modules/library/tool; chmod +x node_modules/library/tool
    ln -s ../library/tool node_modules/.bin/tool; ln -s ../../packages/own node_modules/@app/own";

/// An editable install, and a script with the environment's own path in its first line.
const PYTHON_PROJECT: &str = r#"mkdir src; echo 'print("old")' > src/own.py; git add src; git commit -qm app
    python3 -m venv --without-pip $VENV; echo '*' > $VENV/.gitignore; packages=$(echo $VENV/lib/*/site-packages)
    echo $PWD/src > $packages/__editable__.own.pth; mkdir $packages/library; touch $packages/library/__init__.py
    printf '#!%s\nimport library, own' $VENV/bin/python > $VENV/bin/tool; chmod +x $VENV/bin/tool"#;

#[test]
fn a_worktree_uses_the_users_node_modules_with_its_own_code_and_cannot_change_them() {
    on_both_tiers(|machine| {
        machine.repository();
        machine.prepare(NODE_PROJECT);
        let work = "echo new > packages/own/index; node_modules/.bin/tool; cat node_modules/@app/own/index
            git status --porcelain; git commit -qam new; mkdir node_modules/.vite; touch node_modules/.vite/cache";
        let read = call("read", json!({"path": "node_modules/library/tool", "offset": 2}));
        let grep = call("grep", json!({"pattern": "^echo", "path": "node_modules/library"}));
        machine.turns([read, grep, bash(&format!("{work}; true")), echo()]);
        let result = machine.run(&["--worktree", "go"]);
        assert_fields(
            &result,
            json!({"text": "tool\nnew\n M packages/own/index\n", "worktree": {"path": null}}),
        );
        let seen = texts_of(&machine.transcript(&result["runId"]), "toolResult");
        assert_eq!(seen[0], "2\techo tool\n");
        assert_has(&seen[1], "tool:2:echo tool");
        machine.shell(&["--worktree"], "echo spoiled > node_modules/library/tool");
        assert_eq!(
            machine.prepare("node_modules/.bin/tool; cat node_modules/@app/own/index"),
            "tool\nold\n"
        );
    });
}

#[test]
fn packages_that_a_run_installs_last_and_reach_the_runs_that_build_on_it() {
    on_both_tiers(|machine| {
        machine.repository();
        machine.prepare(NODE_PROJECT);
        machine.prepare(&format!("VENV=$PWD/.venv; {PYTHON_PROJECT}"));
        let install = "mkdir node_modules/added; echo added > node_modules/added/index; rm node_modules/.bin/tool
            echo 'print(\"module\")' > $(echo .venv/lib/*/site-packages)/module.py";
        let grep = call(
            "grep",
            json!({"pattern": "added", "path": "node_modules", "include_ignored": true}),
        );
        let ls = call("ls", json!({"path": "node_modules"}));
        machine.turns([bash(install), grep, ls, echo()]);
        let run = machine.run(&["--worktree", "go"])["runId"].take();
        let seen = texts_of(&machine.transcript(&run), "toolResult");
        assert_has(&seen[1], "added/index:1:added");
        assert_has(&seen[2], "added/\nlibrary");

        let check = "cat node_modules/added/index; node_modules/library/tool; ls node_modules/.bin
            .venv/bin/python -c 'import library, module'";
        let expected = "added\ntool\nmodule\n";
        machine.turns([bash(check), echo()]);
        let verified = machine.run(&["--role", "verify", "--base", text(&run), "go"]);
        assert_fields(&verified, json!({"text": expected, "worktree": {"path": null}}));
        let second = machine.run(&["--base", text(&run), "go"]);
        assert_eq!(second["text"], expected);
        machine.brood(&["discard", text(&run)]).exits(0);
        assert_eq!(machine.shell(&["--base", text(&second["runId"])], check), expected);
        assert_eq!(
            machine.prepare("ls node_modules; node_modules/.bin/tool"),
            "@app\nlibrary\ntool\n"
        );
    });
}

#[test]
fn a_worktrees_runs_see_each_others_installs_and_can_start_afresh() {
    on_both_tiers(|machine| {
        machine.repository();
        machine.prepare(NODE_PROJECT);
        machine.prepare("mkdir -p packages/own/node_modules/library");
        let look =
            || bash("cat node_modules/added/index; ls node_modules/.bin packages/own/node_modules");
        let install = "mkdir node_modules/added; echo added > node_modules/added/index
            rm -r node_modules/.bin/tool packages/own/node_modules";
        let apart =
            call("agent", json!({"description": "", "prompt": "look", "isolation": "worktree"}));
        let afresh = bash(
            "rm -rf node_modules && mkdir -p node_modules && ls -A node_modules && echo empty",
        );
        let linked = call("grep", json!({"pattern": "old", "path": "node_modules/@app/own"}));
        machine.script([
            ("lead", vec![look(), agent("install"), look(), apart, linked, afresh, echo()]),
            ("install", vec![bash(install), echo()]),
            ("look", vec![look(), echo()]),
        ]);
        let run = machine.run(&["--worktree", "--max-depth", "2", "lead"])["runId"].take();
        let seen = texts_of(&machine.transcript(&run), "toolResult");
        assert_has(&seen[0], "tool");
        for after in &seen[2..4] {
            assert!(
                after.starts_with("added\n")
                    && !after.contains("tool")
                    && !after.contains("library"),
                "{after}"
            );
        }
        assert_has(&seen[4], "packages/own/index:1:old");
        assert_eq!(seen[5], "empty\n");
    });
}

#[test]
fn a_virtual_environment_imports_the_worktrees_code_wherever_it_lives() {
    for place in ["project/.venv", "home/environment"] {
        on_both_tiers(|machine| {
            machine.repository();
            let environment = machine.root.join(place).display().to_string();
            machine.prepare(&format!("VENV={environment}; {PYTHON_PROJECT}"));
            machine.env.push(("PATH", format!("{environment}/bin:/usr/bin:/bin")));
            machine.env.push(("VIRTUAL_ENV", environment));
            let work = "sed -i s/old/new/ src/own.py; tool; python -c 'import own'
                { echo spoiled > $VIRTUAL_ENV/lib/*/site-packages/library/__init__.py; } 2>/dev/null; true";
            assert_eq!(machine.shell(&["--worktree"], work), "new\nnew\n");
            assert_eq!(machine.prepare("tool"), "old\n");
        });
    }
}

#[test]
fn included_files_are_copied_and_what_the_run_makes_is_kept() {
    let world = repository();
    sh(
        &world,
        r"printf '.env*\nbuild/\n' > .gitignore; printf '.env\nbuild/*.json\n' > .worktreeinclude
        git add .; git commit -qm include; mkdir build; echo key > .env; touch .env.other build/{a.json,b.o}",
    );
    world.turns([bash("cat .env; ls -A . build"), echo()]);
    let seen =
        "key\n.:\n.env\n.git\n.gitignore\n.worktreeinclude\nbuild\ntracked.txt\n\nbuild:\na.json\n";
    assert_fields(
        &world.run(&["--worktree", "go"]),
        json!({"text": seen, "worktree": {"path": null}}),
    );

    for (work, ignored) in [("echo more >> .env", ".env"), ("echo hours > build/report", "build/")]
    {
        let worktree = &worker(&world, work)["worktree"];
        assert_eq!(worktree["ignored"], json!([ignored]));
        assert!(Path::new(text(&worktree["path"])).join(ignored).exists());
    }
    assert_eq!(world.read(".env").unwrap(), "key\n");
}

#[test]
fn a_link_out_of_the_checkout_lends_nothing() {
    let world = repository();
    world.write(world.home.join("private/key"), "secret");
    sh(
        &world,
        "echo node_modules > .gitignore; git commit -qam ignore; ln -s ../home/private node_modules",
    );
    world.turns([bash("cat node_modules/key ~/private/key"), echo()]);
    let run = world.brood(&["run", "--worktree", "go"]).exits(0);
    assert!(!run.stdout.contains("secret"), "{run:?}");
    assert_has(&run.stderr, "its worktree lacks node_modules");
}

#[test]
fn submodules_are_there_and_work_in_them_comes_back() {
    let world = repository();
    sh(&world, "git config --global protocol.file.allow always
        for name in inner outer; do git init -q ../$name; echo $name > ../$name/file; git -C ../$name add .; git -C ../$name commit -qm one; done
        git -C ../outer submodule -q add ../inner; git -C ../outer commit -qm inner
        git submodule -q add ../outer lib; git submodule -q update --init --recursive; git commit -qm lib");
    world.turns([bash("cat lib/file lib/inner/file; git status --porcelain"), echo()]);
    assert_fields(
        &world.run(&["--worktree", "go"]),
        json!({"text": "outer\ninner\n", "worktree": {"path": null}}),
    );

    let result = worker(
        &world,
        "echo 1 >> lib/file; git -C lib commit -qam one; git commit -qam bump; echo 2 > lib/inner/new",
    );
    let run = text(&result["runId"]);
    assert_eq!(result["changedFiles"], json!(["lib/file", "lib/inner/new"]));
    assert_has(&world.brood(&["diff", run]).stdout, "+++ b/lib/inner/new\n");
    world.turns([bash("cat lib/file lib/inner/new"), echo()]);
    assert_eq!(world.run(&["--role", "verify", "--base", run, "go"])["text"], "outer\n1\n2\n");
    world.brood(&["apply", run]).exits(0);
    assert_eq!(sh(&world, "cat lib/file lib/inner/new"), "outer\n1\n2");
    world.brood(&["discard", run]).exits(0);
    assert_eq!(git(&world, "worktree list").lines().count(), 1);
}

#[test]
fn work_in_a_submodule_that_the_user_lacks_is_not_dropped_in_silence() {
    let world = repository();
    sh(
        &world,
        "git config --global protocol.file.allow always
        git init -q ../lib; git -C ../lib commit -q --allow-empty -m one
        git submodule -q add ../lib; git commit -qm lib; git submodule -q deinit lib",
    );
    let result = worker(&world, "echo work > lib/file");
    assert_eq!(result["worktree"]["changed"], json!(["lib"]));
    assert_has(&world.brood(&["apply", text(&result["runId"])]).stderr, "If it is a submodule");
}
