//! Replies from a server that is reached over HTTP.

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;

use super::of_s;
use crate::harness::script::together;
use crate::harness::*;

async fn answer(State(is_streamed): State<bool>, request: axum::Json<Value>) -> Response {
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    let result = match (text(&request["method"]), request["params"]["name"].as_str()) {
        _ if request["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
        ("initialize", _) => json!({"protocolVersion": "2025-03-26", "capabilities": {"tools": {}},
            "serverInfo": {"name": "s", "version": "1"}})
        .to_string(),
        ("tools/list", _) => json!({"tools": [tool("dense"), tool("small")]}).to_string(),
        (_, Some("dense")) => {
            format!(r#"{{"content": [], "structuredContent": [{}1]}}"#, "1,".repeat(600_000))
        }
        (_, Some(_)) => json!({"content": [{"type": "text", "text": "plums"}]}).to_string(),
        _ => return StatusCode::BAD_REQUEST.into_response(),
    };
    let reply = format!(r#"{{"jsonrpc": "2.0", "id": {}, "result": {result}}}"#, request["id"]);
    if is_streamed {
        ([(CONTENT_TYPE, "text/event-stream")], format!("data: {reply}\n\n")).into_response()
    } else {
        ([(CONTENT_TYPE, "application/json")], reply).into_response()
    }
}

fn serve(is_streamed: bool) -> String {
    listen(axum::Router::new().route("/mcp", post(answer)).with_state(is_streamed)) + "/mcp"
}

/// Serves `routes` on a free port, and gives their origin.
pub fn listen(routes: axum::Router) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::spawn(move || {
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await
        })
    });
    url
}

#[test]
fn a_reply_of_too_many_values_fails_its_call_and_no_other() {
    for is_streamed in [false, true] {
        let world = World::new();
        world.servers(json!({"s": {"url": serve(is_streamed)}}));
        world.select(&["s"], "");
        let answer = world.answer_to([together([of_s("dense"), of_s("small")])]);
        assert_has(&answer, "over the limit of 500000 JSON values");
        assert_has(&answer, "plums");
    }
}
