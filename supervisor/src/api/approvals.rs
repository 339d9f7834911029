//! `approval/*`, `grant/*`, and what a model picker needs.

use std::path::PathBuf;
use std::sync::Arc;

use brood_protocol::api::{
    ApprovalDecide, ApprovalList, Approvals, Done, Error, ErrorCode, GrantList, GrantRevoke,
    Grants, ModelChoices, ModelChoicesGet, ModelPin, SessionId,
};

use super::{Caller, Serve};
use crate::approvals::choices;
use crate::library::View;
use crate::models::{Wish, Wishes};
use crate::store::{favorites, grants};

impl Serve for ApprovalList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Approvals, Error> {
        let mut approvals = Vec::new();
        for pending in caller.supervisor.approvals.pending().await? {
            if self.session_id.as_ref().is_none_or(|session| *session == pending.run.session.id) {
                approvals.push(pending.describe().await);
            }
        }
        Ok(Approvals { approvals })
    }
}

impl Serve for ApprovalDecide {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        caller.supervisor.approvals.decide(self).await.map(|()| Done {})
    }
}

impl Serve for GrantList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Grants, Error> {
        caller.supervisor.recover().await?;
        Ok(Grants { grants: caller.supervisor.store.read(grants::list).await? })
    }
}

impl Serve for GrantRevoke {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        let was_there =
            caller.supervisor.store.commit(move |db| grants::revoke(db, self.grant_id)).await?;
        let unknown =
            || format!("there is no grant {}; `brood approve --grants` lists them", self.grant_id);
        was_there.then_some(Done {}).ok_or_else(|| ErrorCode::InvalidParams.with(unknown()))
    }
}

impl Serve for ModelChoicesGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<ModelChoices, Error> {
        let session = self.session_id.as_ref().map(|id| caller.session(id)).transpose()?;
        let (project, view) = caller.project_view(self.session_id, self.cwd).await?;
        let catalog =
            choices::catalog(&caller.supervisor, &view, session.and_then(|it| it.terms().model))
                .await;
        Ok(ModelChoices {
            model_choices: choices::list(&caller.supervisor, project, None, &catalog).await,
        })
    }
}

impl Serve for ModelPin {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        let Self { session_id, cwd, mut model, pinned } = self;
        let (project, view) = caller.project_view(session_id, cwd).await?;
        // A model that is gone can still be unpinned.
        if pinned {
            let wishes =
                Wishes { pick: Wish { model: Some(&model), thinking: None }, ..Wishes::default() };
            model = caller.supervisor.gateway.bind(&view.config, &wishes).await?.choice.model;
        }
        caller
            .supervisor
            .store
            .commit(move |db| favorites::pin(db, &project, &model, pinned))
            .await
            .map(|()| Done {})
    }
}

impl Caller {
    async fn project_view(
        &self,
        session: Option<SessionId>,
        cwd: Option<PathBuf>,
    ) -> Result<(PathBuf, Arc<View>), Error> {
        self.at_desk(session, cwd, |desk| Ok((desk.project_root()?.to_owned(), desk.view()?))).await
    }
}
