//! The three tools for the resources of a run's servers.
//!
//! They are declared from the run's authority alone, so a slow server does not hide them.

use brood_protocol::{ToolCall, ToolOutput, ToolSpec};
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::super::{Guard, Refusal, parse};
use super::Link;
use crate::approvals::policy::Tool;
use crate::broker::Listing;
use crate::broker::grant::{self, Need};
use crate::library::View;
use crate::secrets;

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
    pub fn spec(self, guard: &Guard, view: &View) -> Option<ToolSpec> {
        let allows = |link: &Link| {
            link.is_open()
                && grant::check(&guard.run, view, &link.identity, Need::Resources(self.name()))
                    .is_ok()
        };
        let links = guard.servers.links.iter().filter(|link| allows(link));
        let servers: Vec<_> = links.map(|link| label(guard, link)).collect();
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

    pub async fn call(self, guard: &Guard, call: &ToolCall) -> Result<ToolOutput, Refusal> {
        let Arguments { server, uri } = parse(&call.arguments)?;
        let (server, links) = (server.filter(|it| !it.is_empty()), &guard.servers.links);
        let is_meant =
            |link: &Link| server.as_ref().map_or(link.is_open(), |it| *it == label(guard, link));
        let meant: Vec<_> = links.iter().filter(|link| is_meant(link)).collect();
        match (self, &meant[..], uri) {
            (Self::Read, _, None) => Err("Give the resource's `uri`.".into()),
            (_, [link], uri) => self.on(guard, call, link, uri.as_deref()).await,
            (Self::Read, ..) | (_, [], _) => {
                let open = links.iter().filter(|link| link.is_open());
                let labels: Vec<_> = open.map(|link| label(guard, link)).collect();
                Err(format!(
                    "`server` must be one of your MCP servers: {labels:?}.{}",
                    guard.servers.problems()
                ))
            }
            (Self::List | Self::ListTemplates, several, _) => {
                let outputs =
                    join_all(several.iter().map(|link| self.on(guard, call, link, None))).await;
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
        link: &Link,
        uri: Option<&str>,
    ) -> Result<ToolOutput, Refusal> {
        let known_as = Tool { identity: self.name(), group: Some(&link.identity.group()) };
        let (connection, _permit) =
            link.reach(guard, call, Need::Resources(self.name()), known_as).await?;
        let (key, listing) = match self {
            Self::Read => {
                return connection
                    .read(uri.unwrap_or_default())
                    .await
                    .map_err(|why| link.failed(&why));
            }
            Self::List => ("resources", Listing::Resources),
            Self::ListTemplates => ("resourceTemplates", Listing::Templates),
        };
        let mut items = connection.list(listing).await.map_err(|why| link.failed(&why))?;
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.retain(|key, _| key != "icons" && key != "_meta");
        }
        Ok(ToolOutput::text(secrets::mask(
            &json!({"server": label(guard, link), key: items}).to_string(),
        )))
    }
}

/// A server's name, with its scope if the run has two of that name.
fn label(guard: &Guard, link: &Link) -> String {
    let name = &link.identity.name;
    match guard.servers.links.iter().filter(|it| it.identity.name == *name).count() {
        1 => name.clone(),
        _ => format!("{}:{name}", brood_protocol::api::Source::from(link.identity.scope)),
    }
}
