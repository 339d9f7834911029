//! What brood's two MCP servers share.

use brood_protocol::{Content, ToolOutput};
use rmcp::model::{CallToolResult, ContentBlock};

pub fn tool_result(ToolOutput { content, is_error }: ToolOutput) -> CallToolResult {
    let blocks = content.into_iter().map(|part| match part {
        Content::Text(text) => ContentBlock::text(text),
        Content::Image { media_type, data } => ContentBlock::image(data, media_type),
    });
    if is_error {
        CallToolResult::error(blocks.collect())
    } else {
        CallToolResult::success(blocks.collect())
    }
}
