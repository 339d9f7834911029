//! The tools that the supervisor carries out, as an MCP server for a run's agent.
//!
//! Each call goes before the run's guard. So the agent uses the role's MCP servers through the
//! broker, and never sees how they are reached.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use brood_protocol::{ToolCall, ToolOutput, ToolSpec};
use hyper::StatusCode;
use serde_json::{Value, json};

use super::hook;
use super::local_server::{Shared, refusal};
use super::wire::Message;
use crate::base::mcp::tool_result;
use crate::policy::runners::GatewayAccess;
use crate::runs::output_schema;
use crate::runs::tools::{self, Ruling};

/// The newest that brood's answers fit, of the revisions that begin with `initialize`.
const REVISIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// How an agent's session is told of this server.
pub fn entry(access: &GatewayAccess) -> Value {
    let headers = [json!({"name": "Authorization", "value": format!("Bearer {}", access.key)})];
    json!({"type": "http", "name": "brood", "url": access.tools_url(), "headers": headers})
}

pub async fn answer(shared: &Arc<Shared>, body: &[u8]) -> Response {
    let _busy = shared.busy();
    let (id, method, params) = match serde_json::from_slice(body) {
        Ok(Message { id: Some(id), method: Some(method), params, .. }) => (id, method, params),
        Ok(_) => return StatusCode::ACCEPTED.into_response(),
        Err(error) => return refusal(StatusCode::BAD_REQUEST, &error.to_string()),
    };
    let result = match &*method {
        "initialize" => json!({
            "protocolVersion": REVISIONS.iter().find(|it| params["protocolVersion"] == **it).unwrap_or(&REVISIONS[0]),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "brood", "version": env!("CARGO_PKG_VERSION")},
        }),
        "ping" => json!({}),
        "tools/list" => {
            json!({"tools": Vec::from_iter(shared.guard.table().callable().map(describe))})
        }
        "tools/call" if params["name"] == hook::TOOL => {
            json!(tool_result(hook::answer(shared, &params["arguments"]).await))
        }
        "tools/call" => json!(tool_result(call(shared, &params).await)),
        _ => {
            let error = json!({"code": -32601, "message": "Method not found"});
            return Json(json!({"jsonrpc": "2.0", "id": id, "error": error})).into_response();
        }
    };
    Json(json!({"jsonrpc": "2.0", "id": id, "result": result})).into_response()
}

fn describe(ToolSpec { name, description, schema }: &ToolSpec) -> Value {
    let schema: Value = serde_json::from_str(schema).unwrap_or_default();
    json!({"name": name, "description": description, "inputSchema": schema})
}

async fn call(shared: &Shared, params: &Value) -> ToolOutput {
    let Shared { guard, run, .. } = shared;
    let mut call = ToolCall {
        id: std::iter::repeat_with(fastrand::alphanumeric).take(12).collect(),
        name: params["name"].as_str().unwrap_or_default().into(),
        arguments: params.get("arguments").map_or("{}".into(), Value::to_string),
    };
    tools::mcp::refresh(guard).await;
    guard.table().coerce(&mut call);
    let output = match guard.rule(&call).await {
        Ruling::Settled(output) | Ruling::Reported(output, _) => output,
        Ruling::Permitted(_) => ToolOutput::error("That tool needs brood's own agent loop."),
    };
    if let Some(schema) =
        output_schema::for_submit(&run.spec).filter(|_| call.name == output_schema::SUBMIT)
    {
        shared.state.lock().submitted = output_schema::submitted(schema, &call.arguments).ok();
    }
    crate::runs::drivers::call_events::masked(run, output)
}
