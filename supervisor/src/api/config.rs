//! `config/*` and `model/*`.

use std::sync::Arc;

use brood_protocol::api::{
    ConfigFile, ConfigGet, ConfigUpdate, Error, ModelCatalog, ModelList, ModelRename, Renamed,
};

use super::{Caller, Serve};
use crate::store::trust;

impl Serve for ConfigGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<ConfigFile, Error> {
        caller.at_desk(self.session_id, self.cwd, move |desk| desk.config(self.scope)).await
    }
}

impl Serve for ConfigUpdate {
    async fn serve(self, caller: &Arc<Caller>) -> Result<ConfigFile, Error> {
        let Self { session_id, cwd, scope, settings, revision } = self;
        let changed = ConfigGet { session_id: session_id.clone(), cwd: cwd.clone(), scope };
        let updating = caller.at_desk(session_id, cwd, move |desk| {
            desk.update_config(scope, &settings, revision.as_deref())
        });
        caller.vouch(updating.await?).await?;
        changed.serve(caller).await
    }
}

impl Serve for ModelList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<ModelCatalog, Error> {
        let session = self.session_id.as_ref().map(|id| caller.session(id)).transpose()?;
        let parent = session.and_then(|it| it.terms().model);
        let view = caller.at_desk(self.session_id, self.cwd, |desk| desk.view()).await?;
        Ok(caller
            .supervisor
            .gateway
            .list(&view.config, parent.as_deref(), &self.providers, self.refresh)
            .await)
    }
}

impl Serve for ModelRename {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Renamed, Error> {
        let projects = caller.supervisor.store.read(trust::roots).await?;
        let renaming = caller.at_desk(self.session_id, self.cwd, move |desk| {
            let mut vouched = Vec::new();
            Ok((desk.rename(&self.from, &self.to, &projects, &mut vouched), vouched))
        });
        let (renamed, vouched) = renaming.await?;
        caller.vouch(vouched).await.and(renamed)
    }
}
