use nix::sys::signal::Signal;

use super::machine::{Kernel, Machine, as_ordinary_user, everywhere, on};
use crate::harness::script::*;
use crate::harness::*;

/// Every way to change `file`, or the directory that it is in.
const CHANGES: &[&str] = &[
    "echo x > file",
    "echo x >> file",
    "echo x > new",
    "perl -e 'open F, q(+<), q(file) or die'",
    "perl -e 'truncate q(file), 0 or die'",
    "perl -e 'open F, q(<), q(file); chmod 0600, *F or die'",
    "rm file",
    "mv file moved",
    "mv file $TMPDIR/moved && test ! -e file",
    "ln file $TMPDIR/hard",
    "ln -s file link",
    "ln -s $PWD/file $TMPDIR/soft; echo x > $TMPDIR/soft",
    "chmod 600 file",
    "chmod 600 $TMPDIR/soft",
    "chmod 600 /proc/self/fd/3 3< file",
    "chown $UID file",
    "touch -d 2001-01-01 file",
    "mkdir directory",
    "mkfifo fifo",
];

fn listing(machine: &Machine, directory: &str) -> String {
    machine.prepare(&format!("find {directory} -printf '%p %m %s %n %T@ %C@\\n'"))
}

#[test]
fn a_read_only_run_changes_nothing_but_its_scratch() {
    everywhere(|machine| {
        machine.write("file", "text");
        let (before, explore) = (listing(machine, "."), ["--role", "explore"]);
        machine.refuses(&explore, CHANGES);
        machine.allows(
            &explore,
            &[&format!("cp file $TMPDIR && cd $TMPDIR && {}", IN_SCRATCH.join(" && "))],
        );
        assert_eq!(listing(machine, "."), before);
        assert_has(&machine.shell(&explore, "touch file"), "This run is read-only");
    });
}

const IN_SCRATCH: &[&str] = &[
    "echo 'echo ran' > script",
    "chmod +x script",
    "./script",
    "chown $UID script",
    "touch -d @1000 script",
    "ln -s script link",
    "touch -h -d @2000 link",
    "[ \"$(stat -c %Y script link | xargs)\" = '1000 2000' ]",
    "mkdir below",
    "mv script below",
    "cp -a below copy",
];

#[test]
fn read_only_binds_descendants_and_whole_sessions() {
    everywhere(|machine| {
        machine.config("[limits]\nmax_depth = 2");
        machine.role("boss", "read_only: true\ntools: agent");
        let attempts = together([
            bash("echo x > made"),
            call("write", json!({ "path": "made", "content": "x" })),
        ]);
        machine.script([("lead", vec![agent("work"), echo()]), ("work", vec![attempts, echo()])]);
        assert_has(
            text(&machine.run(&["--role", "boss", "lead"])["text"]),
            "This run is read-only",
        );
        let mut host = machine.host_with(&[], json!({ "readOnly": true }));
        assert_has(text(&host.run("work")["text"]), "This run is read-only");
        assert_eq!(machine.read("made"), None);
    });
}

#[test]
fn a_writer_changes_only_its_workspace_and_what_is_configured() {
    everywhere(|machine| {
        machine.config("[sandbox]\nread = ['~/shown']\nwrite = ['~/open']");
        for directory in ["shown", "open", "other"] {
            machine.write(machine.home.join(directory).join("file"), "text");
        }
        let outside = || listing(machine, "~/shown ~/other $BROOD_HOME/config.toml");
        let before = outside();
        for directory in ["shown", "other"] {
            let changes: Vec<_> =
                CHANGES.iter().map(|it| format!("cd ~/{directory}; {it}")).collect();
            machine.refuses(&[], &changes.iter().map(String::as_str).collect::<Vec<_>>());
        }
        machine.refuses(
            &[],
            &["echo >> ../brood/config.toml", "touch ../brood/state/x", "chmod 777 ../brood"],
        );
        let work = IN_SCRATCH.join(" && ");
        machine.allows(&[], &[&work, &format!("cd ~/open && {work}"), "cat ~/shown/file"]);
        let write = |path| call("write", json!({ "path": path, "content": "x" }));
        let seen =
            machine.sees(&[], together(["../home/open/new", "../home/shown/file"].map(write)));
        assert_has(&seen, "Wrote 1 bytes to ../home/open/new");
        assert_has(&seen, "add it to `write` under [sandbox]");
        assert_eq!(outside(), before);
    });
}

