//! The JSON-RPC 2.0 envelope.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Error, ErrorCode};

/// Any message as it is read: a request, a notification or a response.
#[derive(Debug, Deserialize)]
pub struct Incoming {
    /// Absent in a notification, which differs from null.
    #[serde(default, deserialize_with = "present")]
    pub id: Option<Value>,
    pub method: Option<String>,
    pub params: Option<Box<RawValue>>,
    pub result: Option<Box<RawValue>>,
    pub error: Option<Fault>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// JSON-RPC's error object.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fault {
    code: i32,
    message: String,
    data: FaultData,
}

#[derive(Debug, Serialize, Deserialize)]
struct FaultData {
    code: ErrorCode,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
}

impl From<Error> for Fault {
    fn from(Error { code, message, field }: Error) -> Self {
        let number = match code {
            ErrorCode::ParseError => -32700,
            ErrorCode::InvalidRequest | ErrorCode::LineTooLong => -32600,
            ErrorCode::UnknownMethod => -32601,
            ErrorCode::InvalidParams => -32602,
            ErrorCode::Internal => -32603,
            _ => -32000,
        };
        Self { code: number, message, data: FaultData { code, field } }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self { code: fault.data.code, message: fault.message, field: fault.data.field }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outgoing<'a, T> {
    Request { id: u64, method: &'a str, params: T },
    Notification { method: &'a str, params: T },
    Success { id: &'a Value, result: T },
    Failure { id: &'a Value, error: Fault },
}

impl<T: Serialize> Outgoing<'_, T> {
    fn into_line(self) -> serde_json::Result<String> {
        #[derive(Serialize)]
        struct Versioned<M> {
            jsonrpc: &'static str,
            #[serde(flatten)]
            message: M,
        }
        serde_json::to_string(&Versioned { jsonrpc: "2.0", message: self }).map(|json| json + "\n")
    }
}

/// Fails for params that JSON cannot hold, such as a path that is not UTF-8.
pub fn request(id: u64, method: &str, params: impl Serialize) -> serde_json::Result<String> {
    Outgoing::Request { id, method, params }.into_line()
}

/// A notification whose params are JSON already, as stored events are.
pub fn notification(method: &str, params: &RawValue) -> String {
    Outgoing::Notification { method, params }.into_line().expect("raw JSON serializes")
}

pub fn success(id: &Value, result: impl Serialize) -> String {
    let line = Outgoing::Success { id, result }.into_line();
    line.unwrap_or_else(|error| failure(id, ErrorCode::Internal.with(error)))
}

pub fn failure(id: &Value, error: Error) -> String {
    let failure: Outgoing<'_, ()> = Outgoing::Failure { id, error: error.into() };
    failure.into_line().expect("an error serializes")
}
