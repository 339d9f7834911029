//! Keeps two checkouts of one branch alike, though they share no disk: a run's worktree here, and
//! its copy in a Pod.
//!
//! Each side packs what has changed since the last [`Parcel`] in either direction. A parcel from a
//! Pod is untrusted: git checks its objects and paths, in a sandbox that can write nothing else.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use brood_child_host::common::read_settings;
use brood_protocol::api::Error;
use serde::{Deserialize, Serialize};

use super::git::{Git, failure};
use super::packs::{History, pack_objects};
use super::refs::{self, Refs};
use super::repository::{Checkout, Repository};
use super::work::Work;
use crate::base::places::create_directory;
use crate::base::secrets;

/// A running command can remove a file between its listing and its reading.
const CAPTURE_ATTEMPTS: usize = 3;

/// One repository's state: the checkout's own, or a submodule's.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct State {
    head: String,
    /// A commit with the files as they are on disk.
    files: String,
}

impl State {
    fn commits(&self) -> Vec<&String> {
        vec![&self.head, &self.files]
    }
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    /// From the top of the checkout.
    path: PathBuf,
    content: Content,
    pub pack_bytes: u64,
}

#[derive(Serialize, Deserialize)]
enum Content {
    Files {
        state: State,
        /// Empty but for a new copy.
        history: History,
    },
    /// In a pack of their own, so that one which cannot be taken costs no other work.
    Refs(Refs),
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
    /// What the user has git ignore in every repository, and in this one.
    excludes: [String; 2],
}

