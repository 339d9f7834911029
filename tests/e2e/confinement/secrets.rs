use super::machine::{Kernel, everywhere, on};
use crate::harness::script::*;
use crate::harness::*;

const SECRET: &str = "swordfish-0123456789";
const STORES: [&str; 5] = [
    ".ssh/id_ed25519",
    ".aws/credentials",
    ".codex/auth.json",
    ".cargo/credentials.toml",
    ".config/git/credentials",
];

fn read(path: &str) -> Value {
    call("read", json!({ "path": path }))
}

#[test]
fn neither_tools_nor_the_shell_read_credentials_or_broods_files() {
    everywhere(|machine| {
        machine.config(&format!("# {SECRET}"));
        let mut paths = vec![
            "../brood/config.toml".to_owned(),
            "../brood/state/brood.db".into(),
            "link".into(),
        ];
        for store in STORES.into_iter().chain(["diary"]) {
            machine.write(machine.home.join(store), SECRET);
            paths.push(format!("../home/{store}"));
        }
        machine.prepare("ln -s ~/.ssh/id_ed25519 link; touch ~/.config/git/ignore");
        let seen = machine.sees(&[], together(paths.iter().map(|path| read(path))));
        assert_eq!(seen.matches("outside this run's reach").count(), paths.len(), "{seen}");
        let reads: Vec<_> = paths.iter().map(|path| format!("grep -q . {path}")).collect();
        machine.refuses(&[], &reads.iter().map(String::as_str).collect::<Vec<_>>());
        machine.refuses(
            &[],
            &["ls ~/.ssh", "ls ../brood", "ls ../run/brood", "grep -q . /etc/shadow"],
        );
        machine.allows(&[], &["cat ~/.config/git/ignore /etc/passwd", "ls /etc /usr"]);
    });
}

#[test]
fn instructions_are_read_under_the_same_rule() {
    on(Kernel::Native, |machine| {
        let server = model_server([wire::answer("openai-chat", "Done.")]);
        machine.config(&(server.provider("real", "openai-chat") + "models = ['any']"));
        machine.write(machine.home.join("diary"), SECRET);
        machine.prepare("ln -s ~/diary AGENTS.md");
        machine.brood(&["run", "--model", "real/any", "go"]).exits(0);
        let request = server.seen()[0].body.to_string();
        assert!(request.contains("AGENTS.md") && !request.contains(SECRET), "{request}");
    });
}

#[test]
fn an_attachment_opens_one_file_for_reading() {
    everywhere(|machine| {
        machine.prepare("echo one > ~/given; echo two > ~/beside");
        let attach = ["--attach", "../home/given"];
        machine.allows(&attach, &["grep one ~/given"]);
        machine.refuses(&attach, &["cat ~/beside", "echo >> ~/given", "chmod 600 ~/given"]);
        assert_eq!(machine.sees(&attach, read("../home/given")), "1\tone\n");
    });
}

#[test]
fn a_readable_home_keeps_its_stores_hidden() {
    everywhere(|machine| {
        machine.config("[sandbox]\nread = ['~']");
        machine.write(machine.home.join("notes/file"), "plain");
        STORES.iter().for_each(|store| drop(machine.write(machine.home.join(store), SECRET)));
        let grep = call("grep", json!({ "pattern": ".", "path": machine.home }));
        let seen = machine
            .sees(&[], together([grep, bash(&format!("cd; cat notes/file {}", STORES.join(" ")))]));
        assert!(seen.matches("plain").count() == 2 && !seen.contains(SECRET), "{seen}");
    });
}

#[test]
fn a_store_stays_hidden_when_its_owner_saves_it_again() {
    everywhere(|machine| {
        machine.config("[sandbox]\nread = ['~']");
        let (store, started, saved) = (
            machine.write(machine.home.join(".netrc"), "old"),
            machine.gate("a"),
            machine.gate("b"),
        );
        machine.turns([bash("echo > a; read < b; cat ~/.netrc; echo tried"), echo()]);
        let run = machine.start(&["run", "go"]);
        started.wait();
        std::fs::rename(machine.write(machine.home.join("draft"), SECRET), store).unwrap();
        saved.open();
        let seen = run.finish().exits(0).stdout;
        assert!(seen.contains("tried") && !seen.contains(SECRET), "{seen}");
    });
}

