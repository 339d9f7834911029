//! Whether one version of a role may do more than another.

use brood_protocol::hosts::{HostPattern, NetworkSetting};
use brood_protocol::snapshot::McpSelection;

use super::{Role, ServerTool};

impl Role {
    /// The first key by which this role goes beyond `trusted`.
    pub fn wider_than(&self, trusted: &Self) -> Option<&'static str> {
        let (new, old) = (self, trusted);
        let had = |tool| old.builtin_tools().any(|it| it == tool);
        let has = |tool: &str| new.builtin_tools().any(|it| it == tool);
        let rules_stay =
            old.tool_rules.iter().all(|it| new.tool_rules.contains(it) || !has(&it.tool));
        let extension_tools_fit = old.takes_all_extension_tools()
            || !new.takes_all_extension_tools()
                && within(&new.extension_tools, &old.extension_tools);
        let checks = [
            ("name", new.name.eq_ignore_ascii_case(&old.name)),
            ("enabled", new.disabled >= old.disabled),
            ("read_only", new.read_only >= old.read_only),
            ("disallowed_tools", within(&old.disallowed_tools, &new.disallowed_tools)),
            ("tools", new.builtin_tools().all(had) && rules_stay),
            ("tools", extension_tools_fit && within(&new.host_tools, &old.host_tools)),
            ("tools", new.server_tools.iter().all(|it| old.has_server_tool(it))),
            // The model decides where the project's code is sent, and at what price.
            ("model", new.model == old.model),
            ("cluster", new.cluster == old.cluster),
            ("runner", new.runner == old.runner),
            (
                "allow_parent_model_override",
                new.allow_parent_model_override <= old.allow_parent_model_override,
            ),
            ("network", network_fits(new.network.as_ref(), old.network.as_ref())),
            ("skills", new.skills.is_within(&old.skills)),
            (
                "exclude_extensions",
                old.excluded_extensions.iter().all(|it| new.excluded_extensions.contains(it)),
            ),
            ("extensions", new.extensions.is_within(&old.extensions)),
            ("code_mode", new.code_mode <= old.code_mode),
            ("load_mcp", new.load_mcp <= old.load_mcp),
            ("mcp_servers", new.mcp_servers.iter().all(|it| old.has_server(it))),
            ("mcp_servers", within(&new.unscoped_servers, &old.unscoped_servers)),
            // Named tools narrow a server that is selected as a whole, so dropping them widens it.
            ("tools", old.server_tools.iter().all(|it| new.still_narrows(it))),
            ("max_depth", at_most(new.max_depth, old.max_depth)),
            ("max_turns", at_most(new.max_turns, old.max_turns)),
            ("timeout", at_most(new.timeout, old.timeout)),
            ("isolation", new.isolation >= old.isolation),
            ("restart", new.restart <= old.restart),
        ];
        checks.into_iter().find(|&(_, fits)| !fits).map(|(key, _)| key)
    }

    /// Takes as much of `wanted` as gives the role nothing new.
    pub(super) fn narrow_network(&mut self, mut wanted: Option<NetworkSetting>) {
        if let Some(NetworkSetting::Hosts(hosts)) = &mut wanted
            && self.network != Some(NetworkSetting::ON)
        {
            let had = self.network.as_ref().and_then(NetworkSetting::hosts).unwrap_or_default();
            hosts.retain(|host| is_among(host, had));
        }
        if wanted.is_some() && network_fits(wanted.as_ref(), self.network.as_ref()) {
            self.network = wanted;
        }
    }

    /// Whether it gets each tool that its extensions register. An empty `tools` means none at all.
    pub fn takes_all_extension_tools(&self) -> bool {
        self.extension_tools.is_empty() && self.tools.as_ref().is_none_or(|it| !it.is_empty())
    }

    fn has_server(&self, wanted: &McpSelection) -> bool {
        let same = |it: &&McpSelection| it.scope == wanted.scope && it.name == wanted.name;
        self.mcp_servers.iter().filter(same).any(|had| match (&wanted.tools, &had.tools) {
            (Some(wanted), Some(had)) => within(wanted, had),
            (_, had) => had.is_none(),
        })
    }

    fn has_server_tool(&self, wanted: &ServerTool) -> bool {
        self.server_tools
            .iter()
            .any(|it| it == wanted || it.server == wanted.server && it.tool.is_none())
    }

    fn still_narrows(&self, ServerTool { server, .. }: &ServerTool) -> bool {
        let is_selected = self.unscoped_servers.contains(server)
            || self.mcp_servers.iter().any(|it| it.name == *server);
        !is_selected || self.server_tools.iter().any(|it| it.server == *server)
    }

    /// What it may do, in a line for a person who is asked to trust it.
    pub fn summary(&self) -> String {
        let mut parts = vec![match self.tool_names().join(", ") {
            tools if tools.is_empty() => "no tools".to_owned(),
            tools => tools,
        }];
        let scoped = self.mcp_servers.iter().filter(|_| self.load_mcp).map(|it| &it.name);
        let servers = scoped
            .chain(&self.unscoped_servers)
            .chain(self.server_tools.iter().map(|it| &it.server));
        parts.extend(servers.map(|name| format!("MCP server {name}")));
        parts.dedup();
        parts.extend(self.model.iter().map(|model| format!("model {model}")));
        parts.extend(self.runner.iter().map(|runner| format!("runner {runner}")));
        parts.extend(self.cluster.iter().map(|cluster| format!("cluster {cluster}")));
        let hosts = self.network.iter().filter_map(NetworkSetting::hosts).flatten();
        parts.extend(hosts.map(|host| format!("host {host}")));
        let switches = [
            (self.read_only, "read-only"),
            (self.network == Some(NetworkSetting::ON), "network"),
            (!self.extensions.is_empty(), "extensions"),
            (self.code_mode, "Code mode"),
        ];
        parts.extend(switches.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()));
        parts.join("; ")
    }
}

fn within<T: PartialEq>(part: &[T], whole: &[T]) -> bool {
    part.iter().all(|it| whole.contains(it))
}

/// `None` is no limit.
fn at_most<T: Ord>(new: Option<T>, old: Option<T>) -> bool {
    old.is_none_or(|old| new.is_some_and(|new| new <= old))
}

/// A list both grants and binds descendants, so it is neither more nor less than saying nothing.
fn network_fits(new: Option<&NetworkSetting>, old: Option<&NetworkSetting>) -> bool {
    use NetworkSetting::{All, Hosts};
    match (new, old) {
        (Some(All(false)), _) | (_, Some(All(true))) | (None, None) => true,
        (Some(Hosts(new)), Some(Hosts(old))) => new.iter().all(|host| is_among(host, old)),
        (Some(Hosts(new)), None) => new.is_empty(),
        (Some(All(true)) | None, _) | (_, Some(All(false))) => false,
    }
}

fn is_among(host: &HostPattern, list: &[HostPattern]) -> bool {
    list.iter().any(|it| host.is_within(it))
}
