//! Keeps two checkouts of one branch alike, though they share no disk: a run's worktree here, and
//! its copy in a Pod.
//!
//! Each side packs what has changed since the last [`Parcel`] in either direction. A parcel from a
//! Pod is untrusted: git checks its objects and paths, in a sandbox that can write nothing else.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use brood_protocol::api::Error;
use serde::{Deserialize, Serialize};

use super::git::{Git, failure};
use super::repository::{Checkout, Repository};
use super::work::Work;
use crate::base::places::create_directory;

/// How many commits of history a new copy gets.
const HISTORY: &str = "--max-count=50";

/// A running command can remove a file between its listing and its reading.
const CAPTURE_ATTEMPTS: usize = 3;

/// One repository's state: the checkout's own, or a submodule's.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct State {
    head: String,
    /// A commit with the files as they are on disk.
    files: String,
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    /// From the top of the checkout.
    path: PathBuf,
    state: State,
    /// For a new copy: the commits whose parents it does not get.
    shallow: Vec<String>,
    pub pack_bytes: u64,
}

/// The repositories that have changed, each before its submodules.
#[derive(Default, Serialize, Deserialize)]
pub struct Parcel {
    pub parts: Vec<Part>,
    /// What could not be packed, in words.
    pub left_out: Option<String>,
}

/// What a new copy is made from, with the first parcel.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    pub checkout: Checkout,
    branch: String,
    base: String,
    /// git's settings for who commits.
    identity: Vec<(String, String)>,
}

pub struct Replica {
    git: Git,
    work: Work,
    own: Checkout,
    /// What both sides have, by each repository's path.
    shared: BTreeMap<PathBuf, State>,
}

impl Replica {
    pub(super) fn new(
        git: Git,
        source: Checkout,
        own: Checkout,
        branch: String,
        base: String,
    ) -> Self {
        // With one date, the same files give the same commit.
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let git =
            git.with_variable("GIT_AUTHOR_DATE", &now).with_variable("GIT_COMMITTER_DATE", &now);
        let work = Work { source, checkout: Some(own.clone()), branch, head: base.clone(), base };
        Self { git, work, own, shared: BTreeMap::new() }
    }

    pub async fn origin(&self) -> Result<Origin, Error> {
        let args = ["config", "-z", "--get-regexp", r"^user\.(name|email)$"];
        let listed = self.work.source.git(&self.git).output(&args, &[]).await?.stdout;
        let listed = String::from_utf8_lossy(&listed);
        let settings = listed.split('\0').filter_map(|it| it.split_once('\n'));
        Ok(Origin {
            checkout: self.own.clone(),
            branch: self.work.branch.clone(),
            base: self.work.base.clone(),
            identity: settings.map(|(key, value)| (key.into(), value.into())).collect(),
        })
    }

    /// Makes a copy, with the same paths as its origin.
    pub async fn create(
        git: Git,
        origin: Origin,
        parcel: Parcel,
        packs: Vec<File>,
    ) -> Result<Self, Error> {
        let Origin { checkout: own, branch, base, identity } = origin;
        let mut replica = Self::new(git, own.clone(), own.clone(), branch, base);
        for (Part { path, state, shallow, .. }, pack) in parcel.parts.into_iter().zip(packs) {
            let is_top = path.as_os_str().is_empty();
            let checkout =
                if is_top { own.clone() } else { Checkout::nested(&own.root.join(&path)) };
            let head = if is_top {
                format!("ref: refs/heads/{}", replica.work.branch)
            } else {
                state.head.clone()
            };
            initialize(&checkout, &head, &state.head, &shallow, &identity)?;
            let git = replica.inside(&checkout, &checkout);
            git.pipe(&["index-pack", "--stdin"], pack).await?;
            git.run(&["-c", "checkout.workers=0", "reset", "-q", "--hard", &state.head]).await?;
            let clean = State { head: state.head.clone(), files: state.head.clone() };
            replica.advance(&checkout, &checkout, &clean, &state).await?;
            replica.shared.insert(path, state);
        }
        Ok(replica)
    }

