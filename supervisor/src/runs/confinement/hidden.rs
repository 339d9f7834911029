//! What no run may read or change, even inside a directory that it is given.

use std::env;
use std::path::{Path, PathBuf};

use brood_protocol::api::{Error, ErrorCode};
use brood_protocol::snapshot::Confinement;
use nix::unistd::geteuid;

use crate::places::{Places, create_directory};

/// Each may be a symlink to elsewhere, as into a repository of dotfiles.
const IN_GLOBAL: &[&str] = &["config.toml", "extensions", "mcp.json", "roles", "skills"];

#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    ".aws", ".azure", ".bash_history", ".cache/huggingface/token", ".cargo/credentials",
    ".cargo/credentials.toml", ".claude.json", ".claude/.credentials.json", ".codex/auth.json",
    ".codex/config.toml", ".docker", ".gem/credentials", ".gemini/oauth_creds.json",
    ".git-credentials", ".gnupg", ".kube", ".local/share/keyrings",
    ".local/share/opencode/auth.json", ".local/state/brood", ".m2/settings.xml", ".mozilla",
    ".netrc", ".npmrc", ".password-store", ".pgpass", ".pi/agent/auth.json", ".pypirc", ".ssh",
    ".terraform.d/credentials.tfrc.json", ".vault-token", ".zsh_history",
];

#[rustfmt::skip]
const IN_CONFIG: &[&str] = &[
    "brood", "chromium", "gcloud", "gh", "git/credentials", "github-copilot", "glab-cli",
    "google-chrome", "op", "rclone",
];

/// Stores that a variable can move.
const MOVED: [(&str, &str); 6] = [
    ("CARGO_HOME", "credentials.toml"),
    ("CLAUDE_CONFIG_DIR", ".credentials.json"),
    ("CODEX_HOME", "auth.json"),
    ("GNUPGHOME", ""),
    ("XDG_DATA_HOME", "keyrings"),
    ("XDG_DATA_HOME", "opencode/auth.json"),
];

/// Their modes keep out everyone else.
#[rustfmt::skip]
const ROOTS_OWN: &[&str] = &[
    "/etc/gshadow", "/etc/gshadow-", "/etc/krb5.keytab", "/etc/shadow", "/etc/shadow-", "/etc/ssh",
    "/etc/ssl/private",
];

/// Their real paths, with none inside another. A workspace that is one of them is refused.
pub fn paths(places: &Places, confinement: &Confinement) -> Result<Vec<PathBuf>, Error> {
    let Confinement { workspace, write, .. } = confinement;
    let is_writable =
        |path: &Path| write.iter().chain([workspace]).any(|root| path.starts_with(root));
    let global = real(&places.global);
    if is_writable(&global) {
        // Only what exists can be masked, and a run must not be the one to make it.
        create_directory(&global)?;
    }
    let mut paths = vec![real(&places.state), real(&places.sockets)];
    let stores = stores(places).into_iter().chain(IN_GLOBAL.iter().map(|name| global.join(name)));
    paths.extend(stores.filter_map(|path| match path.exists() {
        true => path.canonicalize().ok(),
        false => is_writable(&path).then_some(path),
    }));

    // These two may hold other things, such as a project beside a test's config.
    let holders = [global, places.scratch.clone()];
    if holders.contains(workspace)
        || paths.iter().any(|it| workspace.starts_with(it) && !holders.contains(it))
    {
        return Err(ErrorCode::SandboxUnavailable.with(format!(
            "{} holds credentials or brood's own files, so no run may work there; start in a project's directory",
            workspace.display()
        )));
    }
    paths.extend(holders);
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(&outer) && !workspace.starts_with(outer));
    Ok(paths)
}

fn stores(places: &Places) -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let home = places.home.as_deref().map(real);
    let configs = home.iter().map(|home| home.join(".config")).chain(variable("XDG_CONFIG_HOME"));
    let mut stores = Vec::new();
    for config in configs {
        stores.extend(IN_CONFIG.iter().map(|name| config.join(name)));
    }
    stores.extend(home.iter().flat_map(|home| IN_HOME.iter().map(|name| home.join(name))));
    stores.extend(MOVED.iter().filter_map(|(name, file)| Some(variable(name)?.join(file))));
    if geteuid().is_root() {
        stores.extend(ROOTS_OWN.iter().map(PathBuf::from));
    }
    stores
}

/// `path` with the symlinks resolved in as much of it as exists.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((parent, name)) => real(parent).join(name),
        None => path.to_owned(),
    })
}
