//! The ways in which a client lets a server reach its user.

use std::sync::Arc;

use brood_protocol::api::Approval;
use rmcp::model::{ElicitRequest, InputRequest, ServerRequest};
use rmcp::service::{PeerRequestOptions, RequestContext};
use rmcp::task_manager::TaskContext;
use rmcp::{Peer, RoleServer};
use serde_json::Value;

use super::activity::{Stage, Tree};
use super::{Server, forms};

#[derive(Clone)]
pub enum Person {
    /// The client shows no forms.
    Unreachable,
    /// A call ends with its forms, and the client repeats it with the replies.
    ByRetry,
    Directly(Line),
}

#[derive(Clone)]
pub enum Line {
    OpenRequest(Peer<RoleServer>),
    Task(TaskContext),
}

impl Person {
    pub fn behind(request: &RequestContext<RoleServer>) -> Self {
        let elicitation = request.client_capabilities().and_then(|it| it.elicitation);
        if !elicitation.is_some_and(|it| it.supports_form()) {
            Self::Unreachable
        } else if request.protocol_version().is_some_and(|it| !it.has_initialize()) {
            Self::ByRetry
        } else {
            Self::Directly(Line::OpenRequest(request.peer.clone()))
        }
    }

    pub fn in_task(self, task: TaskContext) -> Self {
        match self {
            Self::Unreachable => self,
            Self::ByRetry | Self::Directly(_) => Self::Directly(Line::Task(task)),
        }
    }
}

impl Line {
    /// The reply, or null if there is none. Once the question is `moot`, the form is taken back.
    pub async fn ask(
        &self,
        key: &str,
        form: ElicitRequest,
        moot: impl Future<Output = ()>,
    ) -> Value {
        let reply = match self {
            Self::Task(task) => tokio::select! {
                reply = task.request_input(key, InputRequest::Elicitation(form)) => reply.ok(),
                () = moot => None,
            },
            Self::OpenRequest(peer) => {
                let (request, options) =
                    (ServerRequest::ElicitRequest(form), PeerRequestOptions::no_options());
                let Ok(mut sent) = peer.send_cancellable_request(request, options).await else {
                    return Value::Null;
                };
                tokio::select! {
                    reply = &mut sent.rx => reply.ok().and_then(|it| serde_json::to_value(it.ok()?).ok()),
                    () = moot => sent.cancel(None).await.ok().and(None),
                }
            }
        };
        reply.unwrap_or_default()
    }
}

impl Server {
    /// In a task of its own, since a person may take longer than the call waits.
    pub(super) fn put(self: &Arc<Self>, line: Line, tree: Tree, approval: Approval) {
        tree.send_modify(|it| it.advance(&approval.approval_id, Stage::Put));
        let server = Arc::clone(self);
        tokio::spawn(async move {
            let (id, mut activity) = (&approval.approval_id, tree.subscribe());
            let resolved =
                async move { drop(activity.wait_for(|it| it.request(id).is_none()).await) };
            let reply = line.ask(id.as_str(), forms::for_approval(&approval), resolved).await;
            server.decide(&tree, &approval, &reply).await;
        });
    }

    pub(super) async fn decide(&self, tree: &Tree, approval: &Approval, reply: &Value) {
        let is_decided = match forms::decision(approval, reply) {
            Some(decision) => self.client.call(decision).await.is_ok(),
            None => false,
        };
        let stage = if is_decided { Stage::Put } else { Stage::Dismissed };
        tree.send_modify(|it| it.advance(&approval.approval_id, stage));
    }
}
