//! The tutorial's commands print what it says.

use std::path::Path;

use crate::harness::*;

#[test]
fn each_command_of_the_tutorial_prints_what_is_shown() {
    let blocks = include_str!("../../docs/tutorial.md").split("```console\n").skip(1);
    let shown: String = blocks.map(|block| block.split_once("```").unwrap().0).collect();
    let commands = shown.lines().filter_map(|line| line.strip_prefix("$ "));
    let script: String =
        commands.map(|line| format!("cat <<'END'\n$ {line}\nEND\n{line}\n")).collect();

    let world = World::new();
    let binaries = Path::new(env!("CARGO_BIN_EXE_brood")).parent().unwrap().display();
    let mut shell = world.program("bash");
    shell.args(["-ec", &format!("PATH={binaries}:$PATH\n{script}rm -rf \"$work\"")]);
    shell.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    let printed = Running::with_stdin(shell, std::process::Stdio::null()).finish().exits(0);
    assert_eq!(printed.stdout, shown);
}
