//! Tools that the session's host carries out.

use brood_protocol::{ToolCall, ToolOutput, ToolSpec};
use serde_json::{Map, Value};

use super::{Denial, Guard, ToolOwner, consent, parse};
use crate::policy::rules::Tool;
use crate::runs::session::HostTool;

pub fn register(guard: &mut Guard) {
    let run = guard.run.clone();
    let is_read_only = guard.run.spec.snapshot.confinement.read_only;
    for tool in run.spec.host_tools.iter().filter_map(|name| run.session.host_tools.get(name)) {
        let definition = tool.definition.clone();
        if (definition.read_only || !is_read_only) && guard.is_offered(&identity(&tool)) {
            let schema = definition.input_schema.to_string();
            guard.register(
                ToolSpec { name: definition.name, description: definition.description, schema },
                ToolOwner::Host(tool),
            );
        }
    }
}

pub async fn call(guard: &Guard, call: &ToolCall, tool: &HostTool) -> Result<ToolOutput, Denial> {
    let session = &guard.run.session;
    // As it is registered now, since a host that reconnected has registered it again.
    let current = session.host_tools.get(&tool.definition.name);
    let tool = current.filter(|it| it.definition.read_only || !tool.definition.read_only);
    let tool = tool.ok_or("The host no longer has this tool.")?;
    let arguments = Value::Object(parse::<Map<String, Value>>(&call.arguments)?);
    tool.check(&arguments).map_err(|problem| format!("Bad arguments: {problem}."))?;
    consent::for_call(&guard.run, call, Tool::named(&identity(&tool)), || None).await?;
    let _permit = guard.permit(call, !tool.definition.read_only).await?;
    Ok(tool.call(session, &guard.run.id, arguments).await)
}

fn identity(tool: &HostTool) -> String {
    format!("host:{}", tool.definition.name)
}
