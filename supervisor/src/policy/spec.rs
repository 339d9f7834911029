//! What is fixed for a run's life.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brood_child_host::common::PathPatterns;
use brood_protocol::api::{Error, ErrorCode, Isolation, Run, RunId, RunSpawn, Thinking};
use brood_protocol::hosts::NetworkSetting;
use brood_protocol::snapshot::{Confinement, Snapshot};
use serde_json::{Map, Value};

use super::runners::RunnerSpec;
use super::{Inherited, confinement, hosts, instructions, rules, snapshot};
use crate::base::places::Places;
use crate::library::LibraryView;
use crate::roles::{PromptMode, Role, ToolRule, is_writing_tool};

/// The snapshot, and what only the supervisor needs. It is stored with the run.
#[derive(Debug, Clone)]
pub struct RunSpec {
    pub snapshot: Snapshot,
    /// How much of the system prompt it shares with like runs, if not all.
    pub shared_prompt_bytes: Option<usize>,
    /// How many levels of runs it may start below itself.
    pub levels_below: u8,
    /// Its workspace is a worktree that brood makes for it.
    pub has_worktree: bool,

    // What its role said.
    pub max_turns: Option<u32>,
    pub timeout: Option<Duration>,
    pub restart: u8,
    pub network: Option<NetworkSetting>,
    /// With the denials of its ancestors.
    pub tool_rules: Vec<ToolRule>,
    pub host_tools: Vec<String>,

    // What its caller said.
    pub metadata: Option<Map<String, Value>>,
    pub output_schema: Option<Value>,
    /// It has given its output before this resume, and may now answer in plain words.
    pub is_follow_up: bool,
    /// Set if a script drives it.
    pub workflow: Option<Arc<WorkflowSpec>>,
    /// Set if another vendor's agent drives it.
    pub runner: Option<RunnerSpec>,
    /// Where it gets a Pod. A workflow gets none, and only passes this on to its agents.
    pub cluster: Option<String>,
}

/// A workflow's script, and what its caller said.
#[derive(Debug, Clone, Default)]
pub struct WorkflowSpec {
    /// What `[approvals]` and a standing grant know it by.
    pub identity: String,
    pub file: String,
    pub source: String,
    pub args: Option<Value>,
    pub is_batch: bool,
    /// For each agent that names no role.
    pub role: Option<String>,
    /// For each agent whose role names none.
    pub runner: Option<String>,
    /// A person's pick for every agent.
    pub thinking: Option<Thinking>,
    pub max_running: Option<u32>,
    pub budget: Option<u64>,
    /// The workflow that it reuses, the one which that reused, and so on.
    pub reuses: Vec<RunId>,
}

/// What a new run is asked to be.
pub struct NewRun<'a> {
    pub id: &'a RunId,
    pub role: &'a Role,
    pub order: &'a RunSpawn,
    /// With their symlinks resolved.
    pub attachments: &'a [PathBuf],
    pub workflow: Option<Arc<WorkflowSpec>>,
}

impl RunSpec {
    /// It reads the disk, for the project's instructions and for what must be hidden.
    pub fn new(
        NewRun { id, role, order, attachments, workflow }: NewRun<'_>,
        inherited: &Inherited,
        view: &LibraryView,
        places: &Places,
    ) -> Result<Self, Error> {
        let levels_below = inherited.levels_below(&view.config.limits, role.max_depth)?;
        let anchor = |rule| rules::anchored(rule, &inherited.project.root, places.home.as_deref());
        let mut tool_rules: Vec<_> =
            role.tool_rules.iter().map(anchor).chain(inherited.denials()).collect();

        let mut confinement =
            confinement::confine(places, &view.config.sandbox, inherited, role, id)?;
        confinement.attachments.extend_from_slice(attachments);
        close_paths(&mut tool_rules, role.tool_rules.len(), &mut confinement);
        add_deny_rules(&mut tool_rules, &mut confinement, inherited, view, places)?;
        // A run that can change nothing needs a checkout of its own only to see another commit.
        let is_isolated =
            role.isolation.max(order.isolation.unwrap_or_default()) == Isolation::Worktree;
        let cluster = inherited.cluster(order, role).cloned();
        cluster.as_deref().map(|name| view.config.cluster(name)).transpose()?;
        let has_pod = cluster.is_some() && workflow.is_none();
        if has_pod {
            confinement::open_in_pod(&mut confinement, places, &view.config.sandbox);
        }
        let worktree = (is_isolated && !confinement.read_only || order.base.is_some() || has_pod)
            .then(|| confinement::worktree::plan(&confinement, places, id, has_pod))
            .transpose()?;
        let own_branch = worktree.as_ref().map(|it| it.branch.clone());
        let mut snapshot = snapshot::freeze(role, view, inherited, places, confinement, worktree);
        let mut shared_prompt_bytes = None;
        if role.prompt_mode == PromptMode::Append {
            shared_prompt_bytes = Some(snapshot.system_prompt.len());
            let situation = instructions::situation(&snapshot, own_branch.as_deref(), has_pod);
            snapshot.system_prompt += &situation;
        }
        Ok(Self {
            has_worktree: own_branch.is_some(),
            snapshot,
            shared_prompt_bytes,
            is_follow_up: false,
            // A workflow takes no level.
            levels_below: levels_below + u8::from(workflow.is_some()),
            workflow,
            runner: None,
            cluster,
            max_turns: role.max_turns,
            timeout: role.timeout,
            restart: role.restart,
            network: role.network.clone(),
            tool_rules,
            host_tools: role.host_tools.clone(),
            metadata: order.metadata.clone(),
            output_schema: order.output_schema.clone(),
        })
    }

