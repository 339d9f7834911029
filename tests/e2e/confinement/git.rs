//! Ordinary git commands either work, or change nothing and say that the sandbox refused them.

use super::machine::{Kernel, Machine, as_ordinary_user, everywhere, on};
use crate::harness::script::*;
use crate::harness::*;

const SETTINGS: &str = ".claude/settings.json";

/// `main` and `feature` track different agent config, and `feature` has some that `main` lacks.
fn two_branches(machine: &Machine) {
    machine.repository();
    machine.prepare(
        "git branch -M main; mkdir .claude; echo one | tee .claude/settings.json > .mcp.json
         git add .; git commit -qm config; git checkout -qb feature; mkdir .cursor .claude/agents
         echo two | tee .claude/settings.json .claude/agents/a.md .cursor/rules > .mcp.json
         git add .; git commit -qm feature; git checkout -q main
         echo > other; git add .; git commit -qm other",
    );
}

#[test]
fn checkout_stash_rebase_and_merge_cross_tracked_agent_config() {
    everywhere(|machine| {
        two_branches(machine);
        machine.write(SETTINGS, "the user's edit\n");
        let clean = |command| format!("git {command} && [ -z \"$(git status -s)\" ]");
        let steps = ["stash", "checkout feature", "checkout main", "merge feature -m m"].map(clean);
        machine.allows(&[], &steps.each_ref().map(String::as_str));
        assert_eq!(machine.prepare("git status -s; cat .mcp.json .cursor/rules"), "two\ntwo\n");

        let steps = ["reset --hard HEAD~", "rebase feature", "checkout stash~"].map(clean);
        machine.allows(&[], &[&steps[0], &steps[1], &steps[2], "git stash pop"]);
        assert_eq!(machine.prepare("git status -s"), format!(" M {SETTINGS}\n"));
        assert_eq!(machine.read(SETTINGS).unwrap(), "the user's edit\n");
    });
}

/// Writes `planted` to each path by way of a commit.
fn plant(paths: &str) -> String {
    format!(
        "blob=$(echo planted | git hash-object -w --stdin)
         for path in {paths}; do git update-index --add --cacheinfo 100644,$blob,$path; done
         git commit -qm planted; git checkout HEAD -- {paths}; cat {paths}"
    )
}

#[test]
fn what_a_run_writes_through_git_is_set_aside() {
    everywhere(|machine| {
        two_branches(machine);
        let work = bash(&plant(".claude/settings.json .mcp.json opencode.json"));
        machine.script([("lead", vec![agent("work"), echo()]), ("work", vec![work, echo()])]);
        let result = machine.run(&["--max-depth", "2", "lead"]);
        assert_has(text(&result["text"]), "planted\nplanted\nplanted\n");
        let files = [SETTINGS, ".mcp.json", "opencode.json"];
        let one = Some("one\n".to_owned());
        assert_eq!(files.map(|it| machine.read(it)), [one.clone(), one, None]);
        for aside in files.map(|it| machine.project.join(format!("{it}.set-aside"))) {
            assert_eq!(machine.read(&aside).unwrap(), "planted\n");
            assert!(list(&result["protectedChanges"]).contains(&json!(aside)), "{result}");
        }
    });
}

#[test]
fn a_checkout_stays_where_the_refs_are_in_a_reftable() {
    on(Kernel::Native, |machine| {
        // Before 2.45, git takes no notice of this and the refs are files.
        machine.env.push(("GIT_DEFAULT_REF_FORMAT", "reftable".into()));
        two_branches(machine);
        machine.prepare("seq -f 'create refs/heads/a/%g HEAD' 500 | git update-ref --stdin");
        machine.allows(&[], &["git checkout -q feature"]);
        assert_eq!(machine.prepare("git status -s; cat .mcp.json"), "two\n");
    });
}

#[test]
fn a_protected_file_has_its_mount_before_and_after_git_replaces_it() {
    as_ordinary_user(|machine| {
        machine.repository();
        machine.prepare(
            "for it in one two; do echo $it > .mcp.json; git add .; git commit -qm $it; done",
        );
        let mounts = "grep -c '/.mcp.json ro,' /proc/self/mountinfo";
        let seen = machine
            .shell(&[], &format!("{mounts}; git checkout -q HEAD~; cat .mcp.json; {mounts}; true"));
        assert_eq!(seen, if machine.has_namespaces() { "1\none\n1\n" } else { "0\none\n0\n" });
    });
}

