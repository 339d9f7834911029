//! What a run that starts now would get.

use std::collections::{BTreeMap, HashMap};
use std::iter;
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

use brood_protocol::api::{
    Availability, Error, ErrorCode, ListedRole, NoticeCode, RoleProblem, RoleProblemCode, Roles,
    Skipped, Source,
};
use brood_protocol::snapshot::{Extension, McpSelection, Scope};

use super::definitions::{Definitions, Layer};
use crate::config::{Config, Flags, Restrictions, Settings};
use crate::models;
use crate::resources::instruction_settings::InstructionSettings;
use crate::resources::other_tools::{self, Holds};
use crate::resources::server_overrides::ServerOverride;
use crate::resources::{Found, Server, Skill, Workflow, servers, workflows};
use crate::roles::{self, Denials, Dialect, Fields, Role, RoleCatalog};

/// It never changes. An edit makes a new one.
pub struct LibraryView {
    pub config: Arc<Config>,
    pub roles: RoleCatalog,
    pub skills: Vec<Found<Skill>>,
    pub extensions: Vec<Found<Extension>>,
    pub servers: Vec<Found<Server>>,
    workflows: Vec<Found<Workflow>>,
    /// Other tools' deny rules, unless the global config switches them off.
    pub denials: Denials,
    pub server_overrides: Vec<ServerOverride>,
    pub instructions: InstructionSettings,
    /// Role and MCP files that gave nothing.
    pub skipped: Vec<Skipped>,
    unread_settings: Vec<Skipped>,
    /// `max_running` as the supervisor's own config has it.
    pub shared_max_running: u32,
    pub user_max_running: UserMaxRunning,
    /// Why the global config is not in force as it stands.
    pub global_problem: Option<Error>,
    /// Likewise for the project's: it is blocked or invalid.
    pub project_problem: Option<Error>,
    pub is_project_trusted: bool,
    /// False if the session ignores the user's files.
    pub reads_users_files: bool,
    settings: [(Source, Arc<Settings>); 3],
}

/// `max_running` where one of the user's files sets it. These bind all supervisors together.
#[derive(Clone, Copy)]
pub struct UserMaxRunning {
    pub global: Option<u32>,
    pub project: Option<u32>,
}

impl LibraryView {
    pub(super) fn new(
        global: &Layer,
        project: &Layer,
        below: &Definitions,
        session: &Arc<Settings>,
        flags: &Flags,
    ) -> Self {
        let mut definitions = global.definitions.clone();
        definitions.extend(&project.definitions);
        definitions.extend(below);
        definitions.servers.extend(servers::define(&session.mcp_servers, Source::Session, None));
        servers::settle(&mut definitions.servers);
        for entry in definitions.server_overrides.iter().filter(|it| it.restricts()) {
            entry.apply(&mut definitions.servers);
        }
        for entry in &definitions.role_overrides {
            roles::apply_override(&mut definitions.roles, entry);
        }

        let settings = [
            (Source::Global, &global.settings),
            (Source::Project, &project.settings),
            (Source::Session, session),
        ];
        let overlays = settings.map(|(source, it)| (source, &it.roles));
        let own = Config::default().with(&global.settings);
        let shared_max_running = own.limits.max_running;
        let Restrictions { limits, approvals, roles: role_limits } = &project.restrictions;
        let config = own.with_project(&project.settings, session).tightened(limits, approvals);
        let config = flags.apply(config);
        let in_project = project.settings.limits.max_running.into_iter().chain(limits.max_running);
        let user_max_running = UserMaxRunning {
            global: global.settings.limits.max_running.map(NonZero::get),
            project: in_project.min().map(NonZero::get),
        };
        // A config that is in force has had its say as an overlay, which a session's may outrank.
        let untrusted = project.config_problem.as_ref().map(|_| role_limits);
        models::mask_keys(&config);
        let mut denials = definitions.denials;
        if global.settings.obey_deny_rules == Some(false) {
            let reason = "its deny rules are switched off by `obey_deny_rules = false`";
            denials = denials.switched_off(reason);
        }
        denials.disable(&mut definitions.servers);
        Self {
            shared_max_running,
            user_max_running,
            config: Arc::new(config),
            roles: RoleCatalog::new(definitions.roles, &overlays, untrusted, &definitions.servers),
            skills: definitions.skills,
            extensions: definitions.extensions,
            servers: definitions.servers,
            workflows: definitions.workflows,
            denials,
            server_overrides: definitions.server_overrides,
            instructions: definitions.instructions,
            skipped: definitions.skipped,
            unread_settings: definitions.unread_settings,
            is_project_trusted: project.is_trusted,
            reads_users_files: session.discover.unwrap_or(true),
            global_problem: global.config_problem.clone(),
            project_problem: project.config_problem.clone(),
            settings: settings.map(|(source, it)| (source, Arc::clone(it))),
        }
    }

