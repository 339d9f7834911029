//! Whoever starts or resumes a run, and what that run owes to them.

use std::sync::Arc;

use brood_protocol::ToolCall;
use brood_protocol::api::{AGENT_TOOL, Error, ErrorCode, Run, RunState, Thinking, WORKFLOW_TOOL};
use serde_json::{Value, json};

use super::Plan;
use super::attachments::Attacher;
use crate::approvals::{ApprovalRequest, Case, Delegation, Review};
use crate::base::service::ask;
use crate::library::LibraryView;
use crate::policy::rules::{self, Tool};
use crate::policy::{Inherited, WorkflowSpec};
use crate::runs::RunHandle;
use crate::runs::life::actor::RunMessage;
use crate::runs::life::budget::Budget;
use crate::runs::life::children::{Adoption, Children};
use crate::runs::session::{Session, SessionMessage};

#[derive(Clone, Copy)]
pub enum Parent<'a> {
    Session(&'a Arc<Session>),
    /// The model of a session's host, by this call.
    Host(&'a Arc<Session>, &'a ToolCall),
    /// By this call of its `agent` tool, or by this step of its script.
    Run(&'a Arc<RunHandle>, &'a ToolCall),
}

impl<'a> Parent<'a> {
    pub fn session(self) -> &'a Arc<Session> {
        match self {
            Self::Session(session) | Self::Host(session, _) => session,
            Self::Run(run, _) => &run.session,
        }
    }

    pub fn run(self) -> Option<&'a Arc<RunHandle>> {
        match self {
            Self::Session(_) | Self::Host(..) => None,
            Self::Run(run, _) => Some(run),
        }
    }

    /// Whether `run` is this parent's to resume, steer and stop. A host's model comes back in new
    /// sessions, so it has the top-level runs of its directory that no other session is running.
    pub fn started(self, run: &Run) -> bool {
        match self {
            Self::Session(_) => true,
            Self::Host(session, _) => {
                let is_free = run.state == RunState::Ended && run.cwd == session.project().cwd;
                run.parent_run_id.is_none() && (run.session_id == session.id || is_free)
            }
            Self::Run(parent, _) => {
                let reused = parent.spec.workflow.iter().flat_map(|it| &it.reuses);
                reused.chain([&parent.id]).any(|id| run.parent_run_id.as_ref() == Some(id))
            }
        }
    }

    pub fn is_read_only(self) -> bool {
        self.session().options().read_only
            || self.run().is_some_and(|run| run.spec.snapshot.confinement.read_only)
    }

    /// What binds each of its children.
    pub fn inherited(self, view: &LibraryView) -> Inherited {
        Inherited {
            project: self.session().project().clone(),
            is_session_read_only: self.session().options().read_only,
            may_get_hosts: self.session().may_get_hosts(&view.config),
            parent: self.run().map(|run| Arc::clone(&run.spec)),
            depth: self.run().map_or(0, |run| run.record.read(|it| it.depth)),
        }
    }

    pub fn attacher(self) -> Attacher {
        match self {
            Self::Session(_) => Attacher::Person,
            Self::Host(..) | Self::Run(..) => Attacher::Model,
        }
    }

    pub fn call_id(self) -> Option<String> {
        match self {
            Self::Session(_) | Self::Host(..) => None,
            Self::Run(_, call) => Some(call.id.clone()),
        }
    }

    pub fn budget(self, view: &LibraryView) -> Arc<Budget> {
        self.run()
            .map_or_else(|| Budget::new(view.config.limits).into(), |run| Arc::clone(&run.budget))
    }

    /// What a person must allow before `child` starts, if anything. A session's `arguments` stand
    /// for a call of the `agent` tool.
    pub async fn request_for(
        self,
        child: &RunHandle,
        thinking: Option<Thinking>,
        arguments: impl FnOnce() -> Value,
    ) -> Result<Option<ApprovalRequest>, Error> {
        let workflow = child.spec.workflow.as_deref();
        let (tool, role) = match workflow {
            Some(workflow) => (WORKFLOW_TOOL, workflow.identity.clone()),
            None => (AGENT_TOOL, child.record.read(|it| it.role.clone())),
        };
        let session = self.session();
        let case = Case {
            project: &session.project().root,
            session: &session.id,
            modes: &child.view_at_start.config.approvals,
            rules: self.run().map_or(&[], |run| &run.spec.tool_rules),
            tool: Tool::named(tool),
            must_ask: matches!(self, Self::Run(run, call) if run.record.awaits_approval(&call.id)),
        };
        let request = || {
            let mut request = match self {
                Self::Session(_) => ApprovalRequest::about(tool, arguments()),
                Self::Host(_, call) => {
                    ApprovalRequest { call_id: None, ..ApprovalRequest::of(call, tool) }
                }
                Self::Run(_, call) => ApprovalRequest::of(call, tool),
            };
            // However it was named, a person is shown what would run.
            if let Some(WorkflowSpec { file, source, args, .. }) = workflow {
                request.arguments = json!({ "file": file, "script": source, "args": args });
            }
            ApprovalRequest {
                delegation: Some(Delegation { role: role.clone(), thinking }),
                ..request
            }
        };
        let subjects = || rules::exact(role.as_str());
        match session.services.approvals.review(case, subjects, request).await? {
            Review::Allowed(_) => Ok(None),
            Review::Denied(why) => Err(ErrorCode::Denied.with(why.trim_end_matches('.'))),
            Review::Ask(request) => Ok(Some(*request)),
        }
    }

    /// Has this parent's actor start the run.
    pub async fn adopt(self, plan: Plan) -> Result<Arc<RunHandle>, Error> {
        let child = Arc::clone(&plan.run);
        let plan = Box::new(plan);
        match &child.spec.workflow {
            Some(workflow) => child.budget.make_room(super::workflow::agents_allowed(workflow)),
            None => child.budget.enrol()?,
        }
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
