//! The workspace files that an MCP entry may run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::resources::servers::{Server, Transport};

/// The files that a package runner takes its command from.
const MANIFESTS: &[(&[&str], &str)] = &[
    (&["node", "npm", "npx", "pnpm", "yarn", "bun"], "package.json"),
    (&["uv", "poetry"], "pyproject.toml"),
    (&["make"], "Makefile"),
];

/// Every path under `root` that a word of the entry could mean, whether or not it exists yet.
pub fn named_files(server: &Server, root: &Path) -> BTreeSet<PathBuf> {
    let (texts, cwd): (Vec<&String>, _) = match &server.transport {
        Transport::Stdio { command, args, env, cwd } => {
            ([command].into_iter().chain(args).chain(env.values()).collect(), cwd.as_deref())
        }
        Transport::Http { headers, .. } => (headers.values().collect(), None),
    };
    let is_separator = |it: char| it.is_whitespace() || "=:;,&|<>()'\"`!".contains(it);
    let words = texts.iter().flat_map(|text| text.split(is_separator).chain([text.as_str()]));
    let words: BTreeSet<_> =
        words.flat_map(readings).filter(|it| !it.is_empty() && !it.starts_with('-')).collect();

    // A word that is a folder may be where the others start, as after `--directory` or `cd`.
    let folders =
        words.iter().copied().chain(cwd.into_iter().flat_map(readings)).map(|it| root.join(it));
    let folders: BTreeSet<_> = folders
        .filter(|it| it.starts_with(root) && it.is_dir())
        .take(8)
        .chain([root.into()])
        .collect();

    let mut names: Vec<String> = words.iter().map(|&it| it.into()).collect();
    let runs = |prefix| {
        words.iter().any(|it| it.rsplit('/').next().is_some_and(|it| it.starts_with(prefix)))
    };
    for word in &words {
        if runs("python") {
            names.extend([".py", "/__main__.py"].map(|ending| word.replace('.', "/") + ending));
        }
        if runs("node") {
            names.extend([".js", "/index.js"].map(|ending| format!("{word}{ending}")));
        }
        names.extend(MANIFESTS.iter().filter(|it| it.0.contains(word)).map(|it| it.1.to_owned()));
    }
    let paths = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    let is_inside = |path: &PathBuf| {
        path.starts_with(root) || path.canonicalize().is_ok_and(|it| it.starts_with(root))
    };
    paths.filter(is_inside).collect()
}

/// A word as it stands, and without a leading variable, which usually stands for the project.
fn readings(word: &str) -> [&str; 3] {
    let default =
        word.split_once(":-").and_then(|(_, rest)| rest.split_once('}')).unwrap_or_default().0;
    let after_variable =
        word.split_once('/').filter(|(head, _)| head.contains(['$', '}'])).unwrap_or_default().1;
    [word, default, after_variable]
}
