//! What goes into a pack for the other side of a replica, and where a new copy's history ends.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;

use brood_protocol::api::Error;
use serde::{Deserialize, Serialize};

use super::git::Git;
use super::refs::Refs;

/// How many commits from before the run's own a new copy gets.
const HISTORY: &str = "--max-count=50";

/// A branch stays behind if more commits than this part it from the run's start.
const MAX_DISTANCE: usize = 500;

/// What a new copy gets beside the run's own commits.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    /// The commits whose parents it does not get.
    pub shallow: Vec<String>,
    /// The user's branches, each back to where it meets the run's.
    pub branches: Refs,
}

impl History {
    /// Each copy of a run gets the same commits before `base`, so the run's refs fit in all.
    pub async fn cut(git: &Git, base: &str, head: &str, mut branches: Refs) -> Result<Self, Error> {
        let mut listings = vec![git.run(&["rev-list", "--parents", HISTORY, base]).await?];
        if head != base {
            listings.push(git.run(&["rev-list", "--parents", head, "--not", base]).await?);
        }
        let limit = format!("--max-count={}", MAX_DISTANCE + 1);
        for tip in BTreeSet::from_iter(branches.ids().into_iter().filter(|it| *it != base).cloned())
        {
            let range = format!("{tip}...{base}");
            let listing = git.run(&["rev-list", "--parents", "--boundary", &limit, &range]).await?;
            if listing.lines().filter(|it| !it.starts_with('-')).count() > MAX_DISTANCE {
                branches.remove_all_at(&tip);
            } else {
                listings.push(listing.replace('-', ""));
            }
        }
        Ok(Self { shallow: cut_commits(&listings.join("\n")), branches })
    }
}

/// Of `rev-list --parents`, the commits whose parents are not all listed.
fn cut_commits(listing: &str) -> Vec<String> {
    let commits: BTreeSet<_> =
        listing.lines().map(|line| line.split_once(' ').unwrap_or((line, ""))).collect();
    let listed: HashSet<_> = commits.iter().map(|(commit, _)| *commit).collect();
    let cut =
        commits.iter().filter(|(_, parents)| parents.split(' ').any(|it| !listed.contains(it)));
    cut.map(|(commit, _)| (*commit).into()).collect()
}

/// Packs what is reached from `tips`, and not from what the other side `has`.
pub async fn pack_objects(
    git: &Git,
    tips: &[&String],
    has: &[&String],
    shallow: &[String],
) -> Result<File, Error> {
    if let Ok(pack) = try_pack_objects(git, tips, has, shallow).await {
        return Ok(pack);
    }
    // No ref holds what was last shared, so a run's `git prune` may have removed it.
    let mut present = Vec::new();
    for &id in has {
        present.extend(git.commit(id).await?.map(|_| id));
    }
    try_pack_objects(git, tips, &present, shallow).await
}

async fn try_pack_objects(
    git: &Git,
    tips: &[&String],
    has: &[&String],
    shallow: &[String],
) -> Result<File, Error> {
    let mut lines = String::from_iter(shallow.iter().map(|commit| format!("--shallow {commit}\n")));
    lines.extend(has.iter().map(|id| format!("^{id}\n")));
    // Each state's files are a commit that the next state does not descend from.
    lines.extend(has.last().map(|id| format!("^{id}^{{tree}}\n")));
    lines.extend(tips.iter().map(|id| format!("{id}\n")));
    // A clone that was made without old files has none to send.
    let how = if has.is_empty() { "--missing=allow-promisor" } else { "--thin" };
    let args = [
        "-c",
        "pack.compression=1",
        "pack-objects",
        "-q",
        "--revs",
        "--stdout",
        "--delta-base-offset",
        how,
    ];
    git.output_file(&args, lines.as_bytes()).await
}

#[cfg(test)]
mod tests {
    use super::cut_commits;

    #[test]
    fn history_is_cut_wherever_a_parent_is_not_sent() {
        assert_eq!(cut_commits("d c b\nc a\nb\nc a"), ["b", "c"]);
    }
}
