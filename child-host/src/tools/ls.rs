//! `ls`: the entries of one directory.

use std::io;

use brood_protocol::ToolOutput;
use serde::Deserialize;

use super::{Action, Builtin, Failure, Files, arguments, walk};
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
    let list = || files::list(&walk::readable(reach, &path)?)?.take(MAX_ENTRIES + 1).collect();
    let entries: io::Result<Vec<_>> = list();
    let mut entries = entries.map_err(Failure::cannot("list", &path))?;
    if entries.is_empty() {
        return Ok(ToolOutput::text("[The directory is empty.]"));
    }
    if entries.len() > MAX_ENTRIES {
        return Err(Failure::new(format!("{path} has over {MAX_ENTRIES} entries. Use `find`.")));
    }
    entries.sort_unstable();
    let line = |(name, is_directory): &(Vec<u8>, bool)| {
        format!("{}{}\n", String::from_utf8_lossy(name), if *is_directory { "/" } else { "" })
    };
    Ok(ToolOutput::text(entries.iter().map(line).collect::<String>()))
}
