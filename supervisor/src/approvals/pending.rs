//! One request in the queue, which is answered exactly once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use brood_protocol::api::{Approval, ApprovalId, ListedModel, Resolution, Timestamp};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Answer, ApprovalRequest, Asker, choices};
use crate::base::now;
use crate::models::{Gateway, Model};
use crate::store::Store;

pub struct Pending {
    pub id: ApprovalId,
    pub asker: Asker,
    pub request: ApprovalRequest,
    pub patience: Duration,
    pub since: Instant,
    created_at: Timestamp,
    /// The models that a person may pick for a delegation.
    catalog: Vec<ListedModel>,
    state: Mutex<State>,
}

enum State {
    Open(oneshot::Sender<Answer>),
    Resolved(Resolution),
}

impl Pending {
    pub async fn new(
        asker: Asker,
        request: ApprovalRequest,
        patience: Duration,
        gateway: &Gateway,
    ) -> (Self, oneshot::Receiver<Answer>) {
        let mut catalog = Vec::new();
        if request.delegation.is_some()
            && let Ok(view) = asker.library.current()
        {
            let model = asker.model.borrow().choice.model.clone();
            catalog = choices::catalog(gateway, &view, Some(&model)).await.0;
        }
        let (answer, answered) = oneshot::channel();
        let pending = Self {
            id: ApprovalId::random(),
            asker,
            request,
            patience,
            since: Instant::now(),
            created_at: now(),
            catalog,
            state: Mutex::new(State::Open(answer)),
        };
        (pending, answered)
    }

    pub fn is_open(&self) -> bool {
        matches!(*self.state.lock(), State::Open(_))
    }

    /// The model that runs unless the person picks another.
    pub fn default_model(&self) -> Arc<Model> {
        Arc::clone(&self.asker.model.borrow())
    }

    /// The request as clients see it, with the pins and recents of this moment.
    pub async fn describe(&self, store: &Store) -> Approval {
        let Self { asker, request, .. } = self;
        let mut model_choices = None;
        if request.delegation.is_some() {
            let project = asker.library.project.root.clone();
            let default = self.default_model();
            model_choices =
                Some(choices::list(store, project, Some(&default), &self.catalog).await);
        }
        let patience = self.patience.as_millis().try_into().unwrap_or(u64::MAX);
        Approval {
            approval_id: self.id.clone(),
            session_id: asker.session.clone(),
            project: asker.library.project.root.clone(),
            run_id: asker.run.clone(),
            ancestry: asker.ancestry.clone(),
            tool: request.tool.clone(),
            call_id: request.call_id.clone(),
            arguments: request.arguments.clone(),
            overwrite: request.overwrite.clone(),
            model_choices,
            question: request.question.clone(),
            created_at: self.created_at,
            expires_at: self.created_at.saturating_add(patience),
        }
    }

    /// Gives false if it was resolved already.
    pub fn resolve(&self, resolution: Resolution, answer: Answer) -> bool {
        let mut state = self.state.lock();
        match std::mem::replace(&mut *state, State::Resolved(resolution)) {
            State::Open(asker) => {
                asker.send(answer).ok();
                true
            }
            earlier @ State::Resolved(_) => {
                *state = earlier;
                false
            }
        }
    }

    /// Gives its resolution, which is `Withdrawn` unless it had another.
    pub fn withdraw(&self) -> Resolution {
        let mut state = self.state.lock();
        if let State::Resolved(resolution) = *state {
            return resolution;
        }
        *state = State::Resolved(Resolution::Withdrawn);
        Resolution::Withdrawn
    }
}
