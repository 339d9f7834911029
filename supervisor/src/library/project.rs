//! A project's files, and how much of them trust lets through.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use brood_protocol::api::{Availability, Error, ErrorCode, ProjectTrust, TrustEntry, TrustKind};

use super::definitions::{Definitions, Layer, read_config};
use super::trust::{Claim, TrustBasis, TrustRecord, named_files, with_remedy};
use crate::base::files::{Scan, digest};
use crate::base::places::Places;
use crate::config::{Restrictions, Settings};
use crate::resources::servers::ToolFilter;
use crate::resources::{Folders, Found, Server};
use crate::resources::{Workflow, masking};

pub struct ProjectFiles {
    root: PathBuf,
    definitions: Definitions,
    /// One for each entry of the shelf: its roles, skills, extensions, servers and workflows, in order.
    claims: Vec<Claim>,
    config: Option<ProjectConfig>,
}

struct ProjectConfig {
    path: PathBuf,
    claim: Claim,
    settings: Result<Arc<Settings>, Error>,
    restrictions: Restrictions,
}

impl ProjectConfig {
    fn read(root: &Path, path: PathBuf, text: Result<String, Error>) -> Self {
        let restrictions = text.as_deref().map(Restrictions::from_toml).unwrap_or_default();
        let read = text.and_then(|text| Ok((Settings::from_project_toml(&text, &path)?, text)));
        let basis =
            read.as_ref().map_or(TrustBasis::Broken, |(_, text)| TrustBasis::Config(text.clone()));
        let settings = read.map(|(settings, _)| Arc::new(settings));
        Self { claim: Claim::new(root, &path, basis), path, settings, restrictions }
    }

    /// Whether there is a file, or a trusted one to be missed.
    fn is_shown(&self, trusted: &TrustRecord) -> bool {
        !matches!(self.claim.basis, TrustBasis::Removed) || trusted.basis(&self.claim.key).is_some()
    }
}

impl ProjectFiles {
    pub fn read(scan: &mut Scan, root: &Path, places: &Places, nested: &[PathBuf]) -> Self {
        let folders = Folders::project(root, places);
        let definitions = Definitions::read(scan, &folders, nested);
        let config = match read_config(scan, &folders) {
            Some((path, text)) => Some(ProjectConfig::read(root, path, text)),
            None => folders.own("config.toml").map(|path| ProjectConfig {
                claim: Claim::new(root, &path, TrustBasis::Removed),
                path,
                settings: Ok(Arc::default()),
                restrictions: Restrictions::default(),
            }),
        };

        let mut claims: Vec<_> = definitions
            .roles
            .iter()
            .map(|found| {
                let claim = claim(root, found, |role| TrustBasis::Role(Arc::clone(role)));
                if found.is_fixed { by_name(claim, found) } else { claim }
            })
            .collect();
        // A run may read its skill's folder, so one that is linked from elsewhere is authority.
        claims.extend(definitions.skills.iter().map(|found| match &found.item {
            Some(skill) if skill.path.starts_with(root) => Claim::of_project(),
            _ => claim(root, found, |skill| TrustBasis::Digest(skill.path.display().to_string())),
        }));
        claims.extend(
            definitions
                .extensions
                .iter()
                .map(|it| claim(root, it, |it| TrustBasis::Digest(digest([&it.source])))),
        );
        claims.extend(definitions.servers.iter().map(|found| {
            let digest =
                |server: &Arc<Server>| TrustBasis::Digest(server_digest(scan, server, root));
            by_name(claim(root, found, digest), found)
        }));
        let by_source =
            |it| claim(root, it, |it: &Arc<Workflow>| TrustBasis::Digest(digest([&it.source])));
        claims.extend(definitions.workflows.iter().map(by_source));
        Self { root: root.into(), definitions, claims, config }
    }

    pub fn has_claims(&self) -> bool {
        let has_config =
            self.config.iter().any(|it| !matches!(it.claim.basis, TrustBasis::Removed));
        has_config || !self.claims.is_empty()
    }

    /// All that trusting the project now would grant.
    pub fn claims(&self) -> Vec<Claim> {
        let config = self.config.iter().map(|it| &it.claim);
        self.claims.iter().chain(config).cloned().chain([Claim::of_project()]).collect()
    }

    /// It fails if a trusted project has a broken config and never had a good one.
    pub fn admitted(&self, trusted: &TrustRecord) -> Result<Layer, Error> {
        let mut layer = Layer { definitions: self.definitions.clone(), ..Layer::default() };
        layer.is_trusted = trusted.trusts_project();
        let mut claims = self.claims.iter();
        self.block(&mut layer.definitions.roles, &mut claims, trusted);
        self.block(&mut layer.definitions.skills, &mut claims, trusted);
        self.block(&mut layer.definitions.extensions, &mut claims, trusted);
        self.block(&mut layer.definitions.servers, &mut claims, trusted);
        self.block(&mut layer.definitions.workflows, &mut claims, trusted);

        let Some(ProjectConfig { path, claim, settings, restrictions }) = &self.config else {
            return Ok(layer);
        };
        layer.restrictions = restrictions.clone();
        layer.config_problem = match (settings, trusted.admit(claim)) {
            (Err(error), _) => Some(error.clone()),
            (Ok(_), Ok(())) => None,
            (Ok(_), Err(why)) => {
                let message =
                    format!("{} is blocked: {}", path.display(), with_remedy(&why, &self.root));
                Some(ErrorCode::Untrusted.with(message))
            }
        };
        // What was trusted stays in force, or a child could lift its limits by editing or removing
        // the file.
        match (trusted.basis(&claim.key), settings) {
            (Some(TrustBasis::Config(text)), _) => {
                layer.settings = Arc::new(Settings::from_project_toml(text, path)?)
            }
            (Some(_), Err(error)) => return Err(error.clone()),
            _ => {}
        }
        Ok(layer)
    }

