//! The repository that a directory belongs to, if git itself would call it this user's.
//!
//! The root becomes a run's workspace, so the search is narrower than git's in one way: it never
//! climbs into the home directory, above it, or into a directory that other users share.

use std::env;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use brood_child_host::common::git::{self, Config, DotGit};
use nix::unistd::geteuid;

/// The sticky bit, and write access for all.
const SHARED_MODE: u32 = 0o1002;

/// The root of the checkout that holds `cwd`, which is a real path.
pub fn find(cwd: &Path) -> Option<&Path> {
    let (ceilings, home) = (ceilings(), home());
    let crosses_mounts =
        env::var("GIT_DISCOVERY_ACROSS_FILESYSTEM").is_ok_and(|it| Config::is_true(&it));
    let device = cwd.metadata().ok()?.dev();
    let may_enter = |directory: &Path| {
        directory.parent().is_some()
            && !ceilings.iter().any(|ceiling| ceiling == directory)
            && !home.as_ref().is_some_and(|home| home.starts_with(directory))
            && directory.metadata().is_ok_and(|it| {
                it.mode() & SHARED_MODE == 0 && (crosses_mounts || it.dev() == device)
            })
    };
    for directory in cwd.ancestors().take_while(|it| *it == cwd || may_enter(it)) {
        match DotGit::of(directory) {
            DotGit::Absent => {}
            DotGit::Broken => return None,
            DotGit::Names(own) => return is_usable(directory, &own).then_some(directory),
        }
    }
    None
}

/// Whether git would work in `checkout`, whose `.git` stands for `own`.
pub fn is_usable(checkout: &Path, own: &Path) -> bool {
    let is_owned = [checkout, &checkout.join(".git"), own]
        .iter()
        .all(|path| path.symlink_metadata().is_ok_and(|it| is_users(&it)));
    (is_owned || is_declared_safe(checkout)) && is_work_tree(checkout, own)
}

/// A repository's config can say that it has no work tree, or has it elsewhere.
fn is_work_tree(checkout: &Path, own: &Path) -> bool {
    // A linked worktree has no config file of its own.
    let config = Config::read([own.join("config")], None);
    let is_here = |path| git::follow(own, path).is_some_and(|real| real == checkout);
    !config.last("core.bare").is_some_and(Config::is_true)
        && config.last("core.worktree").is_none_or(is_here)
}

fn is_users(file: &Metadata) -> bool {
    let behind_sudo = || env::var("SUDO_UID").ok()?.parse().ok();
    file.uid() == geteuid().as_raw() || geteuid().is_root() && behind_sudo() == Some(file.uid())
}

/// Whether `safe.directory` covers the checkout. An empty value cancels those before it.
fn is_declared_safe(checkout: &Path) -> bool {
    let home = home();
    let real = |path| {
        Some(Config::expand(path, home.as_deref()))
            .filter(|it| it.is_absolute())?
            .canonicalize()
            .ok()
    };
    let covers = |value| match str::strip_suffix(value, "*") {
        Some("") => true,
        Some(above) if above.ends_with('/') => {
            real(above).is_some_and(|above| checkout.starts_with(&above) && checkout != above)
        }
        _ => real(value).is_some_and(|real| real == checkout),
    };
    let config = users_config(home.as_deref());
    let values = config.all("safe.directory");
    values.fold(false, |is_safe, value| !value.is_empty() && (is_safe || covers(value)))
}

/// The config that no repository controls: the system's, the user's and the environment's.
fn users_config(home: Option<&Path>) -> Config {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let mut files = Vec::new();
    if !env::var("GIT_CONFIG_NOSYSTEM").is_ok_and(|it| Config::is_true(&it)) {
        files.push(variable("GIT_CONFIG_SYSTEM").unwrap_or_else(|| "/etc/gitconfig".into()));
    }
    if let Some(global) = variable("GIT_CONFIG_GLOBAL") {
        files.push(global);
    } else {
        let xdg = variable("XDG_CONFIG_HOME").filter(|it| it.is_absolute());
        files.extend(xdg.or(home.map(|it| it.join(".config"))).map(|it| it.join("git/config")));
        files.extend(home.map(|it| it.join(".gitconfig")));
    }
    let mut config = Config::read(files, home);
    let count = env::var("GIT_CONFIG_COUNT").ok().and_then(|it| it.parse().ok()).unwrap_or(0u32);
    for index in 0..count {
        let part = |name| env::var(format!("GIT_CONFIG_{name}_{index}"));
        let (Ok(key), Ok(value)) = (part("KEY"), part("VALUE")) else { break };
        config.set(&key, value);
    }
    config
}

fn ceilings() -> Vec<PathBuf> {
    let list = env::var_os("GIT_CEILING_DIRECTORIES").unwrap_or_default();
    let absolute = env::split_paths(&list).filter(|path| path.is_absolute());
    absolute.filter_map(|path| path.canonicalize().ok()).collect()
}

fn home() -> Option<PathBuf> {
    env::home_dir()?.canonicalize().ok()
}
