//! MCP servers as their files define them. Every `$VAR`, `~/` and `!command` is still unresolved.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{Availability, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::other_tools::Holds;
use super::plugins::{self, Plugin};
use super::server_overrides::ServerOverride;
use super::server_spellings::{each_text, translate};
use super::{Folders, Found};
use crate::base::files::{Scan, lenient_json, same_word};

/// Stands among a server's headers for the command that prints more of them. No header has a space.
pub const HEADERS_HELPER: &str = "headers helper";

/// It has no `Debug`, since it may hold a key.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Server {
    pub transport: Transport,
    pub instance: Instance,
    pub enabled: bool,
    pub timeouts: Timeouts,
    pub filter: ToolFilter,
    /// Those that other files lay over it. A tool must pass them all.
    pub other_filters: Vec<ToolFilter>,
    /// The keys of its entry that brood does not act on. One may be a restriction.
    pub ignored_keys: Vec<String>,
}

/// Which of a server's tools any run may have. In a name, `*` stands for any text.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub struct ToolFilter {
    /// `None` means all.
    pub include: Option<Vec<String>>,
    pub exclude: Vec<String>,
}

impl Server {
    /// Its URL, or its command and arguments with spaces between.
    pub fn address(&self) -> String {
        match &self.transport {
            Transport::Stdio { command, args, .. } => {
                [std::slice::from_ref(command), args].concat().join(" ")
            }
            Transport::Http { url, .. } => url.clone(),
        }
    }

