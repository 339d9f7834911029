//! Extensions: `NAME.js` or `NAME/index.js`. A run gets the very bytes that trust was checked on.

use brood_protocol::snapshot::Extension;

use super::selection::Selectable;
use super::{Folders, Found};
use crate::base::files::{self, Scan};

const INDEX: &str = "index.js";

impl Selectable for Extension {
    fn text(&self) -> &str {
        &self.source
    }
}

pub fn discover(scan: &mut Scan, folders: &Folders) -> Vec<Found<Extension>> {
    let Some(root) = folders.own("extensions") else { return Vec::new() };
    let found = scan.find(&root, ".js", Some(INDEX)).into_iter().filter_map(|path| {
        let name = match path.strip_prefix(&root).ok()?.iter().collect::<Vec<_>>()[..] {
            [_] => path.file_stem()?,
            [folder, file] if file.eq_ignore_ascii_case(INDEX) => folder,
            _ => return None,
        };
        let name = name.to_str()?.to_owned();
        let source = files::read(&path).map_err(|error| error.to_string());
        let extension =
            source.map(|source| Extension { name: name.clone(), path: path.clone(), source });
        Some(Found::new(name, folders.source, Some(path), extension))
    });
    found.collect()
}
