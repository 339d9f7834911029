//! The tools that a run has at one moment.

use std::cmp::Reverse;
use std::collections::HashMap;

use brood_protocol::{ToolCall, ToolSpec};

use super::ToolOwner;
use crate::base::json::coercion;

#[derive(Clone, Default)]
pub struct Table {
    /// What the model is told of.
    pub declared: Vec<ToolSpec>,
    /// What can be called as well, and is declared once `tool_search` has found it.
    pub deferred: Vec<ToolSpec>,
    owners: HashMap<String, ToolOwner>,
}

impl Table {
    /// The first to add a name keeps it.
    pub(super) fn add(&mut self, spec: ToolSpec, owner: ToolOwner, is_deferred: bool) {
        if !self.owners.contains_key(&spec.name) {
            self.owners.insert(spec.name.clone(), owner);
            if is_deferred { &mut self.deferred } else { &mut self.declared }.push(spec);
        }
    }

    /// Gives a name an owner, which will refuse it, and tells nobody of it.
    pub(super) fn withhold(&mut self, name: String, owner: ToolOwner) {
        self.owners.entry(name).or_insert(owner);
    }

    pub(super) fn remove(&mut self, is_meant: impl Fn(&ToolOwner) -> bool) {
        self.owners.retain(|_, owner| !is_meant(owner));
        self.declared.retain(|spec| self.owners.contains_key(&spec.name));
        self.deferred.retain(|spec| self.owners.contains_key(&spec.name));
    }

    pub(super) fn owner(&self, name: &str) -> Option<&ToolOwner> {
        self.owners.get(name)
    }

    pub fn callable(&self) -> impl Iterator<Item = &ToolSpec> {
        self.declared.iter().chain(&self.deferred)
    }

    /// Gives a call's arguments the types that its tool asks for. This comes before hooks, rules
    /// and approvals, so that they all see what the tool will get.
    pub fn coerce(&self, call: &mut ToolCall) {
        let spec = self.callable().find(|spec| spec.name == call.name);
        if let Some(coerced) = spec.and_then(|it| coercion::arguments(&it.schema, &call.arguments))
        {
            call.arguments = coerced;
        }
    }

    /// The tools that have any word of `query`, best first.
    pub fn search(&self, query: &str) -> Vec<&ToolSpec> {
        let query = query.trim().to_lowercase();
        let words: Vec<_> =
            query.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
        let score = |spec: &ToolSpec| {
            let (name, description) = (spec.name.to_lowercase(), spec.description.to_lowercase());
            let hits = |text: &str| words.iter().filter(|word| text.contains(**word)).count();
            (name.ends_with(&query), 2 * hits(&name) + hits(&description))
        };
        let mut scored: Vec<_> = self.callable().map(|spec| (score(spec), spec)).collect();
        scored.retain(|((_, hits), _)| *hits > 0 || words.is_empty());
        scored.sort_by_key(|(score, _)| Reverse(*score));
        scored.into_iter().map(|(_, spec)| spec).collect()
    }
}
