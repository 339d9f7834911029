//! What a search passed over, so that finding nothing is never taken for there being nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

/// The most paths that are named for one reason.
const MAX_NAMED: usize = 5;

/// Why a path was not searched.
pub enum Skip {
    By(Rule),
    Failed(io::Error),
}

impl From<io::Error> for Skip {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Ignored,
    /// A symlink, or a borrowed directory.
    Link,
    Restricted,
    Binary,
    Glob,
}

impl Rule {
    fn label(self) -> &'static str {
        match self {
            Self::Ignored => "Ignored, unless you set `include_ignored`",
            Self::Link => "Links, unless you give one as `path`",
            Self::Restricted => "Not open to this run's searches",
            Self::Binary => "Not text",
            Self::Glob => "Left out by the glob",
        }
    }
}

/// It keeps the first in sorted order, so that a result does not depend on which thread was quicker.
#[derive(Default)]
pub struct Skipped {
    /// How many paths each rule passed over, and the first of them.
    by_rule: BTreeMap<Rule, (usize, BTreeSet<String>)>,
    failure: Option<String>,
}

impl Skipped {
    pub fn add(&mut self, path: String, skip: Skip) {
        match skip {
            Skip::Failed(error) => self.add_failure(format!("{path}: {error}")),
            Skip::By(rule) => {
                let (count, named) = self.by_rule.entry(rule).or_default();
                *count += 1;
                named.insert(path);
                if named.len() > MAX_NAMED {
                    named.pop_last();
                }
            }
        }
    }

    pub fn add_failure(&mut self, reason: String) {
        self.failure = self.failure.take().into_iter().chain([reason]).min();
    }

    /// The note for a search that found something.
    pub fn failure_note(&self) -> Option<String> {
        self.failure.as_ref().map(|it| format!("[Not everything could be searched, such as {it}]"))
    }

    /// The whole answer of a search that found nothing.
    pub fn explain_nothing(&self) -> Vec<String> {
        if self.by_rule.is_empty() && self.failure.is_none() {
            return vec!["[No matches.]".into()];
        }
        let mut lines = vec!["[Nothing was found, but some paths were skipped.]".to_owned()];
        for (rule, (count, named)) in &self.by_rule {
            let more = match count - named.len() {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            let named: Vec<_> = named.iter().map(String::as_str).collect();
            lines.push(format!("[{}: {}{more}]", rule.label(), named.join(", ")));
        }
        lines.extend(self.failure_note());
        lines
    }
}
