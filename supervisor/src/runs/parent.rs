//! Whoever starts or resumes a run, and what that run owes to them.

use std::sync::Arc;

use brood_protocol::ToolCall;
use brood_protocol::api::{Error, ErrorCode, Run, RunState, Thinking};
use serde_json::Value;

use super::actor::RunMessage;
use super::budget::Budget;
use super::plan::Plan;
use super::tools::AGENT;
use super::{Adoption, Children, RunHandle};
use crate::approvals::policy::{self, Tool};
use crate::approvals::{Approvals, Delegation, Request};
use crate::library::View;
use crate::roles::{Permission, ToolRule};
use crate::service::ask;
use crate::sessions::{Session, SessionMessage};

#[derive(Clone, Copy)]
pub enum Parent<'a> {
    Session(&'a Arc<Session>),
    /// The model of a session's host, by this call.
    Host(&'a Arc<Session>, &'a ToolCall),
    /// By this call of its `agent` tool.
    Run(&'a Arc<RunHandle>, &'a ToolCall),
}

impl<'a> Parent<'a> {
    pub(super) fn session(self) -> &'a Arc<Session> {
        match self {
            Self::Session(session) | Self::Host(session, _) => session,
            Self::Run(run, _) => &run.session,
        }
    }

    pub(super) fn run(self) -> Option<&'a Arc<RunHandle>> {
        match self {
            Self::Session(_) | Self::Host(..) => None,
            Self::Run(run, _) => Some(run),
        }
    }

    /// Whether `run` is this parent's to resume, steer and stop. A host's model comes back in new
    /// sessions, so it has the top-level runs of its directory that no other session is running.
    pub(super) fn started(self, run: &Run) -> bool {
        match self {
            Self::Session(_) => true,
            Self::Host(session, _) => {
                let is_free = run.state == RunState::Ended && run.cwd == session.project.cwd;
                run.parent_run_id.is_none() && (run.session_id == session.id || is_free)
            }
            Self::Run(parent, _) => run.parent_run_id.as_ref() == Some(&parent.id),
        }
    }

    pub(super) fn is_read_only(self) -> bool {
        self.run().map_or_else(
            || self.session().terms().read_only,
            |run| run.charter.snapshot.confinement.read_only,
        )
    }

    pub(super) fn call_id(self) -> Option<String> {
        match self {
            Self::Session(_) | Self::Host(..) => None,
            Self::Run(_, call) => Some(call.id.clone()),
        }
    }

    pub(super) fn budget(self, view: &View) -> Arc<Budget> {
        self.run()
            .map_or_else(|| Budget::new(view.config.limits).into(), |run| Arc::clone(&run.budget))
    }

    /// A child's depth, and how many levels it may start below itself, given its own limit.
    pub(super) fn depths(self, view: &View, own_limit: Option<u8>) -> Result<(u8, u8), Error> {
        let depth = self.run().map_or(0, |run| run.record.lock().depth) + 1;
        let by_parent =
            self.run().map_or(Some(u8::MAX), |run| run.charter.levels_below.checked_sub(1));
        let Some((by_config, by_parent)) =
            view.config.limits.max_depth.checked_sub(depth).zip(by_parent)
        else {
            let message = format!(
                "a run at depth {depth} is past max_depth; `[limits]` or --max-depth can raise it"
            );
            return Err(ErrorCode::DepthExceeded.with(message));
        };
        Ok((depth, by_config.min(by_parent).min(own_limit.unwrap_or(u8::MAX))))
    }

    /// The denials that bind each of its children.
    pub(super) fn inherited_rules(self) -> Vec<ToolRule> {
        match self.run() {
            Some(run) => policy::inherited(&run.charter.tool_rules).collect(),
            None => Vec::new(),
        }
    }

    /// What a person must allow before `child` starts, if anything. A session's `arguments` stand
    /// for a call of the `agent` tool.
    pub(super) async fn request_for(
        self,
        child: &RunHandle,
        thinking: Option<Thinking>,
        arguments: impl FnOnce() -> Value,
    ) -> Result<Option<Request>, Error> {
        let role = child.record.lock().role.clone();
        let tool = Tool::named(AGENT);
        let rules = self.run().map_or(&[][..], |run| &run.charter.tool_rules);
        let must_ask = matches!(self, Self::Run(run, call) if run.awaits_approval(&call.id));
        match policy::judge(&child.view.config.approvals, rules, tool, || Some(vec![role.clone()]))
        {
            Permission::Allow if !must_ask => return Ok(None),
            Permission::Deny => {
                return Err(
                    ErrorCode::Denied.with(policy::refusal(rules, tool).trim_end_matches('.'))
                );
            }
            Permission::Allow | Permission::Ask => {}
        }
        let mut request = match self {
            Self::Session(_) => Request::about(AGENT, arguments()),
            Self::Host(_, call) => Request { call_id: None, ..Request::of(call, AGENT) },
            Self::Run(_, call) => Request::of(call, AGENT),
        };
        request.delegation = Some(Delegation { role, thinking });
        Ok((must_ask || !Approvals::is_granted(child, &request).await?).then_some(request))
    }

    /// Has this parent's actor start the run.
    pub(super) async fn adopt(self, plan: Plan) -> Result<Arc<RunHandle>, Error> {
        let child = Arc::clone(&plan.run);
        let plan = Box::new(plan);
        child.budget.enrol()?;
        let adopted = match self {
            Self::Session(session) | Self::Host(session, _) => {
                ask(session.actor(), |reply| SessionMessage::Adopt(Adoption { plan, reply })).await
            }
            Self::Run(run, _) => {
                ask(run.actor(), |reply| RunMessage::Adopt(Adoption { plan, reply })).await
            }
        };
        adopted.ok_or_else(Children::refusal)?.map(|()| child)
    }
}
