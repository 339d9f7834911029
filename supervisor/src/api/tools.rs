//! `agent/*` and `host/*`.

use std::sync::Arc;

use brood_protocol::ToolOutput;
use brood_protocol::api::{
    AGENT_TOOL, AgentCall, AgentCalled, AgentTools, Done, Error, HostAnswer, HostRegister,
    ToolDefinition, ToolDefinitions, starts_run,
};

use super::{Caller, Serve};
use crate::policy::rules::{self, Tool};
use crate::runs::Parent;
use crate::runs::delegation::{self, HostSpan, Reply};
use crate::runs::workflow;

impl Serve for AgentTools {
    async fn serve(self, caller: &Arc<Caller>) -> Result<ToolDefinitions, Error> {
        let session = caller.session(&self.session_id)?;
        let view = session.library.current()?;
        let is_off = |identity: &str| rules::is_off(&view.config.approvals, Tool::named(identity));
        let specs =
            delegation::specs(&view.roles, self.context_window, session.options().read_only)
                .into_iter()
                .chain([workflow::spec(&view, session.project())]);
        let offered = specs.filter(|spec| {
            view.config.limits.max_depth > 0 && !is_off(AGENT_TOOL) && !is_off(&spec.name)
        });
        let tools = offered.map(|spec| ToolDefinition {
            input_schema: serde_json::from_str(&spec.schema).expect("brood's own schemas are JSON"),
            read_only: matches!(spec.name.as_str(), "agent_result" | "role_search"),
            name: spec.name,
            description: spec.description,
        });
        Ok(ToolDefinitions { tools: tools.collect() })
    }
}

impl Serve for AgentCall {
    async fn serve(self, caller: &Arc<Caller>) -> Result<AgentCalled, Error> {
        let session = caller.own_session(&self.session_id)?;
        let arguments =
            self.arguments.as_str().map_or_else(|| self.arguments.to_string(), Into::into);
        let call = delegation::host_call(self.name, arguments);
        let tool = Tool::named(&call.name);
        let reply = if rules::is_off(&session.library.current()?.config.approvals, tool) {
            Err(rules::refusal(&[], tool))
        } else {
            let span = HostSpan { traceparent: self.traceparent, tracestate: self.tracestate };
            delegation::call(Parent::Host(&session, &call), &call, span).await
        };
        let (output, run_id) = match reply {
            Err(refusal) => (Some(ToolOutput::error(refusal)), None),
            Ok(Reply::Now(output, run_id)) => (Some(output), run_id),
            Ok(Reply::Result(output, run_id)) => (Some(output), Some(run_id)),
            Ok(Reply::Later(awaited)) if starts_run(&call.name) => {
                (None, Some(awaited.child.id.clone()))
            }
            Ok(Reply::Later(awaited)) => {
                (Some(awaited.output().await), Some(awaited.child.id.clone()))
            }
        };
        if starts_run(&call.name)
            && let Some(id) = &run_id
            && let Some(started) = caller.services.live_run(id)
        {
            super::runs::once_stored(&started).await?;
        }
        Ok(AgentCalled { run_id, output })
    }
}

impl Serve for HostRegister {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        let session = caller.own_session(&self.session_id)?;
        session.host_tools.register(self.tools, &caller.owner, &caller.outbox).map(|()| Done {})
    }
}

impl Serve for HostAnswer {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        caller.session(&self.session_id)?.host_tools.answer(&self.call_id, self.output);
        Ok(Done {})
    }
}
