//! Other tools' deny rules, in the terms of a role's restrictions. They bind every run.

mod reader;

use std::path::{Path, PathBuf};

use brood_protocol::api::{Availability, Error, ErrorCode, Skipped};

pub use self::reader::Reader;
use super::{ToolRule, matches};
use crate::base::files::{self, Scan};
use crate::resources::other_tools::{DenialForm, Holds};
use crate::resources::{Folders, Found, Server};

/// A settings file with one of these words has rules in it, however broken the rest is.
const RULE_WORDS: [&str; 5] = ["deny", "denyRead", "denyWrite", "exclude", "excludeTools"];

#[derive(Clone, Default)]
pub struct Denials {
    pub disallowed_tools: Vec<String>,
    pub tool_rules: Vec<ToolRule>,
    /// Patterns of paths that a shell is kept from too.
    pub unreadable: Vec<String>,
    pub unwritable: Vec<String>,
    /// Patterns of the URLs and command lines of MCP servers that are off.
    server_addresses: Vec<String>,
    /// The files that they come from.
    pub files: Vec<PathBuf>,
    /// What may forbid something, and does not bind. Every run tells of it.
    pub not_understood: Vec<Skipped>,
    /// Files that have rules and cannot be parsed.
    broken: Vec<Skipped>,
    /// What those files say beside denying, such as exceptions.
    pub passed_over: Vec<Skipped>,
}

impl Denials {
    /// Call it first in a scan, so that it is the one to find that a file is unreadable.
    pub fn discover(scan: &mut Scan, folders: &Folders) -> Self {
        let (mut denials, skipped_before) = (Self::default(), scan.skipped.len());
        for file in folders.others(|it| matches!(it, Holds::Denials(..))) {
            let Holds::Denials(key, form) = file.row.holds else { continue };
            let value = match form {
                DenialForm::IgnoreFile => scan.read(&file.path).and_then(|text| {
                    let text = text.inspect_err(|error| scan.skip(&file.path, error)).ok()?;
                    Some(text.lines().collect())
                }),
                _ => file.setting(scan, key),
            };
            let Some(value) = value else { continue };
            let before = denials.count();
            let (folder, below) = (folders.root(), folders.below.as_deref());
            Reader { denials: &mut denials, file: &file.path, folder, below }
                .read(key, form, &value);
            if denials.count() > before && !denials.files.contains(&file.path) {
                denials.files.push(file.path);
            }
        }
        let unread = &scan.skipped[skipped_before..];
        denials.not_understood.extend_from_slice(unread);
        denials.broken.extend(unread.iter().filter(|it| has_rules(&it.path)).cloned());
        denials
    }

    /// A typo must not open what the user has closed, so no run starts until it is mended.
    pub fn check(&self) -> Result<(), Error> {
        let Some(Skipped { path, reason }) = self.broken.first() else { return Ok(()) };
        Err(ErrorCode::InvalidConfig.with(format!(
            "{} has deny rules that cannot be read: {reason}. Fix the file, or set \
             `obey_deny_rules = false` in the global config",
            path.display()
        )))
    }

    pub fn extend(&mut self, more: &Self) {
        self.disallowed_tools.extend_from_slice(&more.disallowed_tools);
        self.tool_rules.extend_from_slice(&more.tool_rules);
        self.unreadable.extend_from_slice(&more.unreadable);
        self.unwritable.extend_from_slice(&more.unwritable);
        self.server_addresses.extend_from_slice(&more.server_addresses);
        self.files.extend_from_slice(&more.files);
        self.not_understood.extend_from_slice(&more.not_understood);
        self.broken.extend_from_slice(&more.broken);
        self.passed_over.extend_from_slice(&more.passed_over);
    }

    /// None of them, with `reason` given for each file.
    pub fn switched_off(self, reason: &str) -> Self {
        let files = self.files.into_iter().map(|path| Skipped { path, reason: reason.into() });
        Self { passed_over: files.collect(), ..Self::default() }
    }

    /// Marks the servers that are denied as a whole.
    pub fn disable(&self, servers: &mut [Found<Server>]) {
        let any = |patterns: &[String], text: &str| patterns.iter().any(|it| matches(it, text));
        for found in servers {
            let Some(server) = found.usable() else { continue };
            if any(&self.disallowed_tools, &format!("mcp__{}", found.listing.name))
                || any(&self.server_addresses, &server.address())
            {
                found.refuse(Availability::Disabled, "another tool's settings deny it".into());
            }
        }
    }

    fn count(&self) -> usize {
        self.disallowed_tools.len()
            + self.server_addresses.len()
            + self.tool_rules.iter().map(|it| 1 + it.deny.len()).sum::<usize>()
    }
}

fn has_rules(file: &Path) -> bool {
    let text = files::read(file).unwrap_or_default();
    RULE_WORDS.iter().any(|word| text.contains(&format!("\"{word}\"")))
}
