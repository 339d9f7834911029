//! The one place that decides whether a tool call may happen, and who carries it out.

use std::collections::HashMap;
use std::sync::Arc;

use brood_protocol::{ToolOutput, ToolSpec};

use super::seat::Seat;
use super::waits::Wait;
use super::{RunHandle, agent_tool, role_search, snapshot};
use crate::admission::Slot;

/// The built-in tools that change nothing, and so need not be on disk before they run.
const LOOKING_TOOLS: [&str; 4] = ["read", "grep", "find", "ls"];

pub struct Guard {
    run: Arc<RunHandle>,
    seat: Arc<Seat>,
    specs: Vec<ToolSpec>,
    owners: HashMap<String, Owner>,
}

/// Who holds a tool's name. Authority follows from this, and never from the name itself.
enum Owner {
    Child { has_effects: bool },
    Agent,
    RoleSearch,
}

pub enum Ruling {
    Permitted(Permit),
    /// Refused, or carried out on this side.
    Settled(ToolOutput),
}

/// Held while the child carries a call out.
pub struct Permit {
    _slot: Arc<Slot>,
    _wait: Wait,
}

impl Guard {
    /// Of the tools that the child `declared`, only those in the run's own snapshot count.
    pub fn new(run: Arc<RunHandle>, seat: Arc<Seat>, declared: Vec<ToolSpec>) -> Self {
        let mut guard = Self { run, seat, specs: Vec::new(), owners: HashMap::new() };
        if guard.selects(agent_tool::NAME) && guard.run.charter.levels_below > 0 {
            let context_window = guard.run.model().facts.context_window.map(Into::into);
            let catalog = guard.run.view.roles.describe(context_window);
            guard.register(agent_tool::spec(&catalog.text), Owner::Agent);
            if catalog.omitted > 0 {
                guard.register(role_search::spec(), Owner::RoleSearch);
            }
        }
        for spec in declared {
            if guard.selects(&spec.name) && spec.name != agent_tool::NAME {
                let has_effects = !LOOKING_TOOLS.contains(&spec.name.as_str());
                guard.register(spec, Owner::Child { has_effects });
            }
        }
        guard
    }

    /// The tools that the model is told of.
    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    pub async fn rule(&self, tool: &str, arguments: &str) -> Ruling {
        self.try_rule(tool, arguments)
            .await
            .unwrap_or_else(|refusal| Ruling::Settled(ToolOutput::error(refusal)))
    }

    async fn try_rule(&self, tool: &str, arguments: &str) -> Result<Ruling, String> {
        match self.owners.get(tool).ok_or_else(|| self.refusal(tool))? {
            Owner::Child { has_effects } => {
                let _slot = self.seat.share().await;
                if *has_effects {
                    self.run.recorder.commit().await.map_err(|error| error.message)?;
                }
                Ok(Ruling::Permitted(Permit { _slot, _wait: self.run.waits.begin(tool) }))
            }
            Owner::RoleSearch => {
                role_search::call(&self.run.view.roles, arguments).map(Ruling::Settled)
            }
            Owner::Agent => {
                // A child is stored after this call is, and does nothing lasting before that.
                let child = agent_tool::start(&self.run, arguments).await?;
                self.seat.vacate();
                let _wait = self.run.waits.begin("a child");
                Ok(Ruling::Settled(agent_tool::report(child.ended().await)))
            }
        }
    }

    fn selects(&self, builtin: &str) -> bool {
        self.run.charter.snapshot.builtin_tools.iter().any(|name| name == builtin)
    }

    /// The first to register a name keeps it.
    fn register(&mut self, spec: ToolSpec, owner: Owner) {
        let is_disallowed =
            snapshot::any_matches(&self.run.charter.snapshot.disallowed_tools, &spec.name);
        if !is_disallowed && !self.owners.contains_key(&spec.name) {
            self.owners.insert(spec.name.clone(), owner);
            self.specs.push(spec);
        }
    }

    fn refusal(&self, tool: &str) -> String {
        let is_read_only = self.run.charter.snapshot.confinement.read_only;
        let why = match tool {
            agent_tool::NAME if self.selects(tool) => {
                " No depth of delegation remains, so do the work yourself."
            }
            "write" | "edit" if is_read_only => " This run is read-only.",
            _ => "",
        };
        let names: Vec<_> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
        let names = if names.is_empty() { "none".into() } else { names.join(", ") };
        format!("You have no tool named `{tool}`.{why} Your tools: {names}.")
    }
}
