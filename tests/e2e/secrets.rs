//! Secrets in the user's files reach no model, and no mask replaces one.

use crate::harness::script::{bash, call, echo, say};
use crate::harness::*;

#[test]
fn no_output_gives_a_files_secret_and_programs_still_read_it() {
    let world = World::new();
    world.write(".env", "DB_PASSWORD=hush-Top-1\nMODE=development\n");
    world.write("apps/api/.env", "SESSION_SECRET='hush-Deep-2'\n");
    world.write("web/.npmrc", "//registry.invalid/:_authToken=hush-Npm-3\n");
    world.write(".mcp.json", r#"{"db": {"command": "x", "args": ["--api-key", "hush-Mcp-4"]}}"#);
    let git = "git init -q && git remote add origin https://me:hush-Git-5@host.invalid/r.git \
        && git config sendemail.smtpPass hush-Mail-6";
    assert!(world.program("sh").args(["-c", git]).status().unwrap().success());
    world.turns([
        bash(". ./.env; echo $DB_PASSWORD has ${#DB_PASSWORD} in $MODE"),
        bash("cd apps/api && cat .env"),
        call("read", json!({"path": "web/.npmrc"})),
        call("grep", json!({"pattern": "api-key"})),
        bash("git remote -v; git config --list"),
        say("Done."),
    ]);
    let events = world.brood(&["run", "--events", "go"]).exits(0).stdout;
    let first: Value = serde_json::from_str(events.lines().last().unwrap()).unwrap();
    let results = texts_of(&world.transcript(&first["runId"]), "toolResult");

    assert_eq!(results[0], "[secret] has 10 in development\n");
    assert!(
        results.iter().all(|it| it.contains("[secret]") && !it.contains("hush")),
        "{results:?}"
    );
    assert!(!events.contains("hush"), "{events}");
}

#[test]
fn a_mask_stands_for_its_files_value_and_is_refused_elsewhere() {
    let world = World::new();
    let key = |lines: [&str; 2]| {
        format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", lines.join("\n"))
    };
    let lines = ["Ab1+".repeat(16), "Cd2/".repeat(16)];
    let real = key([&lines[0], &lines[1]]);
    world.write(".env", "A_KEY=plums\nB_KEY=Pears-123\nPORT=1\n");
    world.write("key.pem", &real);
    let write = |path, content: &str| call("write", json!({"path": path, "content": content}));
    world.turns([
        write(".env", "B_KEY=[secret]\nA_KEY=[secret]\nPORT=2\n"),
        write("key.pem", &format!("# Mine\n{}", key(["[secret]"; 2]))),
        write(".env.local", "A_KEY=[secret]\n"),
        bash("echo 'A_KEY=[secret]' > .env"),
        say("Done."),
    ]);
    world.run(&["go"]);
    assert_eq!(world.read(".env").unwrap(), "B_KEY=Pears-123\nA_KEY=plums\nPORT=2\n");
    assert_eq!(world.read("key.pem").unwrap(), format!("# Mine\n{real}"));
    assert_eq!(world.read(".env.local"), None);
}

#[test]
fn trust_shows_an_entry_as_the_list_does() {
    let world = World::new();
    let args = ["postgres://me:hush1234@db/app", "--api-key", "hush5678", "--port", "99"];
    let entry = json!({"command": "x", "args": args, "env": {"A": "!pass show a"}});
    world.write(".mcp.json", json!({"db": entry}).to_string());
    for command in [["trust", "--show"], ["mcp", "list"]] {
        let shown = world.brood(&command).stdout;
        assert_has(&shown, "x postgres://me:[secret]@db/app --api-key [secret] --port 99");
    }
    assert_has(&world.brood(&["trust", "--show"]).stdout, "A=!pass show a");
}

#[test]
fn a_program_that_loads_a_packages_dotenv_shows_no_value_of_it() {
    let world = World::new();
    world.write("apps/web/.env", "DB_PASSWORD=k7Qw2xLp9ZtR4vBn\n");
    world.write("apps/web/start", "cut -d= -f2 .env");
    world.turns([bash("cd apps/web; sh start"), echo()]);
    assert_eq!(text(&world.run(&["go"])["text"]).trim(), "[secret]");
}
