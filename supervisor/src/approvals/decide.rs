//! A person's decision, and what it leaves behind: a standing grant, and a recent model.

use std::sync::Arc;

use brood_protocol::api::{
    ApprovalDecide, Decision, Error, ErrorCode, Question, Resolution, ThinkingChoice,
};

use super::request::Pending;
use super::{Answer, Approvals, ApprovalsMessage};
use crate::models::{Model, Wish, Wishes};
use crate::store;

impl Approvals {
    pub async fn decide(&self, decide: ApprovalDecide) -> Result<(), Error> {
        let id = &decide.approval_id;
        let gone = || {
            ErrorCode::UnknownApproval
                .with(format!("{id} is not pending; it may have been answered or withdrawn"))
        };
        let found = self.0.call(|reply| ApprovalsMessage::Find(id.clone(), reply)).await?;
        let pending = found.ok_or_else(gone)?;
        if decide.decision == Decision::Deny {
            let reason = decide.reason.as_deref().map(str::trim).filter(|it| !it.is_empty());
            let words = reason.map_or("The user denied it.".into(), |reason| {
                format!("The user denied it: {reason}")
            });
            return pending
                .resolve(Resolution::Denied, Answer::Denied(words))
                .then_some(())
                .ok_or_else(gone);
        }
        let picked = pick(&pending, &decide).await?.map(Arc::new);
        if let Some(answer) = answer(&pending, &decide)? {
            return pending
                .resolve(Resolution::Allowed, Answer::Said(answer))
                .then_some(())
                .ok_or_else(gone);
        }
        let recent = picked
            .as_ref()
            .filter(|_| decide.model_override.is_some())
            .map(|it| it.choice.model.clone());
        if !pending.resolve(Resolution::Allowed, Answer::Allowed(picked)) {
            return Err(gone());
        }
        remember(&pending, decide.decision, recent).await?;
        if decide.decision != Decision::AllowOnce {
            self.allow_covered().await?;
        }
        Ok(())
    }

    /// A new grant also answers the like requests that were already waiting.
    async fn allow_covered(&self) -> Result<(), Error> {
        for pending in self.pending().await? {
            if Self::is_granted(&pending.run, &pending.request).await? {
                pending.resolve(Resolution::Allowed, Answer::Allowed(None));
            }
        }
        Ok(())
    }
}

/// What the decision says to a question.
fn answer(pending: &Pending, decide: &ApprovalDecide) -> Result<Option<String>, Error> {
    let problem = match (&pending.request.question, &decide.answer) {
        (None, None) => return Ok(None),
        (None, Some(_)) => "only a question takes an answer".into(),
        (Some(_), None) => "this is a question, so give an answer or deny it".into(),
        (Some(_), Some(_)) if decide.decision != Decision::AllowOnce => {
            "a question is answered once, and leaves no standing grant".into()
        }
        (Some(Question { choices, .. }), Some(answer)) if choices.is_empty() => {
            return Ok(Some(answer.clone()));
        }
        (Some(Question { choices, .. }), Some(answer)) => {
            let is_near = |choice: &&String| choice.eq_ignore_ascii_case(answer.trim());
            match choices.iter().find(|it| *it == answer).or_else(|| choices.iter().find(is_near)) {
                Some(choice) => return Ok(Some(choice.clone())),
                None => format!("the answer must be one of {choices:?}"),
            }
        }
    };
    Err(ErrorCode::InvalidParams.with(problem))
}

/// The model that the decision picks, bound and signed in to.
async fn pick(pending: &Pending, decide: &ApprovalDecide) -> Result<Option<Model>, Error> {
    let (name, level) = (
        decide.model_override.as_ref().map(ToString::to_string),
        decide.thinking_level.and_then(ThinkingChoice::level),
    );
    if name.is_none() && level.is_none() {
        return Ok(None);
    }
    let Some(delegation) = &pending.request.delegation else {
        return Err(ErrorCode::InvalidParams
            .with("only a delegation's request takes a model or a thinking level"));
    };
    let (run, default) = (&pending.run, pending.run.model());
    let wishes = Wishes {
        pick: Wish { model: name.as_deref(), thinking: level },
        role: Wish { model: Some(&default.choice.model), thinking: delegation.thinking },
        ..Wishes::default()
    };
    let mut model =
        run.session.supervisor.gateway.bind(&run.session.view()?.config, &wishes).await?;
    if name.is_none() {
        model.choice.model_source = default.choice.model_source;
    }
    Ok(Some(model))
}

async fn remember(
    pending: &Pending,
    decision: Decision,
    recent: Option<String>,
) -> Result<(), Error> {
    let session = &pending.run.session;
    let (project, tool, target) = (
        session.project.root.clone(),
        pending.request.tool.clone(),
        pending.request.target().map(str::to_owned),
    );
    let grant = match decision {
        Decision::AllowSession => Some(Some(session.id.clone())),
        Decision::AllowAlways => Some(None),
        Decision::AllowOnce | Decision::Deny => None,
    };
    let stored = session.supervisor.store.commit(move |db| {
        if let Some(session) = &grant {
            store::grants::insert(db, &project, session.as_ref(), &tool, target.as_deref())?;
        }
        recent.as_ref().map_or(Ok(()), |model| store::favorites::note_pick(db, &project, model))
    });
    stored.await
}
