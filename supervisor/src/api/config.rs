//! `config/*` and `model/*`.

use std::sync::Arc;

use brood_protocol::api::{
    ConfigFile, ConfigGet, ConfigUpdate, Error, ModelCatalog, ModelList, ModelRename, Renamed,
};

use super::{Caller, Serve};
use crate::store::trust;

impl Serve for ConfigGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<ConfigFile, Error> {
        caller
            .with_library(self.session_id, self.cwd, move |library| library.config(self.scope))
            .await
    }
}

impl Serve for ConfigUpdate {
    async fn serve(self, caller: &Arc<Caller>) -> Result<ConfigFile, Error> {
        let Self { session_id, cwd, scope, settings, revision } = self;
        let changed = ConfigGet { session_id: session_id.clone(), cwd: cwd.clone(), scope };
        let updating = caller.with_library(session_id, cwd, move |library| {
            library.update_config(scope, &settings, revision.as_deref())
        });
        caller.trust_own_edit(updating.await?).await?;
        changed.serve(caller).await
    }
}

impl Serve for ModelList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<ModelCatalog, Error> {
        let session = self.session_id.as_ref().map(|id| caller.session(id)).transpose()?;
        let parent = session.and_then(|it| it.options().model);
        let view = caller.with_library(self.session_id, self.cwd, |library| library.view()).await?;
        Ok(caller
            .services
            .gateway
            .list(&view.config, parent.as_deref(), &self.providers, self.refresh)
            .await)
    }
}

impl Serve for ModelRename {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Renamed, Error> {
        let projects = caller.services.store.read(trust::roots).await?;
        let renaming = caller.with_library(self.session_id, self.cwd, move |library| {
            let mut own_edits = Vec::new();
            Ok((library.rename(&self.from, &self.to, &projects, &mut own_edits), own_edits))
        });
        let (renamed, own_edits) = renaming.await?;
        caller.trust_own_edit(own_edits).await.and(renamed)
    }
}
