//! A connection, as its requests see it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, SessionId};
use futures_util::TryFutureExt;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Backend, Root};
use crate::base::panics;
use crate::base::places::Project;
use crate::library::{OwnEdits, ScopedLibrary};
use crate::runs::Services;
use crate::runs::session::{Session, SessionOwner};
use crate::store::trust;

pub struct Caller {
    pub services: Arc<Services>,
    pub root: Arc<dyn Root>,
    pub owner: SessionOwner,
    pub outbox: mpsc::Sender<Arc<str>>,
    pub subscriptions: Mutex<HashMap<SessionId, AbortHandle>>,
    /// Its open requests and subscriptions.
    pub tasks: TaskTracker,
    pub closed: CancellationToken,
}

impl Caller {
    pub fn new(Backend { services, root }: Backend, outbox: mpsc::Sender<Arc<str>>) -> Self {
        Self {
            services,
            root,
            owner: SessionOwner::default(),
            outbox,
            subscriptions: Mutex::default(),
            tasks: TaskTracker::new(),
            closed: CancellationToken::new(),
        }
    }

    /// Runs `work` for as long as this connection lasts. If it panics, the client is hung up on.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        let owner = Arc::clone(&self.owner);
        let work = panics::catch(work).unwrap_or_else(move |_| owner.cancel());
        self.tasks.spawn(self.closed.clone().run_until_cancelled_owned(work)).abort_handle()
    }

    /// A session that is open in this supervisor.
    pub fn session(&self, id: &SessionId) -> Result<Arc<Session>, Error> {
        self.services.live_session(id).ok_or_else(|| {
            ErrorCode::UnknownSession
                .with(format!("no session {id} is open here; use session/open"))
        })
    }

    pub fn own_session(&self, id: &SessionId) -> Result<Arc<Session>, Error> {
        let session = self.session(id)?;
        session.check_owner(&self.owner).map(|()| session)
    }

    /// Does file work, off the runtime's thread, as a session sees things or else as a directory does.
    pub async fn with_library<T: Send + 'static>(
        &self,
        session_id: Option<SessionId>,
        cwd: Option<PathBuf>,
        work: impl FnOnce(&ScopedLibrary<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (project, settings) = match (session_id, cwd) {
            (Some(_), Some(_)) => {
                return Err(ErrorCode::InvalidParams.with("give `sessionId` or `cwd`, not both"));
            }
            (Some(id), None) => {
                let session = self.session(&id)?;
                (Some(session.project().clone()), session.library.settings())
            }
            (None, cwd) => (cwd.as_deref().map(Project::around).transpose()?, Arc::default()),
        };
        let library = Arc::clone(&self.services.library);
        panics::blocking(move || {
            project.iter().for_each(|it| library.enter(it));
            let root = project.as_ref().map(|it| it.root.as_path());
            let cwd = project.as_ref().map(|it| it.cwd.as_path());
            work(&ScopedLibrary { library: &library, root, cwd, session: &settings })
        })
        .await?
    }

    /// Trusts what a person has just written.
    pub async fn trust_own_edit(&self, edits: OwnEdits) -> Result<(), Error> {
        let grant = move |db: &_| {
            edits.iter().try_for_each(|(root, claim)| trust::grant(db, root, [claim.clone()]))
        };
        self.services.store.commit(grant).await
    }
}
