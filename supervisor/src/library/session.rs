//! The library as one session sees it, from moment to moment.

use std::sync::Arc;

use brood_protocol::api::Error;
use parking_lot::Mutex;

use super::{Library, LibraryView, ScopedLibrary};
use crate::base::places::Project;
use crate::config::Settings;

pub struct SessionLibrary {
    library: Arc<Library>,
    pub project: Project,
    settings: Mutex<Arc<Settings>>,
}

impl SessionLibrary {
    /// Fails if the user's files and `settings` give no usable config.
    pub fn new(library: Arc<Library>, project: Project, settings: Settings) -> Result<Self, Error> {
        library.enter(&project);
        let session = Self { library, project, settings: Mutex::new(Arc::new(settings)) };
        session.current().map(|_| session)
    }

    /// The config and roles that a run starting now would get.
    pub fn current(&self) -> Result<Arc<LibraryView>, Error> {
        self.library.view(&self.project, &self.settings())
    }

    pub fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.settings.lock())
    }

    pub fn update(&self, settings: Arc<Settings>) -> Result<(), Error> {
        self.library.view(&self.project, &settings)?;
        *self.settings.lock() = settings;
        Ok(())
    }

    pub fn is_project_trusted(&self) -> Result<bool, Error> {
        let root = Some(self.project.root.as_path());
        let scoped =
            ScopedLibrary { library: &self.library, root, cwd: None, session: &self.settings() };
        Ok(scoped.trust()?.0.trusted)
    }
}
