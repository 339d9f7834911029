//! Finds the user's agents, and adds brood to one's MCP servers.

use std::path::{Path, PathBuf};

use brood_protocol::api::{Error, ErrorCode, UsersAgent};
use serde_json::{Map, Value, json};

use crate::base::files::{Edit, Scan, json_patch, toml_patch};
use crate::base::places::{Places, find_program};
use crate::resources::mcp_clients::{ENTRY, Launch, MCP_CLIENTS, McpClient};

/// Those whose command is on the `PATH`, or that have left their settings.
pub fn installed(launch: &Launch, places: &Places) -> Vec<UsersAgent> {
    let has_settings = |path: &Path| {
        path.exists()
            || path.parent().is_some_and(|it| Some(it) != places.home.as_deref() && it.exists())
    };
    let all = MCP_CLIENTS.iter().filter_map(|client| describe(client, launch, places));
    all.filter(|it| has_settings(&it.path) || find_program(&it.name).is_some()).collect()
}

/// To an entry that is there, it adds only the missing variables.
pub fn add_brood(name: &str, launch: &Launch, places: &Places) -> Result<UsersAgent, Error> {
    let client = MCP_CLIENTS.iter().find(|it| it.name == name).ok_or_else(|| {
        let names = Vec::from_iter(MCP_CLIENTS.iter().map(|it| it.name)).join(", ");
        ErrorCode::InvalidParams.with(format!("there is no agent {name:?}; use one of {names}"))
    })?;
    let homeless = || ErrorCode::InvalidConfig.with("no home directory; set HOME");
    let agent = describe(client, launch, places).ok_or_else(homeless)?;
    if !agent.has_brood || !agent.missing_variables.is_empty() {
        let (edit, mut entry) = (Edit::begin(&agent.path)?, (client.entry)(launch));
        let (mut keys, mut added) = (vec![client.servers], json!({ ENTRY: entry }));
        if let Some(key) = client.variables.filter(|_| agent.has_brood) {
            keys.push(ENTRY);
            added = match entry[key].take() {
                Value::Object(mut all) => {
                    keys.push(key);
                    all.retain(|name, _| agent.missing_variables.contains(name));
                    all.into()
                }
                _ => {
                    let known = Scan::default().setting(&agent.path, &[client.servers, ENTRY, key]);
                    let known = known.iter().filter_map(Value::as_array).flatten().cloned();
                    let missing = agent.missing_variables.iter().map(|it| json!(it));
                    json!({ key: Vec::from_iter(known.chain(missing)) })
                }
            };
        }
        let object = |value: Value| value.as_object().cloned().unwrap_or_else(Map::new);
        let text = if agent.path.extension().is_some_and(|it| it == "toml") {
            let patch = keys.iter().rfold(added, |inner, &key| json!({ key: inner }));
            toml_patch::merge(&edit.text, &object(patch), |_| false).map_err(|error| error.message)
        } else {
            json_patch::insert(&edit.text, &keys, &object(added))
        };
        let invalid =
            |why| ErrorCode::InvalidConfig.with(format!("{}: {why}", agent.path.display()));
        edit.commit(&text.map_err(invalid)?)?;
    }
    Ok(UsersAgent { has_brood: true, missing_variables: Vec::new(), ..agent })
}

fn describe(client: &McpClient, launch: &Launch, places: &Places) -> Option<UsersAgent> {
    let paths: Vec<PathBuf> = client.files.iter().filter_map(|it| places.in_home(it)).collect();
    let entry = paths.iter().find_map(|it| Scan::default().setting(it, &[client.servers, ENTRY]));
    let missing = entry.as_ref().zip(client.variables).map(|(entry, key)| {
        // An `env` table gives a variable too, with a value of the user's own.
        let given = [names(&entry[key]), names(&entry["env"])].concat();
        let mut wanted = names(&(client.entry)(launch)[key]);
        wanted.retain(|it| !given.contains(it));
        wanted
    });
    Some(UsersAgent {
        name: client.name.into(),
        title: client.title.into(),
        path: paths.iter().find(|it| it.exists()).or(paths.last())?.clone(),
        has_brood: entry.is_some(),
        missing_variables: missing.unwrap_or_default(),
    })
}

/// The variables in a list or a table.
fn names(variables: &Value) -> Vec<String> {
    let listed = variables.as_array().into_iter().flatten();
    let listed = listed.filter_map(|it| it.get("name").unwrap_or(it).as_str().map(String::from));
    listed.chain(variables.as_object().into_iter().flat_map(|it| it.keys().cloned())).collect()
}
