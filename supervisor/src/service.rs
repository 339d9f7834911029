//! Service actors: one of each in a supervisor, restarted by the root when they fail.

use std::path::Path;
use std::sync::Arc;

use brood_protocol::api::{Actor, Error, ErrorCode, Node};
use ractor::{ActorRef, Message, RpcReplyPort, SpawnErr};
use tokio::sync::{oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

/// The messages of an actor that shows in `status`.
pub trait Describe: Message {
    /// Asks the actor for its node, with those of its children.
    fn describe(reply: RpcReplyPort<Node>) -> Self;
}

/// The address of a service, which outlives any one actor that provides it.
pub struct Service<M> {
    name: &'static str,
    actor: Arc<watch::Sender<Option<ActorRef<M>>>>,
}

impl<M> Clone for Service<M> {
    fn clone(&self) -> Self {
        Self { name: self.name, actor: Arc::clone(&self.actor) }
    }
}

impl<M: Message> Service<M> {
    pub fn new(name: &'static str) -> Self {
        Self { name, actor: Arc::new(watch::Sender::new(None)) }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Makes `actor` the one that provides this service.
    pub fn install(&self, actor: ActorRef<M>) {
        self.actor.send_replace(Some(actor));
    }

    /// Sends a message now, or gives it back if the service is between actors.
    pub fn cast(&self, message: M) -> Result<(), M> {
        match &*self.actor.borrow() {
            Some(actor) => actor.cast(message).map_err(|refused| match refused {
                ractor::MessagingErr::SendErr(message) => message,
                other => unreachable!("a typed, local mailbox cannot fail so: {other}"),
            }),
            None => Err(message),
        }
    }

    /// Sends a request, waiting out a restart if need be, and waits for the reply.
    pub async fn call<T>(&self, request: impl FnOnce(RpcReplyPort<T>) -> M) -> Result<T, Error> {
        let (reply, replied) = oneshot::channel();
        let (mut message, mut actors) = (request(reply.into()), self.actor.subscribe());
        while let Err(refused) = self.cast(message) {
            message = refused;
            actors.changed().await.ok();
        }
        let failed =
            || format!("brood's {} failed while it had this request; try again", self.name);
        replied.await.map_err(|_| ErrorCode::Internal.with(failed()))
    }
}

/// Asks one actor, and gives `None` if it stopped first.
pub async fn ask<M: Message, T>(
    actor: &ActorRef<M>,
    request: impl FnOnce(RpcReplyPort<T>) -> M,
) -> Option<T> {
    let (reply, replied) = oneshot::channel();
    actor.cast(request(reply.into())).ok()?;
    replied.await.ok()
}

/// Replies with the node of the calling actor.
pub fn describe(node: Node, reply: RpcReplyPort<Node>) {
    panic_if_a_test_asks(&node.actor);
    reply.send(node).ok();
}

/// Replies with `node` and the nodes of `children`, without making the caller's handler wait.
pub fn describe_with<M: Describe>(
    mut node: Node,
    children: impl IntoIterator<Item = ActorRef<M>>,
    reply: RpcReplyPort<Node>,
) {
    let children: Vec<_> = children.into_iter().collect();
    if children.is_empty() {
        return describe(node, reply);
    }
    panic_if_a_test_asks(&node.actor);
    tokio::spawn(async move {
        let nodes = children.iter().map(|child| ask(child, M::describe));
        node.children.extend(futures_util::future::join_all(nodes).await.into_iter().flatten());
        reply.send(node).ok();
    });
}

/// In a debug build, an actor panics once for a file of its name in `$BROOD_TEST_PANICS`.
fn panic_if_a_test_asks(actor: &Actor) {
    if cfg!(debug_assertions)
        && let Some(orders) = std::env::var_os("BROOD_TEST_PANICS")
    {
        let name = match actor {
            Actor::Supervisor { .. } => return,
            Actor::Service { name, .. } => name,
            Actor::Session { .. } => "Session",
            Actor::Run(_) => "Run",
            Actor::McpServer(_) => "McpServer",
        };
        let is_asked = std::fs::remove_file(Path::new(&orders).join(name)).is_ok();
        assert!(!is_asked, "{name} fails, as a test asked");
    }
}

/// Sends `actor` the message that `work` comes to, unless the handle is dropped first.
pub fn later<M: Message>(
    actor: ActorRef<M>,
    work: impl Future<Output = M> + Send + 'static,
) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move { drop(actor.cast(work.await)) }))
}

/// Why an actor did not start.
pub fn start_failure(failure: SpawnErr) -> Error {
    match failure {
        SpawnErr::StartupFailed(cause) => {
            cause.downcast().map_or_else(|other| ErrorCode::Internal.with(other), |error| *error)
        }
        other => ErrorCode::Internal.with(other),
    }
}
