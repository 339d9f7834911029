//! `verify` builds and tests in place, and the user's files stay as they are.

use super::machine::{Kernel, Machine, everywhere, on};
use crate::harness::script::*;
use crate::harness::*;

const VERIFY: [&str; 2] = ["--role", "verify"];

fn listing(machine: &Machine) -> String {
    machine.prepare("find . ../home -printf '%p %m %s %n %T@\\n'")
}

#[test]
fn what_verify_writes_lasts_for_its_commands_and_then_vanishes() {
    everywhere(|machine| {
        machine.repository();
        machine.write("node_modules/dep/index.js", "");
        machine.write("main.c", "int main(void) { return 0; }");
        let before = listing(machine);
        let build = "cc main.c -o app && mkdir node_modules/.cache && rm node_modules/dep/* \
                     && echo two > file && git commit -qam two";
        machine.turns([bash(build), bash("./app && cat file && git log --format=%s"), echo()]);
        assert_eq!(machine.run(&["--role", "verify", "go"])["text"], "two\ntwo\none\n");
        assert_eq!(listing(machine), before);
        let by_full_path = format!("echo x > {}/file", machine.project.display());
        machine.shell(&VERIFY, &by_full_path);
        assert_eq!(listing(machine), before);
    });
}

#[test]
fn verify_imports_the_code_that_it_sees_from_the_projects_environment() {
    for kernel in [Kernel::Native, Kernel::Docker] {
        on(kernel, |machine| {
            machine.write("src/small.py", "print('old')");
            machine.prepare(
                "python3 -m venv --without-pip .venv; cd .venv/lib/*/site-packages; echo $OLDPWD/src > small.pth",
            );
            let change = "echo 'print(1 + 1)' > src/small.py; .venv/bin/python -c 'import small'";
            assert_eq!(machine.shell(&VERIFY, change), "2\n");
        });
    }
}

#[test]
fn only_a_role_that_builds_gets_a_copy() {
    on(Kernel::Docker, |machine| {
        let project = format!("{}\n", machine.project.display());
        assert_eq!(
            machine.shell(&["--role", "explore"], "pwd; ls -A $TMPDIR | grep copy; true"),
            project
        );
        machine.role("tester", "discard_writes: true");
        assert_has(&machine.shell(&["--role", "tester"], "touch made; pwd"), "/.copy/project");
        assert_eq!(machine.read("made"), None);
    });
}

#[test]
fn a_worktree_can_install_its_project_again() {
    on(Kernel::Docker, |machine| {
        machine.repository();
        let record = ".venv/lib/python3/site-packages/small-1.dist-info";
        machine.write(".venv/pyvenv.cfg", "");
        machine.write(".git/info/exclude", ".venv");
        let licence = machine.write(format!("{record}/licenses/LICENSE"), "");
        machine.allows(&["--worktree"], &[&format!("rm {record}/licenses/LICENSE")]);
        assert!(licence.exists());
    });
}
