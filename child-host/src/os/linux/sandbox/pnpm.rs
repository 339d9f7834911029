//! Gives pnpm a store that it can write, and leaves `node_modules` fit for the user's pnpm.
//!
//! pnpm records its store's path in `node_modules`, and will not install there from another store.
//! Under an overlay the path is the user's. Otherwise the record is changed for one command.

use std::fs;
use std::path::{Path, PathBuf};

use brood_protocol::keeper::{Environment, SandboxSpec};
use nix::sys::prctl;
use nix::sys::wait::waitpid;

use super::caches::PNPM_STORE;
use crate::common::read_settings;
use crate::os::linux::sys;

const RECORD: &str = "node_modules/.modules.yaml";

/// Puts the user's store back on record when it is dropped.
pub struct Store {
    record: PathBuf,
    users: PathBuf,
    used: PathBuf,
}

impl Store {
    /// `None` for a command that has nothing to do with pnpm, since npm warns of these settings.
    pub fn select(
        line: &str,
        cwd: &Path,
        spec: &SandboxSpec,
        overlaid: &[PathBuf],
    ) -> Option<Self> {
        let is_wanted = line.contains("pnp") || PNPM_STORE.is_marked(&spec.confinement);
        if spec.confinement.unsandboxed || !is_wanted {
            return None;
        }
        let default = PNPM_STORE.users(spec)?;
        let mut records = cwd.ancestors().map(|project| project.join(RECORD));
        let record = records.find(|it| it.is_file()).unwrap_or_else(|| cwd.join(RECORD));
        let own = PNPM_STORE.own(spec);
        // A command that was killed, or is still running, left the run's store on record.
        let users = recorded(&record).filter(|it| *it != own).unwrap_or_else(|| default.clone());
        let is_overlaid = users == default && PNPM_STORE.is_overlaid(spec, overlaid);
        let used = if is_overlaid { default } else { own };
        if PNPM_STORE.is_named_by(line) {
            replace(&record, &users, &used);
        }
        Some(Self { record, users, used })
    }

    pub fn add_to(&self, environment: &mut Environment) {
        for prefix in ["npm_config_", "pnpm_config_"] {
            let mut set =
                |name, value| environment.0.push((format!("{prefix}{name}").into(), value));
            set("store_dir", self.used.clone().into());
            // A hard link to one of the store's symlinks would be a symlink too.
            set("package_import_method", "clone-or-copy".into());
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        replace(&self.record, &self.used, &self.users);
    }
}

/// The record is YAML or JSON, and names a directory inside the store for the store's version.
fn recorded(record: &Path) -> Option<PathBuf> {
    let text = read_settings(record)?;
    let (_, value) = text.lines().find(|line| line.contains("storeDir"))?.split_once(':')?;
    Some(Path::new(value.trim_matches([' ', '"', '\'', ','])).parent()?.into())
}

fn replace(record: &Path, from: &Path, to: &Path) -> Option<()> {
    if from == to || recorded(record)? != from {
        return None;
    }
    let (text, from, to) = (fs::read_to_string(record).ok()?, from.to_str()?, to.to_str()?);
    let (before, after) = text.split_at(text.find("storeDir")?);
    let draft = record.with_added_extension("draft");
    let write = || {
        // The handler refuses a process that it cannot look into, and a watcher must stay one.
        prctl::set_dumpable(true)?;
        fs::write(&draft, [before, &after.replacen(from, to, 1)].concat())?;
        fs::rename(&draft, record)
    };
    let writer = sys::fork(Vec::new(), |_| write().is_err().into()).ok()?;
    waitpid(writer, None).ok().map(drop)
}
