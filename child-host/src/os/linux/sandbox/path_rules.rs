//! Which paths a shell may touch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use brood_protocol::keeper::SandboxSpec;
use brood_protocol::snapshot::Confinement;

use super::toolchains;
use crate::common::reach::nearest;
use crate::os::linux::landlock::{Access, Rules};

const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// What a commit in a linked worktree writes in the main repository.
const SHARED_BY_WORKTREES: [&str; 6] = ["objects", "refs", "logs", "reftable", "lfs", "rr-cache"];

pub struct PathRules<'a> {
    /// Real paths, each before those below it.
    pub paths: BTreeMap<PathBuf, Access>,
    /// The hidden paths that one of `paths` would otherwise expose.
    pub secrets: Vec<&'a PathBuf>,
}

impl<'a> PathRules<'a> {
    pub fn new(spec: &'a SandboxSpec) -> Self {
        let confinement = &spec.confinement;
        let Confinement { workspace, git, cache, attachments, read, write, hidden, .. } =
            confinement;
        if !confinement.read_only {
            fs::create_dir_all(cache).ok();
        }
        let mut tools = toolchains::paths(spec);
        tools.retain(|path| nearest(hidden, path).is_none());
        let given = [workspace, cache].into_iter().chain(git.iter().map(|git| &git.common));
        let given = given.chain(attachments).chain(read).chain(write);
        let given = given.chain(confinement.borrowed.iter().map(|it| &it.source)).cloned();

        let mut paths: BTreeMap<_, _> = given.chain(tools).map(|it| (it, Access::Read)).collect();
        paths.extend(confinement.sockets.iter().map(|it| (it.clone(), Access::Connect)));
        paths.extend(writable(confinement).into_iter().map(|it| (it, Access::Write)));
        paths.retain(|path, _| path.is_absolute() && !hidden.contains(path));
        let exposed = |secret: &&PathBuf| {
            let others = hidden.iter().filter(|other| other != secret);
            nearest(paths.keys(), secret) > nearest(others, secret) && secret.exists()
        };
        Self { secrets: hidden.iter().filter(exposed).collect(), paths }
    }

    /// For a shell whose secrets are masked. A file loses its mask when its owner replaces it.
    pub fn allow(&self, rules: &mut Rules) -> io::Result<()> {
        let files: Vec<_> = self.secrets.iter().copied().filter(|it| !it.is_dir()).collect();
        self.allow_except(&files, rules)
    }

    pub fn allow_around_secrets(&self, rules: &mut Rules) -> io::Result<()> {
        self.allow_except(&self.secrets, rules)
    }

    fn allow_except(&self, secrets: &[&PathBuf], rules: &mut Rules) -> io::Result<()> {
        let mut paths = self.paths.iter();
        paths.try_for_each(|(path, access)| allow_around(secrets, path, *access, rules))?;
        allow_basics(rules)
    }
}

/// Landlock can only allow, so a directory with a secret in it is allowed entry by entry.
fn allow_around(
    secrets: &[&PathBuf],
    path: &Path,
    access: Access,
    rules: &mut Rules,
) -> io::Result<()> {
    let inside: Vec<_> = secrets.iter().copied().filter(|it| it.starts_with(path)).collect();
    if inside.is_empty() {
        return rules.grant(path, access);
    }
    if inside.iter().any(|secret| *secret == path) {
        return Ok(());
    }
    // This right reaches into secret directories, where only the system's names tell nothing.
    if path.starts_with("/etc") || !inside.iter().any(|secret| secret.is_dir()) {
        rules.grant(path, Access::List)?;
    }
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let mut real = entries.filter(|entry| entry.file_type().is_ok_and(|it| !it.is_symlink()));
    real.try_for_each(|entry| allow_around(&inside, &entry.path(), access, rules))
}

fn allow_basics(rules: &mut Rules) -> io::Result<()> {
    DEVICES.iter().try_for_each(|device| rules.grant(device.as_ref(), Access::Write))?;
    rules.grant("/proc".as_ref(), Access::Read)
}

pub fn writable(confinement: &Confinement) -> Vec<PathBuf> {
    let Confinement { workspace, git, scratch, home, cache, write, .. } = confinement;
    let mut paths = Vec::from_iter(home.iter().chain([scratch]).cloned());
    if !confinement.read_only {
        paths.extend([workspace, cache].into_iter().chain(write).cloned());
        if let Some(git) = git {
            paths.push(git.own.clone());
            paths.extend(SHARED_BY_WORKTREES.map(|name| git.common.join(name)));
        }
    }
    paths.retain(|path| path.is_absolute());
    paths
}

/// Each secret in a directory that the run works in, with that directory. Only a mount can hide one.
pub fn secrets_in_reach(confinement: &Confinement) -> impl Iterator<Item = (&Path, &Path)> {
    let Confinement { workspace, write, hidden, .. } = confinement;
    write.iter().chain([workspace]).flat_map(|root| {
        let secrets = hidden.iter().filter(move |it| it.starts_with(root) && it.exists());
        secrets.map(|secret| (secret.as_path(), root.as_path()))
    })
}
