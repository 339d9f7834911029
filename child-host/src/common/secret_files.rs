//! Finds the secrets in a run's files, so that no output gives them to its model.
//!
//! The top of the workspace is always known. The nearest directories are searched before a command,
//! which may load any `.env`, and the rest only when a call or its output names such a file.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use brood_protocol::link::{FileSecret, MAX_FILE_SECRETS};
use brood_protocol::snapshot::Confinement;

use crate::common::{read_settings, secrets};
use crate::os::files::Stamp;

/// A search goes through this many directories, the shallowest first.
const MAX_DIRECTORIES: usize = 5000;
/// Every run with a command pays for these.
const NEAREST_DIRECTORIES: usize = 500;
const SKIPPED: [&str; 6] = [".git", ".venv", "node_modules", "target", "vendor", "venv"];

/// A `.env` with one of these in its name is for show.
const SAMPLES: [&str; 4] = ["dist", "example", "sample", "template"];

#[derive(Default)]
pub struct SecretFiles {
    /// Each file as it was when it was last read, and each directory as it was last listed.
    stamps: HashMap<PathBuf, Option<Stamp>>,
    files: Vec<PathBuf>,
    searched: usize,
    unsearched: VecDeque<PathBuf>,
    pub found: Vec<FileSecret>,
}

impl SecretFiles {
    /// Looks again, given the `text` of a call or an output, and gives the secrets that are new.
    pub fn refresh(&mut self, confinement: &Confinement, text: &str) -> &[FileSecret] {
        let Confinement { workspace, cwd, git, attachments, .. } = confinement;
        if self.stamps.is_empty() {
            let common = git.as_ref().map_or(workspace.join(".git"), |git| git.common.clone());
            self.files.push(common.join("config"));
            self.files.extend(std::env::home_dir().map(|home| home.join(".gitconfig")));
            self.files.extend(attachments.iter().filter(|it| holds_secrets(it)).cloned());
        }
        for directory in [workspace, cwd] {
            if self.has_changed(directory) {
                self.list(directory);
            }
        }
        for path in named_files(text) {
            // A command may have changed its directory first.
            self.search(workspace, MAX_DIRECTORIES);
            if cwd.join(path).is_file() {
                self.add(cwd.join(path));
            }
        }
        let known = self.found.len();
        for file in self.files.clone() {
            if self.has_changed(&file) {
                self.read(&file);
            }
        }
        &self.found[known..]
    }

    pub fn search_nearest(&mut self, workspace: &Path) {
        self.search(workspace, NEAREST_DIRECTORIES);
    }

    fn has_changed(&mut self, path: &Path) -> bool {
        let now = path.metadata().ok().map(|it| Stamp::of(&it));
        self.stamps.insert(path.into(), now) != Some(now)
    }

    fn add(&mut self, file: PathBuf) {
        if !self.files.contains(&file) {
            self.files.push(file);
        }
    }

    /// Notes the directory's files of secrets, and gives the directories in it.
    fn list(&mut self, directory: &Path) -> Vec<PathBuf> {
        let mut below = Vec::new();
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|it| it.is_dir()) {
                let is_skipped = SKIPPED.iter().any(|it| entry.file_name() == *it);
                below.extend((!is_skipped).then(|| entry.path()));
            } else if holds_secrets(&entry.path()) {
                self.add(entry.path());
            }
        }
        below
    }

    fn search(&mut self, workspace: &Path, limit: usize) {
        if self.searched == 0 {
            self.unsearched.push_back(workspace.into());
        }
        while self.searched < limit
            && let Some(directory) = self.unsearched.pop_front()
        {
            self.searched += 1;
            let below = self.list(&directory);
            self.unsearched.extend(below);
        }
    }

    fn read(&mut self, file: &Path) {
        let text = read_settings(file).unwrap_or_default();
        let is_json = file.extension().is_some_and(|it| it == "json");
        let named = if is_json { secrets::in_json(&text) } else { secrets::in_settings(&text) };
        for secret in named.into_iter().chain(secrets::by_shape(&text)) {
            if self.found.len() < MAX_FILE_SECRETS && !self.found.contains(&secret) {
                self.found.push(secret);
            }
        }
    }
}

fn holds_secrets(path: &Path) -> bool {
    let name = path.file_name().and_then(|it| it.to_str()).unwrap_or_default();
    let is_dotenv =
        name.starts_with(".env") || name.ends_with(".env") || path.iter().any(|it| it == ".envs");
    (is_dotenv && !name.split(['.', '-', '_']).any(|part| SAMPLES.contains(&part)))
        || [".dev.vars", ".npmrc", ".pypirc", ".mcp.json", "mcp.json"].contains(&name)
        || path.extension().is_some_and(|it| it == "pem" || it == "key")
}

/// The words of `text` that may be paths or patterns of such files.
fn named_files(text: &str) -> impl Iterator<Item = &str> {
    let is_named =
        [".env", "rc", "mcp.json", ".vars", ".pem", ".key"].iter().any(|it| text.contains(it));
    let words = text.split(|it: char| it.is_whitespace() || "\"'`:=;|&<>()\\".contains(it));
    // `process.env` and `event.key` are code far more often than files.
    let in_code = |word: &str| {
        ["process.env", "meta.env"].iter().any(|it| word.ends_with(it))
            || (word.ends_with(".key") && !word.contains('/'))
    };
    words.take_while(move |_| is_named).filter(move |it| holds_secrets(it.as_ref()) && !in_code(it))
}