#[test]
fn no_command_writes_what_runs_unconfined_later() {
    everywhere(|machine| {
        machine.repository();
        machine.write(".mcp.json", "{}");
        machine.write(".claude/settings.json", "{}");
        machine.write(".git/hooks/pre-push", "");
        machine.write("own/pre-push", "");
        machine.prepare("git config core.hooksPath own");
        let existing = [
            ".claude/settings.json",
            ".git/config",
            ".git/hooks/pre-push",
            ".mcp.json",
            "own/pre-push",
        ];
        let new = [".brood/config.toml", ".git/commondir"];
        for path in existing.iter().chain(&new) {
            assert_has(
                &machine.sees(&[], call("write", json!({ "path": path, "content": "" }))),
                "is protected",
            );
        }

        let before = existing.map(|path| machine.read(path));
        let appends =
            existing.iter().chain(&new).map(|it| format!("mkdir -p $(dirname {it}); echo >> {it}"));
        let appends: Vec<_> = appends.collect();
        machine.refuses(&[], &appends.iter().map(String::as_str).collect::<Vec<_>>());
        machine.refuses(
            &[],
            &[
                "mv .git moved",
                "mv .claude moved",
                "rm .mcp.json",
                "umount .claude",
                "ln .mcp.json hard",
                "ln -s opencode.json soft; echo {} > soft",
                "mkdir -p ready; echo {} > ready/mcp.json; mv ready .vscode",
                "ln -s ready .vscode",
                "mv ready .cursor",
                "cd .git/hooks; cp /bin/true pre-commit",
            ],
        );
        assert_eq!(existing.map(|path| machine.read(path)), before);
        assert_eq!(new.map(|path| machine.read(path)), [None, None]);
    });
}

#[test]
fn a_process_that_forbids_tracing_writes_plain_files_and_no_protected_one() {
    everywhere(|machine| {
        let write = |path| {
            format!(
                "python3 -c 'import ctypes; ctypes.CDLL(None).prctl(4, 0); open(\"{path}\", \"w\")'"
            )
        };
        machine.allows(&[], &[&write("plain")]);
        let unreadable = "cp /bin/touch .; chmod 100 touch; ./touch .mcp.json";
        machine.refuses(&[], &[&write(".mcp.json"), unreadable]);
        assert_eq!(machine.read(".mcp.json"), None);
    });
}

const PLANT: &str = "mkdir .claude; echo {} > .claude/settings.json";

/// Has a run call a command, and runs `script` outside brood before the run ends.
fn changes_while(machine: &Machine, script: &str) -> Value {
    machine.turns([bash("true"), hang("Waiting")]);
    let mut host = machine.host();
    let run = host.spawn("go");
    host.event("text/delta");
    machine.prepare(script);
    host.cancel(&run);
    host.wait(&run)["protectedChanges"].take()
}

#[test]
fn a_forged_git_file_opens_no_other_repository() {
    everywhere(|machine| {
        machine.prepare("git init -q ~/other; echo \"gitdir: $HOME/other/.git\" > .git");
        machine.refuses(&[], &["cat ~/other/.git/HEAD", "touch ~/other/.git/objects/x"]);
    });
}

#[test]
fn no_name_mode_or_number_of_files_hides_a_protected_change() {
    as_ordinary_user(|machine| {
        let changes = |command: &str| {
            let changes = changes_while(machine, &format!("{PLANT}; {command}"));
            machine.prepare("chmod 700 .claude; rm -r .claude");
            let project = format!("{}/", machine.project.display());
            list(&changes).iter().map(|it| text(it).replace(&project, "")).collect::<Vec<_>>()
        };
        assert_eq!(
            changes(r"touch .claude/$'\xff'"),
            [".claude/settings.json", ".claude/\u{fffd}"]
        );
        assert_eq!(changes("chmod 100 .claude"), [".claude"]);
        assert_eq!(changes("touch .claude/{1..10001}"), [".claude"]);
        let crowded = changes("mkdir .claude/a; touch .claude/a/{1..2000}");
        assert_eq!((crowded.len(), &*crowded[0]), (1001, ".claude"));
        assert_eq!(crowded[1000], ".claude/settings.json");
    });
}

#[test]
fn protected_changes_are_reported_when_the_keeper_is_killed() {
    on(Kernel::Native, |machine| {
        machine.write(".mcp.json", "{}");
        machine.turns([bash("true"), hang("Waiting")]);
        let mut host = machine.host();
        let run = host.spawn("go");
        host.event("text/delta");
        machine.prepare(PLANT);
        signal(Processes::from(host.process.pid()).named("brood-keeper")[0], Signal::SIGKILL);
        let planted = machine.project.join(".claude/settings.json");
        assert_eq!(host.wait(&run)["protectedChanges"], json!([planted]));
    });
}

#[test]
fn protected_changes_are_reported_when_the_supervisor_is_killed() {
    on(Kernel::Native, |machine| {
        machine.write(".mcp.json", "{}");
        machine.role("lead", "tools: agent");
        machine
            .script([("lead", vec![agent("work")]), ("work", vec![bash("true"), hang("Waiting")])]);
        let mut running =
            machine.start(&["run", "--events", "--max-depth=2", "--role=lead", "lead"]);
        running.event("text/delta");
        machine.prepare(PLANT);
        running.kill();
        let runs = machine.brood(&["runs", "--json"]).json();
        let changes: Vec<_> =
            list(&runs["runs"]).iter().map(|run| &run["protectedChanges"]).collect();
        assert_eq!(changes, [&json!([machine.project.join(".claude/settings.json")]); 2]);
    });
}
