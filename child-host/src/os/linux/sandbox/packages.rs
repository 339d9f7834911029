//! Points build tools at places that a confined shell can write.
//!
//! This runs inside the sandbox, so a symlink that an earlier run left in the cache leads nowhere.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use brood_protocol::keeper::{Environment, SandboxSpec};
use brood_protocol::snapshot::Confinement;

use super::caches::{self, CACHE_VARIABLES};
use super::{proxy_variables, toolchains};
use crate::common::read_settings;

/// Each variable, and its directory in the cache.
const CACHES: [(&str, &str); 4] = [
    ("XDG_CACHE_HOME", "xdg"),
    ("UV_TOOL_DIR", "uv-tools"),
    ("npm_config_cache", "npm"),
    ("YARN_GLOBAL_FOLDER", "yarn"),
];

/// What tools install in `~/.cache`, and would otherwise download again.
const INSTALLED_IN_CACHE: [&str; 5] =
    ["Cypress", "ms-playwright", "node/corepack", "puppeteer", "pypoetry/virtualenvs"];

/// These have tools use what is cached, and not wait for a network that they lack.
const OFFLINE: [(&str, &str); 2] = [("UV_OFFLINE", "1"), ("npm_config_fetch_retries", "0")];

pub fn environment(spec: &SandboxSpec) -> Environment {
    let confinement = &spec.confinement;
    let Confinement { read_only, scratch, git, .. } = confinement;
    let mut environment = spec.environment.clone();
    let mut paths = vec![("TMPDIR", scratch.clone())];
    if *read_only && !confinement.builds_in_place() {
        paths.push(("CARGO_TARGET_DIR", scratch.join("target")));
    }
    // Under a runner's private home, tools still find the user's toolchains and git config.
    if let (Some(own), Some(users)) = (&confinement.home, spec.environment.get("HOME")) {
        let users = Path::new(users);
        borrow(own, users, toolchains::IN_HOME);
        let cargo = spec.environment.get("CARGO_HOME").map_or(users.join(".cargo"), PathBuf::from);
        paths.push(("CARGO_HOME", cargo));
    }
    // Nobody is there to edit a message, so `git rebase --continue` keeps the one that it has.
    environment.0.push(("GIT_EDITOR".into(), "true".into()));
    if !confinement.unsandboxed {
        let is_cache = |name: &OsString| CACHE_VARIABLES.iter().any(|it| name == it);
        environment.0.retain(|(name, _)| !is_cache(name) || name == "XDG_DATA_HOME");
        let cache = caches::own_root(confinement);
        paths.extend(CACHES.map(|(name, directory)| (name, cache.join(directory))));
        // zsh and tmux take no notice of `TMPDIR`.
        paths.extend([("TMPPREFIX", scratch.join("zsh")), ("TMUX_TMPDIR", scratch.clone())]);
        let home = spec.environment.get("HOME").map(Path::new);
        home.inspect(|home| borrow(&cache.join("xdg"), &home.join(".cache"), &INSTALLED_IN_CACHE));
        let home = home.map(|home| home.join(".cargo"));
        let users =
            spec.environment.get("CARGO_HOME").map(PathBuf::from).or(home).unwrap_or_default();
        let mut settings = go_modules(spec);
        // A hard link cannot leave an overlay, and one to a symlink would be a symlink too.
        settings.push(("UV_LINK_MODE", "copy".into()));
        // A run that only may get a host keeps a home that has crates, since a move rebuilds them.
        if confinement.is_online() || confinement.hosts.may_grow && !has_crates(confinement, &users)
        {
            paths.push(("CARGO_HOME", cargo_home(cache.join("cargo"), &users, &[])));
        } else {
            paths.extend(offline_cargo_home(confinement, &users).map(|it| ("CARGO_HOME", it)));
            settings.push(("CARGO_NET_OFFLINE", "true".into()));
        }
        // Java takes no notice of `TMPDIR` either, and says so on stderr when it gets this.
        if fs::read_dir("/tmp").is_err() {
            let option = format!("-Djava.io.tmpdir={}", scratch.display());
            settings.push(("JAVA_TOOL_OPTIONS", option.into()));
        }
        // `uv run` would first try to update an environment that it cannot write.
        if *read_only && !confinement.builds_in_place() {
            settings.push(("UV_NO_SYNC", "1".into()));
        }
        if !confinement.is_online() {
            settings.push(("npm_config_prefer_offline", "true".into()));
        }
        if !confinement.may_be_online() {
            settings.extend(OFFLINE.map(|(name, value)| (name, value.into())));
        }
        if spec.has_proxy {
            proxy_variables::add(&mut environment, &confinement.hosts);
        }
        // Collecting garbage takes locks all over the main repository.
        if git.as_ref().is_some_and(|git| git.own != git.common) {
            settings.push(("GIT_CONFIG_PARAMETERS", "'gc.auto=0' 'maintenance.auto=false'".into()));
        }
        environment.0.extend(settings.into_iter().map(|(name, value)| (name.into(), value)));
    }
    environment.0.extend(paths.into_iter().map(|(name, path)| (name.into(), path.into())));
    environment
}

