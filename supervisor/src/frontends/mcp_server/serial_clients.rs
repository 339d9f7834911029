//! Clients that make one call at a time, unless a tool is read-only.
//!
//! `agent` is not read-only, and does not say that it is. For such a client it returns once its run
//! has started, so the turn's next call can start another. The model then waits for them all with
//! `agent_result`, which is read-only.

use std::time::Duration;

use rmcp::RoleServer;
use rmcp::service::RequestContext;
use serde_json::Value;

const SERIAL_CLIENTS: [&str; 1] = ["claude-code"];

/// Long enough that a run which cannot start says so in the same call.
const WAIT_FOR_START: Duration = Duration::from_millis(100);

pub const NOTE: &str = "A call returns once its subagent has started. Start all that you need, then \
    call agent_result for each, in one turn. For a single subagent, `background: false` waits for it.";

pub fn is_behind(context: &RequestContext<RoleServer>) -> bool {
    context.client_info().is_some_and(|client| SERIAL_CLIENTS.contains(&&*client.name))
}

/// How long an `agent` call waits for its run, if not for as long as any call.
pub fn patience(context: &RequestContext<RoleServer>, arguments: &Value) -> Option<Duration> {
    (is_behind(context) && arguments["background"].is_null()).then_some(WAIT_FOR_START)
}
