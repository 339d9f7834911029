//! The tools that a session's owner carries out, and the calls that wait for it.

use std::collections::HashMap;
use std::sync::Arc;

use brood_protocol::ToolOutput;
use brood_protocol::api::{
    Error, ErrorCode, HOST_CALL_METHOD, HOST_CANCEL_METHOD, HostCall, HostCallId, HostCancel,
    RunId, ToolDefinition, rpc,
};
use jsonschema::Validator;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::{Session, SessionOwner};
use crate::base::json::schemas;
use crate::roles::BUILTIN_TOOLS;

const MAX_NAME_BYTES: usize = 64;

#[derive(Default)]
pub struct HostTools {
    registered: Mutex<Vec<Arc<HostTool>>>,
    waiting: Mutex<HashMap<HostCallId, oneshot::Sender<ToolOutput>>>,
}

pub struct HostTool {
    pub definition: ToolDefinition,
    validator: Validator,
    owner: SessionOwner,
    outbox: mpsc::Sender<Arc<str>>,
}

impl HostTools {
    pub fn register(
        &self,
        tools: Vec<ToolDefinition>,
        owner: &SessionOwner,
        outbox: &mpsc::Sender<Arc<str>>,
    ) -> Result<(), Error> {
        let mut registered: Vec<Arc<HostTool>> = Vec::new();
        for definition in tools {
            let name = definition.name.as_str();
            let invalid =
                |why: &str| ErrorCode::InvalidParams.with(format!("the tool {name:?} {why}"));
            let is_plain =
                name.chars().all(|it| it.is_ascii_alphanumeric() || matches!(it, '_' | '-'));
            if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
                return Err(invalid("needs a name of 1 to 64 letters, digits, `_` and `-`"));
            }
            if BUILTIN_TOOLS.contains(&name)
                || registered.iter().any(|it| it.definition.name == name)
            {
                return Err(invalid("has the name of another"));
            }
            if definition.input_schema["type"] != "object" {
                return Err(invalid("needs an inputSchema of `\"type\": \"object\"`"));
            }
            let validator = schemas::compile(&definition.input_schema)
                .map_err(|why| invalid(&format!("has a bad inputSchema: {why}")))?;
            registered.push(Arc::new(HostTool {
                definition,
                validator,
                owner: Arc::clone(owner),
                outbox: outbox.clone(),
            }));
        }
        *self.registered.lock() = registered;
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<Arc<HostTool>> {
        self.registered.lock().iter().find(|tool| tool.definition.name == name).cloned()
    }

    /// An answer that comes after its call was cancelled is dropped.
    pub fn answer(&self, call: &HostCallId, output: ToolOutput) {
        self.waiting.lock().remove(call).map(|waiter| waiter.send(output));
    }
}

impl HostTool {
    pub fn check(&self, arguments: &Value) -> Result<(), String> {
        schemas::check(&self.validator, arguments)
    }

    /// Dropping the future tells the host to stop.
    pub async fn call(&self, session: &Session, run: &RunId, arguments: Value) -> ToolOutput {
        let ((waiter, answered), call_id) = (oneshot::channel(), HostCallId::random());
        session.host_tools.waiting.lock().insert(call_id.clone(), waiter);
        let _cancel = CancelOnDrop { tool: self, session, call: call_id.clone() };
        let tool = self.definition.name.clone();
        let call = HostCall {
            session_id: session.id.clone(),
            call_id,
            run_id: run.clone(),
            tool,
            arguments,
        };
        let answer = self.owner.run_until_cancelled(async {
            self.outbox.send(notification(HOST_CALL_METHOD, &call)).await.ok()?;
            answered.await.ok()
        });
        answer.await.flatten().unwrap_or_else(|| {
            ToolOutput::error("The host went away, so this call's outcome is unknown.")
        })
    }
}

struct CancelOnDrop<'a> {
    tool: &'a HostTool,
    session: &'a Session,
    call: HostCallId,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if self.session.host_tools.waiting.lock().remove(&self.call).is_some() {
            let cancel =
                HostCancel { session_id: self.session.id.clone(), call_id: self.call.clone() };
            let (outbox, line) =
                (self.tool.outbox.clone(), notification(HOST_CANCEL_METHOD, &cancel));
            tokio::spawn(async move { outbox.send(line).await });
        }
    }
}

fn notification(method: &str, params: &impl Serialize) -> Arc<str> {
    rpc::notification(
        method,
        &serde_json::value::to_raw_value(params).expect("a notification serializes"),
    )
    .into()
}
