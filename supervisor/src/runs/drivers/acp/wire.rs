//! What an agent sends, in version 1 of the Agent Client Protocol, as far as brood reads it.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

pub const VERSION: u64 = 1;

/// A request, a notification or a response.
#[derive(Deserialize)]
pub struct Message {
    pub id: Option<Value>,
    pub method: Option<String>,
    #[serde(default)]
    pub params: Value,
    #[serde(default)]
    pub result: Value,
    pub error: Option<RpcError>,
}

#[derive(Deserialize)]
pub struct RpcError {
    pub message: String,
    pub data: Option<Value>,
}

#[derive(Deserialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case")]
pub enum Update {
    #[serde(rename_all = "camelCase")]
    AgentMessageChunk {
        content: Chunk,
        message_id: Option<String>,
    },
    AgentThoughtChunk {
        content: Chunk,
    },
    #[serde(alias = "tool_call_update")]
    ToolCall(Box<ToolUpdate>),
    #[serde(rename = "usage_update")]
    Usage {
        cost: Option<Cost>,
    },
    Notice {
        title: String,
        description: Option<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct Chunk {
    #[serde(default)]
    pub text: String,
}

/// Of the session so far.
#[derive(Deserialize)]
pub struct Cost {
    pub amount: f64,
    pub currency: String,
}

/// What is known of one tool call. An update has only the fields that have changed.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolUpdate {
    pub tool_call_id: String,
    pub name: Option<String>,
    pub title: Option<String>,
    pub kind: Option<String>,
    pub status: Option<String>,
    pub content: Option<Vec<Value>>,
    pub locations: Option<Vec<Location>>,
    pub raw_input: Option<Value>,
    pub raw_output: Option<Value>,
    #[serde(default, rename = "_meta")]
    pub meta: Value,
}

#[derive(Deserialize)]
pub struct Location {
    pub path: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionRequest {
    pub tool_call: ToolUpdate,
    pub options: Vec<PermissionOption>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionOption {
    pub option_id: String,
    pub kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptResponse {
    pub stop_reason: String,
    pub usage: Option<TokenCounts>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TokenCounts {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_read_tokens: Option<u64>,
    pub cached_write_tokens: Option<u64>,
}
