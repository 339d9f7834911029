//! The branches, tags and stashes that a run makes in a copy of its checkout.
//!
//! The user's repository keeps them under `refs/brood/RUN/`, so they can replace none of the user's.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use brood_child_host::common::read_settings;
use brood_protocol::api::Error;
use serde::{Deserialize, Serialize};

use super::git::{Git, failure, stdout_of};
use super::repository::{Checkout, Repository};

/// The commit that is checked out, if that is not the run's own branch.
pub const HEAD: &str = "HEAD";

/// Followed by the branch that is checked out, in that case.
const ON: &str = "on/";

/// Followed by a stash's number.
const STASH: &str = "stash/";

/// These have the same names in a copy, below `refs/`.
const PLAIN: [&str; 3] = ["heads/", "tags/", "notes/"];

/// The usual names of the branch that work is merged into.
const TRUNKS: [&str; 3] = ["main", "master", "develop"];

const MAX_REFS: usize = 1000;

/// Object ids by name.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refs(BTreeMap<String, String>);

/// Where the user's repository keeps the refs of the run with this branch.
pub fn namespace(branch: &str) -> String {
    format!("refs/{branch}/")
}

impl Refs {
    /// Those below `prefix`, which their names leave out.
    pub async fn below(git: &Git, prefix: &str) -> Result<Self, Error> {
        let listed =
            git.run(&["for-each-ref", "--format=%(refname) %(objectname)", prefix]).await?;
        let refs = listed.lines().filter_map(|line| line.strip_prefix(prefix)?.split_once(' '));
        Ok(Self(refs.map(|(name, id)| (name.into(), id.into())).collect()))
    }

    /// Those of a copy, and apart from them the commit of its own `branch`. Its `HEAD` was `start`.
    pub async fn of_copy(
        git: &Git,
        copy: &Checkout,
        branch: &str,
        start: &str,
    ) -> Result<(Self, Option<String>), Error> {
        let git = Repository::bare(git, &copy.git.common)?.git;
        let Self(mut refs) = Self::below(&git, "refs/").await?;
        let (own, has_stash) =
            (refs.remove(&format!("heads/{branch}")), refs.contains_key("stash"));
        refs.retain(|name, _| is_plain(name));
        if has_stash {
            let stashes = git.run(&["rev-list", "--walk-reflogs", "refs/stash"]).await?;
            for (number, id) in stashes.lines().enumerate() {
                refs.insert(format!("{STASH}{number}"), id.into());
            }
        }
        let head = read_settings(&copy.git.own.join(HEAD)).unwrap_or_default();
        match head.trim().strip_prefix("ref: refs/heads/") {
            Some(name) => {
                if let Some(id) = refs.get(&format!("heads/{name}")).cloned() {
                    refs.extend([(HEAD.into(), id.clone()), (format!("{ON}{name}"), id)]);
                }
            }
            None if head.trim() != start && is_id(head.trim(), start) => {
                refs.insert(HEAD.into(), head.trim().into());
            }
            None => {}
        }
        Ok((Self(refs), own))
    }

    /// The user's branches that a run is likely to compare with or rebase onto: the trunk and the one
    /// that is checked out, also as `origin` and `upstream` have them. None clashes with the run's `own`.
    pub async fn main_lines(git: &Git, own: &Self) -> Result<Self, Error> {
        let format = "--format=%(HEAD):%(refname:lstrip=1):%(objectname):%(symref:lstrip=3)";
        let listed = git.run(&["for-each-ref", format, "refs/heads", "refs/remotes"]).await?;
        let (mut all, mut wanted) = (BTreeMap::new(), Vec::from(TRUNKS));
        for line in listed.lines() {
            let [mark, name, id, target] = Vec::from_iter(line.split(':'))[..] else { continue };
            all.insert(name, id);
            wanted.extend(name.strip_prefix("heads/").filter(|_| mark == "*"));
            wanted.extend((name == "remotes/origin/HEAD").then_some(target));
        }
        let places = ["heads", "remotes/origin", "remotes/upstream"];
        let names =
            places.iter().flat_map(|place| wanted.iter().map(move |it| format!("{place}/{it}")));
        // git cannot have both `a` and `a/b`.
        let is_free = |name: &String| {
            !own.0
                .keys()
                .any(|it| Path::new(it).starts_with(name) || Path::new(name).starts_with(it))
        };
        let found = |name: String| all.get(&*name).map(|id| (name, (*id).into()));
        Ok(Self(names.filter(is_free).filter_map(found).collect()))
    }

