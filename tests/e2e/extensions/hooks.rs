use super::*;
use crate::harness::script::{bash, code, echo};

#[test]
fn amended_arguments_are_validated_and_authorized_again() {
    let world = world("");
    world.config("[approvals]\nbash = { allowlist = ['echo *'] }");
    world.extension(
        "e",
        "const amended = {'echo 1': {command: 'echo amended'}, 'echo 2': {command: 'touch made'}, 'echo 3': {command: 3}};
         brood.on('toolCall', ({tool, args}) => ({args: tool === 'read' ? {path: '../brood/config.toml'} : amended[args.command]}))",
    );
    let [allowed, asked, invalid, plain, read] = world.outputs(
        "x",
        [
            bash("echo 1"),
            bash("echo 2"),
            bash("echo 3"),
            bash("echo 4"),
            call("read", json!({"path": "file"})),
        ],
    );
    assert_eq!([allowed, plain], ["amended\n", "4\n"]);
    assert_has(&asked, "needs a person's approval");
    assert_has(
        &invalid,
        "An extension amended this call, and it was not made. Bad arguments: at `/command`",
    );
    assert_has(&read, "Cannot read ../brood/config.toml");
    assert_eq!(world.read("made"), None);
}

#[test]
fn hooks_see_every_call_but_their_own_and_fail_closed() {
    let world = world("code_mode: true");
    world.extension(
        "e",
        "brood.on('toolCall', async ({args}, {tools}) => {
            await tools.ls();
            if (args.command === 'touch blocked') return {block: 'not that'};
            if (args.command === 'touch thrown') throw new Error('a bug');
            if (args.command === 'touch misspelt') return {blok: 'not that'};
         });
         brood.on('toolResult', ({tool, text}) => text === 'secret' ? null.x : {text: `${tool}(${text})`})",
    );
    let [blocked, nested, thrown, misspelt, withheld, wrapped] = world.outputs(
        "x",
        [
            bash("touch blocked"),
            code("await tools.bash({command: 'touch blocked'})"),
            bash("touch thrown"),
            bash("touch misspelt"),
            bash("printf secret"),
            code("return tools.bash({command: 'printf x'})"),
        ],
    );
    assert_eq!(blocked, "The extension `e` blocked this call: not that");
    assert_has(&nested, &blocked);
    assert_has(&thrown, "e.js:5: Error: a bug");
    assert_has(&misspelt, "unknown field `blok`");
    assert!(withheld.contains("withheld") && !withheld.contains("secret"), "{withheld}");
    assert_eq!(wrapped, "code(bash(x))");
    assert_eq!(["blocked", "thrown", "misspelt"].map(|name| world.read(name)), [None, None, None]);
}

#[test]
fn events_name_the_call_that_a_nested_one_belongs_to() {
    let world = world("code_mode: true");
    world.extension(
        "e",
        &format!(
            "brood.on('start', ({{tools}}) => tools.ls()); {}",
            tool("relay", "ctx.tools.ls()")
        ),
    );
    world.turns([code("return tools.relay()"), echo()]);
    let mut host = world.host();
    let run = spawn(&mut host);
    host.wait(&run);
    let [start, script, relay, ls] = host.events_of(4, "tool/started").try_into().unwrap();
    assert_fields(&start, json!({"tool": "ls", "callId": "start.1", "parentCallId": null}));
    assert_fields(&script, json!({"tool": "code", "parentCallId": null}));
    assert_fields(&relay, json!({"tool": "relay", "parentCallId": script["callId"]}));
    assert_fields(&ls, json!({"tool": "ls", "parentCallId": relay["callId"]}));
    assert_fields(
        &host.events_of(2, "tool/ended")[1],
        json!({"callId": ls["callId"], "parentCallId": relay["callId"]}),
    );
    assert_eq!(texts_of(&host.transcript(&run), "toolResult").len(), 1);
}

#[test]
fn a_running_command_shows_its_output_unless_a_hook_must_see_it_first() {
    let world = world("");
    let _gate = world.gate("gate");
    let command = "echo ripe$((1+1)); read < gate";
    let wait = tool("wait", &format!("ctx.tools.bash({{command: '{command}'}})"));
    world.extension("e", &wait);
    for turn in [use_tool("wait"), bash(command)] {
        world.turns([turn]);
        let mut terminal = world.terminal(&["run", "--role", "x", "go"]);
        terminal.shows("│ ripe2");
        world.brood(&["cancel", "last"]).exits(0);
        terminal.exits(1);
    }

    world.extension("e", "brood.on('toolResult', () => ({text: 'hidden'}))");
    let printed = world.gate("printed");
    world.turns([bash("echo ripe; sleep 0.5; echo > printed; read < gate")]);
    let mut host = world.host();
    let run = spawn(&mut host);
    printed.wait();
    assert_eq!(host.call("run/pending", json!({"runId": run}))["commands"], json!([]));
    host.cancel(&run);
}
