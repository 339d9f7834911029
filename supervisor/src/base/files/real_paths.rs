//! Resolves the links in many paths that share their folders.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

/// `canonicalize` asks the kernel about every part of every path, and this about each part once.
/// So it is for one pass over some files, and is not to be kept.
#[derive(Default)]
pub struct RealPaths(HashMap<OsString, PathBuf>);

impl RealPaths {
    pub fn of(&mut self, path: &Path) -> io::Result<PathBuf> {
        if let Some(known) = self.0.get(path.as_os_str()) {
            return Ok(known.clone());
        }
        let parts = path.parent().zip(path.file_name()).filter(|_| path.is_absolute());
        let Some((parent, name)) = parts else { return path.canonicalize() };
        let path_in_real = self.of(parent)?.join(name);
        let real = match path_in_real.read_link() {
            Ok(_) => path_in_real.canonicalize()?,
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => path_in_real,
            Err(error) => return Err(error),
        };
        self.0.insert(path.into(), real.clone());
        Ok(real)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(18),
            ..ProptestConfig::with_cases(64)
        })]

        #[test]
        fn it_agrees_with_canonicalize(
            paths in proptest::collection::vec(r"((a|b|up|deep|loop|gone|\.\.)/){0,4}(a|b|up)", 8),
        ) {
            let root = tempfile::tempdir().unwrap();
            std::fs::create_dir_all(root.path().join("a/b")).unwrap();
            for (link, target) in [("a/up", ".."), ("deep", "a/b"), ("loop", "loop"), ("gone", "x")] {
                symlink(target, root.path().join(link)).unwrap();
            }
            let mut real_paths = RealPaths::default();
            for path in paths.iter().map(|it| root.path().join(it)) {
                prop_assert_eq!(real_paths.of(&path).ok(), path.canonicalize().ok());
            }
        }
    }
}
