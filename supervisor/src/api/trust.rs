//! `trust/*`.

use std::sync::Arc;

use brood_protocol::api::{
    Error, ErrorCode, ProjectTrust, TrustGet, TrustGrant, TrustKind, TrustRevoke,
};

use super::{Caller, Serve};
use crate::base::files::stale;
use crate::store::trust;

impl Serve for TrustGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<ProjectTrust, Error> {
        caller.with_library(self.session_id, self.cwd, |library| Ok(library.trust()?.0)).await
    }
}

impl Serve for TrustGrant {
    async fn serve(self, caller: &Arc<Caller>) -> Result<ProjectTrust, Error> {
        let after = TrustGet { session_id: self.session_id.clone(), cwd: self.cwd.clone() };
        let (project, claims) =
            caller.with_library(self.session_id, self.cwd, |library| library.trust()).await?;
        if self.digest.is_some_and(|seen| seen != project.digest) {
            return Err(stale(project.root.display()));
        }
        // Once trusted, a config that cannot be read would stop every run in its project.
        let config = project.entries.iter().find(|it| it.kind == TrustKind::Config);
        if let Some(broken) = config.filter(|it| it.summary.is_none()) {
            return Err(
                ErrorCode::InvalidConfig.with(broken.blocked.as_deref().unwrap_or_default())
            );
        }
        caller
            .services
            .store
            .commit(move |db| trust::grant(db, &project.root, claims.clone()))
            .await?;
        after.serve(caller).await
    }
}

impl Serve for TrustRevoke {
    async fn serve(self, caller: &Arc<Caller>) -> Result<ProjectTrust, Error> {
        let standing = TrustGet { session_id: self.session_id, cwd: self.cwd };
        let root = standing.clone().serve(caller).await?.root;
        caller.services.store.commit(move |db| trust::revoke(db, &root)).await?;
        standing.serve(caller).await
    }
}