    /// What the other side lacks, with a pack for each part.
    pub async fn pack(&mut self) -> Result<(Parcel, Vec<File>), Error> {
        self.git.start_afresh()?;
        let (git, work) = (&self.git, &self.work);
        if let Some(name) = work.under_way().filter(|_| !self.shared.is_empty()) {
            let left_out = Some(format!("what it has done in an unfinished {name}"));
            return Ok((Parcel { parts: Vec::new(), left_out }, Vec::new()));
        }
        let gone = || failure(format!("the branch {} is gone", work.branch));
        let head = work.branch_head(git).await?.ok_or_else(gone)?;
        let mut captured = work.capture(git, &self.own, &head).await;
        for _ in 1..CAPTURE_ATTEMPTS {
            if captured.is_err() {
                captured = work.capture(git, &self.own, &head).await;
            }
        }
        let captured = captured?;
        let left_out = captured.repositories.first();
        let left_out =
            left_out.map(|it| format!("{}, which is a git repository of its own", it.display()));
        let (mut parcel, mut packs) = (Parcel { parts: Vec::new(), left_out }, Vec::new());

        let top = State { head, files: captured.commit };
        let mut pending = vec![(work.source.clone(), PathBuf::new(), work.base.clone(), top)];
        while let Some((source, path, base, state)) = pending.pop() {
            let shared = self.shared.get(&path);
            if shared == Some(&state) {
                continue;
            }
            let repository = Repository::bare(git, &source.git.common)?;
            if !captured.submodules.is_empty() {
                let present = BTreeMap::from_iter(repository.submodules(&state.files).await?);
                for (name, base) in repository.submodules(&base).await? {
                    let inner = source
                        .submodule(&name)
                        .filter(|_| captured.submodules.contains(&path.join(&name)));
                    if let Some((inner, files)) = inner.zip(present.get(&name)) {
                        let state = State { head: base.clone(), files: files.clone() };
                        pending.push((inner, path.join(name), base, state));
                    }
                }
            }
            let (pack, shallow) = pack_objects(&repository.git, &base, &state, shared).await?;
            let pack_bytes = pack.metadata().map_err(failure)?.len();
            self.shared.insert(path.clone(), state.clone());
            parcel.parts.push(Part { path, state, shallow, pack_bytes });
            packs.push(pack);
        }
        Ok((parcel, packs))
    }

    /// A file that leaves nothing behind, for a pack on its way in.
    pub fn spool(&self) -> Result<File, Error> {
        self.git.temporary_file()
    }

    /// Takes the other side's changes. Files that it has not changed stay as they are.
    pub async fn unpack(&mut self, parts: Vec<Part>, packs: Vec<File>) -> Result<(), Error> {
        self.git.start_afresh()?;
        for (Part { path, state, .. }, pack) in parts.into_iter().zip(packs) {
            let unknown = || failure(format!("{} is none of its submodules", path.display()));
            let old = self.shared.get(&path).ok_or_else(unknown)?;
            let is_id = |id: &str| {
                id.len() == old.head.len() && id.bytes().all(|it| it.is_ascii_hexdigit())
            };
            if !is_id(&state.head) || !is_id(&state.files) {
                return Err(failure("it named no valid commit"));
            }
            let (source, own) = match path.as_os_str().is_empty() {
                true => (self.work.source.clone(), self.own.clone()),
                false => (
                    self.work.source.submodule(&path).ok_or_else(unknown)?,
                    Checkout::nested(&self.own.root.join(&path)),
                ),
            };
            // Loose objects, since a pack for each call would slow the user's git down.
            let repository = Repository::bare(&self.git, &source.git.common)?;
            repository.git.pipe(&["unpack-objects", "-q", "--strict"], pack).await?;
            self.advance(&source, &own, old, &state).await?;
            self.shared.insert(path, state);
        }
        Ok(())
    }

    async fn advance(
        &self,
        source: &Checkout,
        own: &Checkout,
        old: &State,
        new: &State,
    ) -> Result<(), Error> {
        if new.files != old.files {
            // From the top, since a submodule's place may have become a symlink.
            if !own.root.canonicalize().is_ok_and(|real| real == own.root) {
                return Err(failure(format!("{} is not a directory", own.root.display())));
            }
            let git = Repository::open(&self.git, &source.git.common, &own.root)?
                .git
                .writing(&self.own.root);
            git.run(&["read-tree", &old.files]).await?;
            git.run(&[
                "read-tree",
                "--reset",
                "-u",
                &old.files,
                &format!("{}^{{commit}}", new.files),
            ])
            .await?;
        }
        if new.head != old.head {
            self.inside(source, own)
                .run(&["reset", "-q", &format!("{}^{{commit}}", new.head), "--"])
                .await?;
        }
        Ok(())
    }

