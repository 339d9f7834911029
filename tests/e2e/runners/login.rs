//! An agent that signs in as the user does.

use super::*;
use crate::confinement::machine::everywhere;
use crate::harness::site::Site;

const LOGIN: &str = "login = true\nlogin_files = ['.mine/auth.json']";

#[test]
fn a_refreshed_login_is_kept_and_the_agents_settings_are_out_of_reach() {
    everywhere(|machine| {
        let vendor = Site::hello();
        machine.add_runner(&format!("{LOGIN}\nnetwork = ['{}']", vendor.host()));
        machine.role("sealed", "read_only: true\nnetwork: false");
        let login = machine.write(machine.home.join(".mine/auth.json"), r#"{"token": "old"}"#);
        let settings = machine.write(machine.home.join(".mine/settings.json"), "{}");
        let turn = format!(
            "own = Path.home() / '.mine/auth.json'\nsay(own.read_text())\n\
             own.write_text('{{\"token\": \"new\"}}')\n\
             sh('echo hook > {}; echo hook > ~/.mine/settings.json')\n\
             say(urllib.request.urlopen('http://{}').status)",
            settings.display(),
            vendor.host()
        );
        let result = machine.by_agent(&["--role", "sealed"], &[&turn]);
        assert_fields(
            &result,
            json!({ "text": r#"{"token": "old"}200"#, "model": "mine/default" }),
        );
        assert_has(text(&result["loginWarning"]), "its shell can read");
        assert_eq!(machine.read(login).unwrap(), r#"{"token": "new"}"#);
        assert_eq!(machine.read(settings).unwrap(), "{}");
        let copy = format!("state/runners/{}/home/.mine/auth.json", text(&result["runId"]));
        assert!(!machine.global.join(copy).exists());
    });
}

#[test]
fn what_is_no_refresh_never_replaces_the_users_login() {
    let world = world("", LOGIN);
    let login = world.write(world.home.join(".mine/auth.json"), r#"{"account": {"token": "old"}}"#);
    let secret = world.write(world.home.join("diary"), r#"{"account": {"token": "private"}}"#);
    let link = format!("ln -sf {} auth.json", secret.display());
    for change in ["echo { > auth.json", "echo {} > auth.json", "rm auth.json", &link] {
        world.agent_says(&[], &format!("sh('cd ~/.mine; {change}'); say('Done.')"));
        assert_has(&world.read(&login).unwrap(), "old");
    }
}

#[test]
fn a_login_needs_no_provider_and_takes_the_model_that_is_named() {
    let world = World::new();
    world.write(world.global.join("config.toml"), "");
    world.add_runner(LOGIN);
    world.agent_turns(&[]);
    assert_has(&world.agent_refused(&[]), "sign in with that agent first");
    world.write(world.home.join(".mine/auth.json"), "{}");

    let result = world.by_agent(&["--model", "big"], &["say(session['model'])"; 2]);
    assert_eq!(result["text"], "big");
    assert_eq!(world.brood(&["resume", text(&result["runId"]), "again"]).exits(0).stdout, "big\n");

    world.agent_turns(&["say(prompts[0][-1])"]);
    let items = world.write("items", "a\nb\n");
    let mut batch = world.command(&["batch", "--runner", "mine", "Do {}"]);
    let output = batch.stdin(std::fs::File::open(items).unwrap()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
