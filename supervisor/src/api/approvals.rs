//! `approval/*`, `grant/*`, and what a model picker needs.

use std::path::PathBuf;
use std::sync::Arc;

use brood_protocol::api::{
    ApprovalDecide, ApprovalList, Approvals, Done, Error, ErrorCode, GrantList, GrantRevoke,
    Grants, ModelChoices, ModelChoicesGet, ModelOption, ModelPin, ModelResolve, SessionId,
};

use super::{Caller, Serve};
use crate::approvals::choices;
use crate::library::LibraryView;
use crate::models::{ModelPreference, ModelPreferences};
use crate::store::{favorites, standing_approvals};

impl Serve for ApprovalList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Approvals, Error> {
        if self.attended {
            caller.services.approvals.attend(&caller.owner, self.session_id.clone());
        }
        Ok(Approvals { approvals: caller.services.approvals.list(self.session_id.as_ref()).await })
    }
}

impl Serve for ApprovalDecide {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        caller.services.approvals.decide(self).await.map(|()| Done {})
    }
}

impl Serve for GrantList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Grants, Error> {
        caller.services.recover().await?;
        Ok(Grants { grants: caller.services.store.read(standing_approvals::list).await? })
    }
}

impl Serve for GrantRevoke {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        let was_there = caller
            .services
            .store
            .commit(move |db| standing_approvals::revoke(db, self.grant_id))
            .await?;
        let unknown =
            || format!("there is no grant {}; `brood approve --grants` lists them", self.grant_id);
        was_there.then_some(Done {}).ok_or_else(|| ErrorCode::InvalidParams.with(unknown()))
    }
}

impl Serve for ModelChoicesGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<ModelChoices, Error> {
        let session = self.session_id.as_ref().map(|id| caller.session(id)).transpose()?;
        let (project, view) = project_view(caller, self.session_id, self.cwd).await?;
        let parent = session.and_then(|it| it.options().model);
        let (catalog, problems) =
            choices::catalog(&caller.services.gateway, &view, parent.as_deref()).await;
        let model_choices = choices::list(&caller.services.store, project, None, &catalog).await;
        Ok(ModelChoices { model_choices, problems })
    }
}

impl Serve for ModelResolve {
    async fn serve(self, caller: &Arc<Caller>) -> Result<ModelOption, Error> {
        let session = self.session_id.as_ref().map(|id| caller.session(id)).transpose()?;
        let parent = session.and_then(|it| it.options().model);
        let (_, view) = project_view(caller, self.session_id, self.cwd).await?;
        let preferences = ModelPreferences {
            role: ModelPreference { model: self.model.as_deref(), thinking: None },
            parent: ModelPreference { model: parent.as_deref(), thinking: None },
            ..ModelPreferences::default()
        };
        Ok(choices::default_row(&caller.services.gateway.bind(&view.config, &preferences).await?))
    }
}

impl Serve for ModelPin {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        let Self { session_id, cwd, mut model, pinned } = self;
        let (project, view) = project_view(caller, session_id, cwd).await?;
        // A model that is gone can still be unpinned.
        if pinned {
            let preferences = ModelPreferences {
                pick: ModelPreference { model: Some(&model), thinking: None },
                ..ModelPreferences::default()
            };
            model = caller.services.gateway.bind(&view.config, &preferences).await?.choice.model;
        }
        caller
            .services
            .store
            .commit(move |db| favorites::pin(db, &project, &model, pinned))
            .await
            .map(|()| Done {})
    }
}

async fn project_view(
    caller: &Caller,
    session: Option<SessionId>,
    cwd: Option<PathBuf>,
) -> Result<(PathBuf, Arc<LibraryView>), Error> {
    caller
        .with_library(session, cwd, |library| {
            Ok((library.project_root()?.to_owned(), library.view()?))
        })
        .await
}
