//! A shell's environment, which has only what is listed here or in `[sandbox]`.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use brood_child_host::common::read_settings;
use brood_child_host::os::{CACHE_VARIABLES, TOOLCHAIN_VARIABLES};
use brood_protocol::keeper::Environment;
use brood_protocol::snapshot::{Confinement, Network};

use crate::base::{MCP_SERVER_MARK, secrets};
use crate::config::Config;
use crate::models::holds_key;

#[rustfmt::skip]
const ALWAYS: &[&str] = &[
    "CARGO_HOME", "CC", "CXX", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_NAME", "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_NAME", "GIT_CONFIG_GLOBAL", "GOPATH", "HOME", "LANG", "LANGUAGE", "LC_ALL",
    "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LD_LIBRARY_PATH", "LOGNAME", "PATH", "PKG_CONFIG_PATH",
    "PYENV_VERSION", "PYTHONPATH", "RUSTFLAGS", "RUSTUP_TOOLCHAIN", "TZ", "USER", "XDG_CONFIG_HOME",
];

/// These and the mirrors may be in upper or lower case.
const PROXIES: &[&str] = &["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"];
const MIRRORS: &[&str] = &["GOPROXY", "NPM_CONFIG_REGISTRY", "PIP_INDEX_URL", "UV_DEFAULT_INDEX"];

/// `~/.npmrc` is hidden for its tokens, so these of its settings go by way of variables.
const FROM_NPMRC: &[&str] = &["https-proxy", "ignore-scripts", "proxy", "registry", "strict-ssl"];

/// Signing keys are out of reach, and with signing on, a commit would fail.
const UNSIGNED_COMMITS: [(&str, &str); 5] = [
    ("GIT_CONFIG_COUNT", "2"),
    ("GIT_CONFIG_KEY_0", "commit.gpgsign"),
    ("GIT_CONFIG_VALUE_0", "false"),
    ("GIT_CONFIG_KEY_1", "tag.gpgsign"),
    ("GIT_CONFIG_VALUE_1", "false"),
];

/// Where a name comes twice, the later wins.
pub fn of(confinement: &Confinement, config: &Config) -> Environment {
    let mut names: Vec<String> = ALWAYS
        .iter()
        .chain(TOOLCHAIN_VARIABLES)
        .chain(CACHE_VARIABLES)
        .map(|&it| it.into())
        .collect();
    let mut variables = Vec::new();
    if !confinement.unsandboxed {
        variables.extend(UNSIGNED_COMMITS.map(|(name, value)| (name.into(), value.into())));
    }
    let both_cases = |name: &&str| [name.to_string(), name.to_lowercase()];
    if confinement.network == Network::On {
        names.extend(PROXIES.iter().flat_map(both_cases));
    }
    if confinement.may_be_online() {
        names.extend(MIRRORS.iter().flat_map(both_cases));
    }
    // Without the network too, since npm finds what it has cached by its registry.
    variables.extend(env::home_dir().iter().flat_map(|home| npm_settings(&home.join(".npmrc"))));
    let has_key = |name: &str| {
        holds_key(name, config)
            || secrets::variable(name).is_some_and(|value| secrets::mask(&value) != value)
    };
    names.extend(config.sandbox.env.iter().filter(|name| !has_key(name)).cloned());
    variables.extend(names.iter().filter_map(|name| Some((name.into(), env::var_os(name)?))));
    Environment(variables)
}

/// A server may need the network to install itself. A sandbox adds to this, where it has one.
pub fn of_server(config: &Config) -> Environment {
    let free = Confinement { unsandboxed: true, network: Network::On, ..Confinement::default() };
    let mut environment = of(&free, config);
    environment.0.push((MCP_SERVER_MARK.into(), "1".into()));
    environment
}

/// Whether every shell is given this variable.
pub fn is_public(name: &str) -> bool {
    ALWAYS.contains(&name)
}

fn npm_settings(npmrc: &Path) -> Vec<(OsString, OsString)> {
    let text = read_settings(npmrc).unwrap_or_default();
    let settings = text.lines().filter_map(|line| line.split_once('='));
    let settings = settings.map(|(key, value)| (key.trim(), value.trim().trim_matches('"')));
    let is_passed = |&(key, value): &(&str, &str)| {
        let is_scoped_registry = key.starts_with('@') && key.ends_with(":registry");
        (FROM_NPMRC.contains(&key) || is_scoped_registry) && !value.contains(['@', '$', '\0'])
    };
    settings
        .filter(is_passed)
        .map(|(key, value)| (format!("npm_config_{key}").into(), value.into()))
        .collect()
}