    /// The view of a session that ignores the user's files.
    #[cfg(test)]
    pub fn of_session(settings: Settings) -> Self {
        let none = Layer::default();
        Self::new(&none, &none, &none.definitions, &Arc::new(settings), &Flags::default())
    }

    /// The saved workflows of a session in `cwd`, usable or not.
    pub fn workflows(&self, cwd: Option<&Path>) -> Vec<Found<Workflow>> {
        workflows::seen_from(cwd, &self.workflows)
    }

    pub fn workflow(&self, cwd: &Path, name: &str) -> Result<Arc<Workflow>, Error> {
        let all = self.workflows(Some(cwd));
        let Some(entry) = all.iter().find(|it| it.listing.name == name.trim()) else {
            let usable = all.iter().filter(|it| it.usable().is_some());
            let names: Vec<_> = usable.map(|it| it.listing.name.as_str()).collect();
            let name = &name[..name.floor_char_boundary(128)];
            let message =
                format!("there is no workflow {name:?}; use one of: {}", names.join(", "));
            return Err(ErrorCode::UnknownWorkflow.with(message));
        };
        entry.usable().cloned().ok_or_else(|| {
            let is_blocked = entry.listing.status == Availability::Blocked;
            let code = if is_blocked { ErrorCode::Untrusted } else { ErrorCode::UnknownWorkflow };
            let reason = entry.listing.reason.as_deref().unwrap_or_default();
            code.with(format!(
                "the workflow `{name}` ({}) cannot be used: {reason}",
                entry.origin()
            ))
        })
    }

    /// The entry that owns an MCP server's identity, usable or not.
    pub fn server(&self, scope: Scope, name: &str) -> Option<&Found<Server>> {
        let named = self
            .servers
            .iter()
            .filter(|it| it.listing.source == scope.into() && it.listing.name == name);
        named.min_by_key(|it| !it.holds_name)
    }

    /// The MCP files that could not be read.
    pub fn unread_mcp_files(&self) -> impl Iterator<Item = &Skipped> {
        self.unread_settings.iter().filter(|it| {
            let has_entries =
                self.servers.iter().any(|found| found.listing.path.as_ref() == Some(&it.path));
            let mut theirs =
                other_tools::rows().filter(|row| matches!(row.holds, Holds::Servers(_)));
            let is_for_servers = it.path.to_string_lossy().ends_with("mcp.json")
                || theirs.any(|row| it.path.ends_with(row.name));
            is_for_servers && !has_entries
        })
    }

    /// Says that a server has no entry, with any file that may have been meant to hold one.
    pub fn no_server(&self, words: &str) -> String {
        self.unread_mcp_files().fold(words.into(), |words, file| format!("{words}; brood {file}"))
    }

    /// The name in each `[roles.NAME]` that neither defines a role nor has one to lie over.
    pub fn stray_overlays(&self) -> impl Iterator<Item = (Source, &String)> {
        let all = self
            .settings
            .iter()
            .flat_map(|(source, it)| it.roles.keys().map(|name| (*source, name)));
        all.filter(|(_, name)| self.roles.entry(name).is_err())
    }

    /// Each `[roles.NAME]` for a role, weakest first, under the name that it is written with.
    pub fn overlays(
        &self,
        role: &str,
    ) -> impl DoubleEndedIterator<Item = (Source, &String, &Fields)> {
        let role = role.to_lowercase();
        let all = self
            .settings
            .iter()
            .flat_map(|(source, it)| it.roles.iter().map(|(name, fields)| (*source, name, fields)));
        all.filter(move |(_, name, _)| name.to_lowercase() == role)
    }

    /// Where a run of `role` will not be as the user's files say.
    pub fn notices(&self, role: &Role) -> Vec<(NoticeCode, String)> {
        let mut notices = Vec::new();
        let mut note = |code, texts: &mut dyn Iterator<Item = String>| {
            notices.extend(texts.map(|text| (code, text)));
        };
        let stale = |error| format!("{error}; the last good config stays");
        note(NoticeCode::InvalidConfig, &mut self.global_problem.iter().map(stale));
        if let Some(problem) = &self.project_problem {
            let code = match problem.code {
                ErrorCode::Untrusted => NoticeCode::Untrusted,
                _ => NoticeCode::InvalidConfig,
            };
            note(code, &mut iter::once(problem.to_string()));
        }
        let mut unbound = self.denials.not_understood.iter().map(|Skipped { path, reason }| {
            format!("a restriction in {} may not bind this run: {reason}", path.display())
        });
        note(NoticeCode::UnboundRestriction, &mut unbound);
        let passed_over = self.roles.blocked_rival(&role.name).map(|rival| {
            let why = rival.listing.reason.as_deref().unwrap_or_default();
            format!("the project's role of this name, {}, is not used: {why}", rival.origin())
        });
        note(NoticeCode::Untrusted, &mut passed_over.into_iter());
        note(NoticeCode::IgnoredSetting, &mut role.problems.iter().cloned());
        let unselected = [
            role.skills.choose("skill", &self.skills).problems,
            role.choose_extensions(&self.extensions).problems,
        ];
        note(NoticeCode::UnusableResource, &mut unselected.into_iter().flatten());
        note(NoticeCode::McpProblem, &mut self.server_shortfalls(role));
        notices
    }

