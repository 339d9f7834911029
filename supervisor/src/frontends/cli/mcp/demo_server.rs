//! A small MCP server on stdio, so that the demo needs nothing installed.

use std::sync::atomic::{AtomicU64, Ordering};

use brood_protocol::api::ErrorCode;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, JsonObject,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::frontends::cli::embedded::block_on;
use crate::frontends::cli::{CommandResult, Exit};

#[derive(Default)]
struct Counter(AtomicU64);

pub fn execute() -> CommandResult {
    block_on(async {
        let serving = Counter::default().serve((tokio::io::stdin(), tokio::io::stdout())).await;
        serving.map_err(|error| ErrorCode::McpFailed.with(error))?.waiting().await.ok();
        Ok(Exit::Success)
    })
}

impl ServerHandler for Counter {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let schema = JsonObject::from_iter([("type".into(), "object".into())]);
        Ok(ListToolsResult::with_all_items(vec![
            Tool::new("peek", "Reads the counter.", schema.clone())
                .annotate(ToolAnnotations::new().read_only(true)),
            Tool::new("increment", "Adds one to the counter.", schema),
        ]))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let step = u64::from(call.name == "increment");
        let (count, pid) = (self.0.fetch_add(step, Ordering::Relaxed) + step, std::process::id());
        let text = format!("The counter is at {count}, says the server with pid {pid}.");
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into())
    }
}
