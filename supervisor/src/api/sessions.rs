//! `initialize` and `session/*`.

use std::sync::Arc;

use brood_protocol::api::{
    Capabilities, Done, Error, ErrorCode, Initialize, Initialized, METHODS, PROTOCOL_VERSION,
    SessionClose, SessionOpen, SessionOpened, SessionUpdate, StopReason,
};
use brood_protocol::snapshot;

use super::{Caller, Serve};
use crate::config::Settings;
use crate::runs::session::{self};

impl Serve for Initialize {
    async fn serve(self, _: &Arc<Caller>) -> Result<Initialized, Error> {
        if let Some(asked) = self.protocol_version.filter(|&asked| asked != PROTOCOL_VERSION) {
            let message =
                format!("this brood speaks protocol version {PROTOCOL_VERSION}, and not {asked}");
            return Err(ErrorCode::UnsupportedVersion.with(message));
        }
        let methods = METHODS.iter().map(|&name| name.into()).collect();
        Ok(Initialized {
            protocol_version: PROTOCOL_VERSION,
            version: env!("CARGO_PKG_VERSION").into(),
            capabilities: Capabilities {
                methods,
                snapshot_versions: (1..=snapshot::VERSION).collect(),
            },
        })
    }
}

impl Serve for SessionOpen {
    async fn serve(self, caller: &Arc<Caller>) -> Result<SessionOpened, Error> {
        let (Caller { services, root, owner, .. }, attended) = (&**caller, self.attended);
        let session_id = session::open(services, Arc::clone(root) as _, owner, self).await?;
        if attended {
            services.approvals.attend(owner, Some(session_id.clone()));
        }
        Ok(SessionOpened { session_id })
    }
}

impl Serve for SessionUpdate {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        let session = caller.own_session(&self.session_id)?;
        session
            .library
            .update(Arc::new(Settings::from_json(self.settings, &session.project().cwd)?))
            .map(|()| Done {})
    }
}

impl Serve for SessionClose {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        let session = caller.session(&self.session_id)?;
        // A detached session may have outlived its owner, so anyone can close it.
        if !session.options().detached {
            session.check_owner(&caller.owner)?;
        }
        session.close(StopReason::SessionClosed).await;
        Ok(Done {})
    }
}
