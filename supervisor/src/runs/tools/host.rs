//! Tools that the session's host carries out.

use brood_protocol::{ToolCall, ToolOutput, ToolSpec};
use serde_json::{Map, Value};

use super::{Guard, Owner, Refusal, parse};
use crate::approvals::policy::Tool;
use crate::sessions::HostTool;

impl Guard {
    pub(super) fn register_host_tools(&mut self) {
        let run = self.run.clone();
        let is_read_only = self.run.charter.snapshot.confinement.read_only;
        for tool in
            run.charter.host_tools.iter().filter_map(|name| run.session.host_tools.get(name))
        {
            let definition = tool.definition.clone();
            if (definition.read_only || !is_read_only) && self.is_offered(&identity(&tool)) {
                let schema = definition.input_schema.to_string();
                self.register(
                    ToolSpec { name: definition.name, description: definition.description, schema },
                    Owner::Host(tool),
                );
            }
        }
    }

    pub(super) async fn call_host(
        &self,
        call: &ToolCall,
        tool: &HostTool,
    ) -> Result<ToolOutput, Refusal> {
        let session = &self.run.session;
        // As it is registered now, since a host that reconnected has registered it again.
        let current = session.host_tools.get(&tool.definition.name);
        let tool = current.filter(|it| it.definition.read_only || !tool.definition.read_only);
        let tool = tool.ok_or("The host no longer has this tool.")?;
        let arguments = Value::Object(parse::<Map<String, Value>>(&call.arguments)?);
        tool.check(&arguments).map_err(|problem| format!("Bad arguments: {problem}."))?;
        self.consent(call, Tool::named(&identity(&tool)), || None).await?;
        let _permit = self.permit(call, !tool.definition.read_only).await?;
        Ok(tool.call(session, &self.run.id, arguments).await)
    }
}

fn identity(tool: &HostTool) -> String {
    format!("host:{}", tool.definition.name)
}
