//! One subscriber's way through a session's events, at its own pace.

use std::iter;
use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, EventKind, EventsSubscribe, SessionId};
use tokio::sync::mpsc;

use super::journal::{self, EventOrigin, Journal, Published};
use crate::runs::Services;
use crate::store::{self, Store};

const BATCH_BYTES: usize = 4 << 10;

pub struct Subscription {
    session: SessionId,
    store: Store,
    /// Absent for a session that is not open in this supervisor, which has only its stored events.
    journal: Option<Arc<Journal>>,
    wants_deltas: bool,
    /// The subscriber has everything that it wants up to here.
    seen: u64,
    /// Events up to here are read from the database, and later ones come from `live`.
    published: u64,
    live: Option<mpsc::Receiver<Published>>,
}

/// The subscriber is gone, or its events cannot be read.
struct Over;

impl Subscription {
    pub async fn open(services: &Services, params: EventsSubscribe) -> Result<Self, Error> {
        let EventsSubscribe { session_id: session, after, deltas } = params;
        let (store, wants_deltas) = (services.store.clone(), deltas.unwrap_or(true));
        let journal = services.live.sessions.get(&session).map(|it| Arc::clone(&it.journal));
        let (published, live) = match &journal {
            Some(journal) => journal.attach(wants_deltas),
            None => {
                services.recover().await?;
                let id = session.clone();
                let unknown =
                    || ErrorCode::UnknownSession.with(format!("there is no session {session}"));
                store.read(move |db| store::sessions::get(db, &id)).await?.ok_or_else(unknown)?;
                (u64::MAX, None)
            }
        };
        Ok(Self {
            session,
            store,
            journal,
            wants_deltas,
            seen: after.unwrap_or(0),
            published,
            live,
        })
    }

    pub fn is_live(&self) -> bool {
        self.live.is_some()
    }

    /// Sends events until the session is closed or the subscriber is gone.
    pub async fn forward(mut self, outbox: mpsc::Sender<Arc<str>>) {
        self.follow(&outbox).await.ok();
    }

    async fn follow(&mut self, outbox: &mpsc::Sender<Arc<str>>) -> Result<(), Over> {
        self.replay(outbox, false).await?;
        while let Some((mut live, journal)) = self.live.take().zip(self.journal.clone()) {
            while let Some(first) = live.recv().await {
                outbox.send(self.batch(first, &mut live).into()).await.map_err(|_| Over)?;
            }
            // The journal let go, because it closed or because this subscriber fell behind.
            (self.published, self.live) = journal.attach(self.wants_deltas);
            self.replay(outbox, self.wants_deltas).await?;
        }
        Ok(())
    }

    /// Joins the events that are waiting. One at a time, a fast model would outrun any subscriber.
    fn batch(&mut self, first: Published, live: &mut mpsc::Receiver<Published>) -> String {
        let waiting = iter::once(first).chain(iter::from_fn(|| live.try_recv().ok()));
        let mut lines = String::new();
        for Published { seq, line } in waiting {
            if seq > self.seen {
                lines += &line;
                self.seen = seq;
            }
            if lines.len() >= BATCH_BYTES {
                break;
            }
        }
        lines
    }

    async fn replay(
        &mut self,
        outbox: &mpsc::Sender<Arc<str>>,
        tell_losses: bool,
    ) -> Result<(), Over> {
        while self.seen < self.published {
            let (session, after, through) = (self.session.clone(), self.seen, self.published);
            let page =
                self.store.read(move |db| store::events::between(db, &session, after, through));
            let page =
                page.await.inspect_err(|error| tracing::warn!("{error}")).map_err(|_| Over)?;
            for (seq, event) in &page.rows {
                self.skip_to(seq - 1, outbox, tell_losses).await?;
                outbox.send(journal::line(event)).await.map_err(|_| Over)?;
                self.seen = *seq;
            }
            if !page.more {
                self.skip_to(through, outbox, tell_losses).await?;
            }
        }
        Ok(())
    }

    /// Passes over numbers that have no stored event: those of deltas.
    async fn skip_to(
        &mut self,
        seq: u64,
        outbox: &mpsc::Sender<Arc<str>>,
        tell: bool,
    ) -> Result<(), Over> {
        let deltas = seq - std::mem::replace(&mut self.seen, seq);
        if tell && deltas > 0 {
            let lost = journal::event(
                &self.session,
                seq,
                &EventOrigin::default(),
                EventKind::Lost { deltas },
            );
            outbox.send(journal::line(&lost)).await.map_err(|_| Over)?;
        }
        Ok(())
    }
}
