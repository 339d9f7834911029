//! `mcp/*`.

use std::path::PathBuf;
use std::sync::Arc;

use brood_protocol::api::{
    Done, Error, ErrorCode, McpFinishLogin, McpLogin, McpLoginBegun, McpOverview, McpOverviewGet,
    McpTest, McpTested, McpTool, SessionId,
};
use brood_protocol::snapshot::Scope;

use super::{Caller, Serve};
use crate::broker::grant::{self, Grant};
use crate::broker::{Broker, Failure, Identity, masking};
use crate::places::Project;

impl Serve for McpOverviewGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<McpOverview, Error> {
        caller
            .at_desk(self.session_id, self.cwd, |desk| Ok(masking::overview(&*desk.view()?)))
            .await
    }
}

impl Serve for McpTest {
    async fn serve(self, caller: &Arc<Caller>) -> Result<McpTested, Error> {
        let (identity, grant) =
            authorize(caller, self.session_id, self.cwd, self.scope, self.name).await?;
        let broker = caller.supervisor.broker.clone();
        // A task of its own, so that the server is stopped even if the caller leaves.
        let testing = tokio::spawn(async move {
            let (tenant, tested) = (grant.tenant().clone(), test(&broker, grant).await);
            broker.release(tenant).await;
            tested
        });
        let tested = testing.await.map_err(|error| ErrorCode::Internal.with(error))?;
        tested.map_err(|why| ErrorCode::McpFailed.with(format!("{identity}: {why}")))
    }
}

impl Serve for McpLogin {
    async fn serve(self, caller: &Arc<Caller>) -> Result<McpLoginBegun, Error> {
        let (identity, grant) =
            authorize(caller, self.session_id, self.cwd, self.scope, self.name).await?;
        let url = caller.supervisor.logins.begin(grant, self.redirect_uri, self.access).await;
        Ok(McpLoginBegun {
            url: url.map_err(|why| ErrorCode::McpFailed.with(format!("{identity}: {why}")))?,
        })
    }
}

impl Serve for McpFinishLogin {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        let finished = caller.supervisor.logins.finish(&self.callback_url).await;
        finished.map(|()| Done {}).map_err(|why| ErrorCode::McpFailed.with(why))
    }
}

async fn test(broker: &Broker, grant: Grant) -> Result<McpTested, Failure> {
    let connection = broker.connect(grant).await?;
    let catalog = connection.catalog().await?;
    let tools = catalog.tools.values().map(|tool| McpTool {
        name: tool.name.clone(),
        description: tool.description.clone(),
        read_only: tool.is_read_only,
    });
    Ok(McpTested {
        protocol_version: connection.info().protocol_version.to_string(),
        tools: tools.collect(),
        problems: catalog.problems.clone(),
    })
}

async fn authorize(
    caller: &Caller,
    session_id: Option<SessionId>,
    cwd: Option<PathBuf>,
    scope: Option<Scope>,
    name: String,
) -> Result<(Identity, Grant), Error> {
    let view = caller.at_desk(session_id.clone(), cwd.clone(), |desk| desk.view()).await?;
    let project = match (session_id, cwd) {
        (Some(id), _) => caller.session(&id)?.project.clone(),
        (None, Some(cwd)) => Project::around(&cwd)?,
        (None, None) => return Err(ErrorCode::InvalidParams.with("give `sessionId` or `cwd`")),
    };
    let has_it =
        |it: &Scope| scope.is_none_or(|scope| scope == *it) && view.server(*it, &name).is_some();
    let scopes: Vec<_> =
        [Scope::Global, Scope::Project, Scope::Session].into_iter().filter(has_it).collect();
    let problem = match scopes[..] {
        [scope] => {
            let (identity, supervisor) = (Identity { scope, name }, Arc::clone(&caller.supervisor));
            return Ok((
                identity.clone(),
                grant::authorize_person(supervisor, project, view, identity)?,
            ));
        }
        [] => view
            .no_server(&format!("there is no MCP server `{name}` among those of `brood mcp list`")),
        _ => format!(
            "several scopes have an MCP server `{name}`; name one, as with `--scope global`"
        ),
    };
    Err(ErrorCode::UnknownServer.with(problem))
}
