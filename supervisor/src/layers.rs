//! Holds the rule that imports go one way.

use std::fs;
use std::path::{Path, PathBuf};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

/// These decide, and so must be testable without an actor or a runtime.
const PLAIN: [&str; 4] = ["resources", "roles", "config", "policy"];

/// A frontend is a client of the socket API, so this is all of the supervisor that it may name.
const FOR_FRONTENDS: [&str; 4] = ["base::", "config::Flags", "root", "frontends::"];

/// In the order in which `lib.rs` declares them.
fn modules() -> Vec<&'static str> {
    let declared = include_str!("lib.rs").lines().take_while(|line| !line.starts_with("#[cfg"));
    declared.filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect()
}

/// Each source file below `directory` with its text, apart from the files that hold only tests.
fn sources(directory: &Path) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory).expect("each module is a folder") {
        let path = entry.expect("it can be listed").path();
        if path.is_dir() {
            found.extend(sources(&path));
        } else if path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs") {
            found.push((path.clone(), fs::read_to_string(path).expect("it is text")));
        }
    }
    found
}

/// What follows each `crate::` in `text`, to the end of its line.
fn imports(text: &str) -> impl Iterator<Item = &str> {
    text.split("crate::").skip(1).filter_map(|rest| rest.lines().next())
}

#[test]
fn each_module_imports_only_from_those_before_it() {
    let modules = modules();
    assert!(modules.contains(&"base") && modules.contains(&"frontends"), "{modules:?}");
    for (index, module) in modules.iter().enumerate() {
        for (path, text) in sources(&Path::new(SOURCE).join(module)) {
            for import in imports(&text) {
                let target = import.split(|it: char| !it.is_alphanumeric() && it != '_').next();
                let is_allowed = match *module {
                    "frontends" => FOR_FRONTENDS.iter().any(|it| import.starts_with(it)),
                    _ => target.is_some_and(|it| modules[..=index].contains(&it)),
                };
                assert!(is_allowed, "{} may not use crate::{import}", path.display());
            }
        }
    }
}

#[test]
fn the_modules_that_decide_need_no_runtime() {
    for module in PLAIN {
        for (path, text) in sources(&Path::new(SOURCE).join(module)) {
            for word in ["ractor::", "tokio::", "async fn"] {
                assert!(!text.contains(word), "{} may not use {word}", path.display());
            }
        }
    }
}
