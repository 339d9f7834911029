//! The instructions that a run gets late: a subfolder's, and the rules for certain paths.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use brood_child_host::common::{PathPatterns, Reach};
use brood_protocol::ToolCall;
use brood_protocol::snapshot::Confinement;
use serde_json::Value;

use super::files::{InstructionFile, Reader};
use super::markdown::Applies;
use crate::policy::command_line;

#[derive(Default)]
pub struct Arrivals {
    /// The folders that have been read. It is empty until the first path is touched.
    visited: HashSet<PathBuf>,
    waiting: Vec<(PathPatterns, InstructionFile)>,
}

/// The paths that a built-in tool's call names. For a command, each word may be one.
pub fn named_paths(call: &ToolCall) -> Vec<String> {
    #[derive(serde::Deserialize)]
    struct Arguments {
        #[serde(default)]
        path: Value,
        command: Option<String>,
    }
    let Ok(Arguments { path, command }) = serde_json::from_str(&call.arguments) else {
        return Vec::new();
    };
    let words = command.iter().flat_map(|line| command_line::loose_words(line));
    words.chain(path.as_str()).map(String::from).collect()
}

impl Arrivals {
    /// The files that now apply, given the paths that calls have `named`.
    pub fn touch(
        &mut self,
        named: &[String],
        confinement: &Confinement,
        mut reader: Reader<'_>,
        project: &Path,
    ) -> Vec<InstructionFile> {
        let Confinement { cwd, workspace, .. } = confinement;
        let exists = |name: &&String| cwd.join(name).exists();
        let real = named
            .iter()
            .filter(exists)
            .filter_map(|it| Reach(confinement).resolve(it.as_ref()).ok());
        let paths: Vec<_> = real.filter(|it| it.starts_with(workspace)).collect();
        if self.visited.is_empty() && !paths.is_empty() {
            self.visited.extend(cwd.ancestors().map(Path::to_owned));
            reader.read_start(project);
            reader.files.retain(|it| it.applies != Applies::Always);
        }
        for path in &paths {
            let is_new = |it: &&Path| it.starts_with(workspace) && !self.visited.contains(*it);
            let folders: Vec<_> = path.ancestors().take_while(is_new).collect();
            // A dependency's instructions are for those who work on it.
            let folders = folders.into_iter().rev().take_while(|it| !it.ends_with("node_modules"));
            for folder in folders.filter(|it| it.is_dir()) {
                self.visited.insert(folder.into());
                reader.read_folder(folder);
            }
        }
        let mut due = Vec::new();
        for file in reader.files {
            match &file.applies {
                Applies::Always => due.push(file),
                Applies::To(patterns) => self.waiting.push((PathPatterns::exactly(patterns), file)),
                Applies::OnRequest | Applies::Never => {}
            }
        }
        let is_touched = |(patterns, file): &mut (PathPatterns, InstructionFile)| {
            paths.iter().any(|it| it.strip_prefix(&file.base).is_ok_and(|it| patterns.cover(it)))
        };
        due.extend(self.waiting.extract_if(.., is_touched).map(|(_, file)| file));
        due
    }
}
