//! Opening a session: a new one, a stored one, or a detached one that is still live.

use std::sync::{Arc, OnceLock};

use brood_protocol::api::{Error, ErrorCode, SessionId, SessionOpen};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{HostTools, Journal, Session, SessionOwner, SessionParent};
use crate::base::places::Project;
use crate::config::{NETWORK_APPROVAL, Settings};
use crate::library::SessionLibrary;
use crate::policy::SessionOptions;
use crate::runs::Services;
use crate::store::{sessions, standing_approvals};

pub async fn open(
    services: &Arc<Services>,
    parent: Arc<dyn SessionParent>,
    owner: &SessionOwner,
    params: SessionOpen,
) -> Result<SessionId, Error> {
    // A task of its own, so that a caller that leaves cannot strand a session that is stored as open.
    let (services, owner) = (Arc::clone(services), Arc::clone(owner));
    let opening =
        tokio::spawn(async move { open_to_the_end(&services, parent, &owner, params).await });
    opening.await.map_err(|error| ErrorCode::Internal.with(error))?
}

async fn open_to_the_end(
    services: &Arc<Services>,
    parent: Arc<dyn SessionParent>,
    owner: &SessionOwner,
    params: SessionOpen,
) -> Result<SessionId, Error> {
    let SessionOpen { cwd, model, thinking, read_only, detached, settings, session_id, .. } =
        params;
    let project = Project::around(&cwd)?;
    let settings = Settings::from_json(settings, &project.cwd)?;
    let library = Arc::new(SessionLibrary::new(Arc::clone(&services.library), project, settings)?);
    let options = SessionOptions { model, thinking, read_only, detached };

    let root = library.project.root.clone();
    let has_hosts =
        move |db: &_, id: &_| standing_approvals::has_any(db, &root, id, NETWORK_APPROVAL);

    let (id, options, last_seq, has_hosts) = match session_id {
        None => {
            let (id, stored, by) =
                (SessionId::random(), options.clone(), services.supervisor_id.clone());
            let key = id.clone();
            let open = move |db: &_| {
                sessions::open(db, &key, &stored, &by)?;
                has_hosts(db, &key)
            };
            (id, options, 0, services.store.commit(open).await?)
        }
        Some(id) => {
            let live = services.live_session(&id);
            if let Some(session) = live {
                let previous = Arc::clone(&session.owner.lock());
                if session.options().detached || Arc::ptr_eq(&previous, owner) {
                    return take_over(&session, owner, options, library.settings())
                        .await
                        .map(|()| id);
                }
                if !previous.is_cancelled() {
                    return Err(
                        ErrorCode::NotOwner.with(format!("another connection has {id} open"))
                    );
                }
                session.closed.cancelled().await;
            }
            let key = id.clone();
            let has_hosts = services.store.read(move |db| has_hosts(db, &key)).await?;
            let (options, last_seq) = claim(services, id.clone(), options).await?;
            (id, options, last_seq, has_hosts)
        }
    };

    let session = Arc::new(Session {
        journal: Arc::new(Journal::new(id.clone(), services.store.clone(), last_seq)),
        id: id.clone(),
        services: Arc::clone(services),
        library,
        host_tools: HostTools::default(),
        options: Mutex::new(options),
        owner: Mutex::new(Arc::clone(owner)),
        actor: OnceLock::new(),
        has_approved_hosts: has_hosts.into(),
        tool_writes: Default::default(),
        closed: CancellationToken::new(),
    });
    let adopted = parent.adopt(session).await;
    if adopted.is_err() {
        let (key, by) = (id.clone(), services.supervisor_id.clone());
        services.store.write(&id.as_str().into(), move |db| sessions::release(db, &key, &by), drop);
    }
    adopted.map(|()| id)
}

async fn take_over(
    session: &Session,
    owner: &SessionOwner,
    options: SessionOptions,
    settings: Arc<Settings>,
) -> Result<(), Error> {
    session.library.update(settings)?;
    // Whether it is detached was settled when its actor started.
    let earlier = session.options();
    let options = SessionOptions { detached: earlier.detached, ..options.or(earlier) };
    *session.options.lock() = options.clone();
    *session.owner.lock() = Arc::clone(owner);
    let (id, by) = (session.id.clone(), session.services.supervisor_id.clone());
    session.services.store.commit(move |db| sessions::open(db, &id, &options, &by)).await
}

/// Makes a stored session this supervisor's, and gives its terms and last `seq`.
async fn claim(
    services: &Services,
    id: SessionId,
    options: SessionOptions,
) -> Result<(SessionOptions, u64), Error> {
    services.recover().await?;
    let by = services.supervisor_id.clone();
    let claim = services.store.commit(move |db| {
        Ok(match sessions::get(db, &id)? {
            None => Err(ErrorCode::UnknownSession.with(format!("there is no session {id}"))),
            Some(stored) if stored.is_open => {
                Err(ErrorCode::NotOwner.with(format!("{id} is open elsewhere; see `brood status`")))
            }
            Some(stored) => {
                let options = options.clone().or(stored.options);
                sessions::open(db, &id, &options, &by)?;
                Ok((options, stored.last_seq))
            }
        })
    });
    claim.await?
}