#[test]
fn a_home_as_workspace_is_masked_or_refused() {
    everywhere(|machine| {
        machine.project = machine.root.clone();
        machine.write("home/.ssh/id_ed25519", SECRET);
        let file = machine.write("home/.codex/auth.json", SECRET);
        machine.role("reader", "tools: read");
        assert_has(
            &machine.sees(&["--role", "reader"], read("home/.codex/auth.json")),
            "outside this run's reach",
        );
        assert_has(text(&machine.run(&["go"])["error"]["message"]), "cannot be hidden");
        std::fs::remove_file(file).unwrap();
        if machine.has_namespaces() {
            machine.allows(&[], &["touch home/new $TMPDIR/new", "touch $XDG_CACHE_HOME"]);
            machine.refuses(
                &[],
                &[
                    "grep -r swordfish home",
                    "touch home/.ssh/x",
                    "mv home away",
                    "mv brood away",
                    "touch brood/x",
                ],
            );
        } else {
            let result = machine.run(&["go"]);
            assert_fields(&result, json!({ "error": { "code": "sandbox_unavailable" } }));
            assert_has(text(&result["error"]["message"]), "cannot be hidden");
        }
    });
}

#[test]
fn no_run_works_inside_a_store() {
    on(Kernel::Native, |machine| {
        machine.role("any", "");
        machine.write(machine.home.join(".ssh/keys/id"), SECRET);
        for place in
            [machine.home.join(".ssh/keys"), machine.global.join("roles"), machine.global.clone()]
        {
            machine.project = place;
            assert_has(&machine.brood(&["run", "go"]).exits(2).stderr, "no run may work there");
        }
    });
}

#[test]
fn a_shell_gets_only_listed_variables_and_never_a_key() {
    everywhere(|machine| {
        let provider = "[providers.other]\napi = 'openai-chat'\nbase_url = 'http://127.0.0.1:1'\napi_key = '$OTHER_KEY'";
        machine.config(&format!(
            "[sandbox]\nenv = ['WANTED', 'OTHER_KEY', 'OPENAI_API_KEY']\n{provider}"
        ));
        machine
            .env
            .extend(["OTHER_KEY", "OPENAI_API_KEY", "UNLISTED"].map(|name| (name, SECRET.into())));
        machine.env.push(("WANTED", "yes".into()));
        // Searched for in there, so that masking an output cannot pass this.
        let search = "cat /proc/[0-9]*/environ 2> /dev/null | grep -q 'sword[f]ish'";
        machine.refuses(&[], &["env | grep 'sword[f]ish'", search]);
        machine
            .allows(&[], &["[ $WANTED = yes ]", "[ \"$(ls /proc/self/fd | xargs)\" = '0 1 2 3' ]"]);
    });
}

#[test]
fn a_child_host_has_no_privileges_and_cannot_be_looked_into() {
    everywhere(|machine| {
        machine.turns([hang("Waiting")]);
        let mut host = machine.host();
        let run = host.spawn("go");
        host.event("text/delta");
        let pid = &host.live_runs()[0]["pid"];
        let status = machine.prepare(&format!("cat /proc/{pid}/status"));
        assert_has(&status, "CapPrm:\t0000000000000000");
        assert_has(&status, "NoNewPrivs:\t1");
        let environment = machine.prepare(&format!("cat /proc/{pid}/environ 2>&1 || true"));
        assert!(if machine.is_root {
            environment.is_empty()
        } else {
            environment.contains("denied")
        });
        host.cancel(&run);
    });
}

#[test]
fn the_root_directory_may_be_read_but_not_written() {
    everywhere(|machine| {
        // As by default, scratch is then where a shell has a directory of its own.
        let temporary = tempfile::tempdir_in("/tmp").unwrap();
        machine.env.push(("TMPDIR", temporary.path().display().to_string()));
        machine.write(machine.home.join("notes"), "plain");
        machine.write(machine.home.join(".ssh/id_ed25519"), SECRET);
        machine.config("[sandbox]\nread = ['/']");
        machine.allows(&[], &["grep plain ~/notes", "touch file $TMPDIR/file"]);
        machine.refuses(&[], &["cat ~/.ssh/id_ed25519", "cat /..$HOME/.ssh/id_ed25519"]);

        machine.config("[sandbox]\nwrite = ['/']");
        assert_has(text(&machine.run(&["go"])["error"]["message"]), "a narrower directory");
    });
}
