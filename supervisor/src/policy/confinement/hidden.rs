//! What no run may read or change, even inside a directory that it is given.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use brood_protocol::api::{Error, ErrorCode};
use brood_protocol::snapshot::Confinement;
use nix::unistd::geteuid;

use crate::base::files::RealPaths;
use crate::base::places::{Places, create_directory};
use crate::resources::other_tools::{self, At, Holds};
use crate::roles::HOME_FOLDERS;

/// Each may be a symlink to elsewhere, as into a repository of dotfiles.
const IN_GLOBAL: &[&str] =
    &["config.toml", "extensions", "mcp.json", "roles", "skills", "workflows"];

#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    ".aws", ".azure", ".bash_history", ".cache/huggingface/token", ".cargo/credentials",
    ".cargo/credentials.toml", ".claude.json", ".claude/.credentials.json", ".codex/auth.json",
    ".codex/config.toml", ".docker", ".gem/credentials", ".gemini/.env", ".gemini/oauth_creds.json",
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

/// Each names a file or a folder with a cloud's credentials.
#[rustfmt::skip]
const CLOUD_VARIABLES: &[&str] = &[
    "AWS_CONFIG_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE", "AZURE_CONFIG_DIR", "AZURE_FEDERATED_TOKEN_FILE",
    "CLOUDSDK_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS",
];

/// Their modes keep out everyone else.
#[rustfmt::skip]
const ROOTS_OWN: &[&str] = &[
    "/etc/gshadow", "/etc/gshadow-", "/etc/krb5.keytab", "/etc/shadow", "/etc/shadow-", "/etc/ssh",
    "/etc/ssl/private",
];

/// Sets `hidden` to their real paths, with none inside another, and sets `protected`. A workspace
/// that is hidden is refused.
pub fn fill_in(places: &Places, confinement: &mut Confinement) -> Result<(), Error> {
    let Confinement { workspace, write, hidden, protected, unreadable, .. } = confinement;
    let is_writable = |path: &Path| {
        path.starts_with(&*workspace) || write.iter().any(|root| path.starts_with(root))
    };
    let global = real(&places.global);
    if is_writable(&global) {
        // Only what exists can be masked, and a run must not be the one to make it.
        create_directory(&global)?;
    }
    let home = places.home.as_deref().map(|home| Directory::list(real(home)));
    let mut paths = vec![real(&places.state), real(&places.sockets)];
    paths.extend(stores(home.as_ref(), is_writable));
    // A project's own folder may stand for a tool's home, and must not cost its runs the shell.
    let (moved_inside, moved): (Vec<_>, Vec<_>) = secret_names()
        .into_iter()
        .filter_map(|name| places.moved(name)?.canonicalize().ok())
        .partition(|it| is_writable(it));
    paths.extend(moved);
    for store in cloud_stores().filter(|it| it.exists() || is_writable(it)) {
        // Projects often keep a key file, which must not cost their runs the shell.
        if store.starts_with(&*workspace) {
            unreadable.push(store.to_string_lossy().into());
        }
        paths.push(store);
    }
    paths.extend(Directory::list(global.clone()).find(IN_GLOBAL.iter().copied(), is_writable));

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
    *hidden = paths;
    *protected = home.map(|home| users_own(&home, is_writable)).unwrap_or_default();
    protected.extend(moved_inside.into_iter().filter(|it| !hidden.contains(it)));
    Ok(())
}

/// The user's own roles, skills and git config, where a run could otherwise change them.
fn users_own(home: &Directory, is_writable: impl Fn(&Path) -> bool + Copy) -> Vec<PathBuf> {
    let folders = HOME_FOLDERS
        .iter()
        .map(|(_, folder)| *folder)
        .chain(in_home(|holds| {
            matches!(
                holds,
                Holds::Skills
                    | Holds::Workflows
                    | Holds::Instructions(_)
                    | Holds::Rules(_)
                    | Holds::Plugins(_)
            )
        }))
        .chain([".gitconfig", ".config/git"]);
    home.find(folders, is_writable).into_iter().filter(|path| is_writable(path)).collect()
}

/// Other tools' files in the home directory that hold what is `wanted`.
fn in_home(wanted: fn(Holds) -> bool) -> BTreeSet<&'static str> {
    other_tools::rows()
        .filter(|it| it.at == At::Home && wanted(it.holds))
        .map(|it| it.name)
        .collect()
}

/// One listing rules most names out, at the cost of a few lookups.
struct Directory {
    path: PathBuf,
    listing: io::Result<HashSet<OsString>>,
}

impl Directory {
    fn list(path: PathBuf) -> Self {
        let listing =
            fs::read_dir(&path).map(|all| all.flatten().map(|it| it.file_name()).collect());
        Self { path, listing }
    }

    /// The real paths of those `names` that exist in it, or that a run could make there.
    fn find<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        can_make: impl Fn(&Path) -> bool,
    ) -> Vec<PathBuf> {
        let may_exist = |name: &str| match &self.listing {
            Ok(listing) => {
                Path::new(name).iter().next().is_some_and(|first| listing.contains(first))
            }
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        };
        let mut real_paths = RealPaths::default();
        let find = |name| {
            let path = self.path.join(name);
            let real = may_exist(name).then(|| real_paths.of(&path).ok()).flatten();
            real.or_else(|| can_make(&path).then_some(path))
        };
        names.into_iter().filter(|name| !name.starts_with('$')).filter_map(find).collect()
    }
}

/// Under the home directory. An MCP entry may hold a key.
fn secret_names() -> BTreeSet<&'static str> {
    let mut names = in_home(|holds| matches!(holds, Holds::Servers(_)));
    names.extend(IN_HOME);
    names
}

fn stores(home: Option<&Directory>, can_make: impl Fn(&Path) -> bool + Copy) -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let configs =
        home.iter().map(|home| home.path.join(".config")).chain(variable("XDG_CONFIG_HOME"));
    let mut stores: Vec<_> = configs
        .flat_map(|config| Directory::list(config).find(IN_CONFIG.iter().copied(), can_make))
        .collect();
    let names = secret_names();
    stores.extend(home.iter().flat_map(|home| home.find(names.iter().copied(), can_make)));
    let moved = MOVED.iter().filter_map(|(name, file)| Some(variable(name)?.join(file)));
    stores.extend(
        moved.filter_map(|path| path.canonicalize().ok().or(can_make(&path).then_some(path))),
    );
    if geteuid().is_root() {
        stores.extend(ROOTS_OWN.iter().filter_map(|path| fs::canonicalize(path).ok()));
    }
    stores
}

fn cloud_stores() -> impl Iterator<Item = PathBuf> {
    let paths = CLOUD_VARIABLES.iter().filter_map(|it| std::path::absolute(env::var_os(it)?).ok());
    // `/dev/null` is how people say that they have no such file.
    paths.map(|path| real(&path)).filter(|path| !path.starts_with("/dev"))
}

/// `path` with the symlinks resolved in as much of it as exists.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((parent, name)) => real(parent).join(name),
        None => path.to_owned(),
    })
}
