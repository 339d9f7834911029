//! `workflow/*`.

use std::sync::Arc;

use brood_protocol::api::{
    Error, ListedWorkflow, RunStarted, WorkflowList, WorkflowStart, Workflows,
};

use super::Serve;
use super::caller::Caller;
use super::runs::once_stored;
use crate::runs::{self, Parent};

impl Serve for WorkflowStart {
    async fn serve(self, caller: &Arc<Caller>) -> Result<RunStarted, Error> {
        let session = caller.own_session(&self.session_id)?;
        let run = runs::start_workflow(Parent::Session(&session), self).await?;
        once_stored(&run).await
    }
}

impl Serve for WorkflowList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Workflows, Error> {
        let cwd = match &self.session_id {
            Some(id) => Some(caller.session(id)?.project().cwd.clone()),
            None => self.cwd.as_ref().and_then(|it| it.canonicalize().ok()),
        };
        let view = caller.with_library(self.session_id, self.cwd, |library| library.view()).await?;
        let workflows = view.workflows(cwd.as_deref()).into_iter().map(|found| {
            let meta = found.item.as_ref().map(|it| &it.meta);
            ListedWorkflow {
                description: meta.map(|it| it.description.clone()).unwrap_or_default(),
                when_to_use: meta.and_then(|it| it.when_to_use.clone()),
                listing: found.listing,
            }
        });
        Ok(Workflows { workflows: workflows.collect() })
    }
}
