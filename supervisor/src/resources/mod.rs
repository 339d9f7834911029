//! Skills, extensions and MCP servers, which a role can select, and saved workflows.
//!
//! They are found as plain data. Nothing here runs, installs, resolves or connects to anything.

pub mod extensions;
pub mod instruction_settings;
pub mod masking;
pub mod mcp_clients;
pub mod other_tools;
pub mod plugins;
mod selection;
pub mod server_overrides;
mod server_spellings;
pub mod servers;
pub mod skills;
pub mod workflows;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use brood_protocol::api::{Availability, Listing, Skipped, Source};
use serde_json::Value;

use self::other_tools::{At, Holds, Row};
pub use self::selection::{Chosen, Selection};
pub use self::servers::Server;
pub use self::skills::Skill;
pub use self::workflows::Workflow;
use crate::base::files::{Scan, lenient_json};
use crate::base::places::Places;
use crate::base::secrets;

/// A definition, where it is from, and whether it may be used.
pub struct Found<T> {
    pub listing: Listing,
    /// What it says, even if it may not be used. See [`Found::usable`].
    pub item: Option<Arc<T>>,
    /// False for what was never trusted, which must not even keep another from its name.
    pub holds_name: bool,
    /// It is in a plugin or among another tool's settings, where brood edits nothing.
    pub is_fixed: bool,
}

impl<T> Found<T> {
    pub fn new(
        name: String,
        source: Source,
        path: Option<PathBuf>,
        read: Result<T, String>,
    ) -> Self {
        let (item, status, reason) = match read {
            Ok(item) => (Some(Arc::new(item)), Availability::Usable, None),
            Err(reason) => (None, Availability::Invalid, Some(reason)),
        };
        let listing = Listing { name, source, path, status, reason };
        Self { listing, item, holds_name: true, is_fixed: false }
    }

    pub fn fixed(self) -> Self {
        Self { is_fixed: true, ..self }
    }

    /// Its file, if brood may change or remove that.
    pub fn own_file(&self) -> Option<&Path> {
        self.listing.path.as_deref().filter(|_| !self.is_fixed)
    }

    pub fn usable(&self) -> Option<&Arc<T>> {
        self.item.as_ref().filter(|_| self.listing.status == Availability::Usable)
    }

    pub fn refuse(&mut self, status: Availability, reason: String) {
        (self.listing.status, self.listing.reason) = (status, Some(reason));
    }

    /// Its file and what is wrong there, if it could not be read.
    pub fn skipped(&self) -> Option<Skipped> {
        let Listing { name, path, reason, .. } = &self.listing;
        let (path, reason) = path.clone().zip(reason.clone()).filter(|_| self.item.is_none())?;
        let has_several = self.is_fixed || path.extension().is_some_and(|it| it == "json");
        Some(Skipped {
            path,
            reason: if has_several { format!("{name}: {reason}") } else { reason },
        })
    }

    /// Where to look for it, in words.
    pub fn origin(&self) -> String {
        match (&self.listing.path, self.listing.source) {
            (Some(path), _) => path.display().to_string(),
            (None, Source::Builtin) => "built in".into(),
            (None, Source::Session) => "the session's settings".into(),
            (None, source) => format!("the {source} config"),
        }
    }
}

impl<T> Clone for Found<T> {
    fn clone(&self) -> Self {
        Self { listing: self.listing.clone(), item: self.item.clone(), ..*self }
    }
}

/// Where one scope keeps its files.
pub struct Folders {
    pub source: Source,
    /// brood's own folder.
    own: Option<PathBuf>,
    /// The home directory or the project's root, under which other tools keep theirs.
    base: Option<PathBuf>,
    /// The way from the project's root to `base`, if that is a folder below it.
    pub below: Option<PathBuf>,
    places: Places,
}

/// Another tool's file or folder in one scope. It need not exist.
pub struct OtherFile<'a> {
    pub row: Row,
    pub path: PathBuf,
    folders: &'a Folders,
}

impl OtherFile<'_> {
    /// The value of a key, as [`other_tools`] writes one. With no key, all that it holds.
    pub fn setting(&self, scan: &mut Scan, key: &str) -> Option<Value> {
        if self.row.at == At::Variable || key.is_empty() {
            let text = match self.row.at {
                At::Variable => Ok(secrets::variable(self.row.name.trim_start_matches('$'))?),
                _ => scan.read(&self.path)?.map_err(|error| error.to_string()),
            };
            let whole = text.and_then(|text| lenient_json(&text));
            let whole = whole.inspect_err(|reason| scan.skip(&self.path, reason)).ok()?;
            let value = key.split_terminator('/').fold(&whole, |value, key| &value[key]);
            return Some(value.clone()).filter(|it| !it.is_null());
        }
        let mut keys = Vec::new();
        if self.row.at == At::HomeForProject {
            keys.extend(["projects", self.folders.root()?.to_str()?]);
        }
        keys.extend(key.split('/'));
        scan.setting(&self.path, &keys)
    }
}

impl Folders {
    pub fn global(places: &Places) -> Self {
        let (own, base) = (Some(places.global.clone()), places.home.clone());
        Self { source: Source::Global, own, base, below: None, places: places.clone() }
    }

    /// What is global already is not the project's too, as it would be in the home directory.
    pub fn project(root: &Path, places: &Places) -> Self {
        let is = |one: &Path, other: &Path| other.canonicalize().is_ok_and(|it| it == one);
        let own = Some(root.join(".brood")).filter(|own| !is(own, &places.global));
        let is_home = places.home.as_ref().is_some_and(|home| is(root, home));
        Self {
            source: Source::Project,
            own,
            base: (!is_home).then(|| root.into()),
            below: None,
            places: places.clone(),
        }
    }

    /// A folder below a project's root, which has only other tools' files.
    pub fn below(root: &Path, folder: &Path, places: &Places) -> Self {
        let (base, below) = (Some(folder.into()), folder.strip_prefix(root).ok().map(Into::into));
        Self { source: Source::Project, own: None, base, below, places: places.clone() }
    }

    pub fn own(&self, name: &str) -> Option<PathBuf> {
        Some(self.own.as_ref()?.join(name))
    }

    pub fn shared(&self, name: &str) -> Option<PathBuf> {
        match self.source {
            Source::Project => Some(self.base.as_ref()?.join(name)),
            _ => self.in_home(name),
        }
    }

    pub fn in_home(&self, name: &str) -> Option<PathBuf> {
        self.places.in_home(name)
    }

    /// In a project's scope, its root or the folder below that.
    pub fn root(&self) -> Option<&Path> {
        self.base.as_deref().filter(|_| self.source == Source::Project)
    }

    /// Each place where another tool may keep what is `wanted` in this scope.
    pub fn others(&self, wanted: fn(Holds) -> bool) -> impl Iterator<Item = OtherFile<'_>> {
        other_tools::rows().filter(move |row| wanted(row.holds)).filter_map(|row| {
            let path = match (row.at, self.source == Source::Project) {
                (At::Project, true) => self.shared(row.name),
                (At::Home, false) => self.in_home(row.name),
                (At::HomeForProject, true) if self.below.is_none() => self.in_home(row.name),
                (At::Variable, false) => Some(row.name.into()),
                _ => None,
            };
            Some(OtherFile { row, path: path?, folders: self })
        })
    }
}
