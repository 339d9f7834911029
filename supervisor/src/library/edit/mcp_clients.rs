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

/// In an entry that is there, it changes only the path of another copy and the missing variables.
pub fn add_brood(name: &str, launch: &Launch, places: &Places) -> Result<UsersAgent, Error> {
    let client = MCP_CLIENTS.iter().find(|it| it.name == name).ok_or_else(|| {
        let names = Vec::from_iter(MCP_CLIENTS.iter().map(|it| it.name)).join(", ");
        ErrorCode::InvalidParams.with(format!("there is no agent {name:?}; use one of {names}"))
    })?;
    let homeless = || ErrorCode::InvalidConfig.with("no home directory; set HOME");
    let agent = describe(client, launch, places).ok_or_else(homeless)?;
    let changes = changes(client, &agent, launch);
    if !changes.is_empty() {
        let edit = Edit::begin(&agent.path)?;
        let invalid =
            |why| ErrorCode::InvalidConfig.with(format!("{}: {why}", agent.path.display()));
        let mut text = edit.text.clone();
        for (keys, values) in changes {
            text = patch(&agent.path, &text, &keys, values).map_err(invalid)?;
        }
        edit.commit(&text)?;
    }
    Ok(UsersAgent { has_brood: true, missing_variables: Vec::new(), other_copy: None, ..agent })
}

/// The values to set, each with the keys that lead to their object.
fn changes(
    client: &McpClient,
    agent: &UsersAgent,
    launch: &Launch,
) -> Vec<(Vec<&'static str>, Value)> {
    let (mut entry, place) = ((client.entry)(launch), [client.servers, ENTRY]);
    let Some(mut known) = entry_in(client, &agent.path) else {
        return vec![(vec![client.servers], json!({ ENTRY: entry }))];
    };
    let mut changes = Vec::new();
    if agent.other_copy.is_some() {
        *program(&mut known) = launch.program.clone().into();
        changes.push((place.into(), json!({"command": known["command"]})));
    }
    if let Some(key) = client.variables.filter(|_| !agent.missing_variables.is_empty()) {
        changes.push(match entry[key].take() {
            Value::Object(mut all) => {
                all.retain(|name, _| agent.missing_variables.contains(name));
                (vec![client.servers, ENTRY, key], all.into())
            }
            _ => {
                let known = known[key].as_array().into_iter().flatten().cloned();
                let missing = agent.missing_variables.iter().map(|it| json!(it));
                (place.into(), json!({ key: Vec::from_iter(known.chain(missing)) }))
            }
        });
    }
    changes
}

fn patch(path: &Path, text: &str, keys: &[&str], values: Value) -> Result<String, String> {
    let object = |value: Value| value.as_object().cloned().unwrap_or_else(Map::new);
    if path.extension().is_some_and(|it| it == "toml") {
        let patch = keys.iter().rfold(values, |inner, &key| json!({ key: inner }));
        toml_patch::merge(text, &object(patch), |_| false).map_err(|error| error.message)
    } else {
        json_patch::insert(text, keys, &object(values))
    }
}

fn entry_in(client: &McpClient, path: &Path) -> Option<Value> {
    Scan::default().setting(path, &[client.servers, ENTRY]).filter(Value::is_object)
}

/// OpenCode has the program and its arguments in one list.
fn program(entry: &mut Value) -> &mut Value {
    match &mut entry["command"] {
        command if command.get(0).is_some() => &mut command[0],
        command => command,
    }
}

fn describe(client: &McpClient, launch: &Launch, places: &Places) -> Option<UsersAgent> {
    let paths: Vec<PathBuf> = client.files.iter().filter_map(|it| places.in_home(it)).collect();
    let (place, mut entry) = paths.iter().find_map(|it| Some((it, entry_in(client, it)?))).unzip();
    let missing = entry.as_ref().zip(client.variables).map(|(entry, key)| {
        // An `env` table gives a variable too, with a value of the user's own.
        let given = [names(&entry[key]), names(&entry["env"])].concat();
        let mut wanted = names(&(client.entry)(launch)[key]);
        wanted.retain(|it| !given.contains(it));
        wanted
    });
    // Any other command, such as a wrapper or a bare name, is the user's own choice.
    let started = entry.as_mut().and_then(|it| program(it).as_str()).map(PathBuf::from);
    let own = Path::new(&launch.program).canonicalize().ok();
    let is_other_copy =
        |it: &PathBuf| it.is_absolute() && it.ends_with("brood") && it.canonicalize().ok() != own;
    let path = place.or_else(|| paths.iter().find(|it| it.exists()));
    Some(UsersAgent {
        other_copy: started.filter(is_other_copy),
        name: client.name.into(),
        title: client.title.into(),
        path: path.or(paths.last())?.clone(),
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