    /// The cluster that has its process, if one does.
    pub fn pod_cluster(&self) -> Option<&str> {
        self.cluster.as_deref().filter(|_| self.workflow.is_none())
    }

    /// The files that a rule keeps the run from reading, by name.
    pub fn denied_files(&self) -> PathPatterns {
        let by_rule = self.tool_rules.iter().filter(|it| it.tool == "read").flat_map(|it| &it.deny);
        let patterns = by_rule.chain(&self.snapshot.confinement.unreadable);
        PathPatterns::widely(&Vec::from_iter(patterns.cloned()))
    }

    /// For a resume: what `run` was given stays frozen, and present restrictions can only take from it.
    pub fn tighten(
        &mut self,
        run: &Run,
        inherited: &Inherited,
        view: &LibraryView,
        places: &Places,
    ) -> Result<(), Error> {
        let has_pod = self.pod_cluster().is_some();
        let snapshot = &mut self.snapshot;
        if !self.has_worktree && !snapshot.confinement.cwd.is_dir() {
            let message = format!(
                "{} is gone; if it was a worktree, resume the run that had it",
                snapshot.confinement.cwd.display()
            );
            return Err(ErrorCode::InvalidParams.with(message));
        }
        let limits = &view.config.limits;
        let by_config = limits.max_depth.saturating_sub(run.depth);
        let by_parent = inherited.levels_below(limits, None)? + u8::from(self.workflow.is_some());
        self.levels_below = self.levels_below.min(by_parent).min(by_config);

        let as_role = Role {
            read_only: snapshot.confinement.read_only,
            network: self.network.clone(),
            ..Role::default()
        };
        let mut present =
            confinement::confine(places, &view.config.sandbox, inherited, &as_role, &run.run_id)?;
        if has_pod {
            confinement::open_in_pod(&mut present, places, &view.config.sandbox);
        }
        let told = instructions::network(&snapshot.confinement);
        hosts::resume(&mut snapshot.confinement, &present, view.config.sandbox.widens_resumed);
        confinement::tighten(&mut snapshot.confinement, present);
        if let Some(shared) = &mut self.shared_prompt_bytes {
            instructions::update_network(snapshot, &told, shared);
        }
        if snapshot.confinement.read_only {
            snapshot.builtin_tools.retain(|tool| !is_writing_tool(tool));
        }
        self.tool_rules.extend(inherited.denials());
        add_deny_rules(&mut self.tool_rules, &mut snapshot.confinement, inherited, view, places)?;
        add_new(&mut snapshot.disallowed_tools, view.denials.disallowed_tools.iter().cloned());
        add_new(&mut snapshot.tool_policy.deny, view.denials.disallowed_tools.iter().cloned());
        snapshot.disallowed_tools.extend_from_slice(inherited.disallowed_tools());
        snapshot.tool_policy.deny.extend_from_slice(inherited.disallowed_tools());
        Ok(())
    }
}

/// Keeps the shell from the paths that a role denies by name. Its rules are the first `own` ones.
fn close_paths(tool_rules: &mut Vec<ToolRule>, own: usize, confinement: &mut Confinement) {
    let denied = |tool: &str| {
        let rules = tool_rules[..own].iter().filter(|rule| rule.tool == tool);
        Vec::from_iter(rules.flat_map(|rule| rule.deny.clone()))
    };
    let (unreadable, unwritable) = (denied("read"), denied("edit"));
    add_new(&mut confinement.unreadable, unreadable.iter().cloned());
    add_new(&mut confinement.unwritable, unwritable.into_iter());
    // Whether an edit matches tells what the file holds.
    if !unreadable.is_empty() {
        tool_rules.push(ToolRule { tool: "edit".into(), deny: unreadable, ..ToolRule::default() });
    }
}

/// Adds other tools' deny rules to a run's own, and has its confinement say what they all close.
fn add_deny_rules(
    tool_rules: &mut Vec<ToolRule>,
    confinement: &mut Confinement,
    inherited: &Inherited,
    LibraryView { denials, .. }: &LibraryView,
    places: &Places,
) -> Result<(), Error> {
    denials.check()?;
    let (root, home) = (&inherited.project.root, places.home.as_deref());
    add_new(tool_rules, denials.tool_rules.iter().map(|it| rules::anchored(it, root, home)));
    confinement.unsearched = rules::unsearched(tool_rules);
    let anchor = |pattern: &String| rules::anchored_path(pattern, root, home);
    add_new(&mut confinement.unreadable, denials.unreadable.iter().map(anchor));
    add_new(&mut confinement.unwritable, denials.unwritable.iter().map(anchor));
    if let Some(above) = inherited.confinement() {
        add_new(&mut confinement.unreadable, above.unreadable.iter().cloned());
        add_new(&mut confinement.unwritable, above.unwritable.iter().cloned());
    }
    Ok(())
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, more: impl Iterator<Item = T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
