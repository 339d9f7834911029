//! Skills, in the Agent Skills format: a folder with a `SKILL.md`.

use std::path::{Path, PathBuf};

use super::other_tools::Holds;
use super::plugins::Plugin;
use super::selection::Selectable;
use super::{Folders, Found};
use crate::base::files::frontmatter::Document;
use crate::base::files::{self, RealPaths, Scan, same_word};

const FILE: &str = "SKILL.md";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// Its `SKILL.md`, with links followed.
    pub path: PathBuf,
    pub body: String,
}

impl Selectable for Skill {
    fn text(&self) -> &str {
        &self.body
    }
}

pub fn discover(scan: &mut Scan, folders: &Folders, plugins: &[Plugin]) -> Vec<Found<Skill>> {
    let shared = folders.others(|it| it == Holds::Skills).map(|it| it.path);
    let mut roots: Vec<_> =
        folders.own("skills").into_iter().chain(shared).map(|it| (it, None)).collect();
    for plugin in plugins {
        roots.extend(
            plugin.paths(scan, "skills", "skills").into_iter().map(|it| (it, Some(plugin))),
        );
    }
    let (mut skills, mut real_paths) = (Vec::new(), RealPaths::default());
    for (root, plugin) in roots {
        for path in scan.find(&root, &format!("/{FILE}"), Some(FILE)) {
            let folder =
                path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
            let mut skill = read(&path, &folder, &mut real_paths);
            if let (Ok(skill), Some(plugin)) = (&mut skill, plugin) {
                skill.name = plugin.qualify(&skill.name);
            }
            let name = skill.as_ref().map_or_else(|_| folder.into(), |it| it.name.clone());
            skills.push(Found::new(name, folders.source, Some(path), skill));
        }
    }
    skills
}

fn read(path: &Path, folder: &str, real_paths: &mut RealPaths) -> Result<Skill, String> {
    let text = files::read(path).map_err(|error| error.to_string())?;
    let document = Document::split(&text).map_err(|fault| fault.to_string())?;
    let matters = |key: &str| same_word(key, "name") || same_word(key, "description");
    let fields = document.fields(matters).map_err(|fault| fault.to_string())?;
    let line = |key| {
        let (_, value) = fields.iter().find(|(written, _)| same_word(written, key))?;
        Some(value.as_str()?.split_whitespace().collect::<Vec<_>>().join(" "))
            .filter(|it| !it.is_empty())
    };
    Ok(Skill {
        name: line("name").unwrap_or_else(|| folder.into()),
        description: line("description").ok_or("line 1: `description` is required")?,
        path: real_paths.of(path).map_err(|error| error.to_string())?,
        body: document.body.trim().into(),
    })
}