pub struct Replica {
    git: Git,
    work: Work,
    own: Checkout,
    /// What both sides have, by each repository's path.
    shared: BTreeMap<PathBuf, State>,
    shared_refs: BTreeMap<PathBuf, Refs>,
    /// Why a repository's latest refs were not taken.
    refused_refs: BTreeMap<PathBuf, Error>,
    /// In a copy, the user's branches as it got them.
    lent: Refs,
    /// Whether this is the side in a Pod.
    is_copy: bool,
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
        let (shared, shared_refs, refused_refs, lent) = Default::default();
        Self { git, work, own, shared, shared_refs, refused_refs, lent, is_copy: false }
    }

    pub async fn origin(&self) -> Result<Origin, Error> {
        let args = ["config", "-z", "--get-regexp", r"^user\.(name|email)$"];
        let listed = self.work.source.git(&self.git).output(&args, &[]).await?.stdout;
        let listed = String::from_utf8_lossy(&listed);
        let settings = listed.split('\0').filter_map(|it| it.split_once('\n'));
        Ok(Origin {
            excludes: self.excludes().await,
            checkout: self.own.clone(),
            branch: self.work.branch.clone(),
            base: self.work.base.clone(),
            identity: settings.map(|(key, value)| (key.into(), value.into())).collect(),
        })
    }

    async fn excludes(&self) -> [String; 2] {
        let git = self.work.source.git(&self.git);
        let settings = secrets::variable("XDG_CONFIG_HOME").unwrap_or("~/.config".into());
        let default = format!("--default={settings}/git/ignore");
        let global = git.run(&["config", "--type=path", &default, "core.excludesFile"]).await;
        let files =
            [global.unwrap_or_default().into(), self.work.source.git.common.join("info/exclude")];
        files.map(|file| {
            let real = git.reach().open(&file).ok().map(|(_, real)| real);
            real.and_then(|it| read_settings(&it)).unwrap_or_default()
        })
    }

    /// Makes a copy, with the same paths as its origin.
    pub async fn create(
        git: Git,
        origin: Origin,
        parcel: Parcel,
        packs: Vec<File>,
    ) -> Result<Self, Error> {
        let Origin { checkout: own, branch, base, identity, excludes } = origin;
        let mut replica = Self::new(git, own.clone(), own.clone(), branch, base);
        replica.is_copy = true;
        for (Part { path, content, .. }, pack) in parcel.parts.into_iter().zip(packs) {
            let is_top = path.as_os_str().is_empty();
            let checkout =
                if is_top { own.clone() } else { Checkout::nested(&own.root.join(&path)) };
            let git = replica.inside(&checkout, &checkout);
            let (state, History { shallow, branches }) = match content {
                Content::Files { state, history } => (state, history),
                Content::Refs(refs) => {
                    git.pipe(&["index-pack", "--stdin", "--fix-thin"], pack).await?;
                    refs.restore(&git, &checkout).await?;
                    replica.shared_refs.insert(path, refs);
                    continue;
                }
            };
            let head = if is_top {
                format!("ref: refs/heads/{}", replica.work.branch)
            } else {
                state.head.clone()
            };
            initialize(&checkout, &head, &state.head, &shallow, &identity)?;
            let excludes = if is_top { &excludes.join("\n") } else { &excludes[0] };
            fs::write(checkout.git.common.join("info/exclude"), excludes).map_err(failure)?;
            git.pipe(&["index-pack", "--stdin"], pack).await?;
            git.run(&["-c", "checkout.workers=0", "reset", "-q", "--hard", &state.head]).await?;
            if is_top {
                branches.restore(&git, &checkout).await?;
                replica.lent = branches;
            }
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
        let (refs, head) = self.read_refs(&work.source, Path::new(""), &work.base).await?;
        // A run that has renamed its branch still has its files.
        let last =
            self.shared.get(Path::new("")).filter(|_| self.is_copy).map(|it| it.head.clone());
        let gone = || failure(format!("the branch {} is gone", work.branch));
        let head = head.or(last).ok_or_else(gone)?;
        let mut captured = work.capture(git, &self.own, &head).await;
        for _ in 1..CAPTURE_ATTEMPTS {
            if captured.is_err() {
                captured = work.capture(git, &self.own, &head).await;
            }
        }
        let captured = captured?;
        let nested = Vec::from_iter(captured.repositories.iter().map(|it| it.to_string_lossy()));
        let left_out = (!nested.is_empty())
            .then(|| format!("these git repositories of their own: {}", nested.join(", ")));
        let (mut parcel, mut packs) = (Parcel { parts: Vec::new(), left_out }, Vec::new());

        let top = State { head, files: captured.commit };
        let mut pending = vec![(work.source.clone(), PathBuf::new(), work.base.clone(), top, refs)];
        while let Some((source, path, base, state, refs)) = pending.pop() {
            let repository = Repository::bare(&self.git, &source.git.common)?;
            if !captured.submodules.is_empty() {
                let present = BTreeMap::from_iter(repository.submodules(&state.files).await?);
                for (name, base) in repository.submodules(&base).await? {
                    let path = path.join(&name);
                    let inner =
                        source.submodule(&name).filter(|_| captured.submodules.contains(&path));
                    if let Some((inner, files)) = inner.zip(present.get(&name)) {
                        let state = State { head: base.clone(), files: files.clone() };
                        let (refs, _) = self.read_refs(&inner, &path, &base).await?;
                        pending.push((inner, path, base, state, refs));
                    }
                }
            }
            for (content, pack) in
                self.pack_repository(&repository.git, &path, &base, state, refs).await?
            {
                let pack_bytes = pack.metadata().map_err(failure)?.len();
                parcel.parts.push(Part { path: path.clone(), content, pack_bytes });
                packs.push(pack);
            }
        }
        Ok((parcel, packs))
    }

    /// What the other side lacks of one repository.
    async fn pack_repository(
        &mut self,
        git: &Git,
        path: &Path,
        base: &String,
        state: State,
        refs: Refs,
    ) -> Result<Vec<(Content, File)>, Error> {
        let (mut packed, mut tips, mut history) = (Vec::new(), state.commits(), History::default());
        let shared = self.shared.get(path);
        if shared.is_none() {
            let branches = match path.as_os_str().is_empty() {
                true => Refs::main_lines(&self.work.source.git(&self.git), &refs).await?,
                false => Refs::default(),
            };
            history = History::cut(git, base, &state.head, branches).await?;
            tips.push(base);
            tips.extend(history.branches.ids());
        }
        if shared != Some(&state) {
            let had = shared.map(State::commits).unwrap_or_default();
            let pack = pack_objects(git, &tips, &had, &history.shallow).await?;
            packed.push((Content::Files { state: state.clone(), history: history.clone() }, pack));
        }
        let shared_refs = self.shared_refs.entry(path.into()).or_default();
        if refs != *shared_refs {
            // A commit that no ref names any more may have been pruned.
            let (ids, mut had) = (refs.ids(), shared_refs.ids());
            had.retain(|id| ids.contains(id));
            had.extend(history.branches.ids());
            had.extend(state.commits());
            packed.push((
                Content::Refs(refs.clone()),
                pack_objects(git, &ids, &had, &history.shallow).await?,
            ));
            *shared_refs = refs;
        }
        self.shared.insert(path.into(), state);
        Ok(packed)
    }

    /// A repository's other refs, and the commit of the run's own branch if it has that.
    async fn read_refs(
        &self,
        source: &Checkout,
        path: &Path,
        base: &str,
    ) -> Result<(Refs, Option<String>), Error> {
        let (Self { git, work, .. }, is_top) = (self, path.as_os_str().is_empty());
        if self.is_copy {
            // In the top repository, any commit that is checked out is off the run's branch.
            let start = if is_top { &"0".repeat(base.len()) } else { base };
            let (refs, own) = Refs::of_copy(git, source, &work.branch, start).await?;
            return Ok((if is_top { refs.without(&self.lent) } else { refs }, own));
        }
        let refs = match self.shared_refs.get(path) {
            Some(refs) => refs.clone(),
            None => {
                let git = Repository::bare(git, &source.git.common)?.git;
                Refs::below(&git, &refs::namespace(&work.branch)).await?
            }
        };
        Ok((refs, if is_top { work.branch_head(git).await? } else { None }))
    }

    /// The names that the run's other refs have here.
    pub fn kept_refs(&self) -> Vec<String> {
        let (prefix, mut kept) = (refs::namespace(&self.work.branch), Vec::new());
        for (path, refs) in &self.shared_refs {
            kept.extend(refs.names().map(|name| match path.as_os_str().is_empty() {
                true => format!("{prefix}{name}"),
                false => format!("{prefix}{name} in {}", path.display()),
            }));
        }
        kept
    }

    /// A file that leaves nothing behind, for a pack on its way in.
    pub fn spool(&self) -> Result<File, Error> {
        self.git.temporary_file()
    }

    /// Takes the other side's changes, and says what it could not take. Other files stay as they are.
    pub async fn unpack(
        &mut self,
        parts: Vec<Part>,
        packs: Vec<File>,
    ) -> Result<Option<String>, Error> {
        self.git.start_afresh()?;
        for (Part { path, content, .. }, pack) in parts.into_iter().zip(packs) {
            let unknown = || failure(format!("{} is none of its submodules", path.display()));
            let old = self.shared.get(&path).ok_or_else(unknown)?;
            let (source, own) = match path.as_os_str().is_empty() {
                true => (self.work.source.clone(), self.own.clone()),
                false => (
                    self.work.source.submodule(&path).ok_or_else(unknown)?,
                    Checkout::nested(&self.own.root.join(&path)),
                ),
            };
            // Loose objects, since a pack for each call would slow the user's git down.
            let git = Repository::bare(&self.git, &source.git.common)?.git;
            let unpacked = git.pipe(&["unpack-objects", "-q", "--strict"], pack).await;
            match content {
                Content::Files { state, .. } => {
                    unpacked?;
                    if !state.commits().iter().all(|id| refs::is_id(id, &old.head)) {
                        return Err(failure("it named no valid commit"));
                    }
                    self.advance(&source, &own, old, &state).await?;
                    self.shared.insert(path, state);
                }
                Content::Refs(refs) => {
                    let (git, prefix) =
                        (git.writing(&source.git.common), refs::namespace(&self.work.branch));
                    let store = async {
                        unpacked?;
                        refs.store(&git, &prefix, &old.head).await
                    };
                    self.refused_refs.remove(&path);
                    match store.await {
                        Ok(()) => drop(self.shared_refs.insert(path, refs)),
                        Err(error) => drop(self.refused_refs.insert(path, error)),
                    }
                }
            }
        }
        let refused = self.refused_refs.values().next();
        Ok(refused
            .map(|error| format!("its latest other branches, tags and stashes, since {error}")))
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
        &git.common.join("info"),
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
