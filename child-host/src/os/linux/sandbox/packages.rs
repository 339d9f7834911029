//! Points build tools at places that a confined shell can write.
//!
//! This runs inside the sandbox, so a symlink that an earlier run left in the cache leads nowhere.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use brood_protocol::keeper::{Environment, SandboxSpec};
use brood_protocol::snapshot::{Confinement, Network};

use crate::common::read_settings;

/// Each variable, and its directory in the cache.
const CACHES: [(&str, &str); 2] = [("XDG_CACHE_HOME", "xdg"), ("npm_config_cache", "npm")];

/// What tools install in `~/.cache`, and would otherwise download again.
const INSTALLED_IN_CACHE: [&str; 3] = ["ms-playwright", "node/corepack", "pypoetry/virtualenvs"];

pub fn environment(spec: &SandboxSpec) -> Environment {
    let Confinement { read_only, scratch, cache, network, .. } = &spec.confinement;
    let mut paths = vec![("TMPDIR", scratch.clone())];
    if *read_only {
        paths.push(("CARGO_TARGET_DIR", scratch.join("target")));
    }
    if !spec.confinement.unsandboxed {
        let cache = if *read_only { scratch } else { cache };
        paths.extend(CACHES.map(|(name, directory)| (name, cache.join(directory))));
        let home = spec.environment.get("HOME").map(Path::new);
        home.inspect(|home| borrow(&cache.join("xdg"), &home.join(".cache"), &INSTALLED_IN_CACHE));
        let home = home.map(|home| home.join(".cargo"));
        let users =
            spec.environment.get("CARGO_HOME").map(PathBuf::from).or(home).unwrap_or_default();
        if *network == Network::On {
            paths.push(("GOMODCACHE", cache.join("go")));
            paths.push(("CARGO_HOME", cargo_home(cache.join("cargo"), &users, &[])));
        } else {
            paths
                .extend(offline_cargo_home(&spec.confinement, &users).map(|it| ("CARGO_HOME", it)));
        }
    }
    let mut environment = spec.environment.clone();
    environment.0.extend(paths.into_iter().map(|(name, path)| (name.into(), path.into())));
    environment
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
    let Confinement { cwd, workspace, scratch, cache, .. } = confinement;
    let projects = cwd.ancestors().take_while(|it| it.starts_with(workspace));
    let lock = projects.map(|it| it.join("Cargo.lock")).find(|it| it.is_file());
    let needed = locked_crates(&read_settings(&lock?)?);
    let count = |registries: PathBuf| {
        let entries = |directory: &Path| fs::read_dir(directory).into_iter().flatten().flatten();
        let crates = entries(&registries).flat_map(|registry| entries(&registry.path()));
        let is_needed = |name: OsString| {
            name.to_str().is_some_and(|it| needed.contains(it.trim_end_matches(".crate")))
        };
        crates.filter(|entry| is_needed(entry.file_name())).count()
    };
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

/// Each as `name-version`.
fn locked_crates(lock: &str) -> HashSet<String> {
    let values =
        |key| lock.lines().filter_map(move |it| Some(it.strip_prefix(key)?.trim_end_matches('"')));
    let packages = values("name = \"").zip(values("version = \""));
    packages.map(|(name, version)| format!("{name}-{version}")).collect()
}
