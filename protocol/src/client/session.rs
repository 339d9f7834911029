//! What a host does in a session. Dropping a future that waits for a run cancels that run.

use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::{Value, json};

use super::Client;
use crate::ToolOutput;
use crate::api::{
    AgentCall, AgentTools, Error, ErrorCode, EventsSubscribe, HostCall, HostRegister, Method, Run,
    RunCancel, RunId, RunResume, RunSpawn, RunStarted, RunWait, SessionId, SessionOpen,
    ToolDefinition, WorkflowStart,
};

#[derive(Clone)]
pub struct Session {
    pub id: SessionId,
    client: Client,
}

impl Client {
    pub async fn open(&self, session: SessionOpen) -> Result<Session, Error> {
        Ok(Session { id: self.call(session).await?.session_id, client: self.clone() })
    }
}

impl Session {
    /// Has its events, from the first, come to the client's [`Events`](super::Events).
    pub async fn subscribe(&self) -> Result<(), Error> {
        self.client
            .call(EventsSubscribe { session_id: self.id.clone(), ..EventsSubscribe::default() })
            .await
            .map(drop)
    }

    /// Delegates a task, and gives its result.
    pub async fn delegate(&self, task: RunSpawn) -> Result<Run, Error> {
        self.see_through(RunSpawn { session_id: self.id.clone(), ..task }).await
    }

    /// Runs a workflow, and gives its result.
    pub async fn workflow(&self, task: WorkflowStart) -> Result<Run, Error> {
        self.see_through(WorkflowStart { session_id: self.id.clone(), ..task }).await
    }

    pub async fn resume(&self, task: RunResume) -> Result<Run, Error> {
        self.see_through(RunResume { session_id: self.id.clone(), ..task }).await
    }

    /// The `agent` tool and its companions, for the host's own model.
    pub async fn agent_tools(&self) -> Result<Vec<ToolDefinition>, Error> {
        Ok(self
            .client
            .call(AgentTools { session_id: self.id.clone(), context_window: None })
            .await?
            .tools)
    }

    /// Carries out the model's call to one of [`Session::agent_tools`].
    pub async fn call_agent_tool(&self, name: &str, arguments: Value) -> Result<ToolOutput, Error> {
        let call = |name: &str, arguments| AgentCall {
            session_id: self.id.clone(),
            name: name.into(),
            arguments,
            traceparent: None,
            tracestate: None,
        };
        let awaited = |called: &crate::api::AgentCalled| {
            called.run_id.clone().filter(|_| called.output.is_none())
        };
        let (mut called, cancel) = self.start(call(name, arguments), awaited).await?;
        if called.output.is_none() {
            let result = call("agent_result", json!({ "run_id": called.run_id }));
            called = cancel.unless_finished(self.client.call(result)).await?;
        }
        Ok(called.output.unwrap_or_default())
    }

    /// Offers tools to this session's runs. A call's future is dropped if its run stops.
    pub async fn offer<F>(
        &self,
        tools: Vec<ToolDefinition>,
        carry_out: impl Fn(HostCall) -> F + Send + Sync + 'static,
    ) -> Result<(), Error>
    where
        F: Future<Output = ToolOutput> + Send + 'static,
    {
        self.client
            .shared
            .host
            .handle(self.id.clone(), Arc::new(move |call| carry_out(call).boxed()));
        self.client.call(HostRegister { session_id: self.id.clone(), tools }).await.map(drop)
    }

    async fn see_through<M>(&self, request: M) -> Result<Run, Error>
    where
        M: Method<Result = RunStarted> + Send + 'static,
    {
        let (started, cancel) = self.start(request, |started| Some(started.run_id.clone())).await?;
        cancel.unless_finished(self.client.call(RunWait { run_id: started.run_id })).await
    }

    /// In a task of its own, so that a run whose id arrives after the caller has left is cancelled too.
    async fn start<M>(
        &self,
        request: M,
        run_of: fn(&M::Result) -> Option<RunId>,
    ) -> Result<(M::Result, CancelOnDrop), Error>
    where
        M: Method<Result: Send> + Send + 'static,
    {
        let client = self.client.clone();
        let started = tokio::spawn(async move {
            let answer = client.call(request).await?;
            let cancel = CancelOnDrop { run: run_of(&answer), client };
            Ok((answer, cancel))
        });
        started.await.map_err(|error| ErrorCode::Internal.with(error))?
    }
}

struct CancelOnDrop {
    client: Client,
    run: Option<RunId>,
}

impl CancelOnDrop {
    async fn unless_finished<T>(mut self, waiting: impl Future<Output = T>) -> T {
        let outcome = waiting.await;
        self.run = None;
        outcome
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some((run_id, runtime)) =
            self.run.take().zip(tokio::runtime::Handle::try_current().ok())
        {
            let client = self.client.clone();
            runtime.spawn(async move { client.call(RunCancel { run_id }).await });
        }
    }
}
