//! The roles that a session has.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use brood_protocol::api::{Error, ErrorCode};

use super::Role;
use super::parse::parse;

const BUILT_IN: [(&str, &str); 4] = [
    ("general-purpose", include_str!("builtin/general-purpose.md")),
    ("explore", include_str!("builtin/explore.md")),
    ("plan", include_str!("builtin/plan.md")),
    ("verify", include_str!("builtin/verify.md")),
];

/// By name in lower case. A broken file holds its name, so that no other role stands in for it.
#[derive(Clone)]
pub struct Catalog(BTreeMap<String, Result<Arc<Role>, String>>);

impl Catalog {
    pub fn built_in() -> Self {
        static ROLES: LazyLock<Catalog> = LazyLock::new(|| {
            Catalog(
                BUILT_IN.map(|(name, text)| (name.into(), parse(name, text).map(Arc::new))).into(),
            )
        });
        ROLES.clone()
    }

    pub fn discover(&mut self, directory: &Path) {
        for path in fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path()) {
            let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".md"));
            let Some(name) = name else { continue };
            let text = fs::read_to_string(&path).map_err(|error| error.to_string());
            let role = text.and_then(|text| parse(name, &text)).map(Arc::new);
            self.0.insert(
                name.to_lowercase(),
                role.map_err(|why| format!("{}: {why}", path.display())),
            );
        }
    }

    pub fn get(&self, name: &str) -> Result<Arc<Role>, Error> {
        match self.0.get(&name.to_lowercase()) {
            Some(role) => role.clone().map_err(|why| ErrorCode::InvalidConfig.with(why)),
            None => {
                let names: Vec<_> = self.usable().map(|role| role.name.as_str()).collect();
                let message =
                    format!("there is no role `{name}`; use one of: {}", names.join(", "));
                Err(ErrorCode::UnknownRole.with(message))
            }
        }
    }

    /// Every name, whether or not its role can be used.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The text from which a parent chooses.
    pub fn describe(&self) -> String {
        let line = |role: &Role| {
            let mark = if role.read_only { " (read-only)" } else { "" };
            format!("- {}{mark}: {}", role.name, role.description.trim())
        };
        self.usable().map(line).collect::<Vec<_>>().join("\n")
    }

    fn usable(&self) -> impl Iterator<Item = &Role> {
        self.0.values().filter_map(|role| role.as_deref().ok())
    }
}
