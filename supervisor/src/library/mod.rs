//! The user's files, read into the config, roles and resources that a new run gets.
//!
//! Files are read once and then only checked for changes, so a view costs the same however many
//! there are, and still shows an edit that was made just before it.

mod definitions;
mod edit;
mod project;
mod session;
pub mod trust;
mod view;
mod wait;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, FileScope, ProjectTrust};
use parking_lot::Mutex;

use self::definitions::{Definitions, Layer, read_config};
pub use self::edit::mcp_clients;
use self::project::ProjectFiles;
pub use self::session::SessionLibrary;
use self::trust::{Claim, Ledger, TrustRecord};
pub use self::view::LibraryView;
use crate::base::files::Scan;
use crate::base::os::Stamps;
use crate::base::places::{Places, Project};
use crate::config::{Flags, Settings};
use crate::resources::{Folders, workflows};

/// Beyond these, the least recently used is dropped, and made again when it is needed.
const KEPT_PROJECTS: usize = 64;
const KEPT_VIEWS: usize = 256;

pub struct Library {
    places: Places,
    flags: Flags,
    ledger: Box<dyn Ledger>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    global: Option<(Stamps, Arc<Layer>)>,
    projects: Vec<Watched>,
    subfolders: Vec<Subfolder>,
    views: Vec<Composed>,
    /// What `--trust` granted: each project as it was first seen, and not what a child made of it.
    passing: Vec<(PathBuf, Vec<Claim>)>,
    /// A project's root, and a folder of workflows below it that some session has been in reach of.
    nested: BTreeSet<(PathBuf, PathBuf)>,
    nothing: Arc<Layer>,
}

struct Watched {
    root: PathBuf,
    stamps: Stamps,
    files: ProjectFiles,
    /// With the ledger's revision that it was admitted under.
    layer: Option<(i64, Arc<Layer>)>,
}

/// What the folders between a project's root and a session's directory add.
struct Subfolder {
    project: Project,
    stamps: Stamps,
    layer: Arc<Layer>,
}

struct Composed {
    global: Arc<Layer>,
    project: Arc<Layer>,
    below: Arc<Layer>,
    session: Arc<Settings>,
    view: Arc<LibraryView>,
}

/// The library as one project and session see it, for reading and editing.
pub struct ScopedLibrary<'a> {
    pub library: &'a Library,
    pub root: Option<&'a Path>,
    /// The session's directory, if that is known.
    pub cwd: Option<&'a Path>,
    pub session: &'a Arc<Settings>,
}

/// The project entries that a person's edit made, to be granted without a second step.
pub type OwnEdits = Vec<(PathBuf, Claim)>;

impl Library {
    pub fn new(places: Places, flags: Flags, ledger: impl Ledger + 'static) -> Self {
        Self { places, flags, ledger: Box::new(ledger), cache: Mutex::default() }
    }

    pub fn view(
        &self,
        project: &Project,
        session: &Arc<Settings>,
    ) -> Result<Arc<LibraryView>, Error> {
        let (root, cwd) = (Some(&*project.root), Some(&*project.cwd));
        ScopedLibrary { library: self, root, cwd, session }.view()
    }

    /// Makes the workflows between a project's root and its `cwd` a part of it. Searching the whole
    /// project for them would slow every start.
    pub fn enter(&self, Project { root, cwd }: &Project) {
        for folder in workflows::nested_folders(root, cwd) {
            let mut cache = self.cache.lock();
            if cache.nested.insert((root.clone(), folder)) {
                cache.projects.retain(|it| it.root != *root);
            }
        }
    }

    /// The global config. After an invalid edit, the last good one stays.
    pub fn global_settings(&self) -> Result<Arc<Settings>, Error> {
        Ok(Arc::clone(&self.global(&mut self.cache.lock())?.settings))
    }

