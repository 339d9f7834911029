//! Where brood's files are.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf, absolute};
use std::{env, io};

use brood_protocol::api::{Error, ErrorCode};
use nix::unistd::geteuid;

use super::git_root;

/// A socket's path must fit in 108 bytes, and this leaves room for its name.
const MAX_SOCKET_DIRECTORY_BYTES: usize = 72;

/// A path under the home directory, the variable that moves it, and its name in that directory.
/// One that begins with `$` has no usual place.
pub const MOVABLE: &[(&str, &str, &str)] = &[
    (".claude", "CLAUDE_CONFIG_DIR", ""),
    (".claude.json", "CLAUDE_CONFIG_DIR", ".claude.json"),
    (".codex", "CODEX_HOME", ""),
    (".config", "XDG_CONFIG_HOME", ""),
    (".copilot", "COPILOT_HOME", ""),
    (".gemini", "GEMINI_CLI_HOME", ".gemini"),
    (".pi/agent", "PI_CODING_AGENT_DIR", ""),
    ("$CURSOR_CONFIG_DIR", "CURSOR_CONFIG_DIR", ""),
    ("$OPENCODE_CONFIG", "OPENCODE_CONFIG", ""),
    ("$OPENCODE_CONFIG_DIR", "OPENCODE_CONFIG_DIR", ""),
];

#[derive(Debug, Clone)]
pub struct Places {
    pub home: Option<PathBuf>,
    /// `config.toml`, `roles/` and the rest of the global scope.
    pub global: PathBuf,
    /// The database, and what else supervisors share.
    pub state: PathBuf,
    pub sockets: PathBuf,
    /// Holds each live run's scratch directory.
    pub scratch: PathBuf,
    /// Other tools' paths under the home directory that a variable puts elsewhere.
    moved: Vec<(&'static str, PathBuf)>,
}

impl Places {
    pub fn from_environment() -> Result<Self, Error> {
        let home = env::home_dir().filter(|home| home.is_absolute());
        let directory =
            |variable| env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute());
        let xdg = |variable, under_home| {
            let base = directory(variable).or_else(|| Some(home.as_ref()?.join(under_home)));
            let homeless =
                || ErrorCode::InvalidConfig.with("no home directory; set HOME or BROOD_HOME");
            base.map(|base| base.join("brood")).ok_or_else(homeless)
        };
        let (global, state) = match env::var_os("BROOD_HOME").and_then(|it| absolute(it).ok()) {
            Some(global) => (global.clone(), global.join("state")),
            None => (xdg("XDG_CONFIG_HOME", ".config")?, xdg("XDG_STATE_HOME", ".local/state")?),
        };
        let sockets = directory("XDG_RUNTIME_DIR")
            .filter(|it| it.as_os_str().len() <= MAX_SOCKET_DIRECTORY_BYTES && is_private(it))
            .map_or_else(|| format!("/tmp/brood-{}", geteuid()).into(), |it| it.join("brood"));
        let temporary = env::temp_dir().canonicalize().unwrap_or_else(|_| "/tmp".into());
        let scratch = temporary.join(format!("brood-scratch-{}", geteuid()));
        let moved = MOVABLE.iter().filter_map(|&(usual, variable, name)| {
            let given = PathBuf::from(env::var_os(variable)?);
            let place = match given.strip_prefix("~") {
                Ok(rest) => home.as_ref()?.join(rest),
                Err(_) if usual.starts_with('$') => absolute(given).ok()?,
                Err(_) => directory(variable)?,
            };
            Some((usual, place.join(name)))
        });
        let moved = moved.collect();
        Ok(Self { home, global, state, sockets, scratch, moved })
    }

    #[cfg(test)]
    pub fn under(root: &Path) -> Self {
        let [home, global, state, sockets, scratch] =
            ["home", "global", "state", "sockets", "scratch"].map(|name| root.join(name));
        Self { home: Some(home), global, state, sockets, scratch, moved: Vec::new() }
    }

    /// Where another tool keeps what is usually `name` in the home directory.
    pub fn in_home(&self, name: &str) -> Option<PathBuf> {
        let usual = || Some(self.home.as_ref().filter(|_| !name.starts_with('$'))?.join(name));
        self.moved(name).or_else(usual)
    }

    /// The same, but only if a variable puts it elsewhere.
    pub fn moved(&self, name: &str) -> Option<PathBuf> {
        self.moved.iter().find_map(|(usual, place)| {
            Some(place.join(Path::new(name).strip_prefix(usual).ok()?).components().collect())
        })
    }

    /// A path from the global config, where `~` is the home and a relative path starts at the file.
    pub fn expand(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.global.join(path),
        }
    }

    pub fn config_file(&self) -> PathBuf {
        self.global.join("config.toml")
    }

    pub fn database(&self) -> PathBuf {
        self.state.join("brood.db")
    }
}

/// The directory that a session works in, and the project around it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Project {
    pub cwd: PathBuf,
    /// The root of the user's repository around `cwd`, else `cwd`.
    pub root: PathBuf,
}

impl Project {
    pub fn around(cwd: &Path) -> Result<Self, Error> {
        let invalid =
            |why: &str| ErrorCode::InvalidParams.with(format!("cwd {}: {why}", cwd.display()));
        if cwd.is_relative() {
            return Err(invalid("give an absolute path"));
        }
        let cwd = cwd.canonicalize().map_err(|error| invalid(&error.to_string()))?;
        if !cwd.is_dir() {
            return Err(invalid("not a directory"));
        }
        let root = git_root::find(&cwd).unwrap_or(&cwd).to_owned();
        Ok(Self { cwd, root })
    }
}

/// Where the `PATH` has this command.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let paths = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&paths).map(|it| it.join(name)).find(|it| it.is_absolute() && it.is_file())
}

/// Creates a directory and its parents, for this user alone.
pub fn create_directory(path: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(unusable(path))
}

/// Creates a directory in a shared place, where another user could have made it first.
pub fn claim_directory(path: &Path) -> Result<(), Error> {
    if is_private(path) || create_directory(path).map(|()| is_private(path))? {
        return Ok(());
    }
    let problem = "is not a directory that only you can use; remove it";
    Err(ErrorCode::StorageFailed.with(format!("{} {problem}", path.display())))
}

pub fn unusable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| ErrorCode::StorageFailed.with(format!("cannot use {}: {error}", path.display()))
}

fn is_private(path: &Path) -> bool {
    fs::symlink_metadata(path)
        .is_ok_and(|it| it.is_dir() && it.uid() == geteuid().as_raw() && it.mode() & 0o077 == 0)
}
