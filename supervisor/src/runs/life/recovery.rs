//! Ends what dead supervisors left unfinished.

use brood_protocol::api::Error;

use super::unreported::{self, Suspect};
use crate::base::places::Places;
use crate::base::{files, panics};
use crate::launcher::{ProcessTag, presence};
use crate::store::{self, Sequence, Store};

/// Stops the processes of supervisors that have died, and ends their runs as interrupted.
pub async fn recover(store: &Store, places: &Places) -> Result<(), Error> {
    let places = places.clone();
    let dead = store.read(move |db| {
        let mut owners = store::recovery::owners(db)?;
        owners.retain(|owner| !presence::is_alive(&places, owner));
        let scratch = owners.iter().map(|owner| store::recovery::scratch_directories(db, owner));
        let scratch = scratch.collect::<Result<Vec<_>, _>>()?.concat();
        let suspects = unreported::suspects(db, &owners)?;
        Ok((owners, scratch, suspects))
    });
    let (owners, scratch, suspects) = dead.await?;
    if owners.is_empty() {
        return Ok(());
    }
    let tags: Vec<_> = owners.iter().map(ProcessTag::of).collect();
    let findings: Vec<_> = panics::blocking(move || {
        ProcessTag::stop_all(&tags);
        // A keeper that was killed could not remove its own.
        for directory in scratch {
            files::remove_tree(&directory).ok();
        }
        suspects.into_iter().filter_map(Suspect::examine).collect()
    })
    .await?;
    for finding in findings {
        store.write(&Sequence::from(finding.run.as_str()), move |db| finding.save(db), drop);
    }
    for owner in owners {
        let sequence = Sequence::from(owner.as_str());
        store.write(&sequence, move |db| store::recovery::interrupt(db, &owner), drop);
    }
    // Old runs can be read from a full or locked database, so that must not fail the caller.
    store.settle().await;
    Ok(())
}
