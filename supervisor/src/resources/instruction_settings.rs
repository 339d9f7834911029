//! What other tools' settings say of instructions.

use std::path::PathBuf;

use brood_protocol::api::Source;
use serde_json::Value;

use super::Folders;
use super::other_tools::{Holds, InstructionForm};
use crate::base::files::Scan;

/// Each name costs a lookup in every folder, and each pattern a match for every file.
const MAX_VALUES: usize = 256;

#[derive(Clone)]
pub struct InstructionSetting {
    pub form: InstructionForm,
    pub value: String,
    pub tool: &'static str,
    pub source: Source,
    /// The settings file.
    pub path: PathBuf,
}

#[derive(Clone, Default)]
pub struct InstructionSettings(Vec<InstructionSetting>);

impl InstructionSettings {
    pub fn discover(scan: &mut Scan, folders: &Folders) -> Self {
        let mut settings = Vec::new();
        for file in folders.others(|it| matches!(it, Holds::InstructionSetting(..))) {
            let Holds::InstructionSetting(key, form) = file.row.holds else { continue };
            let Some(given) = file.setting(scan, key) else { continue };
            let values = given.as_array().map_or(std::slice::from_ref(&given), Vec::as_slice);
            if values.len() > MAX_VALUES || !values.iter().all(Value::is_string) {
                let key = key.replace('/', ".");
                scan.skip(&file.path, format!("`{key}`: expected at most {MAX_VALUES} texts"));
                continue;
            }
            settings.extend(values.iter().filter_map(Value::as_str).map(|value| {
                let (tool, source, path) = (file.row.tool.name, folders.source, file.path.clone());
                InstructionSetting { form, value: value.trim().into(), tool, source, path }
            }));
        }
        Self(settings)
    }

    pub fn extend(&mut self, more: &Self) {
        self.0.extend_from_slice(&more.0);
    }

    pub fn of(&self, form: InstructionForm) -> impl Iterator<Item = &InstructionSetting> {
        self.0.iter().filter(move |it| it.form == form)
    }
}
