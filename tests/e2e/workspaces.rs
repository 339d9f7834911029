//! Which directory is a run's workspace, and so the project that `brood trust` trusts.

use crate::harness::script::*;
use crate::harness::*;

const COMMIT: &str = "git -c user.name=a -c user.email=a@b commit -qm a --allow-empty";

/// Prepares the project with a script, and gives the root that brood and then git find from `a/b`.
fn roots(world: &World, script: &str) -> [String; 2] {
    let shell = |script: &str| world.program("bash").args(["-ec", script]).output().unwrap();
    let prepared = shell(&format!("mkdir -p a/b; {script}"));
    assert!(prepared.status.success(), "{prepared:?}");
    let by_brood = world.brood(&["trust", "--json", "a/b"]).json()["root"].take();
    let by_git = shell("cd a/b; git rev-parse --show-toplevel || pwd").stdout;
    let project = world.project.to_str().unwrap();
    [text(&by_brood), str::from_utf8(&by_git).unwrap().trim()].map(|it| it.replace(project, "."))
}

#[test]
fn the_root_is_a_repository_only_if_git_says_so() {
    let cases = [
        ("git init -q", "."),
        ("git init -q; git init -q a", "./a"),
        (&format!("git init -q; {COMMIT}; git checkout -q --detach"), "."),
        (&format!("git init -q; {COMMIT}; rm -r a; git worktree add -q a; mkdir a/b"), "./a"),
        ("git init -q --separate-git-dir ../elsewhere", "."),
        ("git init -q; mv .git real; ln -s real .git", "."),
        ("git init -q; mkdir a/.git", "."),
        ("mkdir .git", "./a/b"),
        ("git init -q; echo junk > .git/HEAD", "./a/b"),
        ("git init -q; rm -r .git/objects", "./a/b"),
        ("git init -q; touch a/.git", "./a/b"),
        ("echo 'gitdir: /nowhere' > .git", "./a/b"),
        ("git init -q; git config core.bare true", "./a/b"),
    ];
    for (script, root) in cases {
        assert_eq!(roots(&World::new(), script), [root, root], "{script}");
    }
    let mut world = World::new();
    world.env.push(("GIT_CEILING_DIRECTORIES", world.project.display().to_string()));
    assert_eq!(roots(&world, "git init -q"), ["./a/b", "./a/b"]);
}

#[test]
fn another_users_repository_counts_only_if_it_is_declared_safe() {
    // Only root can give a file away. For anyone else, the repository stays their own.
    let (give, unsafe_root) =
        if nix::unistd::geteuid().is_root() { ("chown 12345", "./a/b") } else { ("test -e", ".") };
    let safe = "git config --global --add safe.directory";
    let cases = [
        (format!("{give} ."), unsafe_root),
        (format!("{give} .git"), unsafe_root),
        (format!("git config safe.directory '*'; {give} .git"), unsafe_root),
        (format!("{safe} '*'; {safe} ''; {give} .git"), unsafe_root),
        (format!("{safe} $PWD/a; {give} .git"), unsafe_root),
        (format!("{safe} $PWD; {give} .git"), "."),
        (format!("{safe} '*'; {give} .git"), "."),
    ];
    for (script, root) in cases {
        let roots = roots(&World::new(), &format!("git init -q; {script}"));
        assert_eq!(roots, [root, root], "{script}");
    }
}

#[test]
fn the_search_never_climbs_into_the_home_or_a_shared_directory() {
    for script in ["git init -q; chmod 1777 .", "git init -q; chmod 777 a"] {
        assert_eq!(roots(&World::new(), script), ["./a/b", "."], "{script}");
    }
    for home in ["", "a", "elsewhere"] {
        let mut world = World::new();
        world.env.push(("HOME", world.project.join(home).display().to_string()));
        assert_eq!(roots(&world, "mkdir elsewhere; git init -q"), ["./a/b", "."], "{home}");
    }
}

#[test]
fn a_project_below_a_repository_of_dotfiles_is_its_own_workspace() {
    let mut world = World::new();
    assert!(world.program("git").args(["init", "-q"]).arg(&world.home).status().unwrap().success());
    world.write(world.home.join(".gitignore"), "*\n");
    let profile = world.write(world.home.join(".profile"), "mine");
    world.project = world.write(world.home.join("app/main.py"), "needle").with_file_name("");
    let calls = [
        call("grep", json!({ "pattern": "needle" })),
        call("write", json!({ "path": profile, "content": "" })),
    ];
    world.turns([together(calls), echo()]);
    for flags in [&["go"][..], &["--no-sandbox", "go"]] {
        let seen = world.run(flags)["text"].take();
        assert!(text(&seen).starts_with("main.py:1:needle"), "{seen}");
        assert_has(text(&seen), "outside this run's reach");
    }
}
