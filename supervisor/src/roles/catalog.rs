//! The roles that a session has.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use brood_protocol::api::{Availability, Error, ErrorCode, Source};

use super::keys::Key;
use super::{Dialect, Fields, Role, RoleOverride, dialect, parse, selections, tables};
use crate::base::files::{self, Scan};
use crate::resources::plugins::{Plugin, ROOT_VARIABLE};
use crate::resources::{Folders, Found, Server};

const BUILT_IN: [(&str, &str); 4] = [
    ("general-purpose", include_str!("builtin/general-purpose.md")),
    ("explore", include_str!("builtin/explore.md")),
    ("plan", include_str!("builtin/plan.md")),
    ("verify", include_str!("builtin/verify.md")),
];

/// An error names at most this many roles.
const MAX_SUGGESTIONS: usize = 50;

pub fn built_in_text(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|it| it.0 == name).map(|it| it.1)
}

/// The role files of one scope, weakest first.
pub fn discover(scan: &mut Scan, folders: &Folders, plugins: &[Plugin]) -> Vec<Found<Role>> {
    let theirs = match folders.source {
        Source::Project => dialect::PROJECT_FOLDERS,
        _ => dialect::HOME_FOLDERS,
    };
    let mut roles = Vec::new();
    for plugin in plugins {
        for path in plugin.paths(scan, "agents", "agents") {
            let is_file =
                path.extension().is_some_and(|it| it == "md") && scan.read(&path).is_some();
            let files = if is_file { vec![path] } else { scan.find(&path, ".md", None) };
            let found = read_all(scan, files, Dialect::Claude, folders.source);
            roles.extend(found.into_iter().map(|it| of_plugin(it, plugin)));
        }
    }
    let read_folder =
        |scan: &mut Scan, roles: &mut Vec<_>, dialect: Dialect, folder: Option<PathBuf>| {
            let files = folder.map(|it| scan.find(&it, dialect.suffix(), None)).unwrap_or_default();
            roles.extend(read_all(scan, files, dialect, folders.source));
        };
    let (weaker, stronger) =
        theirs.split_at(theirs.iter().take_while(|it| it.0 != Dialect::Claude).count());
    for &(dialect, folder) in weaker {
        read_folder(scan, &mut roles, dialect, folders.shared(folder));
    }
    tables::discover(scan, folders, &mut roles);
    for &(dialect, folder) in stronger {
        read_folder(scan, &mut roles, dialect, folders.shared(folder));
    }
    read_folder(scan, &mut roles, Dialect::Brood, folders.own("roles"));
    roles
}

fn read_all(
    scan: &mut Scan,
    files: Vec<PathBuf>,
    dialect: Dialect,
    source: Source,
) -> Vec<Found<Role>> {
    let mut roles = Vec::new();
    for (path, read) in files::read_each(files, |it| read(it, dialect)) {
        match read {
            Ok((name, role)) => {
                // An edit tells a file's dialect by its folder, which a variable may have moved.
                let is_fixed = Dialect::of(&path) != dialect && dialect != Dialect::Brood;
                roles.push(Found { is_fixed, ..Found::new(name, source, Some(path), role) });
            }
            Err(reason) => scan.skip(&path, reason),
        }
    }
    roles
}

fn of_plugin(mut found: Found<Role>, plugin: &Plugin) -> Found<Role> {
    found.listing.name = plugin.qualify(&found.listing.name);
    if let Some(role) = found.item.as_mut().map(Arc::make_mut) {
        role.name.clone_from(&found.listing.name);
        role.prompt = role.prompt.replace(ROOT_VARIABLE, &plugin.root.to_string_lossy());
    }
    found.fixed()
}

/// A file's name for its role, and the role or what is wrong with it. It fails if it is no role.
fn read(path: &Path, dialect: Dialect) -> Result<(String, Result<Role, String>), &'static str> {
    let stem = dialect.stem(path);
    let source = match files::read(path) {
        Ok(source) => source,
        Err(error) => return Ok((stem, Err(error.to_string()))),
    };
    match parse::fields(&source, dialect) {
        Ok(fields) => parse::not_a_subagent(&fields).map_or(Ok(()), Err).map(|()| {
            let role = parse::file(&stem, &source, &fields, dialect);
            (parse::name(&stem, &fields, dialect), role.map_err(|fault| fault.to_string()))
        }),
        Err(fault) => Ok((stem, Err(fault.to_string()))),
    }
}

pub struct RoleCatalog {
    /// By name, and for one name the strongest first.
    entries: Vec<Found<Role>>,
    /// The entry that holds each name, in lower case. A broken or disabled role holds its name
    /// too, so that no other role stands in for it.
    holders: HashMap<String, usize>,
    /// The usable roles, in the order in which a parent is told of them.
    offered: Vec<Arc<Role>>,
}

