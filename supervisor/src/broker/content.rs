//! What a server answered, as a tool's output. It is masked here, before any child sees it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use brood_child_host::common::images::{image, image_type};
use brood_protocol::{Content, ToolOutput};
use rmcp::model::{ContentBlock, ResourceContents, ServerResult};
use serde_json::Value;

use crate::base::secrets;

pub fn output(result: ServerResult) -> ToolOutput {
    let (mut content, is_error): (Vec<_>, _) = match result {
        ServerResult::CallToolResult(result) => {
            let mut content: Vec<_> = result.content.into_iter().map(block).collect();
            // The Python SDK repeats a list as one block for each item, which is not one JSON value.
            let items = result.structured_content.as_ref().and_then(|it| it["result"].as_array());
            if let Some(items) =
                items.filter(|items| items.len() > 1 && items.len() == content.len())
                && items.iter().zip(&content).all(|(item, part)| {
                    part.as_text().is_some_and(|text| {
                        item == text
                            || serde_json::from_str::<Value>(text).is_ok_and(|it| it == *item)
                    })
                })
            {
                content = vec![Content::Text(Value::from(items.clone()).to_string())];
            }
            // Servers are asked to repeat a structured result as text, and most do.
            let is_repeated = |value: &Value| {
                let mut texts = content.iter().filter_map(Content::as_text);
                let only =
                    value.as_object().filter(|it| it.len() == 1).and_then(|it| it.values().next());
                texts.any(|text| {
                    let parsed =
                        serde_json::from_str::<Value>(text).unwrap_or_else(|_| text.into());
                    parsed == *value || only.is_some_and(|only| *only == parsed || only == text)
                })
            };
            let structured = result.structured_content.filter(|it| !is_repeated(it));
            content.extend(structured.map(|it| Content::Text(it.to_string())));
            (content, result.is_error == Some(true))
        }
        ServerResult::ReadResourceResult(result) => {
            (result.contents.into_iter().map(resource).collect(), false)
        }
        other => {
            let json = serde_json::to_value(other).unwrap_or_default();
            (vec![Content::Text(json.to_string())], json["isError"] == true)
        }
    };
    for part in &mut content {
        if let Content::Text(text) = part {
            *text = secrets::mask(text).into_owned();
        }
    }
    ToolOutput { content, is_error }
}

fn block(block: ContentBlock) -> Content {
    match block {
        ContentBlock::Text(text) => Content::Text(text.text),
        ContentBlock::Image(image) => binary(&image.data, &image.mime_type),
        ContentBlock::Audio(audio) => binary(&audio.data, &audio.mime_type),
        ContentBlock::Resource(embedded) => resource(embedded.resource),
        other => Content::Text(serde_json::to_string(&other).unwrap_or_default()),
    }
}

fn resource(contents: ResourceContents) -> Content {
    match contents {
        ResourceContents::TextResourceContents { text, .. } => Content::Text(text),
        ResourceContents::BlobResourceContents { blob, mime_type, .. } => {
            binary(&blob, mime_type.as_deref().unwrap_or("binary data"))
        }
        other => Content::Text(serde_json::to_string(&other).unwrap_or_default()),
    }
}

/// The bytes say what it is, since an image that a provider refuses would end the run.
fn binary(data: &str, label: &str) -> Content {
    let bytes = BASE64_STANDARD.decode(data.replace(['\r', '\n'], "")).unwrap_or_default();
    let shown = match image_type(&bytes) {
        Some(media_type) => image(&bytes[..], media_type).ok().and_then(|mut it| it.content.pop()),
        None if label.starts_with("text/") => {
            Some(Content::Text(String::from_utf8_lossy(&bytes).into()))
        }
        None => None,
    };
    let omitted = || {
        format!("[{} bytes of {label} are left out, since models do not take them]", bytes.len())
    };
    shown.unwrap_or_else(|| Content::Text(omitted()))
}
