//! The user's files, read into the config and roles that a new run gets.

use std::sync::Arc;
use std::{fs, io};

use brood_protocol::api::{Error, ErrorCode};
use parking_lot::Mutex;

use crate::config::{Config, Flags, Settings};
use crate::places::{Places, Project};
use crate::roles::Catalog;

pub struct View {
    pub config: Config,
    pub roles: Catalog,
    /// `max_running` as the supervisor's own config has it.
    pub shared_max_running: u32,
}

pub struct Library {
    places: Places,
    flags: Flags,
    last_good: Mutex<Option<Arc<Settings>>>,
}

impl Library {
    pub fn new(places: Places, flags: Flags) -> Self {
        Self { places, flags, last_good: Mutex::default() }
    }

    pub fn view(&self, _project: &Project, session: &Arc<Settings>) -> Result<Arc<View>, Error> {
        let (mut config, mut roles) = (Config::default(), Catalog::built_in());
        if session.discover.unwrap_or(true) {
            config = config.with(&*self.global_settings()?);
            roles.discover(&self.places.global.join("roles"));
        }
        let shared_max_running = config.limits.max_running;
        Ok(Arc::new(View {
            config: self.flags.apply(config.with(session)),
            roles,
            shared_max_running,
        }))
    }

    /// The global config. After an invalid edit, the last good one stays.
    pub fn global_settings(&self) -> Result<Arc<Settings>, Error> {
        let file = self.places.config_file();
        let read = match fs::read_to_string(&file) {
            Ok(text) => Settings::from_toml(&text, &file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Settings::default()),
            Err(error) => {
                Err(ErrorCode::InvalidConfig.with(format!("{}: {error}", file.display())))
            }
        };
        let mut last_good = self.last_good.lock();
        match read {
            Ok(settings) => Ok(Arc::clone(last_good.insert(Arc::new(settings)))),
            Err(error) => {
                let kept = last_good.clone().ok_or_else(|| error.clone())?;
                tracing::warn!("{error}; the last good config stays");
                Ok(kept)
            }
        }
    }
}
