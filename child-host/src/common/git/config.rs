//! The few settings of git's config that brood needs. None of them is in a subsection.

use std::path::{Path, PathBuf};

use crate::common::read_settings;

/// The most files that are read for one, with all that it includes.
const MAX_FILES: usize = 32;

/// Settings in the order that git reads them, each as a lower-case `section.key` and its value.
#[derive(Default)]
pub struct Config(Vec<(String, String)>);

impl Config {
    /// Reads these files, and those that they include without a condition. A missing one is empty.
    pub fn read(files: impl IntoIterator<Item = PathBuf>, home: Option<&Path>) -> Self {
        let mut config = Self::default();
        for file in files {
            config.include(&file, home, &mut { MAX_FILES });
        }
        config
    }

    pub fn set(&mut self, name: &str, value: String) {
        self.0.push((name.to_ascii_lowercase(), value));
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn last<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).last()
    }

    /// Whether git takes this value for true.
    pub fn is_true(value: &str) -> bool {
        ["true", "yes", "on", "1"].iter().any(|word| value.eq_ignore_ascii_case(word))
    }

    /// A path in a setting, where `~` is the home directory.
    pub fn expand(value: &str, home: Option<&Path>) -> PathBuf {
        match (Path::new(value).strip_prefix("~"), home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => value.into(),
        }
    }

    fn include(&mut self, file: &Path, home: Option<&Path>, files_left: &mut usize) {
        let Some(left) = files_left.checked_sub(1) else { return };
        *files_left = left;
        let Some(text) = read_settings(file) else { return };
        let mut section = String::new();
        for line in text.replace("\\\n", "").lines() {
            let mut line = line.trim_start_matches('\u{feff}').trim_start();
            if let Some((name, rest)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
                (section, line) = (name.to_ascii_lowercase(), rest.trim_start());
            }
            if !line.starts_with(|first: char| first.is_ascii_alphabetic()) {
                continue;
            }
            let (key, value) = line.split_once('=').unwrap_or((line, "true"));
            let (name, value) = (format!("{section}.{}", key.trim()), unquote(value));
            if name.eq_ignore_ascii_case("include.path") {
                let from = file.parent().unwrap_or(file);
                self.include(&from.join(Self::expand(&value, home)), home, files_left);
            } else {
                self.set(&name, value);
            }
        }
    }
}

/// A value without its quotes, escapes and comment.
fn unquote(raw: &str) -> String {
    let (mut value, mut kept, mut is_quoted) = (String::new(), 0, false);
    let mut characters = raw.trim_start().chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '#' | ';' if !is_quoted => break,
            '\\' => value.extend(characters.next().map(|escaped| match escaped {
                'n' => '\n',
                't' => '\t',
                other => other,
            })),
            other => value.push(other),
        }
        if is_quoted || !character.is_whitespace() {
            kept = value.len();
        }
    }
    value.truncate(kept);
    value
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn it_reads_quotes_comments_sections_and_includes() {
        let home = tempfile::tempdir().unwrap();
        let main = "[Safe]\n\tDirectory = /a b  # why\n; directory = /no\n[include] path = ~/more\n\
            [safe \"other\"]\ndirectory = /no\n[safe]\r\ndirectory = \"/c # \\\"d\\\" \"\r\n[core]\nbare";
        fs::write(home.path().join("main"), main).unwrap();
        fs::write(home.path().join("more"), "[safe]\ndirectory=/mo\\\nre").unwrap();
        let config = Config::read([home.path().join("main")], Some(home.path()));
        let directories: Vec<_> = config.all("safe.directory").collect();
        assert_eq!(directories, ["/a b", "/more", "/c # \"d\" "]);
        assert_eq!(config.last("core.bare"), Some("true"));
    }

    #[test]
    fn a_file_that_includes_itself_ends() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("loop");
        fs::write(&file, "[include]\npath = loop\npath = loop\n[a]\nb = c").unwrap();
        assert_eq!(Config::read([file], None).all("a.b").count(), MAX_FILES);
    }
}
