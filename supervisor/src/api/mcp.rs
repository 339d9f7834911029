//! `mcp/*`.

use std::path::PathBuf;
use std::sync::Arc;

use brood_protocol::api::{
    Availability, Done, Error, ErrorCode, McpEntry, McpFinishLogin, McpLogin, McpLoginBegun,
    McpOverview, McpOverviewGet, McpTest, McpTested, McpTool, SessionId,
};
use brood_protocol::snapshot::Scope;

use super::{Caller, Serve};
use crate::base::places::Project;
use crate::broker::grant::{self, Grant};
use crate::broker::{Broker, ServerFailure};
use crate::library::LibraryView;
use crate::policy::mcp_access::{self, ServerIdentity};
use crate::resources::{Found, Server, masking};

impl Serve for McpOverviewGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<McpOverview, Error> {
        caller
            .with_library(self.session_id, self.cwd, |library| Ok(overview(&*library.view()?)))
            .await
    }
}

impl Serve for McpTest {
    async fn serve(self, caller: &Arc<Caller>) -> Result<McpTested, Error> {
        let (identity, grant) =
            authorize(caller, self.session_id, self.cwd, self.scope, self.name).await?;
        let broker = caller.services.broker.clone();
        // A task of its own, so that the server is stopped even if the caller leaves.
        let testing = tokio::spawn(async move {
            let (owner, tested) = (grant.owner().clone(), test(&broker, grant).await);
            broker.release(owner).await;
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
        let url = caller.services.broker.begin_login(grant, self.redirect_uri, self.access).await;
        Ok(McpLoginBegun {
            url: url.map_err(|why| ErrorCode::McpFailed.with(format!("{identity}: {why}")))?,
        })
    }
}

impl Serve for McpFinishLogin {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        let finished = caller.services.broker.finish_login(&self.callback_url).await;
        finished.map(|()| Done {}).map_err(|why| ErrorCode::McpFailed.with(why))
    }
}

async fn test(broker: &Broker, grant: Grant) -> Result<McpTested, ServerFailure> {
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
) -> Result<(ServerIdentity, Grant), Error> {
    let view =
        caller.with_library(session_id.clone(), cwd.clone(), |library| library.view()).await?;
    let project = match (session_id, cwd) {
        (Some(id), _) => caller.session(&id)?.project().clone(),
        (None, Some(cwd)) => Project::around(&cwd)?,
        (None, None) => return Err(ErrorCode::InvalidParams.with("give `sessionId` or `cwd`")),
    };
    let has_it =
        |it: &Scope| scope.is_none_or(|scope| scope == *it) && view.server(*it, &name).is_some();
    let scopes: Vec<_> =
        [Scope::Global, Scope::Project, Scope::Session].into_iter().filter(has_it).collect();
    let problem = match scopes[..] {
        [scope] => {
            let identity = ServerIdentity { scope, name };
            return Ok((identity.clone(), grant::authorize_person(project.root, &view, identity)?));
        }
        [] => view
            .no_server(&format!("there is no MCP server `{name}` among those of `brood mcp list`")),
        _ => format!(
            "several scopes have an MCP server `{name}`; name one, as with `--scope global`"
        ),
    };
    Err(ErrorCode::UnknownServer.with(problem))
}

fn overview(view: &LibraryView) -> McpOverview {
    let entry = |found: &Found<Server>| {
        let (mut listing, server) = (found.listing.clone(), found.item.as_deref());
        if let (Some(scope), Some(_)) = (listing.source.scope(), found.usable())
            && let Err(why) =
                mcp_access::entry(view, &ServerIdentity { scope, name: listing.name.clone() })
        {
            (listing.status, listing.reason) = (Availability::Disabled, Some(why));
        }
        McpEntry { listing, transport: server.map(masking::shown) }
    };
    McpOverview {
        servers: view.servers.iter().map(entry).collect(),
        skipped: view.unread_mcp_files().cloned().collect(),
    }
}
