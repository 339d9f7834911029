//! Opening a session: a new one, a stored one, or a detached one that is still live.

use std::sync::{Arc, OnceLock};

use brood_protocol::api::{Error, ErrorCode, SessionId, SessionOpen};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{HostTools, Journal, Owner, Session, Terms};
use crate::config::Settings;
use crate::places::Project;
use crate::root::RootMessage;
use crate::store::sessions;
use crate::supervisor::Supervisor;

pub async fn open(
    supervisor: &Arc<Supervisor>,
    owner: &Owner,
    params: SessionOpen,
) -> Result<SessionId, Error> {
    // A task of its own, so that a caller that leaves cannot strand a session that is stored as open.
    let (supervisor, owner) = (Arc::clone(supervisor), Arc::clone(owner));
    let opening = tokio::spawn(async move { open_to_the_end(&supervisor, &owner, params).await });
    opening.await.map_err(|error| ErrorCode::Internal.with(error))?
}

async fn open_to_the_end(
    supervisor: &Arc<Supervisor>,
    owner: &Owner,
    params: SessionOpen,
) -> Result<SessionId, Error> {
    let SessionOpen { cwd, model, thinking, read_only, detached, settings, session_id } = params;
    let project = Project::around(&cwd)?;
    let settings = Arc::new(Settings::from_json(settings, &project.cwd)?);
    supervisor.library.view(&project, &settings)?;
    let terms = Terms { model, thinking, read_only, detached };

    let (id, terms, last_seq) = match session_id {
        None => {
            let (id, stored, by) = (SessionId::random(), terms.clone(), supervisor.id.clone());
            let key = id.clone();
            supervisor.store.commit(move |db| sessions::open(db, &key, &stored, &by)).await?;
            (id, terms, 0)
        }
        Some(id) => {
            let live = supervisor.sessions.get(&id).map(|it| Arc::clone(&it));
            if let Some(session) = live {
                let previous = Arc::clone(&session.owner.lock());
                if session.terms().detached || Arc::ptr_eq(&previous, owner) {
                    return take_over(&session, owner, terms, settings).await.map(|()| id);
                }
                if !previous.is_cancelled() {
                    return Err(
                        ErrorCode::NotOwner.with(format!("another connection has {id} open"))
                    );
                }
                session.closed.cancelled().await;
            }
            let (terms, last_seq) = claim(supervisor, id.clone(), terms).await?;
            (id, terms, last_seq)
        }
    };

    let session = Arc::new(Session {
        journal: Arc::new(Journal::new(id.clone(), supervisor.store.clone(), last_seq)),
        id: id.clone(),
        supervisor: Arc::clone(supervisor),
        project,
        host_tools: HostTools::default(),
        terms: Mutex::new(terms),
        settings: Mutex::new(settings),
        owner: Mutex::new(Arc::clone(owner)),
        actor: OnceLock::new(),
        closed: CancellationToken::new(),
    });
    let adopted = supervisor.root.call(|reply| RootMessage::Adopt(session, reply)).await.flatten();
    if adopted.is_err() {
        let (key, by) = (id.clone(), supervisor.id.clone());
        supervisor.store.write(
            &id.as_str().into(),
            move |db| sessions::release(db, &key, &by),
            drop,
        );
    }
    adopted.map(|()| id)
}

async fn take_over(
    session: &Session,
    owner: &Owner,
    terms: Terms,
    settings: Arc<Settings>,
) -> Result<(), Error> {
    // Whether it is detached was settled when its actor started.
    let earlier = session.terms();
    let terms = Terms { detached: earlier.detached, ..terms.or(earlier) };
    *session.terms.lock() = terms.clone();
    *session.settings.lock() = settings;
    *session.owner.lock() = Arc::clone(owner);
    let (id, by) = (session.id.clone(), session.supervisor.id.clone());
    session.supervisor.store.commit(move |db| sessions::open(db, &id, &terms, &by)).await
}

/// Makes a stored session this supervisor's, and gives its terms and last `seq`.
async fn claim(
    supervisor: &Supervisor,
    id: SessionId,
    terms: Terms,
) -> Result<(Terms, u64), Error> {
    supervisor.recover().await?;
    let by = supervisor.id.clone();
    let claim = supervisor.store.commit(move |db| {
        Ok(match sessions::get(db, &id)? {
            None => Err(ErrorCode::UnknownSession.with(format!("there is no session {id}"))),
            Some(stored) if stored.is_open => {
                Err(ErrorCode::NotOwner.with(format!("{id} is open elsewhere; see `brood status`")))
            }
            Some(stored) => {
                let terms = terms.clone().or(stored.terms);
                sessions::open(db, &id, &terms, &by)?;
                Ok((terms, stored.last_seq))
            }
        })
    });
    claim.await?
}

impl Terms {
    /// These terms, with `earlier` ones where they are silent. Read-only is for good.
    fn or(self, earlier: Self) -> Self {
        Self {
            model: self.model.or(earlier.model),
            thinking: self.thinking.or(earlier.thinking),
            read_only: self.read_only || earlier.read_only,
            detached: self.detached || earlier.detached,
        }
    }
}
