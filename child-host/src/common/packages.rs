//! Installed packages, whose files may be a package store's too.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Whether this is an installed package's file that has other names, as pnpm's and uv's do.
pub fn is_shared_package_file(real: &Path) -> bool {
    real.iter().any(|name| name == "node_modules" || name == "site-packages")
        && real.symlink_metadata().is_ok_and(|it| it.is_file() && it.nlink() > 1)
}
