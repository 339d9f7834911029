//! Reading and changing roles for a client.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use brood_protocol::api::{
    Error, ErrorCode, FileScope, RoleCreate, RoleDelete, RoleDetail, RoleUpdate, Source,
};
use serde_json::{Value, json};

use super::routing::{Routed, route, scope_of};
use crate::base::files::toml_patch::camel_case;
use crate::base::files::{self, Edit, digest, stale};
use crate::base::places::unusable;
use crate::library::trust::{Claim, TrustBasis};
use crate::library::{LibraryView, OwnEdits, ScopedLibrary};
use crate::resources::Found;
use crate::roles::keys::Key;
use crate::roles::{Dialect, Fields, Role, built_in_text, edit, form, parse};

impl ScopedLibrary<'_> {
    pub fn role(&self, name: &str, source: Option<Source>) -> Result<RoleDetail, Error> {
        let view = self.view()?;
        let entry = view.roles.entry_from(name, source)?;
        let (text, fields) = self.stored(&view, entry)?;
        let on_the_wire = |fields: &Fields| {
            edit::own_fields(fields).into_iter().map(|(key, it)| (camel_case(&key), it))
        };
        let overlays: Vec<_> = view.overlays(&entry.listing.name).map(|it| it.2).collect();
        Ok(RoleDetail {
            values: form::values(entry.item.as_deref(), &fields, &overlays),
            role: view.listed(entry, &mut HashMap::new()),
            prompt: entry.item.as_ref().map(|role| role.prompt.clone()).unwrap_or_default(),
            fields: on_the_wire(&fields).collect(),
            overlay: overlays.into_iter().flat_map(on_the_wire).collect(),
            revision: revision(&view, entry, &text),
        })
    }

    pub fn create_role(
        &self,
        RoleCreate { name, scope, copy_of, with_overlay, fields, revision, .. }: &RoleCreate,
    ) -> Result<OwnEdits, Error> {
        if self.session.discover == Some(false) {
            return Err(refuse("this session ignores files; give it the role with session/update"));
        }
        let is_plain = |it: char| it.is_alphanumeric() || matches!(it, '-' | '_' | ':');
        if !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_plain) {
            let problem =
                format!("{name:?} cannot name a role; use letters, digits, `-`, `_` and `:`");
            return Err(refuse(problem).at("name"));
        }
        let (view, source) = (self.view()?, Source::from(*scope));
        let (path, folded) =
            (self.own(*scope, "roles")?.join(format!("{name}.md")), name.to_lowercase());
        let clashes = |it: &&Found<Role>| {
            [source, Source::Builtin].contains(&it.listing.source)
                && it.listing.name.to_lowercase() == folded
        };
        let (clash, edit) = (view.roles.entries().iter().find(clashes), Edit::begin(&path)?);
        if clash.is_some() || edit.exists() {
            let origin = clash.map_or_else(|| path.display().to_string(), Found::origin);
            let problem = format!("there is a role `{name}` already ({origin})");
            return Err(ErrorCode::Conflict.with(problem).at("name"));
        }
        if let Some((original, seen)) = copy_of.as_ref().zip(revision.as_deref()) {
            begin(&view, view.roles.entry(original)?, Some(seen))?;
        }
        let (start, mut changes) = match copy_of {
            Some(original) => self.copy(&view, original)?,
            None => (edit::EMPTY_FILE.into(), Fields::new()),
        };
        if let Some(original) = copy_of.as_ref().filter(|_| *with_overlay) {
            let entry = view.roles.entry(original)?;
            let overlays: Vec<_> = view.overlays(&entry.listing.name).map(|it| it.2).collect();
            form::lay_over(
                &mut changes,
                &form::flattened(&self.stored(&view, entry)?.1, &overlays)?,
            );
        }
        form::lay_over(&mut changes, fields);
        let (text, role) = edit::change(name, &start, Dialect::Brood, &changes)?;
        edit.commit(&text)?;
        self.trust_role_edit(&path, source, None, role)
    }

    /// The text that a copy starts from, and the keys to put in it.
    fn copy(&self, view: &LibraryView, original: &str) -> Result<(String, Fields), Error> {
        let entry = view.roles.entry(original)?;
        let role = match &entry.item {
            Some(role) if role.disabled && entry.holds_name => Arc::clone(role),
            _ => view.roles.get(original)?,
        };
        let (text, fields) = self.stored(view, entry)?;
        if entry.is_fixed && fields.is_empty() {
            let origin = entry.origin();
            return Err(refuse(format!(
                "`{original}` is among the settings in {origin}; copy it by hand"
            )));
        }
        if role.dialect == Dialect::Brood && !text.is_empty() {
            return Ok((text, Fields::from_iter([(Key::Name.name().into(), Value::Null)])));
        }
        Ok((edit::EMPTY_FILE.into(), edit::translated(&fields, role.dialect)?))
    }

    /// `vouched` grows as files are written, since those stay written whatever follows.
    pub fn update_role(
        &self,
        RoleUpdate { name, source, fields, overlay, effective, revision, .. }: &RoleUpdate,
        own_edits: &mut OwnEdits,
    ) -> Result<(), Error> {
        let view = self.view()?;
        let entry = view.roles.entry_from(name, *source)?;
        let edit = begin(&view, entry, revision.as_deref())?;
        if parse::get(fields, Key::Name)
            .is_some_and(|it| !it.is_null() && *it != entry.listing.name)
        {
            return Err(refuse("a role cannot be renamed; copy it, and delete the original"));
        }
        let is_foreign =
            entry.listing.path.as_deref().is_some_and(|it| Dialect::of(it) != Dialect::Brood);
        let mut routed = match overlay
            .or_else(|| switch_in_overlay(&view, entry, edit.as_ref(), fields))
        {
            None if *effective || is_foreign => {
                let overlays = view.overlays(&entry.listing.name).map(|it| (it.0, it.2));
                route(entry, &self.stored(&view, entry)?.1, &Vec::from_iter(overlays), fields)
            }
            Some(scope) => Routed { overlays: vec![(scope, fields.clone())], ..Routed::default() },
            None => Routed { own: Some(fields.clone()), ..Routed::default() },
        };
        if edit.is_none()
            && let Some(own) = routed.own.take()
        {
            routed.overlay(defining_config(entry)?).extend(own);
        }
        for (scope, fields) in &routed.overlays {
            self.check_overlay(&view, entry, *scope, fields)?;
        }
        if let (Some(own), Some(path), Some(edit)) = (&routed.own, &entry.listing.path, &edit) {
            own_edits.extend(self.edit_role(path, entry.listing.source, edit, own)?);
        }
        drop(edit);
        for (scope, fields) in &routed.overlays {
            own_edits.extend(self.overlay(&view, entry, *scope, Some(fields))?);
        }
        Ok(())
    }

    pub fn delete_role(
        &self,
        RoleDelete { name, source, overlay_only, revision, .. }: &RoleDelete,
        own_edits: &mut OwnEdits,
    ) -> Result<(), Error> {
        let view = self.view()?;
        let entry = view.roles.entry_from(name, *source)?;
        if revision.is_some() {
            begin(&view, entry, revision.as_deref())?;
        }
        let scopes = match &entry.listing.path {
            _ if *overlay_only => {
                let own = defining_config(entry).ok();
                let overlaid = view.overlays(&entry.listing.name).filter_map(|it| scope_of(it.0));
                overlaid.filter(|scope| Some(*scope) != own).collect()
            }
            Some(path) if entry.is_fixed => {
                let problem =
                    format!("it is another tool's, in {}; disable it instead", path.display());
                return Err(refuse(&problem));
            }
            Some(path) => {
                fs::remove_file(path).map_err(unusable(path))?;
                // An overlay that no other role of this name needs would seize the next one.
                let is_namesake =
                    |it: &&Found<Role>| it.listing.name.eq_ignore_ascii_case(&entry.listing.name);
                let is_last = view.roles.entries().iter().filter(is_namesake).count() == 1;
                let overlaid = view.overlays(&entry.listing.name).map(|it| it.0);
                // The global config may also be meant for other projects' roles.
                overlaid
                    .filter(|it| is_last && *it >= entry.listing.source)
                    .filter_map(scope_of)
                    .collect()
            }
            None => vec![defining_config(entry)?],
        };
        for scope in scopes {
            own_edits.extend(self.overlay(&view, entry, scope, None)?);
        }
        Ok(())
    }

    pub(in crate::library) fn edit_role(
        &self,
        path: &Path,
        source: Source,
        edit: &Edit,
        changes: &Fields,
    ) -> Result<OwnEdits, Error> {
        let dialect = Dialect::of(path);
        let stem = dialect.stem(path);
        let (text, role) = edit::change(&stem, &edit.text, dialect, changes)?;
        edit.commit(&text)?;
        let before = parse::fields(&edit.text, dialect)
            .and_then(|it| parse::file(&stem, &edit.text, &it, dialect));
        self.trust_role_edit(
            path,
            source,
            Some(before.map_or(TrustBasis::Broken, |it| TrustBasis::Role(it.into()))),
            role,
        )
    }

    fn trust_role_edit(
        &self,
        path: &Path,
        source: Source,
        before: Option<TrustBasis>,
        role: Role,
    ) -> Result<OwnEdits, Error> {
        let Some(root) = self.root.filter(|_| source == Source::Project) else {
            return Ok(Vec::new());
        };
        let claim = |basis| Claim::new(root, path, basis);
        self.trust_own_edit(root, before.map(claim), claim(TrustBasis::Role(role.into())))
    }

    fn check_overlay(
        &self,
        view: &LibraryView,
        entry: &Found<Role>,
        scope: FileScope,
        fields: &Fields,
    ) -> Result<(), Error> {
        parse::check(fields)?;
        let dialect = entry.item.as_ref().map(|it| it.dialect).unwrap_or_default();
        let own = parse::define(&entry.listing.name, &self.stored(view, entry)?.1, dialect);
        let is_own_table = defining_config(entry).is_ok_and(|it| it == scope);
        if edit::lifts_read_only(fields) && own.is_ok_and(|it| it.read_only) && !is_own_table {
            let problem = "an overlay cannot make a read-only role writable; copy the role instead";
            return Err(refuse(problem).at(Key::ReadOnly.field()));
        }
        Ok(())
    }

    /// Changes `[roles.NAME]` in a config, or without `fields` removes it.
    fn overlay(
        &self,
        view: &LibraryView,
        entry: &Found<Role>,
        scope: FileScope,
        fields: Option<&Fields>,
    ) -> Result<OwnEdits, Error> {
        let written = view.overlays(&entry.listing.name).find(|it| it.0 == scope.into());
        let name = written.map_or(&entry.listing.name, |it| it.1);
        self.update_config(
            scope,
            &Fields::from_iter([("roles".into(), json!({ name: fields }))]),
            None,
        )
    }

    /// A role's own text, if it has one, and its own keys.
    pub(in crate::library) fn stored(
        &self,
        view: &LibraryView,
        entry: &Found<Role>,
    ) -> Result<(String, Fields), Error> {
        let (text, dialect) = match (&entry.listing.path, entry.listing.source) {
            (Some(path), _) if entry.is_fixed => {
                let is_alone = path.extension().is_some_and(|it| it == "md");
                let text = if is_alone {
                    files::read(path).map_err(unusable(path))?
                } else {
                    String::new()
                };
                (text, entry.item.as_ref().map_or(Dialect::Claude, |it| it.dialect))
            }
            (Some(path), _) => (Edit::begin(path)?.text, Dialect::of(path)),
            (None, Source::Builtin) => {
                (built_in_text(&entry.listing.name).unwrap_or_default().into(), Dialect::Brood)
            }
            (None, source) => {
                let table = view.overlays(&entry.listing.name).find(|it| it.0 == source);
                return Ok((String::new(), table.map(|it| it.2.clone()).unwrap_or_default()));
            }
        };
        let fields = parse::fields(&text, dialect).unwrap_or_default();
        Ok((text, fields))
    }
}

