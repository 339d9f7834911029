//! Holds a call to `[approvals]` and to its role's rules, asking a person where they say so.

use brood_child_host::common::Reach;
use brood_protocol::ToolCall;
use serde_json::Value;

use super::{Guard, Refusal};
use crate::approvals::policy::{self, Subjects, Tool};
use crate::approvals::{Answer, Approvals, Request};
use crate::roles::Permission;
use crate::runs::RunHandle;

/// Proof that approvals allow something. No other file can make one.
pub struct Consent(&'static str);

impl Consent {
    pub fn reason(&self) -> &'static str {
        self.0
    }
}

impl Guard {
    pub(super) async fn consent(
        &self,
        call: &ToolCall,
        tool: Tool<'_>,
        subjects: impl FnOnce() -> Subjects,
    ) -> Result<Consent, Refusal> {
        self.consent_on_server(call, tool, None, subjects).await
    }

    /// A standing grant for it covers the `server`, if there is one.
    pub(super) async fn consent_on_server(
        &self,
        call: &ToolCall,
        tool: Tool<'_>,
        server: Option<String>,
        subjects: impl FnOnce() -> Subjects,
    ) -> Result<Consent, Refusal> {
        let request = || Request { server, ..Request::of(call, tool.identity) };
        self.seek_consent(&call.name, request, tool, subjects, self.run.awaits_approval(&call.id))
            .await
    }

    /// For something that is no call, such as the start of a server.
    pub(super) async fn consent_without_call(
        &self,
        what: &str,
        request: impl FnOnce() -> Request,
        tool: Tool<'_>,
        subjects: impl FnOnce() -> Subjects,
    ) -> Result<Consent, Refusal> {
        self.seek_consent(what, request, tool, subjects, false).await
    }

    async fn seek_consent(
        &self,
        what: &str,
        request: impl FnOnce() -> Request,
        tool: Tool<'_>,
        subjects: impl FnOnce() -> Subjects,
        must_ask: bool,
    ) -> Result<Consent, Refusal> {
        let run = &self.run;
        // The modes of this moment, so that a host can tighten a run that has begun.
        let view = run.session.view().map_err(|error| error.message)?;
        match policy::judge(&view.config.approvals, &run.charter.tool_rules, tool, subjects) {
            Permission::Allow if !must_ask => {
                return Ok(Consent("its role allows it, and it needs no approval"));
            }
            Permission::Deny => return Err(policy::refusal(&run.charter.tool_rules, tool)),
            Permission::Allow | Permission::Ask => {}
        }
        let request = request();
        if !must_ask && Approvals::is_granted(run, &request).await.map_err(|error| error.message)? {
            return Ok(Consent("a standing approval covers it"));
        }
        let asking = run.session.supervisor.approvals.ask(run, request);
        match self.idle(&format!("approval of {what}"), asking).await {
            Answer::Allowed(_) => Ok(Consent("a person approved it")),
            Answer::Denied(why) | Answer::Said(why) => {
                Err(format!("This call was not made. {why}"))
            }
        }
    }
}

/// For a built-in tool: each command of its line, or its real path from the workspace.
pub fn subjects(run: &RunHandle, call: &ToolCall) -> Subjects {
    let arguments: Value = serde_json::from_str(&call.arguments).ok()?;
    if call.name == "bash" {
        return policy::commands(arguments["command"].as_str()?);
    }
    let confinement = &run.charter.snapshot.confinement;
    let real =
        Reach(confinement).resolve(arguments["path"].as_str().unwrap_or(".").as_ref()).ok()?;
    let path = real.strip_prefix(&confinement.workspace).unwrap_or(&real).to_str()?;
    Some(vec![if path.is_empty() { "." } else { path }.into()])
}
