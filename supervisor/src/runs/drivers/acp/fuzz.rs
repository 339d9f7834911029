//! What must hold of any updates that an agent sends.

use serde_json::Value;

use super::calls::AgentCall;
use super::wire::Update;

/// However a call is built up, it has JSON for arguments, and an output only once it has begun.
pub fn acp_updates(data: &[u8]) {
    let mut call = AgentCall::default();
    for line in data.split(|&byte| byte == b'\n') {
        let Ok(Update::ToolCall(update)) = serde_json::from_slice(line) else { continue };
        call.update(*update);
        let stored = call.as_use().call;
        assert_eq!(stored.id, call.id());
        assert!(serde_json::from_str::<Value>(&stored.arguments).is_ok());
        assert!(call.has_begun() || call.output().is_none());
    }
}
