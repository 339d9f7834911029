//! Holds a call to `[approvals]`, to its role's rules and to the standing approvals.

use std::path::Path;

use brood_protocol::api::{Error, SessionId};

use super::{ApprovalRequest, Approvals};
use crate::config;
use crate::policy::rules::{self, Subjects, Tool};
use crate::roles::{Permission, ToolRule};
use crate::store::standing_approvals;

/// Proof that a call is approved or needs no approval. Only this module can make one.
pub struct Consent(&'static str);

impl Consent {
    pub(super) const BY_A_PERSON: Self = Self("a person approved it");

    pub fn reason(&self) -> &'static str {
        self.0
    }
}

/// One call to be reviewed.
pub struct Case<'a> {
    pub project: &'a Path,
    pub session: &'a SessionId,
    pub modes: &'a config::Approvals,
    pub rules: &'a [ToolRule],
    pub tool: Tool<'a>,
    /// An earlier request for this call was withdrawn, so only a person's answer lets it run.
    pub must_ask: bool,
}

pub enum Review {
    Allowed(Consent),
    /// With the words for the model.
    Denied(String),
    Ask(Box<ApprovalRequest>),
}

impl Approvals {
    /// Most calls need neither their `subjects` nor a `request`.
    pub async fn review(
        &self,
        Case { project, session, modes, rules, tool, must_ask }: Case<'_>,
        subjects: impl FnOnce() -> Subjects,
        request: impl FnOnce() -> ApprovalRequest,
    ) -> Result<Review, Error> {
        match rules::judge(modes, rules, tool, subjects) {
            Permission::Allow if !must_ask => {
                return Ok(Review::Allowed(Consent(
                    "its role allows it, and it needs no approval",
                )));
            }
            Permission::Deny => return Ok(Review::Denied(rules::refusal(rules, tool))),
            Permission::Allow | Permission::Ask => {}
        }
        let request = request();
        if !must_ask && self.is_covered(project, session, &request).await? {
            return Ok(Review::Allowed(Consent("a standing approval covers it")));
        }
        Ok(Review::Ask(Box::new(request)))
    }

    /// Whether a standing approval covers this request. None covers a question.
    pub async fn is_covered(
        &self,
        project: &Path,
        session: &SessionId,
        request: &ApprovalRequest,
    ) -> Result<bool, Error> {
        if request.question.is_some() {
            return Ok(false);
        }
        let (project, session) = (project.to_owned(), session.clone());
        let (tool, target) = (request.tool.clone(), request.target().map(str::to_owned));
        let covers = move |db: &_| {
            standing_approvals::covers(db, &project, &session, &tool, target.as_deref())
        };
        self.store.read(covers).await
    }
}
