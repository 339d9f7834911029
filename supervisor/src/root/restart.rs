//! Starting a service actor, and starting it again when it fails.

use std::time::{Duration, Instant};

use brood_protocol::api::{Error, Node};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ractor::{Actor, ActorCell, ActorId};

use crate::base::backoff::Backoff;
use crate::base::service::{Describe, Service, start_failure};

/// A service that fails this often within [`WINDOW`] is not started again.
const MAX_FAILURES: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(2), Duration::from_secs(1));

type Start = dyn Fn(ActorCell) -> BoxFuture<'static, Result<ActorId, Error>> + Send + Sync;
type Ask = dyn Fn() -> BoxFuture<'static, Node> + Send + Sync;

/// One service, whatever its type of message.
pub struct Supervised {
    pub name: &'static str,
    pub actor: Option<ActorId>,
    pub failures: Failures,
    start: Box<Start>,
    describe: Box<Ask>,
    give_up: Box<dyn Fn() + Send + Sync>,
}

impl Supervised {
    pub fn new<A>(service: &Service<A::Msg>, actor: fn() -> A, arguments: A::Arguments) -> Self
    where
        A: Actor<Msg: Describe, Arguments: Clone + Sync>,
    {
        let (name, started, asked) = (service.name(), service.clone(), service.clone());
        let abandoned = service.clone();
        let start = move |root| {
            let (service, arguments) = (started.clone(), arguments.clone());
            async move {
                let (actor, _) = Actor::spawn_linked(None, actor(), arguments, root)
                    .await
                    .map_err(start_failure)?;
                service.install(actor.clone());
                Ok(actor.get_id())
            }
            .boxed()
        };
        let describe = move || {
            let (reply, replied) = tokio::sync::oneshot::channel();
            asked.cast(A::Msg::describe(reply.into())).ok();
            replied
                .map(move |node| node.unwrap_or_else(|_| Node::service(name, "restarting")))
                .boxed()
        };
        Self {
            name,
            actor: None,
            failures: Failures::default(),
            start: Box::new(start),
            describe: Box::new(describe),
            give_up: Box::new(move || abandoned.give_up()),
        }
    }

    pub async fn start(&mut self, root: ActorCell) -> Result<(), Error> {
        self.actor = Some((self.start)(root).await?);
        Ok(())
    }

    pub fn give_up(&self) {
        (self.give_up)();
    }

    pub fn describe(&self) -> BoxFuture<'static, Node> {
        (self.describe)()
    }
}

/// The recent failures of one actor.
#[derive(Default)]
pub struct Failures(Vec<Instant>);

impl Failures {
    /// Notes a failure, and gives the time to wait, or `None` when it is time to give up.
    pub fn note(&mut self, now: Instant) -> Option<Duration> {
        self.0.retain(|&failed| now - failed < WINDOW);
        self.0.push(now);
        (self.0.len() < MAX_FAILURES).then(|| BACKOFF.delay(self.0.len() as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_until_the_limit_and_old_failures_are_forgotten() {
        let (mut failures, start) = (Failures::default(), Instant::now());
        let delays: Vec<_> = std::iter::from_fn(|| failures.note(start)).collect();
        assert_eq!(delays.len(), MAX_FAILURES - 1);
        assert!(delays.windows(2).all(|pair| pair[1] == pair[0] * 2));
        assert_eq!(failures.note(start + WINDOW), Some(delays[0]));
    }
}
