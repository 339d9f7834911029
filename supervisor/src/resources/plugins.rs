//! Claude Code's plugins: folders that bring roles, skills and MCP servers.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::Folders;
use super::other_tools::Holds;
use crate::base::files::Scan;

const INSTALLED: &str = ".claude/plugins/installed_plugins.json";
pub const ROOT_VARIABLE: &str = "${CLAUDE_PLUGIN_ROOT}";

pub struct Plugin {
    pub name: String,
    pub root: PathBuf,
}

/// What one scope's settings say.
#[derive(Default)]
pub struct Plugins {
    pub enabled: Vec<Plugin>,
    pub disabled: Vec<String>,
}

impl Plugin {
    pub fn manifest(&self) -> PathBuf {
        self.root.join(".claude-plugin/plugin.json")
    }

    /// Its `usual` file or folder, and those inside it that its manifest adds under `key`.
    pub fn paths(&self, scan: &mut Scan, usual: &str, key: &str) -> Vec<PathBuf> {
        let given = scan.setting(&self.manifest(), &[key]).unwrap_or_default();
        let given = given.as_array().map_or(std::slice::from_ref(&given), Vec::as_slice);
        let mut paths = vec![self.root.join(usual)];
        for path in given.iter().filter_map(Value::as_str).map(Path::new) {
            let stays_inside =
                path.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
            let path: PathBuf = self.root.join(path).components().collect();
            if stays_inside && !paths.iter().any(|known| path.starts_with(known)) {
                paths.push(path);
            }
        }
        paths
    }

    /// The name of one of its roles or skills.
    pub fn qualify(&self, name: &str) -> String {
        format!("{}:{name}", self.name)
    }
}

/// How the names of a plugin's MCP servers begin, as they do in Claude Code's tool names.
pub fn server_prefix(plugin: &str) -> String {
    format!("plugin_{plugin}_")
}

pub fn discover(scan: &mut Scan, folders: &Folders) -> Plugins {
    let mut switches = BTreeMap::new();
    for file in folders.others(|it| matches!(it, Holds::Plugins(_))) {
        if let Holds::Plugins(key) = file.row.holds
            && let Some(Value::Object(table)) = file.setting(scan, key)
        {
            switches.extend(table);
        }
    }
    let mut plugins = Plugins::default();
    for (id, switch) in switches {
        let name = id.split('@').next().unwrap_or_default().to_owned();
        if switch == false {
            plugins.disabled.push(name);
            continue;
        }
        let Some(list) = folders.in_home(INSTALLED) else { continue };
        let installs = scan.setting(&list, &["plugins", &id]).unwrap_or_default();
        let installs = installs.as_array().map_or(std::slice::from_ref(&installs), Vec::as_slice);
        let is_here = |it: &&Value| it["projectPath"].as_str().map(Path::new) == folders.root();
        let install = installs.iter().find(is_here).or(installs.first());
        match install.and_then(|it| it["installPath"].as_str()) {
            Some(root) => plugins.enabled.push(Plugin { name, root: root.into() }),
            None => scan.skip(&list, format!("the plugin `{id}` is enabled and not installed")),
        }
    }
    plugins.disabled.retain(|name| plugins.enabled.iter().all(|it| it.name != *name));
    plugins
}
