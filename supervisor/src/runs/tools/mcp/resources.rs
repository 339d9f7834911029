//! The three tools for the resources of a run's servers.
//!
//! They are declared from the run's authority alone, so a slow server does not hide them.

use brood_protocol::{ToolCall, ToolOutput, ToolSpec};
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::RunServer;
use crate::base::secrets;
use crate::broker::Listing;
use crate::library::LibraryView;
use crate::policy::mcp_access::{self, Need};
use crate::policy::rules::Tool;
use crate::runs::tools::{Denial, Guard, parse};

pub const ACTIONS: [Action; 3] = [Action::List, Action::ListTemplates, Action::Read];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    List,
    ListTemplates,
    Read,
}

#[derive(Deserialize)]
struct Arguments {
    server: Option<String>,
    uri: Option<String>,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::List => "list_mcp_resources",
            Self::ListTemplates => "list_mcp_resource_templates",
            Self::Read => "read_mcp_resource",
        }
    }

    /// `None` if the run may use it on no server.
    pub fn spec(self, guard: &Guard, view: &LibraryView) -> Option<ToolSpec> {
        let allows = |remote: &RunServer| {
            remote.is_open()
                && mcp_access::check(
                    &guard.run.spec.snapshot,
                    view,
                    &remote.identity,
                    Need::Resources(self.name()),
                )
                .is_ok()
        };
        let selected = guard.servers.selected.iter().filter(|remote| allows(remote));
        let servers: Vec<_> = selected.map(|remote| label(guard, remote)).collect();
        let mut schema = json!({"type": "object", "properties": {"server": {"type": "string", "enum": servers}}});
        let description = match self {
            Self::List => format!(
                "Lists the resources of one MCP server, or of all.{}",
                guard.servers.problems()
            ),
            Self::ListTemplates => {
                "Lists the resource templates of one MCP server, or of all.".into()
            }
            Self::Read => {
                schema["properties"]["uri"] = json!({"type": "string"});
                schema["required"] = json!(["server", "uri"]);
                "Reads a resource of an MCP server.".into()
            }
        };
        (!servers.is_empty()).then(|| ToolSpec {
            name: self.name().into(),
            description,
            schema: schema.to_string(),
        })
    }

    pub async fn call(self, guard: &Guard, call: &ToolCall) -> Result<ToolOutput, Denial> {
        let Arguments { server, uri } = parse(&call.arguments)?;
        let (server, selected) = (server.filter(|it| !it.is_empty()), &guard.servers.selected);
        let is_meant = |remote: &RunServer| {
            server.as_ref().map_or(remote.is_open(), |it| *it == label(guard, remote))
        };
        let meant: Vec<_> = selected.iter().filter(|remote| is_meant(remote)).collect();
        match (self, &meant[..], uri) {
            (Self::Read, _, None) => Err("Give the resource's `uri`.".into()),
            (_, [remote], uri) => self.on(guard, call, remote, uri.as_deref()).await,
            (Self::Read, ..) | (_, [], _) => {
                let open = selected.iter().filter(|remote| remote.is_open());
                let labels: Vec<_> = open.map(|remote| label(guard, remote)).collect();
                Err(format!(
                    "`server` must be one of your MCP servers: {labels:?}.{}",
                    guard.servers.problems()
                ))
            }
            (Self::List | Self::ListTemplates, several, _) => {
                let outputs =
                    join_all(several.iter().map(|remote| self.on(guard, call, remote, None))).await;
                let is_error = outputs.iter().all(Result::is_err);
                let parts =
                    outputs.into_iter().flat_map(|it| it.unwrap_or_else(ToolOutput::error).content);
                Ok(ToolOutput { content: parts.collect(), is_error })
            }
        }
    }

    async fn on(
        self,
        guard: &Guard,
        call: &ToolCall,
        remote: &RunServer,
        uri: Option<&str>,
    ) -> Result<ToolOutput, Denial> {
        let known_as = Tool { identity: self.name(), group: Some(&remote.identity.group()) };
        let (connection, _permit) =
            remote.reach(guard, call, Need::Resources(self.name()), known_as).await?;
        let (key, listing) = match self {
            Self::Read => {
                let ask = super::questions::asker(&guard.run, &remote.identity, call);
                return connection
                    .read(uri.unwrap_or_default(), &ask)
                    .await
                    .map_err(|why| remote.failed(&why));
            }
            Self::List => ("resources", Listing::Resources),
            Self::ListTemplates => ("resourceTemplates", Listing::Templates),
        };
        let mut items = connection.list(listing).await.map_err(|why| remote.failed(&why))?;
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.retain(|key, _| key != "icons" && key != "_meta");
        }
        Ok(ToolOutput::text(secrets::mask(
            &json!({"server": label(guard, remote), key: items}).to_string(),
        )))
    }
}

/// A server's name, with its scope if the run has two of that name.
fn label(guard: &Guard, remote: &RunServer) -> String {
    let name = &remote.identity.name;
    match guard.servers.selected.iter().filter(|it| it.identity.name == *name).count() {
        1 => name.clone(),
        _ => format!("{}:{name}", brood_protocol::api::Source::from(remote.identity.scope)),
    }
}
