//! Pods whose runs have ended. Each empties itself, and waits a moment for another run.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::Error;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::files::receive_parcel;
use super::wire::{Answer, Request};
use crate::cluster::channel::Channel;
use crate::cluster::link::Link;
use crate::cluster::{Kind, Pod, Progress};

const IDLE_LIMIT: Duration = Duration::from_secs(5);

/// If emptying a Pod takes longer than this, a new one is quicker.
const CLEAR_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct WarmPods {
    idle: Arc<Mutex<Vec<Idle>>>,
    added: Notify,
}

/// Dropping it deletes its Pod.
struct Idle {
    pod: Pod,
    link: Link,
    /// Its next answer says whether the Pod is empty.
    channel: Channel<Answer>,
    expires: Instant,
}

impl WarmPods {
    /// Takes a Pod in which no process of a run is left.
    pub(super) async fn offer(&self, pod: Pod, link: Link, mut channel: Channel<Answer>) {
        if channel.send(Request::Clear(pod.volumes.clone())).await.is_err() {
            return;
        }
        let (idle, expires) = (Arc::clone(&self.idle), Instant::now() + IDLE_LIMIT);
        idle.lock().push(Idle { pod, link, channel, expires });
        self.added.notify_waiters();
        tokio::spawn(async move {
            sleep_until(expires).await;
            idle.lock().retain(|it| it.expires > expires);
        });
    }

    /// Gives `new` once it runs, or a warm Pod of its kind if one is there sooner.
    pub(super) async fn take_or_start(
        &self,
        mut new: Pod,
        stop: &CancellationToken,
        on_progress: impl Fn(&Progress) + Sync,
    ) -> Result<(Pod, Link), Error> {
        let (kind, settled) = (new.kind.clone(), stop.child_token());
        if let Some(idle) = self.take(&kind)
            && let Some(warm) = idle.confirm().await
        {
            return Ok(warm);
        }
        let start = async {
            let _settle = settled.drop_guard_ref();
            new.start(&settled, on_progress).await
        };
        let wait = async {
            let _settle = settled.drop_guard_ref();
            loop {
                let idle = settled.run_until_cancelled(self.next(&kind)).await?;
                if let Some(warm) = idle.confirm().await {
                    return Some(warm);
                }
            }
        };
        match tokio::join!(start, wait) {
            (Ok(link), _) => Ok((new, link)),
            (Err(_), Some(warm)) => Ok(warm),
            (Err(error), None) => {
                new.remove().await;
                Err(error)
            }
        }
    }

    pub fn clear(&self) {
        self.idle.lock().clear();
    }

    async fn next(&self, kind: &Kind) -> Idle {
        loop {
            let added = pin!(self.added.notified());
            match self.take(kind) {
                Some(idle) => return idle,
                None => added.await,
            }
        }
    }

    fn take(&self, kind: &Kind) -> Option<Idle> {
        let mut idle = self.idle.lock();
        let place = idle.iter().position(|it| it.pod.kind == *kind && !it.link.is_closed())?;
        Some(idle.remove(place))
    }
}

impl Idle {
    /// `None` unless the Pod has found nothing left of its last run.
    async fn confirm(mut self) -> Option<(Pod, Link)> {
        timeout(CLEAR_PATIENCE, receive_parcel(&mut self.channel)).await.ok()?.ok()?;
        self.link.refuse_waiting().await;
        self.pod.note_handover();
        Some((self.pod, self.link))
    }
}
