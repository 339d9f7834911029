//! `role/*`, `skill/list` and `extension/list`.

use std::sync::Arc;

use brood_protocol::api::{
    CatalogPreview, Done, Error, ExtensionList, Extensions, ListedSkill, RoleCreate, RoleDelete,
    RoleDetail, RoleGet, RoleList, RolePreview, RoleUpdate, Roles, SkillList, Skills,
};

use super::{Caller, Serve};

impl Serve for RoleList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Roles, Error> {
        caller.at_desk(self.session_id, self.cwd, |desk| Ok(desk.view()?.list_roles())).await
    }
}

impl Serve for RoleGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<RoleDetail, Error> {
        caller.at_desk(self.session_id, self.cwd, move |desk| desk.role(&self.name)).await
    }
}

impl Serve for RolePreview {
    async fn serve(self, caller: &Arc<Caller>) -> Result<CatalogPreview, Error> {
        let session = self.session_id.as_ref().map(|id| caller.session(id)).transpose()?;
        let read_only = session.is_some_and(|it| it.terms().read_only);
        let view = caller.at_desk(self.session_id, self.cwd, |desk| desk.view()).await?;
        Ok(match self.query {
            Some(query) => view.roles.search(&query, read_only),
            None => view.roles.describe(self.context_window, read_only),
        })
    }
}

impl Serve for RoleCreate {
    async fn serve(self, caller: &Arc<Caller>) -> Result<RoleDetail, Error> {
        let made = RoleGet {
            session_id: self.session_id.clone(),
            cwd: self.cwd.clone(),
            name: self.name.clone(),
        };
        let creating = caller.at_desk(self.session_id.clone(), self.cwd.clone(), move |desk| {
            desk.create_role(&self)
        });
        caller.vouch(creating.await?).await?;
        made.serve(caller).await
    }
}

impl Serve for RoleUpdate {
    async fn serve(self, caller: &Arc<Caller>) -> Result<RoleDetail, Error> {
        let changed = RoleGet {
            session_id: self.session_id.clone(),
            cwd: self.cwd.clone(),
            name: self.name.clone(),
        };
        let updating = caller.at_desk(self.session_id.clone(), self.cwd.clone(), move |desk| {
            desk.update_role(&self)
        });
        caller.vouch(updating.await?).await?;
        changed.serve(caller).await
    }
}

impl Serve for RoleDelete {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        let Self { session_id, cwd, name, revision } = self;
        let deleting = caller
            .at_desk(session_id, cwd, move |desk| desk.delete_role(&name, revision.as_deref()));
        caller.vouch(deleting.await?).await.map(|()| Done {})
    }
}

impl Serve for SkillList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Skills, Error> {
        let view = caller.at_desk(self.session_id, self.cwd, |desk| desk.view()).await?;
        let skills = view.skills.iter().map(|found| ListedSkill {
            listing: found.listing.clone(),
            description: found.item.as_ref().map(|it| it.description.clone()).unwrap_or_default(),
        });
        Ok(Skills { skills: skills.collect() })
    }
}

impl Serve for ExtensionList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Extensions, Error> {
        let view = caller.at_desk(self.session_id, self.cwd, |desk| desk.view()).await?;
        Ok(Extensions { extensions: view.extensions.iter().map(|it| it.listing.clone()).collect() })
    }
}
