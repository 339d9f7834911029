//! What every test stands on. Each wait is for an event, and fails after [`PATIENCE`].

mod connection;
mod gate;
mod library;
mod processes;
pub mod script;
pub mod site;
mod terminal;
pub mod wire;
mod world;

use std::sync::LazyLock;
use std::time::Duration;

pub use connection::{Connection, Host};
pub use gate::Gate;
pub use library::{named, role_file};
pub use processes::{Processes, is_readable, signal};
pub use serde_json::{Value, json};
pub use world::*;

pub const PATIENCE: Duration = Duration::from_secs(60);

/// A loopback model server that gives these answers in turn.
pub fn model_server(answers: impl IntoIterator<Item = wire::Answer>) -> wire::Wire {
    static RUNTIME: LazyLock<tokio::runtime::Handle> = LazyLock::new(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let handle = runtime.handle().clone();
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        handle
    });
    RUNTIME.block_on(wire::Wire::start(answers))
}

/// A reply, from a server with this API, that makes one call.
pub fn calls(api: &str, name: &str, arguments: Value) -> wire::Answer {
    wire::finished(api, wire::calling(api, name, &arguments))
}

/// A world whose model is `real/m`, on a server with these answers. `more` continues its provider.
pub fn served(
    api: &str,
    more: &str,
    answers: impl IntoIterator<Item = wire::Answer>,
) -> (World, wire::Wire) {
    let (world, server) = (World::new(), model_server(answers));
    let config = format!("model = 'real/m'\n{}{more}", server.provider("real", api));
    world.write(world.global.join("config.toml"), config);
    (world, server)
}

/// The text that a client shows which follows these events, and drops the deltas that are void.
pub fn streamed_text(events: &[Value]) -> String {
    let since_retry = events.rsplit(|event| event["type"] == "model/retry").next().unwrap();
    since_retry.iter().filter(|it| it["type"] == "text/delta").map(|it| text(&it["text"])).collect()
}

/// The text of each notice among these events.
pub fn notices(events: &[Value]) -> Vec<&str> {
    events.iter().filter(|it| it["type"] == "run/notice").map(|it| text(&it["text"])).collect()
}

/// The text of each entry of this type in a transcript.
pub fn texts_of(transcript: &[Value], kind: &str) -> Vec<String> {
    let entries = transcript.iter().filter(|entry| entry["type"] == kind);
    entries
        .map(|entry| {
            list(&entry["content"]).iter().filter_map(|part| part["text"].as_str()).collect()
        })
        .collect()
}

/// A JSON string's text.
#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

/// Every run node at or below a node of `status`, parents first.
pub fn runs_in(node: &Value) -> Vec<&Value> {
    let own = (node["kind"] == "run").then_some(node);
    own.into_iter().chain(list(&node["children"]).iter().flat_map(runs_in)).collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// Checks the fields that `expected` has, at any depth, and no others.
#[track_caller]
pub fn assert_fields(actual: &Value, expected: Value) {
    fn fits(actual: &Value, expected: &Value) -> bool {
        match expected.as_object() {
            Some(fields) => fields.iter().all(|(name, field)| fits(&actual[name], field)),
            None => actual == expected,
        }
    }
    assert!(fits(actual, &expected), "expected {expected} in {actual:#}");
}