    /// git with a checkout's own `HEAD` and index.
    fn inside(&self, source: &Checkout, own: &Checkout) -> Git {
        let git = self.git.at(&own.root).writing(&self.own.root).writing(&source.git.common);
        git.with_variable("GIT_DIR", &own.git.own).with_variable("GIT_WORK_TREE", &own.root)
    }
}

/// Packs `state` without what is `shared`. With nothing shared, it also says where history is cut.
async fn pack_objects(
    git: &Git,
    base: &str,
    state: &State,
    shared: Option<&State>,
) -> Result<(File, Vec<String>), Error> {
    let mut args = vec![
        "-c",
        "pack.compression=1",
        "pack-objects",
        "-q",
        "--revs",
        "--stdout",
        "--delta-base-offset",
    ];
    let (mut lines, mut shallow) = (String::new(), Vec::new());
    if let Some(State { head, files }) = shared {
        args.push("--thin");
        lines += &format!("^{head}\n^{files}\n^{files}^{{tree}}\n");
    } else {
        // A clone that was made without old files has none to send.
        args.push("--missing=allow-promisor");
        shallow =
            cut_commits(&git.run(&["rev-list", "--parents", HISTORY, &state.head]).await?, base);
        lines.extend(shallow.iter().map(|commit| format!("--shallow {commit}\n")));
        lines += &format!("{base}\n");
    }
    lines += &format!("{}\n{}\n", state.head, state.files);
    Ok((git.output_file(&args, lines.as_bytes()).await?, shallow))
}

/// Of `rev-list --parents`, the commits whose parents are not all listed, and `base` if it is not.
fn cut_commits(listing: &str, base: &str) -> Vec<String> {
    let commits: Vec<_> =
        listing.lines().map(|line| line.split_once(' ').unwrap_or((line, ""))).collect();
    let listed: HashSet<_> = commits.iter().map(|(commit, _)| *commit).collect();
    let cut =
        commits.iter().filter(|(_, parents)| parents.split(' ').any(|it| !listed.contains(it)));
    let cut = cut.map(|(commit, _)| *commit).chain(Some(base).filter(|it| !listed.contains(it)));
    cut.map(Into::into).collect()
}

/// Writes an empty repository. `git init` and `git worktree add` would need a commit to exist.
fn initialize(
    checkout: &Checkout,
    head: &str,
    id: &str,
    shallow: &[String],
    identity: &[(String, String)],
) -> Result<(), Error> {
    let Checkout { root, git } = checkout;
    for directory in [
        root,
        &git.own,
        &git.common.join("objects"),
        &git.common.join("refs"),
        &git.common.join("logs"),
    ] {
        create_directory(directory)?;
    }
    let format = if id.len() == 40 { "sha1" } else { "sha256" };
    let mut config = format!(
        "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {format}\n[user]\n"
    );
    for (key, value) in identity {
        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', " ");
        config += &format!("{} = \"{value}\"\n", key.trim_start_matches("user."));
    }
    let write =
        |path: PathBuf, text: &[u8]| fs::write(path, [text, b"\n"].concat()).map_err(failure);
    let bytes = |path: &Path| path.as_os_str().as_encoded_bytes().to_vec();
    write(git.common.join("config"), config.as_bytes())?;
    write(git.common.join("shallow"), shallow.join("\n").as_bytes())?;
    write(git.own.join("HEAD"), head.as_bytes())?;
    if git.own != git.common {
        write(git.common.join("HEAD"), b"ref: refs/heads/brood/none")?;
        write(git.own.join("commondir"), &bytes(&git.common))?;
        write(git.own.join("gitdir"), &bytes(&root.join(".git")))?;
        write(root.join(".git"), &[b"gitdir: ".to_vec(), bytes(&git.own)].concat())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::cut_commits;

    #[test]
    fn history_is_cut_wherever_a_parent_is_not_sent() {
        assert_eq!(cut_commits("d c b\nc a\nb", "d"), ["c", "b"]);
        assert_eq!(cut_commits("d c\nc b", "a"), ["c", "a"]);
    }
}
