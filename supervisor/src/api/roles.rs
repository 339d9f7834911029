//! `role/*`, `skill/list`, `extension/list` and `library/wait`.

use std::sync::Arc;

use brood_protocol::api::{
    CatalogPreview, Done, Error, ExtensionList, Extensions, LibraryRevision, LibraryWait,
    ListedSkill, RoleCreate, RoleDelete, RoleDetail, RoleGet, RoleList, RolePreview, RoleUpdate,
    Roles, SkillList, Skills,
};

use super::{Caller, Serve};

impl Serve for RoleList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Roles, Error> {
        caller
            .with_library(self.session_id, self.cwd, |library| Ok(library.view()?.list_roles()))
            .await
    }
}

impl Serve for RoleGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<RoleDetail, Error> {
        caller
            .with_library(self.session_id, self.cwd, move |library| {
                library.role(&self.name, self.source)
            })
            .await
    }
}

impl Serve for RolePreview {
    async fn serve(self, caller: &Arc<Caller>) -> Result<CatalogPreview, Error> {
        let session = self.session_id.as_ref().map(|id| caller.session(id)).transpose()?;
        let read_only = session.is_some_and(|it| it.options().read_only);
        let view = caller.with_library(self.session_id, self.cwd, |library| library.view()).await?;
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
            source: Some(self.scope.into()),
        };
        let creating =
            caller.with_library(self.session_id.clone(), self.cwd.clone(), move |library| {
                library.create_role(&self)
            });
        caller.trust_own_edit(creating.await?).await?;
        made.serve(caller).await
    }
}

impl Serve for RoleUpdate {
    async fn serve(self, caller: &Arc<Caller>) -> Result<RoleDetail, Error> {
        let changed = RoleGet {
            session_id: self.session_id.clone(),
            cwd: self.cwd.clone(),
            name: self.name.clone(),
            source: self.source,
        };
        let updating =
            caller.with_library(self.session_id.clone(), self.cwd.clone(), move |library| {
                let mut own_edits = Vec::new();
                Ok((library.update_role(&self, &mut own_edits), own_edits))
            });
        let (updated, own_edits) = updating.await?;
        caller.trust_own_edit(own_edits).await.and(updated)?;
        changed.serve(caller).await
    }
}

impl Serve for RoleDelete {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        let deleting =
            caller.with_library(self.session_id.clone(), self.cwd.clone(), move |library| {
                let mut own_edits = Vec::new();
                Ok((library.delete_role(&self, &mut own_edits), own_edits))
            });
        let (deleted, own_edits) = deleting.await?;
        caller.trust_own_edit(own_edits).await.and(deleted).map(|()| Done {})
    }
}

impl Serve for SkillList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Skills, Error> {
        let view = caller.with_library(self.session_id, self.cwd, |library| library.view()).await?;
        let skills = view.skills.iter().map(|found| ListedSkill {
            listing: found.listing.clone(),
            description: found.item.as_ref().map(|it| it.description.clone()).unwrap_or_default(),
        });
        Ok(Skills { skills: skills.collect() })
    }
}

impl Serve for ExtensionList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Extensions, Error> {
        let view = caller.with_library(self.session_id, self.cwd, |library| library.view()).await?;
        Ok(Extensions { extensions: view.extensions.iter().map(|it| it.listing.clone()).collect() })
    }
}

impl Serve for LibraryWait {
    async fn serve(self, caller: &Arc<Caller>) -> Result<LibraryRevision, Error> {
        let root = caller
            .with_library(self.session_id, self.cwd, |library| Ok(library.project_root()?.into()));
        let library = &caller.services.library;
        Ok(LibraryRevision { revision: library.wait(root.await?, self.revision).await? })
    }
}
