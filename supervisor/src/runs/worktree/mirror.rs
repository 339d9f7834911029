//! Gives a worktree its own view of the ignored files in the user's checkout.
//!
//! A plain symlink to `node_modules` or `.venv` would have the worktree's tests import the user's
//! copy of the project. So each is a real directory with a link for each package, and whatever in it
//! leads to the user's checkout is made to lead to the worktree.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use brood_child_host::common::Reach;
use brood_child_host::os::upper_layer;
use brood_protocol::snapshot::Borrowed;
use memchr::memmem;

/// A larger file is no script or list of paths.
const MAX_REWRITTEN_BYTES: u64 = 256 << 10;

/// Keeps links out of a commit, even where the rule that ignores them is not committed.
const IGNORE_ALL: &str = "# Made by brood.\n*\n";

/// Tools write here, and what they wrote for the user's checkout does not hold for another.
const CACHES: [&str; 6] = [".cache", ".tmp", ".vite", ".vite-temp", ".vitest", "__pycache__"];

/// Paths are from the two roots.
pub struct Mirror<'a> {
    pub source: &'a Path,
    pub target: &'a Path,
    /// A run may be at work in `source`, and could turn a file into a link to a secret.
    pub reach: Reach<'a>,
}

impl Mirror<'_> {
    /// Makes a directory and those above it, and refuses a symlink that the checkout has there.
    pub fn make_directory(&self, path: &Path) -> io::Result<()> {
        let mut directory = self.target.to_owned();
        for name in path {
            directory.push(name);
            if !directory.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                fs::create_dir(&directory)?;
            }
        }
        Ok(())
    }

    /// Fills an empty directory with the packages of its counterpart.
    pub fn link_packages(&self, directory: &Path) -> io::Result<()> {
        fs::write(self.target.join(directory).join(".gitignore"), IGNORE_ALL)?;
        self.link_entries(directory)
    }

    fn link_entries(&self, directory: &Path) -> io::Result<()> {
        for entry in fs::read_dir(self.source.join(directory))? {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            let path = directory.join(&name);
            if name == ".gitignore" || CACHES.iter().any(|it| name == *it) {
                continue;
            }
            if kind.is_symlink() {
                self.copy_link(&path)?;
            } else if kind.is_dir() && self.may_lead_to_project(&path, &name) {
                fs::create_dir(self.target.join(&path))?;
                self.link_entries(&path)?;
            } else if kind.is_file() && entry.metadata()?.len() <= MAX_REWRITTEN_BYTES {
                self.rewrite(&path)?;
            } else {
                symlink(entry.path(), self.target.join(&path))?;
            }
        }
        Ok(())
    }

    /// Whether a directory holds packages or scripts, or says where an editable package is.
    fn may_lead_to_project(&self, path: &Path, name: &OsStr) -> bool {
        let is_in = |outer: &str| path.parent().is_some_and(|it| it.ends_with(outer));
        let name = name.to_string_lossy();
        // uv takes a package whose record is a link for missing, and removes a record to reinstall.
        if path.ancestors().any(|it| it.extension().is_some_and(|it| it == "dist-info")) {
            return true;
        }
        if is_in("site-packages") {
            return false;
        }
        if is_in("node_modules") {
            return name == ".bin" || name == ".pnpm" || name.starts_with('@');
        }
        if is_in(".pnpm") {
            return name == "node_modules";
        }
        matches!(&*name, "bin" | "composer" | "lib" | "lib64" | "site-packages")
            || (is_in("lib") || is_in("lib64")) && name.starts_with("py")
    }

    /// Copies a directory of another worktree's, whose links to the user's packages stay links.
    pub fn copy_packages(&self, directory: &Path) -> io::Result<()> {
        if self.source.join(directory).is_symlink() {
            return Ok(());
        }
        self.make_directory(directory)?;
        let mut pending = vec![directory.to_owned()];
        while let Some(directory) = pending.pop() {
            for entry in fs::read_dir(self.source.join(&directory))? {
                let entry = entry?;
                let (path, kind) = (directory.join(entry.file_name()), entry.file_type()?);
                if is_cache(&path) {
                    continue;
                }
                if kind.is_dir() {
                    upper_layer::copy_directory(&entry.path(), &self.target.join(&path))?;
                    pending.push(path);
                } else if upper_layer::is_whiteout(&entry.path()) {
                    upper_layer::make_whiteout(&self.target.join(&path))?;
                } else if kind.is_file() && entry.metadata()?.len() <= MAX_REWRITTEN_BYTES {
                    self.rewrite(&path)?;
                } else if kind.is_file() || kind.is_symlink() {
                    self.copy(&path)?;
                }
            }
        }
        Ok(())
    }

    /// Copies one file or symlink, unless the checkout has something there.
    pub fn copy(&self, path: &Path) -> io::Result<()> {
        if self.target.join(path).symlink_metadata().is_ok() {
            return Ok(());
        }
        self.make_directory(path.parent().unwrap_or(path))?;
        if self.source.join(path).is_symlink() {
            return self.copy_link(path);
        }
        let (mut source, _) = self.reach.open(&self.source.join(path))?;
        let mut target = self.create(path, &source)?;
        io::copy(&mut source, &mut target)?;
        target.set_modified(source.metadata()?.modified()?)
    }

    fn copy_link(&self, path: &Path) -> io::Result<()> {
        let destination = fs::read_link(self.source.join(path))?;
        let inside = destination.strip_prefix(self.source).map(|it| self.target.join(it));
        symlink(inside.unwrap_or(destination), self.target.join(path))
    }

    fn rewrite(&self, path: &Path) -> io::Result<()> {
        let (source, _) = self.reach.open(&self.source.join(path))?;
        let mut content = Vec::new();
        (&source).take(MAX_REWRITTEN_BYTES).read_to_end(&mut content)?;
        let mut target = self.create(path, &source)?;
        target.write_all(&self.retarget(&content))?;
        target.set_modified(source.metadata()?.modified()?)
    }

    fn create(&self, path: &Path, like: &File) -> io::Result<File> {
        let file = File::create_new(self.target.join(path))?;
        file.set_permissions(like.metadata()?.permissions())?;
        Ok(file)
    }

    /// Text with the worktree's path in place of the source's.
    fn retarget(&self, content: &[u8]) -> Vec<u8> {
        let [source, target] = [self.source, self.target].map(|it| it.as_os_str().as_bytes());
        if content.contains(&0) {
            return content.into();
        }
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
        let (mut text, mut copied) = (Vec::new(), 0);
        for start in memmem::find_iter(content, source) {
            let end = start + source.len();
            if !content[..start].last().into_iter().chain(content.get(end)).any(is_in_name) {
                text.extend([&content[copied..start], target].concat());
                copied = end;
            }
        }
        [&text, &content[copied..]].concat()
    }
}

