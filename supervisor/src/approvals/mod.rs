//! One queue for everything in the tree that waits for a person.
//!
//! [`Approvals::review`] says whether a call needs a person, and [`Approvals::open`] queues it.

pub mod choices;
mod consent;
mod decide;
mod pending;
mod request;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{Approval, ApprovalId, Node, Resolution, SessionId};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub use self::consent::{Case, Consent, Review};
use self::pending::Pending;
pub use self::request::{Answer, ApprovalRequest, Asker, Delegation};
use crate::models::Gateway;
use crate::store::Store;

#[derive(Clone)]
pub struct Approvals {
    queue: Arc<Mutex<HashMap<ApprovalId, Arc<Pending>>>>,
    attendants: Arc<Mutex<Vec<Attendant>>>,
    store: Store,
    gateway: Gateway,
}

/// A client that shows requests to a person.
struct Attendant {
    connection: Arc<CancellationToken>,
    session: Option<SessionId>,
}

impl Approvals {
    pub fn new(store: Store, gateway: Gateway) -> Self {
        Self { queue: Arc::default(), attendants: Arc::default(), store, gateway }
    }

    /// Notes that a person sees the requests of one session or of all, until `connection` ends.
    pub fn attend(&self, connection: &Arc<CancellationToken>, session: Option<SessionId>) {
        let mut attendants = self.attendants.lock();
        attendants.retain(|it| {
            let is_same = Arc::ptr_eq(&it.connection, connection) && it.session == session;
            !is_same && !it.connection.is_cancelled()
        });
        attendants.push(Attendant { connection: Arc::clone(connection), session });
    }

    pub fn is_attended(&self, session: &SessionId) -> bool {
        self.attendants.lock().iter().any(|it| {
            !it.connection.is_cancelled() && it.session.as_ref().is_none_or(|it| it == session)
        })
    }

    /// Queues a request for `patience`, and gives it as clients will see it.
    pub async fn open(
        &self,
        asker: Asker,
        request: ApprovalRequest,
        patience: Duration,
    ) -> (Ticket, Approval) {
        let (pending, answered) = Pending::new(asker, request, patience, &self.gateway).await;
        let pending = Arc::new(pending);
        let approval = pending.describe(&self.store).await;
        self.queue.lock().insert(pending.id.clone(), Arc::clone(&pending));
        (Ticket { approvals: self.clone(), pending, answered }, approval)
    }

    /// Those of one session or of all, oldest first.
    pub async fn list(&self, session: Option<&SessionId>) -> Vec<Approval> {
        let mut approvals = Vec::new();
        for pending in self.pending() {
            if session.is_none_or(|session| *session == pending.asker.session) {
                approvals.push(pending.describe(&self.store).await);
            }
        }
        approvals
    }

    /// Its place in `status`.
    pub fn node(&self) -> Node {
        let pending = self.pending();
        let mut node = Node::service("Approvals", format!("{} pending", pending.len()));
        node.children.extend(pending.iter().map(|it| {
            Node::service(it.id.as_str(), format!("{} for {}", it.request.tool, it.asker.run))
        }));
        node
    }

    fn pending(&self) -> Vec<Arc<Pending>> {
        let mut open: Vec<_> =
            self.queue.lock().values().filter(|it| it.is_open()).cloned().collect();
        open.sort_unstable_by_key(|it| it.since);
        open
    }
}

/// A request's place in the queue. Dropping it withdraws the request.
pub struct Ticket {
    approvals: Approvals,
    pending: Arc<Pending>,
    answered: oneshot::Receiver<Answer>,
}

impl Ticket {
    pub async fn answer(&mut self) -> Answer {
        let patience = self.pending.patience;
        let expired = || {
            let waited = humantime::format_duration(patience);
            Answer::Denied(format!("Nobody approved it within {waited}."))
        };
        if let Ok(Ok(answer)) = timeout(patience, &mut self.answered).await {
            return answer;
        }
        self.pending.resolve(Resolution::Expired, expired());
        self.answered.try_recv().unwrap_or_else(|_| expired())
    }

    /// Withdraws the request if it is still open, and says how it ended.
    pub fn close(&self) -> Resolution {
        self.pending.withdraw()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.close();
        self.approvals.queue.lock().remove(&self.pending.id);
    }
}
