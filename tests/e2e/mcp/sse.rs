//! A server that speaks only the HTTP+SSE transport of 2024-11-05.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::of_s;
use crate::harness::script::echo;
use crate::harness::*;

type Stream = Arc<Mutex<Option<UnboundedSender<String>>>>;

fn open(stream: &Stream, endpoint: &str) -> Response {
    let (sender, mut events) = unbounded_channel();
    sender.send(format!(": hello\r\n\r\nevent: endpoint\r\ndata: {endpoint}\r\n\r\n")).unwrap();
    *stream.lock() = Some(sender);
    let events = futures_util::stream::poll_fn(move |context| {
        events.poll_recv(context).map(|it| it.map(Ok::<_, Infallible>))
    });
    ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(events)).into_response()
}

async fn take(
    State(stream): State<Stream>,
    headers: HeaderMap,
    request: axum::Json<Value>,
) -> Response {
    if headers.get("x-key").is_none_or(|key| key != "made-up-key") {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    let result = match (text(&request["method"]), request["params"]["name"].as_str()) {
        _ if request["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
        ("initialize", _) => json!({"protocolVersion": "2024-11-05", "capabilities": {"tools": {}},
            "serverInfo": {"name": "s", "version": "1"}}),
        ("tools/list", _) => json!({"tools": [tool("pick"), tool("hang_up")]}),
        (_, Some("pick")) => json!({"content": [{"type": "text", "text": "plums"}]}),
        _ => {
            *stream.lock() = None;
            return StatusCode::ACCEPTED.into_response();
        }
    };
    let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
    stream.lock().as_ref().unwrap().send(format!("event: message\ndata: {reply}\n\n")).unwrap();
    "OK".into_response()
}

fn serve() -> String {
    let opening =
        |endpoint| move |State(stream): State<Stream>| async move { open(&stream, endpoint) };
    let router = axum::Router::new()
        .route("/a/sse", get(opening("messages?session=1")))
        // Some servers open a stream for a POST too.
        .route("/a/any", get(opening("/a/messages")).post(opening("/a/messages")))
        .route("/a/away", get(opening("http://127.0.0.1:1/messages")))
        .route("/a/messages", post(take))
        .with_state(Stream::default());
    super::http::listen(router) + "/a"
}

#[test]
fn it_is_found_with_or_without_a_type_and_is_reached_again_after_its_stream_ends() {
    let address = serve();
    for (path, kind) in [("sse", json!("sse")), ("sse", Value::Null), ("any", json!("http"))] {
        let world = World::new();
        let (url, helper) = (format!("{address}/{path}"), r#"echo '{"x-key": "made-up-key"}'"#);
        world.servers(json!({"s": {"type": kind, "url": url, "headersHelper": helper}}));
        world.select(&["s"], "");
        world.turns([of_s("pick"), of_s("hang_up"), of_s("pick"), echo()]);
        let result = world.run(&["--role", "user", "go"]);
        assert_eq!(result["text"], "plums", "{path}: {result}");
        assert_has(&json!(world.transcript(&result["runId"])).to_string(), "it is unknown whether");
    }
}

#[test]
fn what_stops_it_is_named() {
    let address = serve();
    for (path, cause) in [("away", "another origin"), ("sse", "brood mcp login s")] {
        let world = World::new();
        world.servers(json!({"s": {"type": "sse", "url": format!("{address}/{path}")}}));
        assert_has(&world.brood(&["mcp", "test", "s"]).exits(1).stderr, cause);
    }
}
