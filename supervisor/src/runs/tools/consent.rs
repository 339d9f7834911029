//! Gets consent for a call, asking a person where the approvals or the role's rules say so.

use std::sync::Arc;

use brood_protocol::ToolCall;
use brood_protocol::api::WaitReason;

use super::{Denial, overwrite};
use crate::approvals::{Answer, ApprovalRequest, Case, Consent, Review};
use crate::policy::rules::{self, Subjects, Tool};
use crate::roles::Permission;
use crate::runs::RunHandle;
use crate::runs::life::approval;

pub async fn for_call(
    run: &Arc<RunHandle>,
    call: &ToolCall,
    tool: Tool<'_>,
    subjects: impl FnOnce() -> Subjects,
) -> Result<Consent, Denial> {
    let request = || ApprovalRequest::of(call, tool.identity);
    seek(run, Some(call), tool, subjects, request).await
}

/// With no `call`, it is for the start of a server.
pub async fn seek(
    run: &Arc<RunHandle>,
    call: Option<&ToolCall>,
    tool: Tool<'_>,
    subjects: impl FnOnce() -> Subjects,
    request: impl FnOnce() -> ApprovalRequest,
) -> Result<Consent, Denial> {
    // The modes of this moment, so that a host can tighten a run that has begun.
    let view = run.session.library.current().map_err(|error| error.message)?;
    let case = Case {
        project: &run.session.project().root,
        session: &run.session.id,
        modes: &view.config.approvals,
        rules: &run.spec.tool_rules,
        tool,
        must_ask: call.is_some_and(|call| run.record.awaits_approval(&call.id)),
    };
    let review = run.services().approvals.review(case, subjects, request).await;
    let mut request = match review.map_err(|error| error.message)? {
        Review::Allowed(consent) => return Ok(consent),
        Review::Denied(why) => return Err(why),
        Review::Ask(request) => *request,
    };
    if tool.identity == "write" {
        request.overwrite = overwrite::diff(run, &request.arguments).await;
    }
    let tool = Some(call.map_or(tool.identity, |call| &call.name).to_owned());
    match approval::ask(run, request, WaitReason::Approval { tool }).await {
        Answer::Allowed(consent, _) => Ok(consent),
        Answer::Denied(why) | Answer::Said(why) => Err(format!("This call was not made. {why}")),
    }
}

/// A call's consent is for one host, so the rules must allow any other that it is sent on to.
pub fn for_redirect(run: &RunHandle, call: &ToolCall, subjects: Subjects) -> Result<(), Denial> {
    let view = run.session.library.current().map_err(|error| error.message)?;
    let (tool, role_rules) = (Tool::named(&call.name), &run.spec.tool_rules);
    match rules::judge(&view.config.approvals, role_rules, tool, || subjects) {
        Permission::Allow => Ok(()),
        Permission::Ask => Err("That needs approval, so fetch it in a call of its own.".into()),
        Permission::Deny => Err(rules::refusal(role_rules, tool)),
    }
}
