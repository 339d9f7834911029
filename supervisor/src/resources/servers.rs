//! MCP servers as their files define them. Every `$VAR`, `~/` and `!command` is still unresolved.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use brood_protocol::api::{Availability, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Folders, Found};
use crate::base::files::{Scan, same_word};

/// It has no `Debug`, since it may hold a key.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Server {
    pub transport: Transport,
    pub instance: Instance,
    pub enabled: bool,
    pub timeouts: Timeouts,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub enum Transport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String>, cwd: Option<String> },
    Http { url: String, headers: BTreeMap<String, String>, oauth: OAuth },
}

/// A client that was registered by hand, for a server that registers none by itself.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
}

impl OAuth {
    pub fn values(&self) -> impl Iterator<Item = &String> {
        [&self.client_id, &self.client_secret, &self.client_metadata_url].into_iter().flatten()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    #[serde(with = "humantime_serde")]
    pub start: Duration,
    /// How long a turn waits for the server's tools, before it goes on without them.
    #[serde(with = "humantime_serde")]
    pub turn: Duration,
    /// For an answer, or word of progress.
    #[serde(with = "humantime_serde")]
    pub call: Duration,
    /// How long it stays when no run holds it.
    #[serde(with = "humantime_serde")]
    pub idle: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        let [start, turn, call, idle] = [120, 15, 300, 300].map(Duration::from_secs);
        Self { start, turn, call, idle }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub enum Instance {
    /// One for each session.
    Shared,
    PerRun,
}

/// The servers of one scope. Of two with one name, the first is in force.
pub fn discover(scan: &mut Scan, folders: &Folders) -> Vec<Found<Server>> {
    let shared =
        [".mcp.json", ".pi/mcp.json"].into_iter().filter(|_| folders.source == Source::Project);
    let mut servers = Vec::new();
    for path in
        folders.own("mcp.json").into_iter().chain(shared.filter_map(|it| folders.shared(it)))
    {
        let Some(text) = scan.read(&path) else { continue };
        match text.map_err(|error| error.to_string()).and_then(|text| entries(&text)) {
            Ok(entries) => servers.extend(define(&entries, folders.source, Some(&path))),
            Err(reason) => scan.skip(&path, reason),
        }
    }
    servers
}

/// One bad entry costs only itself.
pub fn define(
    entries: &Map<String, Value>,
    source: Source,
    path: Option<&Path>,
) -> Vec<Found<Server>> {
    let found = |(name, entry): (&String, &Value)| {
        Found::new(name.clone(), source, path.map(Into::into), parse(entry))
    };
    entries.iter().map(found).collect()
}

/// Marks those that are switched off, or whose identity an earlier entry has.
pub fn settle(servers: &mut [Found<Server>]) {
    let mut holders = BTreeMap::new();
    for server in servers.iter_mut().filter(|it| it.holds_name) {
        let identity = (server.listing.source, server.listing.name.clone());
        if let Some(holder) = holders.get(&identity) {
            server.refuse(Availability::Shadowed, format!("shadowed by {holder}"));
            continue;
        }
        holders.insert(identity, server.origin());
        if server.usable().is_some_and(|it| !it.enabled) {
            server.refuse(Availability::Disabled, format!("it is disabled in {}", server.origin()));
        }
    }
}

pub fn entries(text: &str) -> Result<Map<String, Value>, String> {
    if text.trim().is_empty() {
        return Ok(Map::new());
    }
    let file: Value =
        serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
    let expected = || r#"expected {"mcpServers": {NAME: {…}}}"#.to_owned();
    let file = file.as_object().ok_or_else(expected)?;
    let is_wrapper = |it: &&Value| !["command", "url"].iter().any(|key| it[key].is_string());
    match field(file, "mcpServers").or_else(|| field(file, "servers").filter(is_wrapper)) {
        Some(wrapped) => wrapped.as_object().cloned().ok_or_else(expected),
        None => Ok(file.clone().into_iter().filter(|(name, _)| !name.starts_with('$')).collect()),
    }
}

/// No error quotes a value.
fn parse(entry: &Value) -> Result<Server, String> {
    let entry = entry.as_object().ok_or("expected an object with `command` or `url`")?;
    let text = |key| field(entry, key).map(|it| scalar(key, it)).transpose();
    let flag = |key| {
        field(entry, key)
            .map(|it| it.as_bool().ok_or_else(|| format!("`{key}`: expected true or false")))
            .transpose()
    };
    let table = |key| -> Result<BTreeMap<_, _>, String> {
        let Some(value) = field(entry, key) else { return Ok(BTreeMap::new()) };
        let table = value.as_object().ok_or_else(|| format!("`{key}`: expected an object"))?;
        table.iter().map(|(name, it)| Ok((name.clone(), scalar(key, it)?))).collect()
    };
    let kind = text("type")?;
    let allows = |kinds: &[&str]| {
        kind.as_ref().is_none_or(|kind| kinds.iter().any(|it| same_word(it, kind)))
    };
    let given = |value: Option<String>| value.filter(|it| !it.trim().is_empty());
    let transport = match (given(text("command")?), given(text("url")?)) {
        (Some(command), None) if allows(&["stdio"]) => {
            let args = field(entry, "args")
                .map(|it| it.as_array().ok_or("`args`: expected a list"))
                .transpose()?;
            let args = args
                .into_iter()
                .flatten()
                .map(|it| scalar("args", it))
                .collect::<Result<_, _>>()?;
            Transport::Stdio { command, args, env: table("env")?, cwd: text("cwd")? }
        }
        (None, Some(url)) if allows(&["http", "streamable-http"]) => {
            let oauth = |key| {
                let value = field(field(entry, "oauth")?.as_object()?, key)?;
                value.as_str().map(Into::into)
            };
            let oauth = OAuth {
                client_id: oauth("clientId"),
                client_secret: oauth("clientSecret"),
                client_metadata_url: oauth("clientMetadataUrl"),
            };
            Transport::Http { url, headers: table("headers")?, oauth }
        }
        (None, None) | (Some(_), Some(_)) => return Err("give either `command` or `url`".into()),
        _ => return Err("`type`: expected stdio with a `command`, or http with a `url`".into()),
    };
    let instance = match text("instance")? {
        Some(word) if same_word(&word, "per-run") => Instance::PerRun,
        Some(word) if !same_word(&word, "shared") => {
            return Err("`instance`: expected shared or per-run".into());
        }
        _ => Instance::Shared,
    };
    let enabled = flag("enabled")? != Some(false) && flag("disabled")? != Some(true);
    let timeouts = field(entry, "timeouts").map(Timeouts::deserialize).transpose();
    let expected = r#"`timeouts`: expected any of start, turn, call and idle, each as in "30s""#;
    let timeouts = timeouts.map_err(|_| expected)?.unwrap_or_default();
    Ok(Server { transport, instance, enabled, timeouts })
}

fn field<'a>(object: &'a Map<String, Value>, key: &str) -> Option<&'a Value> {
    object
        .iter()
        .find(|(written, value)| same_word(written, key) && !value.is_null())
        .map(|it| it.1)
}

fn scalar(key: &str, value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(format!("`{key}`: expected text")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_entry_has_its_own_status_and_stays_unresolved() {
        let file = r#"{
            "local": {"command": "~/run", "args": [8, "$A"], "env": {"B": "!key"}, "instance": "per-run"},
            "web": {"type": "streamableHttp", "url": "${URL}"},
            "off": {"command": "x", "disabled": true},
            "old": {"type": "sse", "url": "x"},
            "both": {"command": "x", "url": "x"}
        }"#;
        let mut servers = define(&entries(file).unwrap(), Source::Project, None);
        servers.push(servers[1].clone());
        settle(&mut servers);
        let statuses: Vec<_> = servers.iter().map(|it| it.listing.status.to_string()).collect();
        assert_eq!(statuses, ["usable", "usable", "disabled", "invalid", "invalid", "shadowed"]);
        let (args, env) = (vec!["8".into(), "$A".into()], [("B".into(), "!key".into())].into());
        let transport = Transport::Stdio { command: "~/run".into(), args, env, cwd: None };
        assert!(
            **servers[0].usable().unwrap()
                == Server {
                    transport,
                    instance: Instance::PerRun,
                    enabled: true,
                    timeouts: Timeouts::default()
                }
        );
    }
}