    /// Says what of its entry is not acted on, if anything.
    pub fn shortfall(&self) -> Option<String> {
        let keys = self.ignored_keys.join("`, `");
        (!keys.is_empty()).then(|| format!("brood does not act on its `{keys}`"))
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub enum Transport {
    Stdio {
        command: String,
        args: Vec<String>,
        env: BTreeMap<String, String>,
        cwd: Option<String>,
    },
    Http {
        url: String,
        headers: BTreeMap<String, String>,
        oauth: OAuth,
        /// Trust does not depend on it, since either transport is tried.
        #[serde(skip)]
        prefers_sse: bool,
    },
}

/// A client that was registered by hand, for a server that registers none by itself.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    /// Its redirect URI is `http://localhost:PORT/callback`.
    #[serde(skip)]
    pub callback_port: Option<u16>,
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
pub fn discover(
    scan: &mut Scan,
    folders: &Folders,
    plugins: &[Plugin],
) -> (Vec<Found<Server>>, Vec<ServerOverride>) {
    let (mut servers, mut overrides) = (Vec::new(), Vec::new());
    if let Some(path) = folders.own("mcp.json") {
        servers.extend(define(&whole_file(scan, &path), folders.source, Some(&path)));
    }
    for file in folders.others(|it| matches!(it, Holds::Servers(_))) {
        let Holds::Servers(key) = file.row.holds else { continue };
        let mut entries = match (!key.is_empty()).then(|| file.setting(scan, key)) {
            None => whole_file(scan, &file.path),
            Some(Some(Value::Object(entries))) => entries,
            Some(Some(_)) => {
                scan.skip(&file.path, format!("`{key}`: expected a table of servers"));
                continue;
            }
            Some(None) => continue,
        };
        let is_merged = file.row.tool.merges_servers && folders.source == Source::Project;
        entries.retain(|name, entry| {
            let Some((found, is_partial)) = as_override(name, entry, &file.path) else {
                return true;
            };
            if is_partial || is_merged && found.restricts() {
                overrides.push(found);
            }
            !is_partial
        });
        if !file.row.tool.runs_values {
            entries.values_mut().for_each(keep_values_literal);
        }
        let found = define(&entries, folders.source, Some(&file.path));
        servers.extend(found.into_iter().map(Found::fixed));
    }
    for plugin in plugins {
        let inline = scan.setting(&plugin.manifest(), &["mcpServers"]);
        let inline = inline.and_then(|it| Some((plugin.manifest(), it.as_object()?.clone())));
        let paths = plugin.paths(scan, ".mcp.json", "mcpServers").into_iter();
        for (path, entries) in paths.map(|it| (it.clone(), whole_file(scan, &it))).chain(inline) {
            let (prefix, root) =
                (plugins::server_prefix(&plugin.name), plugin.root.to_string_lossy());
            let mut own = Map::new();
            for (name, mut entry) in entries {
                each_text(&mut entry, &mut |it| *it = it.replace(plugins::ROOT_VARIABLE, &root));
                keep_values_literal(&mut entry);
                own.insert(format!("{prefix}{name}"), entry);
            }
            servers.extend(define(&own, folders.source, Some(&path)));
        }
    }
    (servers, overrides)
}

/// What an entry restricts, and whether it defines no server of its own.
fn as_override(name: &str, entry: &Value, path: &Path) -> Option<(ServerOverride, bool)> {
    let is_switch = |key: &String| {
        let key = key.to_lowercase();
        key.ends_with("abled") || key.ends_with("tools") || key.ends_with("exposure")
    };
    let (entry, _) = translate(entry.as_object().filter(|it| it.keys().any(is_switch))?).ok()?;
    // A restriction that cannot be read leaves nothing on.
    let (enabled, filter) = switches(&entry).unwrap_or_default();
    let is_partial = !entry.contains_key("command") && !entry.contains_key("url");
    Some((ServerOverride { name: name.into(), path: path.into(), enabled, filter }, is_partial))
}

fn whole_file(scan: &mut Scan, path: &Path) -> Map<String, Value> {
    let Some(text) = scan.read(path) else { return Map::new() };
    let read = text.map_err(|error| error.to_string()).and_then(|text| entries(&text));
    read.inspect_err(|reason| scan.skip(path, reason)).unwrap_or_default()
}

/// In most tools a password may begin with `!`, so it must not be run. The `!` becomes the default
/// of a variable that has no name.
fn keep_values_literal(entry: &mut Value) {
    for table in
        entry.as_object_mut().into_iter().flat_map(Map::values_mut).filter(|it| it.is_object())
    {
        each_text(table, &mut |text| {
            if text.starts_with('!') {
                text.replace_range(..1, "${:-!}");
            }
        });
    }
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

/// Marks those that are switched off, or whose identity an earlier entry has. If the two are the
/// same server, the later one's filter holds too.
pub fn settle(servers: &mut [Found<Server>]) {
    let mut holders = BTreeMap::<_, &mut Found<Server>>::new();
    for server in servers.iter_mut().filter(|it| it.holds_name) {
        let identity = (server.listing.source, server.listing.name.clone());
        if let Some(holder) = holders.get_mut(&identity) {
            if let (Some(held), Some(other)) = (&mut holder.item, &server.item)
                && other.filter != ToolFilter::default()
                && held.address() == other.address()
            {
                Arc::make_mut(held).other_filters.push(other.filter.clone());
            }
            server.refuse(Availability::Shadowed, format!("shadowed by {}", holder.origin()));
            continue;
        }
        if server.usable().is_some_and(|it| !it.enabled) {
            server.refuse(Availability::Disabled, format!("it is disabled in {}", server.origin()));
        }
        holders.insert(identity, server);
    }
}

pub fn entries(text: &str) -> Result<Map<String, Value>, String> {
    let file = lenient_json(text)?;
    if file.is_null() {
        return Ok(Map::new());
    }
    let expected = || r#"expected {"mcpServers": {NAME: {…}}}"#.to_owned();
    let file = file.as_object().ok_or_else(expected)?;
    let is_wrapper = |it: &&Value| !["command", "url"].iter().any(|key| it[key].is_string());
    let is_entry = |(name, value): &(String, Value)| {
        !(name.starts_with('$') || name == "inputs" && value.is_array())
    };
    match field(file, "mcpServers").or_else(|| field(file, "servers").filter(is_wrapper)) {
        Some(wrapped) => wrapped.as_object().cloned().ok_or_else(expected),
        None => Ok(file.clone().into_iter().filter(is_entry).collect()),
    }
}

/// No error quotes a value.
fn parse(entry: &Value) -> Result<Server, String> {
    let entry = entry.as_object().ok_or("expected an object with `command` or `url`")?;
    let (entry, ignored_keys) = translate(entry)?;
    let entry = &entry;
    let text = |key| field(entry, key).map(|it| scalar(key, it)).transpose();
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
        (Some(command), None) if allows(&["stdio", "local"]) => {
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
        (None, Some(url)) if allows(&["http", "streamable-http", "remote", "sse"]) => {
            let setting = |key| field(field(entry, "oauth")?.as_object()?, key);
            let oauth = |key| setting(key)?.as_str().map(Into::into);
            let oauth = OAuth {
                client_id: oauth("clientId"),
                client_secret: oauth("clientSecret"),
                client_metadata_url: oauth("clientMetadataUrl"),
                callback_port: setting("callbackPort").and_then(|it| it.as_u64()?.try_into().ok()),
            };
            let prefers_sse = kind.as_ref().is_some_and(|kind| same_word(kind, "sse"));
            Transport::Http { url, headers: table("headers")?, oauth, prefers_sse }
        }
        (None, None) | (Some(_), Some(_)) => return Err("give either `command` or `url`".into()),
        _ => {
            return Err(
                "`type`: expected stdio with a `command`, or http or sse with a `url`".into()
            );
        }
    };
    let instance = match text("instance")? {
        Some(word) if same_word(&word, "per-run") => Instance::PerRun,
        Some(word) if !same_word(&word, "shared") => {
            return Err("`instance`: expected shared or per-run".into());
        }
        _ => Instance::Shared,
    };
    let (enabled, filter) = switches(entry)?;
    let timeouts = field(entry, "timeouts").map(Timeouts::deserialize).transpose();
    let expected = r#"`timeouts`: expected any of start, turn, call and idle, each as in "30s""#;
    let timeouts = timeouts.map_err(|_| expected)?.unwrap_or_default();
    let other_filters = Vec::new();
    Ok(Server { transport, instance, enabled, timeouts, filter, other_filters, ignored_keys })
}

/// Whether an entry is enabled, and its filter.
fn switches(entry: &Map<String, Value>) -> Result<(bool, ToolFilter), String> {
    let flag = |key| {
        field(entry, key)
            .map(|it| it.as_bool().ok_or_else(|| format!("`{key}`: expected true or false")))
            .transpose()
    };
    let names = |key| -> Result<Option<Vec<_>>, String> {
        let Some(value) = field(entry, key) else { return Ok(None) };
        let names = value.as_array().ok_or("its filter of tools: expected a list of names")?;
        names.iter().map(|it| scalar(key, it)).collect::<Result<_, _>>().map(Some)
    };
    let filter = ToolFilter {
        include: names("includeTools")?,
        exclude: names("excludeTools")?.unwrap_or_default(),
    };
    Ok((flag("enabled")? != Some(false) && flag("disabled")? != Some(true), filter))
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
            "odd": {"type": "ws", "url": "x"},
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
                    timeouts: Timeouts::default(),
                    filter: ToolFilter::default(),
                    other_filters: Vec::new(),
                    ignored_keys: Vec::new(),
                }
        );
    }
}