impl RoleCatalog {
    /// `found` and `overlays` are weakest first. `untrusted` overlays can only restrict a role.
    pub fn new(
        found: Vec<Found<Role>>,
        overlays: &[(Source, &BTreeMap<String, Fields>)],
        untrusted: Option<&BTreeMap<String, Fields>>,
        servers: &[Found<Server>],
    ) -> Self {
        static BUILT: LazyLock<[Found<Role>; 4]> = LazyLock::new(|| {
            BUILT_IN.map(|(name, text)| {
                let role = parse::fields(text, Dialect::Brood)
                    .and_then(|fields| parse::file(name, text, &fields, Dialect::Brood));
                Found::new(name.into(), Source::Builtin, None, role.map_err(|it| it.to_string()))
            })
        });
        let mut named: BTreeMap<String, Vec<Found<Role>>> = BTreeMap::new();
        for entry in BUILT.iter().cloned().chain(found) {
            named.entry(entry.listing.name.to_lowercase()).or_default().insert(0, entry);
        }
        for rivals in named.values_mut() {
            keep_built_in_out(rivals);
        }
        for &(source, table) in overlays {
            for (name, fields) in table {
                lay_over(named.entry(name.to_lowercase()).or_default(), name, source, fields);
            }
        }
        for (name, fields) in untrusted.into_iter().flatten() {
            let rivals = named.get_mut(&name.to_lowercase()).into_iter().flatten();
            for role in rivals.filter_map(|it| it.item.as_mut()) {
                // What is wrong with the config is told as the project's problem.
                restrict(Arc::make_mut(role), fields, Dialect::Brood).ok();
            }
        }

        let (mut entries, mut holders) = (Vec::new(), HashMap::new());
        for (name, mut rivals) in named.into_iter().filter(|(_, rivals)| !rivals.is_empty()) {
            let holder = rivals.iter().position(|it| it.holds_name).unwrap_or(0);
            settle(&mut rivals[holder], servers);
            let (stronger, weaker) = rivals.split_at_mut(holder + 1);
            for rival in weaker.iter_mut().filter(|it| it.usable().is_some()) {
                rival.refuse(
                    Availability::Shadowed,
                    format!("shadowed by {}", stronger[holder].origin()),
                );
            }
            holders.insert(name, entries.len() + holder);
            entries.extend(rivals);
        }
        let mut offered: Vec<_> =
            entries.iter().filter_map(|it| Some((it.listing.source, it.usable()?))).collect();
        offered.sort_by_key(|&(source, _)| (source != Source::Builtin, Reverse(source)));
        let offered = offered.into_iter().map(|(_, role)| Arc::clone(role)).collect();
        Self { entries, holders, offered }
    }

    pub fn entries(&self) -> &[Found<Role>] {
        &self.entries
    }

    pub fn offered(&self) -> &[Arc<Role>] {
        &self.offered
    }

    /// The role that a run of this name gets.
    pub fn get(&self, name: &str) -> Result<Arc<Role>, Error> {
        let entry = self.entry(name)?;
        entry.usable().cloned().ok_or_else(|| {
            let (name, reason) =
                (&entry.listing.name, entry.listing.reason.as_deref().unwrap_or_default());
            let code = match entry.listing.status {
                Availability::Blocked => ErrorCode::Untrusted,
                Availability::Invalid => ErrorCode::InvalidRole,
                _ => ErrorCode::UnknownRole,
            };
            let (origin, others) = (entry.origin(), self.suggestions(name));
            code.with(format!(
                "the role `{name}` ({origin}) cannot be used: {reason}. Usable roles: {others}"
            ))
        })
    }

    /// Whatever holds this name, usable or not.
    pub fn entry(&self, name: &str) -> Result<&Found<Role>, Error> {
        let holder = self.holders.get(&name.trim().to_lowercase());
        holder.map(|&index| &self.entries[index]).ok_or_else(|| {
            let name = &name[..name.floor_char_boundary(128)];
            let message =
                format!("there is no role {name:?}; use one of: {}", self.suggestions(name));
            ErrorCode::UnknownRole.with(message)
        })
    }

    /// The same, or if that is not from `source`, the role of its name that is.
    pub fn entry_from(&self, name: &str, source: Option<Source>) -> Result<&Found<Role>, Error> {
        let holder = self.entry(name)?;
        let Some(source) = source.filter(|it| *it != holder.listing.source) else {
            return Ok(holder);
        };
        let name = holder.listing.name.to_lowercase();
        let mut from_source = self.entries.iter().filter(|it| it.listing.source == source);
        from_source.find(|it| it.listing.name.to_lowercase() == name).ok_or_else(|| {
            ErrorCode::UnknownRole.with(format!("there is no {source} role {name:?}"))
        })
    }