/// Go reads the user's modules where they are. Once a project's runs download their own, it takes
/// the user's and the project's as it would from a proxy.
fn go_modules(spec: &SandboxSpec) -> Vec<(&'static str, OsString)> {
    let (confinement, variable) = (&spec.confinement, |name| spec.environment.get(name));
    let (projects, is_online) = (confinement.cache.join("go"), confinement.may_be_online());
    if !is_online && !projects.exists() {
        return Vec::new();
    }
    let below = |name, path| variable(name).map(|base| Path::new(base).join(path));
    let users =
        below("GOMODCACHE", "").or(below("GOPATH", "pkg/mod")).or(below("HOME", "go/pkg/mod"));
    let mut proxies = OsString::new();
    for downloads in users.iter().chain([&projects]).map(|it| it.join("cache/download")) {
        if downloads.is_dir() {
            proxies.extend(["file://".as_ref(), downloads.as_os_str(), ",".as_ref()]);
        }
    }
    let default = if is_online { "https://proxy.golang.org,direct" } else { "off" };
    proxies.push(variable("GOPROXY").unwrap_or(default.as_ref()));
    vec![("GOMODCACHE", caches::own_root(confinement).join("go").into()), ("GOPROXY", proxies)]
}

/// Makes a home for cargo that borrows the user's config, and these directories.
fn cargo_home(home: PathBuf, users: &Path, borrowed: &[&str]) -> PathBuf {
    borrow(&home, users, &[&["config.toml", "config"], borrowed].concat());
    home
}

fn borrow(own: &Path, users: &Path, names: &[&str]) {
    for name in names {
        let (original, link) = (users.join(name), own.join(name));
        if original.exists() && fs::create_dir_all(link.with_file_name("")).is_ok() {
            symlink(original, link).ok();
        }
    }
}

/// The home that has most of the project's crates, unless that is the user's own as it stands.
///
/// The user's wins a tie, since cargo builds every dependency again when its home changes.
fn offline_cargo_home(confinement: &Confinement, users: &Path) -> Option<PathBuf> {
    let Confinement { scratch, cache, .. } = confinement;
    let needed = needed_crates(confinement)?;
    let count = |registries: PathBuf| count_crates(&registries, &needed);
    let unpacked = count(users.join("registry/src"));
    let packed = count(users.join("registry/cache"));
    if count(cache.join("cargo/registry/src")) > unpacked.max(packed) {
        Some(cache.join("cargo"))
    } else if packed > unpacked {
        let borrowed = ["registry/index", "registry/cache", "git/db"];
        Some(cargo_home(scratch.join("cargo"), users, &borrowed))
    } else {
        None
    }
}

/// Whether the user has any of the project's crates.
fn has_crates(confinement: &Confinement, users: &Path) -> bool {
    needed_crates(confinement)
        .is_some_and(|it| count_crates(&users.join("registry/cache"), &it) > 0)
}

fn needed_crates(Confinement { cwd, workspace, .. }: &Confinement) -> Option<HashSet<String>> {
    let projects = cwd.ancestors().take_while(|it| it.starts_with(workspace));
    let lock = projects.map(|it| it.join("Cargo.lock")).find(|it| it.is_file());
    Some(locked_crates(&read_settings(&lock?)?))
}

fn count_crates(registries: &Path, needed: &HashSet<String>) -> usize {
    let entries = |directory: &Path| fs::read_dir(directory).into_iter().flatten().flatten();
    let crates = entries(registries).flat_map(|registry| entries(&registry.path()));
    let is_needed = |name: OsString| {
        name.to_str().is_some_and(|it| needed.contains(it.trim_end_matches(".crate")))
    };
    crates.filter(|entry| is_needed(entry.file_name())).count()
}

/// Each as `name-version`.
fn locked_crates(lock: &str) -> HashSet<String> {
    let values =
        |key| lock.lines().filter_map(move |it| Some(it.strip_prefix(key)?.trim_end_matches('"')));
    let packages = values("name = \"").zip(values("version = \""));
    packages.map(|(name, version)| format!("{name}-{version}")).collect()
}
