//! Ordinary work, under the defaults.

use std::path::Path;

use super::machine::{Kernel, everywhere, on};
use crate::harness::script::*;
use crate::harness::*;

const COMMIT: &str = "set -e; echo two >> file; git status -s; git diff --stat; git commit -qam two; git log -1 --format=%an";

#[test]
fn git_commits_as_the_user() {
    everywhere(|machine| {
        machine.repository();
        machine.write(
            machine.home.join(".gitconfig"),
            "[include]\npath = ~/private/git\n[commit]\ngpgsign = true\n",
        );
        machine.write(
            machine.home.join("private/git"),
            "[user]\nname = Included\nemail = test@example.com\n",
        );
        machine.turns([bash(COMMIT), echo()]);
        let result = machine.run(&["go"]);
        assert_eq!(
            result["text"],
            " M file\n file | 1 +\n 1 file changed, 1 insertion(+)\nIncluded\n"
        );
        assert_eq!(result["protectedChanges"], Value::Null);
        machine.allows(
            &["--role", "explore"],
            &["git status", "git diff HEAD~", "git clone -q . $TMPDIR/copy"],
        );
    });
}

#[test]
fn git_commits_in_a_linked_worktree_and_leaves_the_main_checkout_alone() {
    everywhere(|machine| {
        machine.repository();
        machine.prepare("git worktree add -q ../linked");
        machine.project = machine.root.join("linked");
        machine.allows(&[], &[COMMIT]);
        let main = ["file", ".git/config", ".git/HEAD", ".git/hooks/pre-commit"];
        let changes = main.map(|path| format!("echo >> ../project/{path}"));
        machine.refuses(&[], &changes.each_ref().map(String::as_str));
        assert_eq!(machine.prepare("git -C ../project log -1 --format=%s linked"), "two\n");
    });
}

#[test]
fn git_commits_in_a_submodule() {
    everywhere(|machine| {
        machine.repository();
        machine.prepare("git clone -q . ../origin; git -c protocol.file.allow=always submodule -q add $PWD/../origin libs/part");
        let config = json!({ "path": ".git/modules/libs/part/config", "content": "" });
        assert_has(&machine.sees(&[], call("write", config)), "is protected");
        machine.project.push("libs/part");
        machine.allows(&[], &[COMMIT]);
    });
}

#[test]
fn cargo_tests_in_the_workspace_or_in_scratch() {
    for kernel in [Kernel::Native, Kernel::Ubuntu] {
        on(kernel, |machine| {
            let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
            machine.env.push(("PATH", format!("{toolchain}:{}", std::env::var("PATH").unwrap())));
            machine.write(
                "Cargo.toml",
                "[package]\nname = 'small'\nedition = '2021'\n[lib]\ndoctest = false\n",
            );
            machine.write("src/lib.rs", "#[test] fn passes() {}");
            assert_has(&machine.shell(&[], "cargo test --offline && rm -r target"), "1 passed");
            assert_has(&machine.shell(&["--role", "verify"], "cargo test --offline"), "1 passed");
            assert!(!machine.project.join("target").exists());
        });
    }
}

#[test]
fn the_package_cache_lasts_and_is_the_projects_own() {
    everywhere(|machine| {
        machine.allows(
            &["--network"],
            &["mkdir -p $CARGO_HOME $npm_config_cache", "touch $npm_config_cache/kept"],
        );
        let cache = machine.shell(&[], "ls $npm_config_cache/kept");
        assert!(cache.ends_with("/kept\n"), "{cache}");
        machine.refuses(&["--role", "explore"], &[&format!("rm {cache}")]);
        machine.project = machine.write("../second/file", "").with_file_name("");
        machine.refuses(&[], &["ls $npm_config_cache/kept", &format!("cat {cache}")]);
    });
}

#[test]
fn a_shell_has_its_own_shared_memory_and_with_namespaces_its_own_tmp() {
    everywhere(|machine| {
        let name = machine.root.file_name().unwrap().display();
        let uses = [&*format!("touch /tmp/{name}")];
        if machine.has_namespaces() {
            machine.allows(&["--role", "explore"], &uses);
        } else {
            machine.refuses(&["--role", "explore"], &uses);
        }
        machine.allows(&["--role", "explore"], &[&format!("echo x 1<> /dev/shm/{name}")]);
        machine.prepare(&format!("[ ! -e /tmp/{name} -a ! -e /dev/shm/{name} ]"));
    });
}

/// Other agents' sandboxes have broken each of these.
#[test]
fn everyday_shell_habits_work() {
    everywhere(|machine| {
        machine.repository();
        machine.prepare("git config extensions.worktreeConfig true");
        machine.allows(
            &[],
            &[
                "[ -z \"$(git status --porcelain --untracked-files=all)\" ] && git add .",
                "git commit -q --allow-empty -m \"$(cat <<< message)\"",
                "echo two > file && git checkout -- file",
                "script -qec 'test -t 1' /dev/null",
                "diff <(echo a) <(echo a) && echo a | tee /dev/stderr > /dev/null",
                "touch \"$(mktemp -d)/file\" \"${TMPPREFIX}1\"",
                "python3 -c 'import asyncio; asyncio.run(asyncio.to_thread(int))'",
            ],
        );
    });
}
