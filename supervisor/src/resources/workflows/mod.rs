//! Saved workflows: each `.js` file directly in a `workflows` folder, under the name in its `meta`.

mod meta;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use brood_protocol::api::{Availability, Source};

use self::meta::Meta;
use super::other_tools::{CLAUDE_WORKFLOWS, Holds};
use super::plugins::Plugin;
use super::{Folders, Found};
use crate::base::files::{self, Fault, Scan};

const BUILT_IN: [&str; 2] = [
    include_str!("../../../../examples/workflows/review.js"),
    include_str!("../../../../examples/workflows/best-of.js"),
];

#[derive(Debug, Clone, PartialEq)]
pub struct Workflow {
    pub meta: Meta,
    /// What errors call it.
    pub file: String,
    pub source: String,
    /// The source without `meta`, and with every line where it was.
    pub body: String,
}

impl Workflow {
    /// Without a `file`, errors call it by its name.
    pub fn parse(file: Option<&str>, source: &str) -> Result<Self, Fault> {
        let source = files::with_unix_line_ends(source.trim_start_matches('\u{feff}').into());
        let (meta, end) = meta::read(&source)?;
        let body = "\n".repeat(source[..end].matches('\n').count()) + &source[end..];
        Ok(Self { file: file.unwrap_or(&meta.name).into(), meta, source, body })
    }
}

/// Those of one scope, weakest first. `nested` are Claude Code's folders below a project's root.
pub fn discover(
    scan: &mut Scan,
    folders: &Folders,
    plugins: &[Plugin],
    nested: &[PathBuf],
) -> Vec<Found<Workflow>> {
    let mut found = Vec::new();
    for plugin in plugins {
        for mut entry in read_folder(scan, &plugin.root.join("workflows"), folders.source) {
            entry.listing.name = plugin.qualify(&entry.listing.name);
            found.push(entry.fixed());
        }
    }
    let shared = folders.others(|it| it == Holds::Workflows).map(|it| it.path);
    for folder in shared.chain(nested.iter().cloned()).chain(folders.own("workflows")) {
        found.extend(read_folder(scan, &folder, folders.source));
    }
    found
}

/// The folders of Claude Code's that lie between a project's `root` and `cwd`.
pub fn nested_folders(root: &Path, cwd: &Path) -> impl Iterator<Item = PathBuf> {
    let below = cwd.ancestors().take_while(move |it| *it != root && it.starts_with(root));
    below.map(|it| it.join(CLAUDE_WORKFLOWS)).filter(|it| it.is_dir())
}

/// What a session in `cwd` has of those `found`, by name and for one name the strongest first.
pub fn seen_from(cwd: Option<&Path>, found: &[Found<Workflow>]) -> Vec<Found<Workflow>> {
    static BUILT: LazyLock<[Found<Workflow>; 2]> = LazyLock::new(|| {
        BUILT_IN.map(|source| {
            let workflow = Workflow::parse(None, source).expect("a built-in workflow is valid");
            Found::new(workflow.meta.name.clone(), Source::Builtin, None, Ok(workflow))
        })
    });
    let is_above = |entry: &&Found<Workflow>| {
        let folder = entry.listing.path.as_deref().and_then(Path::parent);
        let nested = folder.filter(|it| it.ends_with(CLAUDE_WORKFLOWS));
        let owner = nested.filter(|_| entry.listing.source == Source::Project);
        owner
            .and_then(|it| it.ancestors().nth(2))
            .zip(cwd)
            .is_none_or(|(it, cwd)| cwd.starts_with(it))
    };
    let mut seen: Vec<_> = BUILT.iter().chain(found).filter(is_above).rev().cloned().collect();
    seen.sort_by_cached_key(|it| it.listing.name.clone());
    for rivals in seen.chunk_by_mut(|one, other| one.listing.name == other.listing.name) {
        let reason = format!("shadowed by {}", rivals[0].origin());
        for weaker in rivals[1..].iter_mut().filter(|it| it.usable().is_some()) {
            weaker.refuse(Availability::Shadowed, reason.clone());
        }
    }
    seen
}

/// A file that cannot be read goes by its own name, so that no other workflow stands in for it.
fn read_folder(scan: &mut Scan, folder: &Path, source: Source) -> Vec<Found<Workflow>> {
    let paths = scan.find(folder, ".js", None).into_iter().filter(|it| it.parent() == Some(folder));
    let read = |path: PathBuf| {
        let text = files::read(&path).map_err(|error| error.to_string());
        let workflow =
            text.and_then(|it| Workflow::parse(path.to_str(), &it).map_err(|it| it.to_string()));
        let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into();
        let name = workflow.as_ref().map_or_else(|_| stem(), |it| it.meta.name.clone());
        Found::new(name, source, Some(path), workflow)
    };
    let mut found: Vec<_> = paths.map(read).collect();
    found.sort_by_key(|it| it.item.is_some());
    found
}