    pub fn list_roles(&self) -> Roles {
        let (mut roles, mut skipped, mut bindings) =
            (Vec::new(), self.skipped.clone(), HashMap::new());
        for entry in self.roles.entries() {
            match entry.skipped() {
                Some(file) => skipped.push(file),
                None => roles.push(self.listed(entry, &mut bindings)),
            }
        }
        Roles { roles, skipped }
    }

    /// `bindings` remembers what was found out about each model.
    pub(super) fn listed(
        &self,
        entry: &Found<Role>,
        bindings: &mut HashMap<String, Option<String>>,
    ) -> ListedRole {
        let nothing = Role { tools: Some(Vec::new()), ..Role::default() };
        let role = entry.item.as_deref().unwrap_or(&nothing);
        let (skills, extensions) =
            (role.skills.choose("skill", &self.skills), role.choose_extensions(&self.extensions));

        let mut problems = Vec::new();
        let mut note = |code, messages: &mut dyn Iterator<Item = String>| {
            problems.extend(messages.map(|message| RoleProblem { code, message }));
        };
        note(RoleProblemCode::Unusable, &mut entry.listing.reason.iter().cloned());
        let unbound = role.model.as_ref().and_then(|model| {
            let check = || models::check(&self.config, model).err().map(|error| error.message);
            bindings.entry(model.clone()).or_insert_with(check).clone()
        });
        note(RoleProblemCode::Model, &mut unbound.into_iter());
        for problem in &role.problems {
            let code = match problem.starts_with(roles::NO_COUNTERPART) {
                true => RoleProblemCode::UnknownTool,
                false => RoleProblemCode::IgnoredSetting,
            };
            note(code, &mut iter::once(problem.clone()));
        }
        note(RoleProblemCode::Skill, &mut skills.problems.into_iter());
        note(RoleProblemCode::Extension, &mut extensions.problems.into_iter());
        let servers = role.mcp_servers.iter().filter(|_| role.load_mcp);
        let unavailable = servers.filter_map(|it| self.server_problem(it));
        note(RoleProblemCode::McpServer, &mut unavailable.chain(self.server_shortfalls(role)));
        if role.dialect == Dialect::Claude && role.tools.is_none() && role.mcp_servers.is_empty() {
            note(RoleProblemCode::InheritsNoServers, &mut iter::once(self.inheritance_note()));
        }
        ListedRole {
            listing: entry.listing.clone(),
            dialect: role.dialect.name().into(),
            description: role.description.clone(),
            read_only: role.read_only,
            tools: role.tool_names(),
            model: role.model.clone(),
            allow_parent_model_override: role.allow_parent_model_override,
            thinking: role.thinking,
            skills: skills.items.iter().map(|it| it.name.clone()).collect(),
            extensions: extensions.items.iter().map(|it| it.name.clone()).collect(),
            code_mode: role.code_mode,
            load_mcp: role.load_mcp,
            mcp_servers: role.mcp_servers.clone(),
            runner: role.runner.clone(),
            cluster: role.cluster.clone(),
            network: role.network.clone(),
            problems: problems.iter().map(|it| it.message.clone()).collect(),
            problem_details: problems,
        }
    }

    fn server_shortfalls(&self, role: &Role) -> impl Iterator<Item = String> {
        role.mcp_servers.iter().filter(|_| role.load_mcp).filter_map(
            |McpSelection { scope, name, .. }| {
                let shortfall = self.server(*scope, name)?.usable()?.shortfall()?;
                Some(format!("the MCP server `{name}`: {shortfall}"))
            },
        )
    }

    fn server_problem(&self, McpSelection { scope, name, .. }: &McpSelection) -> Option<String> {
        let why = self.server(*scope, name).map_or_else(
            || Some(self.no_server("there is none")),
            |it| it.listing.reason.clone(),
        )?;
        Some(format!("the {} MCP server `{name}` is unavailable: {why}", Source::from(*scope)))
    }

    fn inheritance_note(&self) -> String {
        let usable = self
            .servers
            .iter()
            .map(|it| &it.listing)
            .filter(|it| it.status == Availability::Usable);
        let mut servers: BTreeMap<_, _> = usable.map(|it| (it.name.as_str(), it.source)).collect();
        if servers.is_empty() {
            servers.insert("SERVER", Source::Global);
        }
        let entries: Vec<_> = servers
            .iter()
            .map(|(name, scope)| format!("{{ scope = \"{scope}\", name = {name:?} }}"))
            .collect();
        format!(
            "it inherits MCP servers in Claude Code, and none here; to select some, put `load_mcp = true` \
             and `mcp_servers = [{}]` under its `[roles.NAME]` in config.toml",
            entries.join(", ")
        )
    }
}
