//! Finds the user's agents, and adds brood to one's MCP servers.

use std::path::{Path, PathBuf};

use brood_protocol::api::{Error, ErrorCode, UsersAgent};
use serde_json::{Map, json};

use crate::base::files::{Edit, Scan, json_patch, toml_patch};
use crate::base::places::{Places, find_program};
use crate::resources::mcp_clients::{ENTRY, Launch, MCP_CLIENTS, McpClient};

/// Those whose command is on the `PATH`, or that have left their settings.
pub fn installed(places: &Places) -> Vec<UsersAgent> {
    let has_settings = |path: &Path| {
        path.exists()
            || path.parent().is_some_and(|it| Some(it) != places.home.as_deref() && it.exists())
    };
    let all = MCP_CLIENTS.iter().filter_map(|client| describe(client, places));
    all.filter(|it| has_settings(&it.path) || find_program(&it.name).is_some()).collect()
}

pub fn add_brood(name: &str, launch: &Launch, places: &Places) -> Result<UsersAgent, Error> {
    let client = MCP_CLIENTS.iter().find(|it| it.name == name).ok_or_else(|| {
        let names = Vec::from_iter(MCP_CLIENTS.iter().map(|it| it.name)).join(", ");
        ErrorCode::InvalidParams.with(format!("there is no agent {name:?}; use one of {names}"))
    })?;
    let homeless = || ErrorCode::InvalidConfig.with("no home directory; set HOME");
    let agent = describe(client, places).ok_or_else(homeless)?;
    if !agent.has_brood {
        let (edit, entry) = (Edit::begin(&agent.path)?, (client.entry)(launch));
        let text = if agent.path.extension().is_some_and(|it| it == "toml") {
            let patch = Map::from_iter([(client.servers.into(), json!({ ENTRY: entry }))]);
            toml_patch::merge(&edit.text, &patch, |_| false).map_err(|error| error.message)
        } else {
            json_patch::insert(&edit.text, client.servers, ENTRY, &entry)
        };
        let invalid =
            |why| ErrorCode::InvalidConfig.with(format!("{}: {why}", agent.path.display()));
        edit.commit(&text.map_err(invalid)?)?;
    }
    Ok(UsersAgent { has_brood: true, ..agent })
}

fn describe(client: &McpClient, places: &Places) -> Option<UsersAgent> {
    let paths: Vec<PathBuf> = client.files.iter().filter_map(|it| places.in_home(it)).collect();
    let has_entry =
        |path: &PathBuf| Scan::default().setting(path, &[client.servers, ENTRY]).is_some();
    Some(UsersAgent {
        name: client.name.into(),
        title: client.title.into(),
        path: paths.iter().find(|it| it.exists()).or(paths.last())?.clone(),
        has_brood: paths.iter().any(has_entry),
    })
}
