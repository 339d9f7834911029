//! Trust: nothing in a project takes effect until the user has agreed to it as it is.
//!
//! Each entry of a project makes a [`Claim`]. Trusting the project records its claims as
//! [`TrustRecord`], and from then on an entry is blocked if it claims more than was granted.

mod named_files;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brood_protocol::api::Error;
use serde::Serialize;

pub use self::named_files::named_files;
use crate::roles::Role;

/// Where grants are kept. Other processes change them, so `revision` is asked for each view.
pub trait Ledger: Send + Sync {
    /// A number that differs after every change to the grants of `root`.
    fn revision(&self, root: &Path) -> Result<i64, Error>;
    fn trusted(&self, root: &Path) -> Result<TrustRecord, Error>;
    /// A file that is written whenever a revision changes, so that a wait need not poll.
    fn changing_file(&self) -> PathBuf;
}

#[derive(Clone, Serialize)]
pub struct Claim {
    /// Names the entry within its project.
    pub key: String,
    pub basis: TrustBasis,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TrustBasis {
    /// Any change needs trust again.
    Digest(String),
    /// Only a widening does.
    Role(Arc<Role>),
    /// Its text, which stays in force while a later one is blocked.
    Config(String),
    /// A file that could not be read. It is granted nothing but its name.
    Broken,
    /// There is no config file. Granting this forgets the one that was trusted.
    Removed,
}

impl Claim {
    pub fn new(root: &Path, path: &Path, basis: TrustBasis) -> Self {
        Self { key: path.strip_prefix(root).unwrap_or(path).display().to_string(), basis }
    }

    /// What an entry claims that needs no more than trust in the project's path.
    pub fn of_project() -> Self {
        Self { key: ".".into(), basis: TrustBasis::Digest(String::new()) }
    }
}

#[derive(Clone, Default)]
pub struct TrustRecord(pub BTreeMap<String, TrustBasis>);

impl TrustRecord {
    pub fn trusts_project(&self) -> bool {
        self.basis(&Claim::of_project().key).is_some()
    }

    pub fn basis(&self, key: &str) -> Option<&TrustBasis> {
        self.0.get(key)
    }

    /// Fails with why `claim` is blocked.
    pub fn admit(&self, claim: &Claim) -> Result<(), String> {
        let meaning = |text| toml::from_str::<toml::Table>(text).ok();
        match (&claim.basis, self.basis(&claim.key)) {
            // It sets nothing, so there is nothing to agree to.
            (TrustBasis::Config(text), None) if meaning(text).is_some_and(|it| it.is_empty()) => {
                Ok(())
            }
            (TrustBasis::Removed, None) => Ok(()),
            (TrustBasis::Removed, Some(_)) => {
                Err("it was removed, and the version that was trusted stays in force".into())
            }
            (_, None) if !self.trusts_project() => Err("its project is not trusted".into()),
            (_, None) => Err("it is new since the project was trusted".into()),
            (TrustBasis::Role(new), Some(TrustBasis::Role(old))) => new
                .wider_than(old)
                .map_or(Ok(()), |key| Err(format!("its `{key}` goes beyond what was trusted"))),
            (TrustBasis::Digest(new), Some(TrustBasis::Digest(old))) if new == old => Ok(()),
            (TrustBasis::Config(new), Some(TrustBasis::Config(old)))
                if meaning(new) == meaning(old) =>
            {
                Ok(())
            }
            _ => Err("it has changed since it was trusted".into()),
        }
    }

    /// Earlier grants for other entries stay, so that a switch of branch and back asks nothing.
    pub fn add(&mut self, claims: impl IntoIterator<Item = Claim>) {
        for Claim { key, basis } in claims {
            match basis {
                TrustBasis::Removed => drop(self.0.remove(&key)),
                TrustBasis::Broken if self.0.contains_key(&key) => {}
                basis => drop(self.0.insert(key, basis)),
            }
        }
    }
}

pub fn with_remedy(why: &str, root: &Path) -> String {
    format!("{why}; review it with `brood trust` in {}", root.display())
}