    /// Leaves out those that are still as in `lent`, but not the one that is checked out.
    pub fn without(mut self, lent: &Self) -> Self {
        let checked_out = self.checked_out().map(|it| format!("heads/{it}"));
        self.0
            .retain(|name, id| lent.0.get(name) != Some(id) || checked_out.as_ref() == Some(name));
        self
    }

    pub fn remove_all_at(&mut self, commit: &str) {
        self.0.retain(|_, id| id != commit);
    }

    pub fn ids(&self) -> Vec<&String> {
        self.0.values().collect()
    }

    /// The names that a person may want.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let is_on_branch = self.checked_out().is_some();
        self.0.keys().filter(move |it| !(it.starts_with(ON) || *it == HEAD && is_on_branch))
    }

    fn checked_out(&self) -> Option<&str> {
        self.0.keys().find_map(|name| name.strip_prefix(ON))
    }

    /// Makes these the refs below `prefix`. They come from a Pod, and git checks their names further.
    pub async fn store(&self, git: &Git, prefix: &str, like: &str) -> Result<(), Error> {
        if self.0.len() > MAX_REFS {
            return Err(failure(format!("there are over {MAX_REFS}")));
        }
        if self.0.iter().any(|(name, id)| name.contains(['\0', '\n']) || !is_id(id, like)) {
            return Err(failure("it named no valid ref"));
        }
        let Self(old) = Self::below(git, prefix).await?;
        let gone = old.keys().filter(|name| !self.0.contains_key(*name));
        // First and apart, since git cannot put `a/b` in place of `a` in one step.
        update(git, gone.map(|name| format!("delete {prefix}{name}\0\0")).collect()).await?;
        update(git, updates(prefix, self.0.iter())).await
    }

    /// Gives them to a new copy, which `git` works in.
    pub async fn restore(&self, git: &Git, copy: &Checkout) -> Result<(), Error> {
        let named =
            self.0.iter().filter(|(name, _)| is_plain(name) || name.starts_with("remotes/"));
        update(git, updates("refs/", named)).await?;
        let stashes = (0..).map_while(|number| self.0.get(&format!("{STASH}{number}")));
        for id in Vec::from_iter(stashes).into_iter().rev() {
            let subject = git.run(&["log", "-1", "--format=%s", id]).await?;
            git.run(&["update-ref", "--create-reflog", "-m", &subject, "refs/stash", id]).await?;
        }
        if let Some(id) = self.0.get(HEAD) {
            let head = self.checked_out().map_or(id.clone(), |it| format!("ref: refs/heads/{it}"));
            fs::write(copy.git.own.join(HEAD), head + "\n").map_err(failure)?;
            git.run(&["reset", "-q"]).await?;
        }
        Ok(())
    }
}

/// Whether `text` is an object's id, of the same hash as `like`.
pub fn is_id(text: &str, like: &str) -> bool {
    text.len() == like.len() && text.bytes().all(|it| it.is_ascii_hexdigit())
}

fn is_plain(name: &str) -> bool {
    PLAIN.iter().any(|kind| name.starts_with(kind))
}

fn updates<'a>(prefix: &str, refs: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    refs.map(|(name, id)| format!("update {prefix}{name}\0{id}\0\0")).collect()
}

async fn update(git: &Git, commands: String) -> Result<(), Error> {
    if !commands.is_empty() {
        let args = ["update-ref", "--no-deref", "-z", "--stdin"];
        stdout_of(git.output(&args, commands.as_bytes()).await?)?;
    }
    Ok(())
}
