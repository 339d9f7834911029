//! What must hold of brood's parsers for any input. Each of [`TARGETS`] is run by
//! `tests/fuzz/`, and panics if its input breaks a promise.

mod config;
mod json;
mod mcp;
mod render;
pub(crate) mod roles;
mod shell;
#[cfg(test)]
mod tests;

use std::fmt::Debug;

use brood_child_host::fuzz as child;
use brood_protocol::hosts::HostPattern;
use brood_protocol::link::{Codec, FromChild, ToChild, read_frame, write_frame};
use bytes::BytesMut;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::codec::Decoder;

use crate::base::files;
use crate::frontends::text;
use crate::models;
use crate::policy::instructions::{Applies, markdown};
use crate::resources::Workflow;
use crate::resources::other_tools::RuleFolder;

pub type Check = fn(&[u8]);

/// Each has a folder of that name in `tests/fuzz/seeds/`.
pub const TARGETS: &[(&str, Check)] = &[
    ("acp_updates", crate::runs::acp_updates),
    ("arguments", json::arguments),
    ("call", render::call),
    ("command_line", shell::command_line),
    ("config", config::config),
    ("denials", roles::denials),
    ("diff", render::diff),
    ("edit", child::edit),
    ("file_secrets", child::file_secrets),
    ("frames", models::fuzz::frames),
    ("git", child::git),
    ("host", host),
    ("html", child::html),
    ("instructions", instructions),
    ("json_patch", json::patch),
    ("link", link),
    ("markdown", render::markdown),
    ("output", child::output),
    ("pod_status", crate::cluster::fuzz::pod_status),
    ("reasoning", models::fuzz::reasoning),
    ("rename", config::rename),
    ("role", roles::role),
    ("role_edit", roles::role_edit),
    ("secrets", mcp::secrets),
    ("servers", mcp::servers),
    ("stream", models::fuzz::stream),
    ("terminal", terminal),
    ("tools", mcp::tools),
    ("wording", models::fuzz::wording),
    ("workflow", workflow),
];

/// The input as a file's text, cut at each line of `%%`.
fn parts<const N: usize>(data: &[u8]) -> Option<[String; N]> {
    let text = files::decode(data).ok()?;
    text.splitn(N, "\n%%\n").map(String::from).collect::<Vec<_>>().try_into().ok()
}

/// A host means the same when it is written out and read again, as a stored run's is.
fn host(data: &[u8]) {
    let Ok(host) = String::from_utf8_lossy(data).parse::<HostPattern>() else { return };
    assert_eq!(host.to_string().parse().ok().as_ref(), Some(&host));
    assert!(host.is_within(&host));
    assert!(host.is_wildcard() || host.destinations().all(|it| host.matches(&it)));
}

/// A script's `meta` has a name, or its fault is on a line of that script.
fn workflow(data: &[u8]) {
    let Some([source]) = parts(data) else { return };
    match Workflow::parse(None, &source) {
        Ok(workflow) => assert!(!workflow.meta.name.is_empty()),
        Err(fault) => assert!((1..=source.split('\n').count()).contains(&fault.line)),
    }
}

/// A whole frame is decoded or refused, alike by both readers, and what is decoded survives the link.
fn link(body: &[u8]) {
    fn check<T: Serialize + DeserializeOwned + PartialEq + Debug>(bytes: &[u8]) {
        let frame = read_frame::<T>(bytes).ok();
        let streamed = Codec::<T>::default().decode(&mut BytesMut::from(bytes)).ok();
        assert_eq!(streamed.as_ref().map(Option::as_ref), frame.as_ref().map(Some));
        let Some(frame) = frame else { return };
        let mut again = Vec::new();
        write_frame(&mut again, &frame).expect("it is encoded");
        assert_eq!(read_frame::<T>(&again[..]).ok(), Some(frame));
    }
    let bytes = [&(body.len() as u32).to_le_bytes(), body].concat();
    check::<FromChild>(&bytes);
    check::<ToChild>(&bytes);
}

/// Escaped text holds no control character, and a brief one keeps to its width.
fn terminal(data: &[u8]) {
    let (raw, width) = (String::from_utf8_lossy(data), 1 + data.len() % 40);
    let (line, brief) = (text::line(&raw), text::brief(&raw, width));
    assert!(!line.contains(char::is_control) && !brief.contains(char::is_control));
    assert!(!text::lines(&raw).replace(['\n', '\t'], "").contains(char::is_control));
    assert_eq!(text::line(&line), line);
    assert!(console::measure_text_width(&brief) <= width, "{brief:?} is wider than {width}");
}

/// A rules file keeps its text and has no empty pattern, and nothing in a code block is imported.
fn instructions(data: &[u8]) {
    let Some([text]) = parts(data) else { return };
    let folder = RuleFolder { suffix: "", paths_key: "paths", applies_by_default: true };
    let (applies, body) = markdown::rule(&text, folder);
    assert!(text.contains(body));
    assert!(!matches!(applies, Applies::To(it) if it.is_empty() || it.contains(&String::new())));
    assert!(markdown::imports(&text).iter().all(|it| !it.is_empty()));
    assert!(text.contains("~~~") || markdown::imports(&format!("~~~\n{text}")).is_empty());
}