/// Whether this is nobody's work: one of the [`CACHES`] in a `node_modules`, or an overlay's own.
fn is_cache(path: &Path) -> bool {
    let Some(parent) = path.parent() else { return false };
    let layers = Path::new("node_modules").join(Borrowed::LAYERS);
    let is_top =
        parent.ends_with("node_modules") || parent.ends_with(layers.join(Borrowed::CHANGES));
    is_top && CACHES.iter().any(|name| path.ends_with(name))
        || parent.ends_with(layers) && !path.ends_with(Borrowed::CHANGES)
}

/// Whether all at `path` in `target` is as a mirror of `source` made it, so that none is a run's.
pub fn is_untouched(source: &Path, target: &Path, path: &Path) -> bool {
    let (original, copy) = (source.join(path), target.join(path));
    let Ok(metadata) = copy.symlink_metadata() else { return false };
    if is_cache(path) {
        true
    } else if metadata.is_dir() {
        let is_untouched =
            |it: fs::DirEntry| is_untouched(source, target, &path.join(it.file_name()));
        fs::read_dir(&copy).is_ok_and(|mut all| all.all(|entry| entry.is_ok_and(is_untouched)))
    } else if metadata.is_symlink() {
        original.is_symlink() || fs::read_link(&copy).is_ok_and(|it| it == original)
    } else {
        let modified = original.symlink_metadata().and_then(|it| it.modified());
        modified.ok() == metadata.modified().ok()
            || metadata.is_file()
                && metadata.len() == IGNORE_ALL.len() as u64
                && fs::read(&copy).is_ok_and(|it| it == IGNORE_ALL.as_bytes())
    }
}
