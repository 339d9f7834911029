//! A run's scratch directory, which lasts as long as its processes.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

pub struct Scratch<'a>(&'a Path);

impl<'a> Scratch<'a> {
    pub fn create(path: &'a Path) -> io::Result<Self> {
        match DirBuilder::new().mode(0o700).create(path) {
            Ok(()) => Ok(Self(path)),
            Err(error) => {
                Err(io::Error::other(format!("cannot create {}: {error}", path.display())))
            }
        }
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        if fs::remove_dir(self.0).is_err() {
            remove(self.0).ok();
        }
    }
}

/// Removes a tree of any depth, whatever its modes. Nothing else may be changing it.
///
/// It moves the working directory through the tree, and so needs no long path, no recursion and
/// no descriptor for each level.
fn remove(root: &Path) -> io::Result<()> {
    let enter = |directory: &OsStr| {
        fs::set_permissions(directory, Permissions::from_mode(0o700))?;
        std::env::set_current_dir(directory)?;
        let mut directories = Vec::new();
        for entry in fs::read_dir(".")? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                directories.push(entry.file_name());
            } else {
                fs::remove_file(entry.file_name())?;
            }
        }
        io::Result::Ok(directories)
    };
    let mut levels = vec![(root.as_os_str().to_owned(), enter(root.as_os_str())?)];
    while let Some((name, mut left)) = levels.pop() {
        if let Some(next) = left.pop() {
            let below = enter(&next)?;
            levels.extend([(name, left), (next, below)]);
        } else {
            std::env::set_current_dir("..")?;
            fs::remove_dir(name)?;
        }
    }
    Ok(())
}
