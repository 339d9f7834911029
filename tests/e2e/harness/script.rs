//! Turns for the scripted provider.

use serde_json::{Value, json};

pub fn say(text: &str) -> Value {
    json!({ "text": text })
}

/// Answers with what the last turn's tools returned.
pub fn echo() -> Value {
    say("{{results}}")
}

/// Streams `text`, and never finishes.
pub fn hang(text: &str) -> Value {
    json!({ "text": text, "hang": true })
}

pub fn call(name: &str, arguments: Value) -> Value {
    json!({ "calls": [{ "name": name, "arguments": arguments }] })
}

pub fn bash(command: &str) -> Value {
    call("bash", json!({ "command": command }))
}

pub fn code(source: &str) -> Value {
    call("code", json!({ "source": source }))
}

pub fn agent(prompt: &str) -> Value {
    call("agent", json!({ "description": prompt, "prompt": prompt }))
}

pub fn agent_as(role: &str, prompt: &str) -> Value {
    call("agent", json!({ "description": prompt, "prompt": prompt, "subagent_type": role }))
}

/// One turn with the calls of all these.
pub fn together(turns: impl IntoIterator<Item = Value>) -> Value {
    json!({ "calls": turns.into_iter().map(|mut turn| turn["calls"][0].take()).collect::<Vec<_>>() })
}