    fn global(&self, cache: &mut Cache) -> Result<Arc<Layer>, Error> {
        if let Some((stamps, layer)) = &mut cache.global
            && stamps.hold()
        {
            return Ok(Arc::clone(layer));
        }
        let (mut scan, folders) = (Scan::default(), Folders::global(&self.places));
        let read =
            read_config(&mut scan, &folders).map(|(path, text)| Settings::from_toml(&text?, &path));
        let (settings, config_problem) = match (read.transpose(), &cache.global) {
            (Ok(settings), _) => (Arc::new(settings.unwrap_or_default()), None),
            (Err(error), None) => return Err(error),
            (Err(error), Some((_, last))) => {
                if last.config_problem.as_ref() != Some(&error) {
                    tracing::warn!("{error}; the last good config stays");
                }
                (Arc::clone(&last.settings), Some(error))
            }
        };
        let definitions = Definitions::read(&mut scan, &folders, &[]);
        let layer = Arc::new(Layer { definitions, settings, config_problem, ..Layer::default() });
        if let Some((_, stale)) = cache.global.replace((scan.stamps, Arc::clone(&layer))) {
            cache.views.retain(|it| !Arc::ptr_eq(&it.global, &stale));
        }
        Ok(layer)
    }

    /// Brings a project's files up to date, and gives its place in the cache.
    fn watch(&self, cache: &mut Cache, root: &Path) -> usize {
        let mut known = take(&mut cache.projects, KEPT_PROJECTS, |it| it.root == root);
        if let Some(Watched { layer: Some((_, stale)), .. }) = known.take_if(|it| !it.stamps.hold())
        {
            cache.views.retain(|it| !Arc::ptr_eq(&it.project, &stale));
        }
        let watched = known.unwrap_or_else(|| {
            let mut scan = Scan::default();
            let nested = cache.nested.iter().filter(|(it, _)| it == root);
            let nested: Vec<_> = nested.map(|(_, folder)| folder.clone()).collect();
            let files = ProjectFiles::read(&mut scan, root, &self.places, &nested);
            Watched { root: root.into(), stamps: scan.stamps, files, layer: None }
        });
        if self.flags.trust && !cache.passing.iter().any(|(it, _)| it == root) {
            cache.passing.push((root.into(), watched.files.claims()));
        }
        cache.projects.push(watched);
        cache.projects.len() - 1
    }

    fn project(&self, cache: &mut Cache, root: &Path) -> Result<Arc<Layer>, Error> {
        let index = self.watch(cache, root);
        let Watched { files, layer, .. } = &cache.projects[index];
        // Even with no files, since a trusted config stays in force when it is removed.
        let revision = self.ledger.revision(root)?;
        if let Some((_, layer)) = layer.as_ref().filter(|(known, _)| *known == revision) {
            return Ok(Arc::clone(layer));
        }
        let layer = Arc::new(files.admitted(&self.trusted(cache, root)?)?);
        cache.projects[index].layer = Some((revision, Arc::clone(&layer)));
        Ok(layer)
    }

    fn below(&self, cache: &mut Cache, root: &Path, cwd: &Path) -> Arc<Layer> {
        let is_it = |it: &Subfolder| it.project.root == root && it.project.cwd == cwd;
        let mut known = take(&mut cache.subfolders, KEPT_PROJECTS, is_it);
        if let Some(stale) = known.take_if(|it| !it.stamps.hold()) {
            cache.views.retain(|it| !Arc::ptr_eq(&it.below, &stale.layer));
        }
        let subfolder = known.unwrap_or_else(|| {
            let (mut scan, mut layer) = (Scan::default(), Layer::default());
            let folders = Vec::from_iter(cwd.ancestors().take_while(|it| *it != root));
            for folder in folders.into_iter().rev() {
                let folders = Folders::below(root, folder, &self.places);
                layer.definitions.extend(&Definitions::read_below(&mut scan, &folders));
            }
            let project = Project { cwd: cwd.into(), root: root.into() };
            Subfolder { project, stamps: scan.stamps, layer: Arc::new(layer) }
        });
        let layer = Arc::clone(&subfolder.layer);
        cache.subfolders.push(subfolder);
        layer
    }