/// Opens a role's file, if it has one, provided that the role is as the client last saw it.
fn begin(
    view: &LibraryView,
    entry: &Found<Role>,
    seen: Option<&str>,
) -> Result<Option<Edit>, Error> {
    let edit = entry.own_file().map(Edit::begin).transpose()?;
    let text = edit.as_ref().map_or("", |edit| &edit.text);
    if seen.is_some_and(|seen| seen != revision(view, entry, text)) {
        return Err(stale(format!("the role `{}`", entry.listing.name)));
    }
    Ok(edit)
}

fn revision(view: &LibraryView, entry: &Found<Role>, text: &str) -> String {
    let file = entry.own_file().map(|_| text.to_owned());
    let overlays = view.overlays(&entry.listing.name).map(|(.., fields)| json!(fields).to_string());
    digest([entry.origin()].into_iter().chain(file).chain(overlays))
}

/// Enabling and disabling go to the overlay that has the last word, or to a new one for a
/// built-in role or a file whose layout allows no edit.
fn switch_in_overlay(
    view: &LibraryView,
    entry: &Found<Role>,
    file: Option<&Edit>,
    fields: &Fields,
) -> Option<FileScope> {
    let switches = |fields| parse::get(fields, Key::Enabled).is_some();
    if fields.len() != 1 || !switches(fields) {
        return None;
    }
    match view.overlays(&entry.listing.name).rfind(|it| switches(it.2)).map(|it| it.0) {
        Some(Source::Project) => Some(FileScope::Project),
        Some(Source::Global) => Some(FileScope::Global),
        _ if entry.is_fixed => scope_of(entry.listing.source),
        _ if entry.listing.source == Source::Builtin => Some(FileScope::Global),
        _ => {
            let (path, file) = (entry.listing.path.as_deref()?, file?);
            let dialect = Dialect::of(path);
            let is_fixed = edit::change(&dialect.stem(path), &file.text, dialect, fields).is_err();
            scope_of(entry.listing.source).filter(|_| is_fixed && entry.item.is_some())
        }
    }
}

/// The config that defines a role which has no file.
fn defining_config(entry: &Found<Role>) -> Result<FileScope, Error> {
    let name = &entry.listing.name;
    match entry.listing.source {
        Source::Global if entry.listing.path.is_none() => Ok(FileScope::Global),
        Source::Project if entry.listing.path.is_none() => Ok(FileScope::Project),
        Source::Builtin => Err(refuse(format!(
            "`{name}` is built in; change it with an overlay (`brood roles set --overlay`), disable it, or copy it"
        ))),
        _ if entry.is_fixed => Err(refuse(format!(
            "`{name}` is defined in {}; change it there, or with an overlay (`brood roles set --overlay`)",
            entry.origin()
        ))),
        _ => Err(refuse(format!("`{name}` is defined in {}; change it there", entry.origin()))),
    }
}

fn refuse(why: impl ToString) -> Error {
    ErrorCode::InvalidParams.with(why)
}
