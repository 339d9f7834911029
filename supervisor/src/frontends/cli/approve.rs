//! `brood approve`.

use brood_protocol::api::{
    Approval, ApprovalDecide, ApprovalList, Decision, Error, GrantList, GrantRevoke, ModelPick,
    Thinking, ThinkingChoice,
};
use brood_protocol::client::Client;
use serde_json::json;

use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, card, remote, run, text};
use crate::base::places::Places;
use crate::root::Purpose;

/// List the requests that wait for a person, or answer one
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  brood approve\n  brood approve apr_0a1b2c3d4e5f --session --model local/small"
)]
pub struct Approve {
    /// The request to answer. It is allowed once, unless a flag says otherwise
    #[arg(group = "action")]
    approval: Option<String>,
    /// Also allow its tool, or for a delegation its role, for the rest of the session
    #[arg(long, group = "decision", requires = "approval")]
    session: bool,
    /// Also allow the same in this project from now on
    #[arg(long, group = "decision", requires = "approval")]
    always: bool,
    /// Deny it
    #[arg(long, group = "decision", requires = "approval")]
    deny: bool,
    /// What the model is told of the denial
    #[arg(long, requires = "deny")]
    reason: Option<String>,
    /// For a question: your answer
    #[arg(long, group = "decision", requires = "approval", allow_hyphen_values = true)]
    answer: Option<String>,
    /// For a delegation: the model of that one run
    #[arg(long, requires = "approval")]
    model: Option<String>,
    /// For a delegation: its thinking level
    #[arg(long, value_name = "LEVEL", requires = "approval", value_parser = run::thinking)]
    thinking: Option<Thinking>,
    /// List the standing grants
    #[arg(long, group = "action")]
    grants: bool,
    /// Revoke a standing grant
    #[arg(long, value_name = "GRANT", group = "action")]
    revoke: Option<u64>,
    /// Print a list as JSON
    #[arg(long)]
    json: bool,
}

impl Approve {
    pub fn execute(self, places: Places) -> CommandResult {
        supervise(places.clone(), Purpose::Query, async move |Local { client, .. }| {
            if let Some(decide) = self.decision() {
                remote::call_owner(&places, &client, decide).await?;
            } else if let Some(grant_id) = self.revoke {
                client.call(GrantRevoke { grant_id }).await?;
            } else if self.grants {
                list_grants(&client, self.json).await?;
            } else {
                list_requests(&places, self.json).await?;
            }
            Ok(Exit::Success)
        })
    }

    fn decision(&self) -> Option<ApprovalDecide> {
        let flags = [
            (self.session, Decision::AllowSession),
            (self.always, Decision::AllowAlways),
            (self.deny, Decision::Deny),
        ];
        Some(ApprovalDecide {
            approval_id: self.approval.clone()?.into(),
            decision: flags
                .into_iter()
                .find(|(is_set, _)| *is_set)
                .map_or(Decision::AllowOnce, |(_, it)| it),
            reason: self.reason.clone(),
            answer: self.answer.clone(),
            model_override: self.model.clone().map(ModelPick::Name),
            thinking_level: self.thinking.map(ThinkingChoice::Level),
            keep_pending: Vec::new(),
        })
    }
}

/// A request, and the command that answers it.
pub fn with_instructions(approval: &Approval) -> String {
    let default = approval.model_choices.iter().flatten().next();
    let pick = default
        .map(|it| format!(" [--model M, in place of {}]", text::line(&it.model)))
        .unwrap_or_default();
    let id = &approval.approval_id;
    let flags = if approval.question.is_some() {
        "--answer TEXT | --deny"
    } else {
        "[--session | --always | --deny]"
    };
    format!("{}\nTo answer: brood approve {id} {flags}{pick}", card::describe(approval))
}

async fn list_requests(places: &Places, json: bool) -> Result<(), Error> {
    let mut approvals = Vec::new();
    for supervisor in remote::Supervisors::new(places.clone()).current().await {
        approvals.extend(
            supervisor.call(ApprovalList::default()).await.into_iter().flat_map(|it| it.approvals),
        );
    }
    match approvals.iter().map(with_instructions).reduce(|all, next| format!("{all}\n\n{next}")) {
        _ if json => text::print_json(&json!({ "approvals": approvals })),
        Some(requests) => text::print(requests),
        None => text::print("Nothing waits for approval."),
    }
}

async fn list_grants(client: &Client, json: bool) -> Result<(), Error> {
    let listed = client.call(GrantList {}).await?;
    if json {
        return text::print_json(&listed);
    }
    let rows = listed.grants.into_iter().map(|grant| {
        let lasts = grant.session_id.map_or("always".into(), |session| format!("in {session}"));
        let cells = [
            grant.grant_id.to_string(),
            grant.tool,
            grant.target.unwrap_or_default(),
            lasts,
            grant.project.display().to_string(),
        ];
        cells.map(|cell| text::line(&cell))
    });
    let heading = ["GRANT", "TOOL", "FOR", "HOLDS", "PROJECT"].map(String::from);
    text::print(text::table(&[heading].into_iter().chain(rows).collect::<Vec<_>>()))
}
