//! What a shell may read besides its run's own paths: the system, and the user's tools.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use brood_protocol::keeper::SandboxSpec;

use super::caches;
use crate::common::read_settings;

#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/bin", "/etc", "/etc/resolv.conf", "/gnu", "/home/linuxbrew", "/lib", "/lib32", "/lib64", "/nix",
    "/opt", "/run/current-system", "/run/resolvconf", "/run/systemd/resolve", "/sbin", "/snap",
    "/sys", "/usr",
];

#[rustfmt::skip]
pub const IN_HOME: &[&str] = &[
    ".asdf", ".bun", ".cache/Cypress", ".cache/ms-playwright", ".cache/node/corepack",
    ".cache/puppeteer", ".cache/pypoetry/virtualenvs",
    ".cargo/bin", ".cargo/config", ".cargo/config.toml", ".cargo/git", ".cargo/registry",
    ".config/git", ".config/go/env", ".config/mise", ".deno", ".dotnet", ".ghcup", ".gitconfig", ".gitignore",
    ".local/bin", ".local/lib", ".local/pipx", ".local/share/fnm", ".local/share/mise",
    ".local/share/pipx", ".local/share/pnpm", ".local/share/uv/python", ".local/share/uv/tools",
    ".local/share/virtualenvs", ".m2/repository", ".nvm", ".opam", ".pyenv", ".python-version",
    ".rbenv", ".rustup", ".rvm", ".sdkman", ".tool-versions", ".virtualenvs", ".volta", "anaconda3",
    "go/pkg/mod", "miniconda3", "miniforge3",
];

const IN_CARGO_HOME: &[&str] = &["bin", "config", "config.toml", "git", "registry"];

const IN_DATA_HOME: &[&str] =
    &["fnm", "mise", "pipx", "pnpm", "uv/python", "uv/tools", "virtualenvs"];

/// What the programs in a `bin` directory expect beside it.
const BESIDE_BIN: &[&str] = &[
    "include",
    "lib",
    "lib64",
    "libexec",
    "pyvenv.cfg",
    "ssl/cacert.pem",
    "ssl/cert.pem",
    "ssl/openssl.cnf",
];

/// Variables that name a toolchain, or certificates.
#[rustfmt::skip]
pub const TOOLCHAIN_VARIABLES: &[&str] = &[
    "ASDF_DATA_DIR", "CARGO_HTTP_CAINFO", "CONDA_PREFIX", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
    "GOMODCACHE", "GOROOT", "JAVA_HOME", "NODE_EXTRA_CA_CERTS", "NVM_DIR", "PIP_CERT", "PYENV_ROOT",
    "REQUESTS_CA_BUNDLE", "RUSTUP_HOME", "SSL_CERT_DIR", "SSL_CERT_FILE", "VIRTUAL_ENV", "VOLTA_HOME",
];

/// git's own limit.
const MAX_INCLUDE_DEPTH: usize = 10;

/// The real paths that exist, with none inside another.
pub fn paths(spec: &SandboxSpec) -> Vec<PathBuf> {
    let variable = |name: &str| spec.environment.get(name).map(Path::new);
    let below = |base: Option<&Path>, names: &[&str]| -> Vec<PathBuf> {
        base.into_iter().flat_map(|base| names.iter().map(|name| base.join(name))).collect()
    };
    let home = variable("HOME");
    let mut paths = below(Some("/".as_ref()), SYSTEM);
    paths.extend(below(home, IN_HOME));
    paths.extend(below(variable("CARGO_HOME"), IN_CARGO_HOME));
    paths.extend(below(variable("XDG_CONFIG_HOME"), &["git"]));
    paths.extend(below(variable("XDG_DATA_HOME"), IN_DATA_HOME));
    paths.extend(below(variable("GOPATH"), &["pkg/mod"]));
    paths.extend(caches::readable(spec));
    let project = spec.confinement.workspace.join(".venv");
    for environment in variable("VIRTUAL_ENV").into_iter().chain([&*project]) {
        if let Some(bin) = interpreter_directory(environment) {
            paths.extend(below(bin.parent(), BESIDE_BIN));
            paths.push(bin);
        }
    }
    paths.extend(TOOLCHAIN_VARIABLES.iter().filter_map(|name| variable(name)).map(PathBuf::from));
    for directory in env::split_paths(variable("PATH").unwrap_or("".as_ref())) {
        if !SYSTEM.iter().any(|system| directory.starts_with(system)) {
            paths.extend(below(
                directory.parent().filter(|_| directory.ends_with("bin")),
                BESIDE_BIN,
            ));
            paths.push(directory);
        }
    }
    if let Some(home) = home {
        let config = variable("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
        let files = [home.join(".gitconfig"), config.join("git/config")];
        for file in files.into_iter().chain(variable("GIT_CONFIG_GLOBAL").map(PathBuf::from)) {
            git_files(file, home, MAX_INCLUDE_DEPTH, &mut paths);
        }
    }

    // A run could have pointed a path in its workspace anywhere.
    paths.retain(|it| {
        it.is_absolute() && !it.starts_with(&spec.confinement.workspace) && it.exists()
    });
    let real: BTreeSet<_> = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let home = home.and_then(|home| home.canonicalize().ok());
    let holds_home = |path: &PathBuf| home.as_ref().is_some_and(|home| home.starts_with(path));
    let is_system = |path: &PathBuf| SYSTEM.iter().any(|system| path == Path::new(system));
    let mut real: Vec<_> = real.into_iter().filter(|it| is_system(it) || !holds_home(it)).collect();
    real.dedup_by(|inner, outer| inner.starts_with(outer));
    real
}

/// Where the Python behind a virtual environment is. A run may have written the file that says so.
fn interpreter_directory(environment: &Path) -> Option<PathBuf> {
    let text = read_settings(&environment.join("pyvenv.cfg"))?;
    let home = text.lines().find_map(|line| line.strip_prefix("home")?.trim().strip_prefix('='))?;
    let home = Path::new(home.trim()).canonicalize().ok()?;
    (home.ends_with("bin") && home.join("python3").is_file()).then_some(home)
}

/// A git config file and the files that it names. git stops at an include that it cannot read.
fn git_files(config: PathBuf, home: &Path, depth: usize, found: &mut Vec<PathBuf>) {
    let text = if depth > 0 { read_settings(&config) } else { None };
    for (key, value) in
        text.iter().flat_map(|text| text.lines()).filter_map(|it| it.split_once('='))
    {
        let value = value.trim().trim_matches('"');
        let file = match value.strip_prefix("~/") {
            Some(rest) => home.join(rest),
            None => config.with_file_name("").join(value),
        };
        match key.trim().to_lowercase().as_str() {
            "path" if file.is_file() => git_files(file, home, depth - 1, found),
            "excludesfile" | "attributesfile" | "hookspath" | "template" => found.push(file),
            _ => {}
        }
    }
    found.push(config);
}
