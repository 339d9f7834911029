//! Arguments in the wrong JSON type, for each kind of tool.

use crate::harness::script::{call, echo, say};
use crate::harness::*;
use crate::mcp::world_with;

#[test]
fn a_built_in_tool_gets_the_types_that_its_schema_names() {
    let world = World::new();
    world.write("a", "1\n1\n2\n");
    let edit = json!({"path": "a", "old_text": 1, "new_text": "one", "replace_all": "True"});
    world.turns([call("edit", edit), call("read", json!({"path": "a", "offset": "3"})), echo()]);
    let result = world.run(&["go"]);
    assert_eq!(world.read("a").unwrap(), "one\none\n2\n");
    assert!(
        text(&result["text"]).contains('2') && !text(&result["text"]).contains("one"),
        "{result}"
    );
}

#[test]
fn so_does_a_tool_of_an_mcp_server() {
    let world = world_with(&["tracker"], json!({}));
    world.turns([call("mcp__s__issues", json!({"page": "2"})), echo()]);
    assert_has(text(&world.run(&["--role", "user", "go"])["text"]), "\"number\": 200,");
}

#[test]
fn so_does_a_tool_of_an_extension() {
    let world = World::new();
    world.role("x", "extensions: true");
    let source =
        "brood.registerTool({name: 'next', description: 'Adds one.', run: ({n}) => `${n + 1}`,
        parameters: {type: 'object', properties: {n: {type: 'integer'}}}});";
    world.extension("next", source);
    world.turns([call("next", json!({"n": "41"})), echo()]);
    assert_eq!(world.run(&["--role", "x", "go"])["text"], "42");
}

#[test]
fn so_does_a_tool_of_a_host() {
    let world = World::new();
    world.role("clerk", "tools: host:show");
    world.turns([call("show", json!({"tabs": "[\"1\", 2]"}))]);
    let mut host = world.host();
    let tabs = json!({"type": "array", "items": {"type": "integer"}});
    let schema = json!({"type": "object", "properties": {"tabs": tabs}});
    let tool =
        json!({"name": "show", "description": "Tabs.", "inputSchema": schema, "readOnly": true});
    host.session_call("host/register", json!({"tools": [tool]}));
    host.spawn_with(json!({"role": "clerk", "prompt": "go"}));
    assert_eq!(host.event("host/call")["arguments"], json!({"tabs": [1, 2]}));
}

#[test]
fn so_does_the_agent_tool_of_a_run_or_a_host() {
    let world = World::new();
    let task = json!({"description": "d", "prompt": "leaf", "background": "false"});
    world.script([("top", vec![call("agent", task), echo()]), ("leaf", vec![say("Plums.")])]);
    assert_has(text(&world.run(&["--max-depth", "2", "top"])["text"]), "Plums.");

    let task = json!({"prompt": "leaf", "background": "true"});
    let started =
        world.host().session_call("agent/call", json!({"name": "agent", "arguments": task}));
    assert_has(text(&started["output"]["content"][0]["text"]), "in the background");
}
