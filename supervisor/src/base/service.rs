//! Service actors: one of each in a supervisor, restarted by the root when they fail.

use std::sync::Arc;

use brood_protocol::api::{Actor, Error, ErrorCode, Node};
use ractor::{ActorRef, Message, RpcReplyPort, SpawnErr};
use tokio::sync::{oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

use super::panics;

/// The messages of an actor that shows in `status`.
pub trait Describe: Message {
    /// Asks the actor for its node, with those of its children.
    fn describe(reply: RpcReplyPort<Node>) -> Self;
}

/// The address of a service, which outlives any one actor that provides it.
pub struct Service<M> {
    name: &'static str,
    state: Arc<watch::Sender<State<M>>>,
}

enum State<M> {
    NotStarted,
    /// The latest actor. If it has failed, another will take its place.
    Started(ActorRef<M>),
    /// It failed too often, and the supervisor is stopping.
    GivenUp,
}

impl<M> Clone for Service<M> {
    fn clone(&self) -> Self {
        Self { name: self.name, state: Arc::clone(&self.state) }
    }
}

impl<M: Message> Service<M> {
    pub fn new(name: &'static str) -> Self {
        Self { name, state: Arc::new(watch::Sender::new(State::NotStarted)) }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Makes `actor` the one that provides this service.
    pub fn install(&self, actor: ActorRef<M>) {
        self.state.send_replace(State::Started(actor));
    }

    /// Fails the calls that wait for a restart, and all later ones.
    pub fn give_up(&self) {
        self.state.send_replace(State::GivenUp);
    }

    /// Sends a message now, or gives it back if the service is between actors.
    pub fn cast(&self, message: M) -> Result<(), M> {
        match &*self.state.borrow() {
            State::Started(actor) => actor.cast(message).map_err(|refused| match refused {
                ractor::MessagingErr::SendErr(message) => message,
                other => unreachable!("a typed, local mailbox cannot fail so: {other}"),
            }),
            State::NotStarted | State::GivenUp => Err(message),
        }
    }

    /// Sends a request, waiting out a restart if need be, and waits for the reply.
    pub async fn call<T>(&self, request: impl FnOnce(RpcReplyPort<T>) -> M) -> Result<T, Error> {
        let (reply, replied) = oneshot::channel();
        let mut message = request(reply.into());
        let mut states = self.state.subscribe();
        while let Err(refused) = self.cast(message) {
            if self.is_given_up() {
                let problem = format!("brood's {} keeps failing, so brood stops", self.name);
                return Err(ErrorCode::Internal.with(problem));
            }
            message = refused;
            states.changed().await.ok();
        }
        let failed =
            || format!("brood's {} failed while it had this request; try again", self.name);
        replied.await.map_err(|_| ErrorCode::Internal.with(failed()))
    }

    /// Repeats a request for each actor that fails with it. If the service is given up, this never
    /// returns, and the caller is stopped with the rest of the supervisor.
    pub async fn call_until_answered<T>(&self, request: impl Fn(RpcReplyPort<T>) -> M) -> T {
        while !self.is_given_up() {
            if let Ok(answer) = self.call(&request).await {
                return answer;
            }
        }
        std::future::pending().await
    }

    fn is_given_up(&self) -> bool {
        matches!(*self.state.borrow(), State::GivenUp)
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
    inject_panic(&node.actor);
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
    inject_panic(&node.actor);
    tokio::spawn(async move {
        let nodes = children.iter().map(|child| ask(child, M::describe));
        node.children.extend(futures_util::future::join_all(nodes).await.into_iter().flatten());
        reply.send(node).ok();
    });
}

fn inject_panic(actor: &Actor) {
    match actor {
        Actor::Supervisor { .. } => {}
        Actor::Service { name, .. } => panics::inject(name),
        Actor::Session { .. } => panics::inject("Session"),
        Actor::Run(_) => panics::inject("Run"),
        Actor::McpServer(_) => panics::inject("McpServer"),
    }
}

/// Does `work` for an actor, until the handle is dropped. If it panics, the actor stops with the
/// panic as its reason, which its supervisor takes for a failure.
pub fn spawn_for<M: Message>(
    actor: &ActorRef<M>,
    work: impl Future<Output = ()> + Send + 'static,
) -> AbortOnDropHandle<()> {
    let actor = actor.get_cell();
    AbortOnDropHandle::new(tokio::spawn(async move {
        if let Err(panic) = panics::catch(work).await {
            actor.stop(Some(panic.message));
        }
    }))
}

/// Sends `actor` the message that `work` comes to, unless the handle is dropped first.
pub fn later<M: Message>(
    actor: ActorRef<M>,
    work: impl Future<Output = M> + Send + 'static,
) -> AbortOnDropHandle<()> {
    spawn_for(&actor.clone(), async move { drop(actor.cast(work.await)) })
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
