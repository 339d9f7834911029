//! What binds a run from above: its session, and its parent if it has one.

use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, RunSpawn, Thinking};
use brood_protocol::snapshot::Confinement;

use super::{RunSpec, rules};
use crate::base::places::Project;
use crate::config::Limits;
use crate::roles::{Role, ToolRule};

/// What a session was opened with, and keeps when it is opened again.
#[derive(Debug, Clone, Default)]
pub struct SessionOptions {
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub read_only: bool,
    pub detached: bool,
}

impl SessionOptions {
    /// These options, with `earlier` ones where they are silent. Read-only is for good.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            model: self.model.or(earlier.model),
            thinking: self.thinking.or(earlier.thinking),
            read_only: self.read_only || earlier.read_only,
            detached: self.detached || earlier.detached,
        }
    }
}

#[derive(Clone)]
pub struct Inherited {
    pub project: Project,
    pub is_session_read_only: bool,
    /// A person can be asked for a network host, or has approved one.
    pub may_get_hosts: bool,
    pub parent: Option<Arc<RunSpec>>,
    /// The parent's, or 0 for a session.
    pub depth: u8,
}

impl Inherited {
    pub fn confinement(&self) -> Option<&Confinement> {
        self.parent.as_ref().map(|parent| &parent.snapshot.confinement)
    }

    /// The cluster of a new run: its order's, else its role's, else its parent's.
    pub fn cluster<'a>(&'a self, order: &'a RunSpawn, role: &'a Role) -> Option<&'a String> {
        let above = self.parent.as_ref().and_then(|it| it.cluster.as_ref());
        order.cluster.as_ref().or(role.cluster.as_ref()).or(above)
    }

    pub fn is_read_only(&self) -> bool {
        self.is_session_read_only || self.confinement().is_some_and(|it| it.read_only)
    }

    pub fn disallowed_tools(&self) -> &[String] {
        self.parent.as_ref().map_or(&[], |parent| &parent.snapshot.disallowed_tools)
    }

    /// What the parent's rules deny by name.
    pub fn denials(&self) -> impl Iterator<Item = ToolRule> {
        self.parent.iter().flat_map(|parent| rules::inherited(&parent.tool_rules))
    }

    /// How many levels a child may start below itself, given its own limit. It fails if there is no
    /// depth left for the child.
    pub fn levels_below(&self, limits: &Limits, own_limit: Option<u8>) -> Result<u8, Error> {
        let depth = self.depth + 1;
        let by_parent =
            self.parent.as_ref().map_or(Some(u8::MAX), |it| it.levels_below.checked_sub(1));
        let Some((by_config, by_parent)) = limits.max_depth.checked_sub(depth).zip(by_parent)
        else {
            let message = format!(
                "a run at depth {depth} is past max_depth; `[limits]` or --max-depth can raise it"
            );
            return Err(ErrorCode::DepthExceeded.with(message));
        };
        Ok(by_config.min(by_parent).min(own_limit.unwrap_or(u8::MAX)))
    }
}