#[test]
fn a_protected_file_that_git_removes_comes_back_unless_a_commit_has_it() {
    everywhere(|machine| {
        machine.repository();
        machine.prepare("echo {} > opencode.json; git add .; git commit -qm two; mkdir .claude");
        let untracked = [".claude/settings.local.json", ".mcp.json"];
        for file in untracked {
            machine.prepare(&format!("echo {{}} > {file}"));
        }
        machine.allows(&[], &["git clean -qfdx; git checkout -q HEAD~; test ! -e .mcp.json"]);
        assert_eq!(untracked.map(|it| machine.read(it).unwrap()), ["{}\n"; 2]);
        assert_eq!(machine.read("opencode.json"), None);
    });
}

#[test]
fn what_the_user_writes_meanwhile_is_never_undone() {
    for kernel in [Kernel::Native, Kernel::Docker] {
        on(kernel, |machine| {
            two_branches(machine);
            machine.turns([bash(&plant(SETTINGS)), hang("Waiting")]);
            let mut host = machine.host();
            let run = host.spawn("go");
            host.event("text/delta");
            machine.prepare("echo mine | tee .claude/settings.json > opencode.json");
            host.cancel(&run);
            let files = [SETTINGS, "opencode.json"].map(|it| machine.project.join(it));
            assert_eq!(host.wait(&run)["protectedChanges"], json!(files));
            assert_eq!(files.map(|it| machine.read(it).unwrap()), ["mine\n"; 2]);
        });
    }
}

#[test]
fn git_sets_an_upstream_and_no_setting_that_runs_a_program() {
    everywhere(|machine| {
        machine.repository();
        machine.prepare(
            "git branch a; git branch b; git clone -q . ../clone; git -C ../clone worktree add -q ../linked",
        );
        for (checkout, branch) in [("clone", "a"), ("linked", "b")] {
            machine.project = machine.root.join(checkout);
            let upstream = format!("git checkout -q {branch} && git rev-parse --abbrev-ref @{{u}}");
            assert_eq!(machine.shell(&[], &upstream), format!("origin/{branch}\n"));
            let before = machine.read("../clone/.git/config");
            let attempts = "git config core.fsmonitor x; git remote set-url origin /x";
            assert_has(&machine.shell(&[], attempts), "The sandbox refused that change");
            assert_eq!(machine.read("../clone/.git/config"), before);
        }
    });
}

#[test]
fn git_makes_a_repository_a_worktree_and_a_submodule() {
    everywhere(|machine| {
        machine.write(machine.home.join(".gitconfig"), "[user]\nname = T\nemail = t@example.com\n");
        machine.allows(&[], &["git init -q && git commit -q --allow-empty -m one"]);
        machine.allows(
            &[],
            &[
                "git worktree add -q $TMPDIR/side && git worktree remove $TMPDIR/side",
                "git clone -q . $TMPDIR/part && git -c protocol.file.allow=always submodule -q add $TMPDIR/part",
                "git branch config && git gc -q",
            ],
        );
    });
}

#[test]
fn a_linked_worktree_deletes_refs_and_leaves_the_stash_alone() {
    everywhere(|machine| {
        machine.repository();
        machine.prepare("git branch old; git pack-refs --all; echo mine > file; git stash -q; git worktree add -q ../linked");
        machine.project = machine.root.join("linked");
        let work =
            "echo > new; git add new; git commit -qm new; git revert --no-edit HEAD > /dev/null
                    git branch -qD old; git status -s; git branch --list old; echo done";
        assert_eq!(machine.shell(&[], work), "done\n");
        for command in ["git stash pop", "git stash clear", "echo > new; git stash -u"] {
            assert_has(&machine.shell(&[], command), "share the user's stash");
        }
        assert_eq!(machine.prepare("git stash list | wc -l; git status -s"), "1\n?? new\n");
    });
}

#[test]
fn no_run_unregisters_another_worktree() {
    everywhere(|machine| {
        machine.repository();
        // git takes a worktree that it cannot see for one that is gone.
        machine.prepare("git worktree add -q ../mine; mv ../mine ../unseen");
        assert_has(&machine.shell(&[], "git worktree prune"), "The sandbox refused");
        machine.refuses(&[], &["rm -r .git/worktrees", "mv .git/worktrees/mine moved"]);
        machine.prepare("mv ../unseen ../mine; git -C ../mine diff --exit-code HEAD");
    });
}
