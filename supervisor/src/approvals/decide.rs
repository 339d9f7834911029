//! A person's decision, and what it leaves behind: a standing grant, and a recent model.

use std::sync::Arc;

use brood_protocol::api::{
    ApprovalDecide, ApprovalId, Decision, Error, ErrorCode, Question, Resolution, ThinkingChoice,
};

use super::pending::Pending;
use super::{Answer, Approvals, Consent};
use crate::models::{Gateway, Model, ModelPreference, ModelPreferences};
use crate::store::{self, Store};

impl Approvals {
    pub async fn decide(&self, decide: ApprovalDecide) -> Result<(), Error> {
        let id = &decide.approval_id;
        let gone = || {
            ErrorCode::UnknownApproval
                .with(format!("{id} is not pending; it may have been answered or withdrawn"))
        };
        let found = self.queue.lock().get(id).filter(|it| it.is_open()).cloned();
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
        let picked = pick(&self.gateway, &pending, &decide).await?.map(Arc::new);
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
        if !pending.resolve(Resolution::Allowed, Answer::Allowed(Consent::BY_A_PERSON, picked)) {
            return Err(gone());
        }
        remember(&self.store, &pending, decide.decision, recent).await?;
        if decide.decision != Decision::AllowOnce {
            self.allow_covered(&decide.keep_pending).await?;
        }
        Ok(())
    }

    /// A new grant also answers the like requests that were already waiting.
    async fn allow_covered(&self, except: &[ApprovalId]) -> Result<(), Error> {
        for pending in self.pending().into_iter().filter(|it| !except.contains(&it.id)) {
            if self
                .is_covered(
                    &pending.asker.library.project.root,
                    &pending.asker.session,
                    &pending.request,
                )
                .await?
            {
                pending.resolve(Resolution::Allowed, Answer::Allowed(Consent::BY_A_PERSON, None));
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
async fn pick(
    gateway: &Gateway,
    pending: &Pending,
    decide: &ApprovalDecide,
) -> Result<Option<Model>, Error> {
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
    let default = pending.default_model();
    let preferences = ModelPreferences {
        pick: ModelPreference { model: name.as_deref(), thinking: level },
        role: ModelPreference { model: Some(&default.choice.model), thinking: delegation.thinking },
        ..ModelPreferences::default()
    };
    let mut model = gateway.bind(&pending.asker.library.current()?.config, &preferences).await?;
    if name.is_none() {
        model.choice.model_source = default.choice.model_source;
    }
    Ok(Some(model))
}

async fn remember(
    store: &Store,
    pending: &Pending,
    decision: Decision,
    recent: Option<String>,
) -> Result<(), Error> {
    let asker = &pending.asker;
    let (project, tool, target) = (
        asker.library.project.root.clone(),
        pending.request.tool.clone(),
        pending.request.target().map(str::to_owned),
    );
    let grant = match decision {
        Decision::AllowSession => Some(Some(asker.session.clone())),
        Decision::AllowAlways => Some(None),
        Decision::AllowOnce | Decision::Deny => None,
    };
    let stored = store.commit(move |db| {
        if let Some(session) = &grant {
            store::standing_approvals::insert(
                db,
                &project,
                session.as_ref(),
                &tool,
                target.as_deref(),
            )?;
        }
        recent.as_ref().map_or(Ok(()), |model| store::favorites::note_pick(db, &project, model))
    });
    stored.await
}
