//! `events/*`.

use std::sync::Arc;

use brood_protocol::api::{Done, Error, EventsSubscribe, EventsUnsubscribe, Subscribed};

use super::{Caller, Serve};
use crate::runs::session::Subscription;

impl Serve for EventsSubscribe {
    /// A second subscription to a session replaces the first.
    async fn serve(self, caller: &Arc<Caller>) -> Result<Subscribed, Error> {
        let session = self.session_id.clone();
        let subscription = Subscription::open(&caller.services, self).await?;
        let live = subscription.is_live();
        let forwarding = caller.spawn(subscription.forward(caller.outbox.clone()));
        let mut subscriptions = caller.subscriptions.lock();
        subscriptions.retain(|_, task| !task.is_finished());
        if let Some(earlier) = subscriptions.insert(session, forwarding) {
            earlier.abort();
        }
        Ok(Subscribed { live })
    }
}

impl Serve for EventsUnsubscribe {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        if let Some(task) = caller.subscriptions.lock().remove(&self.session_id) {
            task.abort();
        }
        Ok(Done {})
    }
}