    /// A project's role that would have this name if it were trusted.
    pub fn blocked_rival(&self, name: &str) -> Option<&Found<Role>> {
        let holder = *self.holders.get(&name.to_lowercase())?;
        let stronger = self.entries[..holder].iter().rev();
        stronger
            .take_while(|it| it.listing.name.to_lowercase() == name.to_lowercase())
            .find(|it| it.listing.source == Source::Project)
    }

    fn suggestions(&self, wanted: &str) -> String {
        let mut names: Vec<_> = self.offered.iter().map(|role| role.name.as_str()).collect();
        match names.len().saturating_sub(MAX_SUGGESTIONS) {
            0 => names.join(", "),
            more => {
                names.sort_by_cached_key(|name| strsim::osa_distance(name, wanted));
                format!("{} and {more} more", names[..MAX_SUGGESTIONS].join(", "))
            }
        }
    }
}

/// A project's role that is blocked may be the stricter one, so no built-in runs in its place.
fn keep_built_in_out(rivals: &mut [Found<Role>]) {
    let holder = rivals.iter().find(|it| it.holds_name);
    if holder.is_some_and(|it| it.listing.source == Source::Builtin) {
        rivals[0].holds_name = true;
    }
}

/// Restricts OpenCode's roles of its name. One that it cannot restrict does not run.
pub fn apply_override(
    roles: &mut [Found<Role>],
    RoleOverride { name, path, fields }: &RoleOverride,
) {
    for entry in roles {
        if entry.listing.name == *name
            && entry.listing.path.as_ref() != Some(path)
            && let Some(role) = entry.item.as_mut().filter(|it| it.dialect == Dialect::OpenCode)
            && let Err(bad) = restrict(Arc::make_mut(role), fields, Dialect::OpenCode)
        {
            entry.refuse(Availability::Invalid, format!("its entry in {}: {bad}", path.display()));
        }
    }
}

/// Applies those keys of an overlay that take authority away.
fn restrict(role: &mut Role, fields: &Fields, dialect: Dialect) -> Result<(), parse::BadKey> {
    let mut wanted = Role::default();
    parse::apply(&mut wanted, fields, dialect)?;
    role.disabled |= wanted.disabled;
    role.read_only |= wanted.read_only;
    role.narrow_network(wanted.network);
    if let Some(listed) = &wanted.tools {
        let kept = role.builtin_tools().filter(|tool| listed.iter().any(|it| it == tool));
        role.tools = Some(kept.map(Into::into).collect());
    }
    role.disallowed_tools.extend(wanted.disallowed_tools);
    role.tool_rules.extend(wanted.tool_rules);
    role.max_depth = role.max_depth.into_iter().chain(wanted.max_depth).min();
    role.max_turns = role.max_turns.into_iter().chain(wanted.max_turns).min();
    role.timeout = role.timeout.into_iter().chain(wanted.timeout).min();
    Ok(())
}

/// Applies `[roles.NAME]` to the role of that name. With a description it can define one: in a
/// config if there is none, and from a host always, since a host cannot know the user's files.
fn lay_over(rivals: &mut Vec<Found<Role>>, name: &str, source: Source, fields: &Fields) {
    let holder = rivals.iter_mut().find(|it| it.holds_name);
    if parse::get(fields, Key::Description).is_some()
        && (holder.is_none() || source == Source::Session)
    {
        let role = parse::define(name, fields, Dialect::Brood).map_err(|bad| bad.to_string());
        rivals.insert(0, Found::new(name.into(), source, None, role));
    } else if let Some(entry) = holder
        && let Some(role) = &mut entry.item
        && let Err(bad) = parse::apply(Arc::make_mut(role), fields, Dialect::Brood)
    {
        entry.refuse(Availability::Invalid, format!("its {source} overlay: {bad}"));
    }
}

fn settle(entry: &mut Found<Role>, servers: &[Found<Server>]) {
    let Some(role) = &mut entry.item else { return };
    let is_switched_off = !role.load_mcp && !role.mcp_servers.is_empty();
    if is_switched_off || !role.unscoped_servers.is_empty() || !role.server_tools.is_empty() {
        selections::settle_servers(Arc::make_mut(role), servers);
    }
    if role.disabled && entry.listing.status == Availability::Usable {
        let reason =
            format!("it is disabled; `brood roles enable {}` enables it", entry.listing.name);
        entry.refuse(Availability::Disabled, reason);
    }
}