    fn block<'a, T>(
        &self,
        entries: &mut [Found<T>],
        claims: impl Iterator<Item = &'a Claim>,
        trusted: &TrustRecord,
    ) {
        for (entry, claim) in entries.iter_mut().zip(claims) {
            entry.holds_name = trusted.basis(&claim.key).is_some();
            if let (Some(_), Err(why)) = (&entry.item, trusted.admit(claim)) {
                entry.refuse(Availability::Blocked, with_remedy(&why, &self.root));
            }
        }
    }

    /// What a person is shown before trusting.
    pub fn report(&self, trusted: &TrustRecord) -> ProjectTrust {
        let (Definitions { roles, skills, extensions, servers, workflows, .. }, mut claims) =
            (&self.definitions, self.claims.iter());
        let config = self.config.iter().filter(|it| it.is_shown(trusted));
        let mut entries =
            Vec::from_iter(config.map(|ProjectConfig { path, claim, settings, .. }| TrustEntry {
                kind: TrustKind::Config,
                name: "config.toml".into(),
                path: path.clone(),
                summary: match &claim.basis {
                    TrustBasis::Config(text) => {
                        toml::from_str::<serde_json::Value>(text).ok().map(|it| it.to_string())
                    }
                    TrustBasis::Removed => Some("{}".into()),
                    _ => None,
                },
                blocked:
                    settings.as_ref().map_or_else(
                        |error| Some(error.to_string()),
                        |_| trusted.admit(claim).err(),
                    ),
            }));
        entries.extend(shown(TrustKind::Role, roles, &mut claims, trusted, |role| role.summary()));
        entries.extend(shown(TrustKind::Skill, skills, &mut claims, trusted, |it| {
            format!("instructions in {}", it.path.display())
        }));
        entries.extend(shown(TrustKind::Extension, extensions, &mut claims, trusted, |it| {
            format!("{} bytes of JavaScript", it.source.len())
        }));
        entries.extend(shown(TrustKind::Server, servers, &mut claims, trusted, masking::summary));
        entries.extend(shown(TrustKind::Workflow, workflows, &mut claims, trusted, |it| {
            format!("{} bytes of JavaScript, which start agents", it.source.len())
        }));
        let broken =
            roles.iter().filter_map(Found::skipped).chain(skills.iter().filter_map(Found::skipped));
        let broken = broken
            .chain(extensions.iter().filter_map(Found::skipped))
            .chain(servers.iter().filter_map(Found::skipped))
            .chain(workflows.iter().filter_map(Found::skipped));
        let skipped = broken.chain(self.definitions.skipped.iter().cloned()).collect();
        let digest = digest(serde_json::to_vec(&self.claims()));
        ProjectTrust {
            root: self.root.clone(),
            trusted: trusted.trusts_project(),
            digest,
            entries,
            skipped,
        }
    }
}

fn claim<T>(root: &Path, found: &Found<T>, basis: impl FnOnce(&Arc<T>) -> TrustBasis) -> Claim {
    let path = found.listing.path.as_deref().unwrap_or(root);
    Claim::new(root, path, found.item.as_ref().map_or(TrustBasis::Broken, basis))
}

/// For an entry of a file that holds several.
fn by_name<T>(Claim { key, basis }: Claim, found: &Found<T>) -> Claim {
    Claim { key: format!("{key}#{}", found.listing.name), basis }
}

fn shown<'a, T>(
    kind: TrustKind,
    found: &[Found<T>],
    claims: impl Iterator<Item = &'a Claim>,
    trusted: &TrustRecord,
    summary: impl Fn(&T) -> String,
) -> impl Iterator<Item = TrustEntry> {
    found.iter().zip(claims).filter_map(move |(Found { listing, item, .. }, claim)| {
        let (name, path) = (listing.name.clone(), listing.path.clone()?);
        Some(TrustEntry {
            kind,
            name,
            path,
            summary: Some(summary(item.as_ref()?)),
            blocked: trusted.admit(claim).err(),
        })
    })
}

fn server_digest(scan: &mut Scan, server: &Server, root: &Path) -> String {
    let files = named_files(server, root).into_iter();
    let files =
        files.filter_map(|path| Some(format!("{} {}", scan.digest(&path)?, path.display())));
    // An entry with no filter keeps the digest that earlier versions gave it.
    let filter = serde_json::to_string(&server.filter)
        .ok()
        .filter(|_| server.filter != ToolFilter::default());
    digest(serde_json::to_string(&server.transport).into_iter().chain(files).chain(filter))
}
