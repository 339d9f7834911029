//! Reading and changing config files for a client.

use std::path::{Path, PathBuf};

use brood_protocol::api::{ConfigFile, Error, FileScope, Renamed, Source};
use serde_json::{Map, Value};

use crate::base::files::{Edit, digest, stale};
use crate::config::rename::Rename;
use crate::config::{Config, Settings, document};
use crate::library::trust::{Claim, TrustBasis};
use crate::library::{OwnEdits, ScopedLibrary};
use crate::roles::keys::Key;
use crate::roles::{Dialect, Fields, parse};

const FILE: &str = "config.toml";

impl ScopedLibrary<'_> {
    pub fn config(&self, scope: FileScope) -> Result<ConfigFile, Error> {
        let path = self.own(scope, FILE)?;
        let text = Edit::begin(&path)?.text;
        let (view, read) = (self.view(), check(&text, &path, scope));
        let problem = match (&view, scope) {
            (Err(error), _) => Some(error),
            (Ok(view), FileScope::Global) => view.global_problem.as_ref(),
            (Ok(view), FileScope::Project) => view.project_problem.as_ref(),
        };
        let limits =
            view.as_ref().ok().and_then(|view| serde_json::to_value(view.config.limits).ok());
        Ok(ConfigFile {
            revision: digest([&text]),
            // In an invalid file a key may be anywhere, so none of it is shown.
            settings: read.as_ref().map(|_| document::masked(&text)).unwrap_or_default(),
            limits: limits.and_then(|it| it.as_object().cloned()).unwrap_or_default(),
            problems: read
                .as_ref()
                .err()
                .or(problem)
                .map(ToString::to_string)
                .into_iter()
                .collect(),
            path,
        })
    }

    pub fn update_config(
        &self,
        scope: FileScope,
        patch: &Map<String, Value>,
        revision: Option<&str>,
    ) -> Result<OwnEdits, Error> {
        self.edit_config(scope, |text| match revision {
            Some(revision) if revision != digest([text]) => Err(stale("the config")),
            _ => {
                let merged = document::merge(text, patch)?;
                let roles = check(&merged, &self.own(scope, FILE)?, scope)?.roles;
                let is_patched =
                    |name: &String| patch.get("roles").is_some_and(|it| it.get(name).is_some());
                for (name, fields) in roles.iter().filter(|(name, _)| is_patched(name)) {
                    match parse::get(fields, Key::Description) {
                        Some(_) => parse::define(name, fields, Dialect::Brood).map(drop)?,
                        None => parse::check(fields)?,
                    }
                }
                Ok(merged)
            }
        })
    }

    fn edit_config(
        &self,
        scope: FileScope,
        change: impl FnOnce(&str) -> Result<String, Error>,
    ) -> Result<OwnEdits, Error> {
        let path = self.own(scope, FILE)?;
        let edit = Edit::begin(&path)?;
        let text = change(&edit.text)?;
        check(&text, &path, scope)?;
        edit.commit(&text)?;
        let Some(root) = self.root.filter(|_| scope == FileScope::Project) else {
            return Ok(Vec::new());
        };
        let claim = |basis| Claim::new(root, &path, basis);
        let before =
            if edit.exists() { TrustBasis::Config(edit.text) } else { TrustBasis::Removed };
        self.trust_own_edit(root, Some(claim(before)), claim(TrustBasis::Config(text)))
    }

    /// Renames in the global files, this project's, and those of `other_roots`.
    ///
    /// The definition is renamed last, so that after a failure the same rename can finish the job.
    /// `vouched` grows as files are written, since those stay written whatever follows.
    pub fn rename(
        &self,
        from: &str,
        to: &str,
        other_roots: &[PathBuf],
        own_edits: &mut OwnEdits,
    ) -> Result<Renamed, Error> {
        let config = Config::default().with(&*self.library.global_settings()?);
        let rename = Rename::new(from, to, &config)?;
        let global = self.own(FileScope::Global, FILE)?;
        check(&rename.config(&Edit::begin(&global)?.text)?, &global, FileScope::Global)?;

        let others = other_roots.iter().map(PathBuf::as_path).filter(|it| Some(*it) != self.root);
        let mut renamed = Renamed { changed: Vec::new(), left: Vec::new() };
        for root in self.root.into_iter().chain(others).map(Some).chain([None]) {
            let desk = ScopedLibrary {
                library: self.library,
                root,
                cwd: None,
                session: &Default::default(),
            };
            own_edits.extend(desk.rename_here(&rename, &mut renamed)?);
        }
        Ok(renamed)
    }

    /// Renames in this desk's project, or if it has none, in the global files.
    fn rename_here(&self, rename: &Rename<'_>, renamed: &mut Renamed) -> Result<OwnEdits, Error> {
        let (scope, source) = self
            .root
            .map_or((FileScope::Global, Source::Global), |_| (FileScope::Project, Source::Project));
        let (view, mut own_edits) = (self.view()?, Vec::new());
        for entry in view.roles.entries().iter().filter(|it| it.listing.source == source) {
            let Some(path) = &entry.listing.path else { continue };
            let Ok((_, fields)) = self.stored(&view, entry) else { continue };
            let Some(given) = parse::get(&fields, Key::Model) else { continue };
            let mut names =
                given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice).iter();
            let Some(model) = names.find_map(|it| rename.binding(it.as_str()?)) else { continue };
            if !entry.is_fixed
                && Dialect::of(path) == Dialect::Brood
                && entry.item.is_some()
                && given.is_string()
            {
                let change = Fields::from_iter([(Key::Model.name().into(), model.into())]);
                own_edits.extend(self.edit_role(path, source, &Edit::begin(path)?, &change)?);
                renamed.changed.push(path.clone());
            } else {
                renamed.left.push(path.clone());
            }
        }
        let Ok(path) = self.own(scope, FILE) else { return Ok(own_edits) };
        let text = Edit::begin(&path)?.text;
        if check(&text, &path, scope).is_err() {
            renamed.left.push(path);
        } else if rename.config(&text)? != text {
            own_edits.extend(self.edit_config(scope, |text| rename.config(text))?);
            renamed.changed.push(path);
        }
        Ok(own_edits)
    }
}

fn check(text: &str, path: &Path, scope: FileScope) -> Result<Settings, Error> {
    match scope {
        FileScope::Global => Settings::from_toml(text, path),
        FileScope::Project => Settings::from_project_toml(text, path),
    }
}
