//! What the methods that read or edit the user's files share.

use std::path::PathBuf;
use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, SessionId};

use super::Caller;
use crate::library::{Desk, Vouched};
use crate::places::Project;
use crate::store::trust;

impl Caller {
    /// Does file work, off the runtime's thread, as a session sees things or else as a directory does.
    pub(super) async fn at_desk<T: Send + 'static>(
        &self,
        session_id: Option<SessionId>,
        cwd: Option<PathBuf>,
        work: impl FnOnce(&Desk<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (project, settings) = match (session_id, cwd) {
            (Some(_), Some(_)) => {
                return Err(ErrorCode::InvalidParams.with("give `sessionId` or `cwd`, not both"));
            }
            (Some(id), None) => {
                self.session(&id).map(|it| (Some(it.project.clone()), it.settings()))?
            }
            (None, cwd) => (cwd.as_deref().map(Project::around).transpose()?, Arc::default()),
        };
        let supervisor = Arc::clone(&self.supervisor);
        let working = tokio::task::spawn_blocking(move || {
            let root = project.as_ref().map(|it| it.root.as_path());
            work(&Desk { library: &supervisor.library, root, session: &settings })
        });
        working.await.map_err(|error| ErrorCode::Internal.with(error))?
    }

    /// Trusts what a person has just written.
    pub(super) async fn vouch(&self, vouched: Vouched) -> Result<(), Error> {
        let grant = move |db: &_| {
            vouched.iter().try_for_each(|(root, claim)| trust::grant(db, root, [claim.clone()]))
        };
        self.supervisor.store.commit(grant).await
    }
}
