//! Waits for a change to the user's files or to a project's trust.

use std::path::{Path, PathBuf};
use std::time::Duration;

use brood_protocol::api::Error;
use tokio::time::sleep;

use super::Library;
use super::definitions::{Definitions, read_config};
use super::project::ProjectFiles;
use crate::base::files::{Scan, digest};
use crate::base::os::Stamps;
use crate::base::panics;
use crate::base::places::Places;
use crate::resources::Folders;

/// An editor saves in several steps, and a checkout in many.
const SETTLING_TIME: Duration = Duration::from_millis(200);

impl Library {
    /// Gives the revision of what a project's runs would get, once it is not `known`.
    pub async fn wait(&self, root: PathBuf, known: Option<String>) -> Result<String, Error> {
        loop {
            let (places, project) = (self.places.clone(), root.clone());
            let (stamps, has_claims) = panics::blocking(move || scan(&places, &project)).await?;
            let trust = self.ledger.revision(&root)?;
            let revision = digest([stamps.revision(), trust.to_string()]);
            if known.as_ref() != Some(&revision) {
                return Ok(revision);
            }
            tokio::select! {
                () = stamps.changed() => {}
                changed = self.trust_changed(&root, trust), if has_claims || trust != 0 => changed?,
            }
            sleep(SETTLING_TIME).await;
        }
    }

    async fn trust_changed(&self, root: &Path, known: i64) -> Result<(), Error> {
        loop {
            let written = Stamps::of(&self.ledger.changing_file());
            if self.ledger.revision(root)? != known {
                return Ok(());
            }
            written.changed().await;
            sleep(SETTLING_TIME).await;
        }
    }
}

/// The stamps of every file that a project's view is made from, and whether any needs trust.
fn scan(places: &Places, root: &Path) -> (Stamps, bool) {
    let mut scan = Scan::default();
    let folders = Folders::global(places);
    read_config(&mut scan, &folders);
    Definitions::read(&mut scan, &folders, &[]);
    let has_claims = ProjectFiles::read(&mut scan, root, places, &[]).has_claims();
    (scan.stamps, has_claims)
}