    fn trusted(&self, cache: &Cache, root: &Path) -> Result<TrustRecord, Error> {
        let mut trusted = self.ledger.trusted(root)?;
        let passing =
            cache.passing.iter().filter(|(it, _)| it == root).flat_map(|(_, claims)| claims);
        // What a person has granted since is the later word.
        let current =
            cache.projects.iter().filter(|it| it.root == root).flat_map(|it| it.files.claims());
        let lasting: Vec<_> =
            current.filter(|it| self.flags.trust && trusted.admit(it).is_ok()).collect();
        trusted.add(passing.cloned().chain(lasting));
        Ok(trusted)
    }
}

impl ScopedLibrary<'_> {
    pub fn view(&self) -> Result<Arc<LibraryView>, Error> {
        let Self { library, root, cwd, session } = *self;
        let cache = &mut *library.cache.lock();
        let (mut global, mut project) = (Arc::clone(&cache.nothing), Arc::clone(&cache.nothing));
        let mut below = Arc::clone(&cache.nothing);
        if session.discover.unwrap_or(true) {
            global = library.global(cache)?;
            project = root.map_or(Ok(project), |root| library.project(cache, root))?;
            if let Some((root, cwd)) = root.zip(cwd).filter(|(root, cwd)| root != cwd) {
                below = library.below(cache, root, cwd);
            }
        }
        let fits = |it: &Composed| {
            Arc::ptr_eq(&it.global, &global)
                && Arc::ptr_eq(&it.project, &project)
                && Arc::ptr_eq(&it.below, &below)
                && (Arc::ptr_eq(&it.session, session) || it.session == *session)
        };
        let composed = take(&mut cache.views, KEPT_VIEWS, fits).unwrap_or_else(|| {
            let view =
                LibraryView::new(&global, &project, &below.definitions, session, &library.flags);
            Composed { global, project, below, session: Arc::clone(session), view: Arc::new(view) }
        });
        let view = Arc::clone(&composed.view);
        cache.views.push(composed);
        Ok(view)
    }

    /// The project's entries and their standing, and what trusting it now would grant.
    pub fn trust(&self) -> Result<(ProjectTrust, Vec<Claim>), Error> {
        let (root, cache) = (self.project_root()?, &mut *self.library.cache.lock());
        let index = self.library.watch(cache, root);
        let files = &cache.projects[index].files;
        Ok((files.report(&self.library.trusted(cache, root)?), files.claims()))
    }

    pub fn project_root(&self) -> Result<&Path, Error> {
        self.root.ok_or_else(|| {
            ErrorCode::InvalidParams.with("name the project with `sessionId` or `cwd`")
        })
    }

    /// A file or folder in brood's own folder of `scope`.
    fn own(&self, scope: FileScope, name: &str) -> Result<PathBuf, Error> {
        let places = &self.library.places;
        let folders = match scope {
            FileScope::Global => Folders::global(places),
            FileScope::Project => Folders::project(self.project_root()?, places),
        };
        folders.own(name).ok_or_else(|| {
            ErrorCode::InvalidParams.with("this project's .brood is the global folder")
        })
    }

    /// Trusts the result of an edit, unless the entry was blocked before it: a person who
    /// changes a description has not agreed to what someone else put in the file.
    fn trust_own_edit(
        &self,
        root: &Path,
        before: Option<Claim>,
        after: Claim,
    ) -> Result<OwnEdits, Error> {
        let trusted = self.library.ledger.trusted(root)?;
        let was_trusted = before.is_none_or(|before| trusted.admit(&before).is_ok());
        Ok(was_trusted.then(|| (root.into(), after)).into_iter().collect())
    }
}

/// Takes an entry out of a list that is in order of use, or else makes room for one.
fn take<T>(list: &mut Vec<T>, most: usize, wanted: impl Fn(&T) -> bool) -> Option<T> {
    let found = list.iter().rposition(wanted).map(|index| list.remove(index));
    if list.len() >= most {
        list.remove(0);
    }
    found
}
