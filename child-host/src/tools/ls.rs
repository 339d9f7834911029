//! `ls`: the entries of one directory.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use brood_protocol::ToolOutput;
use serde::Deserialize;

use super::layers::Layers;
use super::{Action, Builtin, Failure, Files, arguments};
use crate::os::files;

const MAX_ENTRIES: usize = 200_000;

pub static LS: Builtin = Builtin {
    name: "ls",
    description: "Lists a directory, dotfiles included. Subdirectories end in /.",
    schema: r#"{"type":"object","properties":{
        "path":{"type":"string"}
    }}"#,
    action: Action::Look(ls),
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    #[serde(default = "arguments::here")]
    path: String,
}

fn ls(Files { reach, .. }: Files<'_>, arguments: &str) -> Result<ToolOutput, Failure> {
    let Arguments { path } = arguments::parse(arguments)?;
    let entries = Layers::of(reach, &path).and_then(|layers| list(&layers));
    let mut entries = entries.map_err(Failure::cannot("list", &path))?;
    if entries.is_empty() {
        return Ok(ToolOutput::text("[The directory is empty.]"));
    }
    if entries.len() > MAX_ENTRIES {
        return Err(Failure::new(format!("{path} has over {MAX_ENTRIES} entries. Use `find`.")));
    }
    entries.sort_unstable();
    entries.dedup();
    let line = |(name, is_directory): &(Vec<u8>, bool)| {
        format!("{}{}\n", String::from_utf8_lossy(name), if *is_directory { "/" } else { "" })
    };
    Ok(ToolOutput::text(entries.iter().map(line).collect::<String>()))
}

fn list(layers: &Layers) -> io::Result<Vec<(Vec<u8>, bool)>> {
    let mut entries = Vec::new();
    for root in layers.roots() {
        for entry in files::list(root)?.take(MAX_ENTRIES + 1) {
            let (name, is_directory) = entry?;
            if layers.below.is_none() || !layers.hide(&root.join(OsStr::from_bytes(&name))) {
                entries.push((name, is_directory));
            }
        }
    }
    Ok(entries)
}
