//! Changes several files of one directory tree, and undoes it all if one change fails.
//!
//! Each change is a rename. No symlink is followed, since a run may be working in the tree.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags};
use tempfile::TempDir;

use super::changed_at;

pub struct Transaction {
    root: PathBuf,
    /// It is inside `root`, so as to be on the same file system.
    directory: TempDir,
    /// A file that changed after this is someone's new work, and is not replaced.
    began: SystemTime,
    put: Vec<PathBuf>,
    removed: Vec<PathBuf>,
    done: Vec<Step>,
}

enum Step {
    Moved { from: PathBuf, to: PathBuf },
    MadeDirectory(PathBuf),
    RemovedDirectory(PathBuf, Mode),
}

impl Transaction {
    /// `root` is a real path.
    pub fn begin(root: &Path, began: SystemTime) -> io::Result<Self> {
        let directory = TempDir::with_prefix_in(".brood-apply-", root)?;
        fs::create_dir(directory.path().join("new"))?;
        let (put, removed, done) = Default::default();
        Ok(Self { root: root.into(), directory, began, put, removed, done })
    }

    /// Where the new files wait, each at its path from the root.
    pub fn staging(&self) -> PathBuf {
        self.directory.path().join("new")
    }

    /// Has the staged file at `path` take its place in the tree.
    pub fn put(&mut self, path: PathBuf) {
        self.put.push(path);
    }

    pub fn remove(&mut self, path: PathBuf) {
        self.removed.push(path);
    }

    pub fn commit(mut self) -> io::Result<()> {
        let Err(error) = self.change_all() else { return Ok(()) };
        match self.done.iter().rev().map(Step::undo).fold(Ok(()), Result::and) {
            Ok(()) => Err(io::Error::other(format!("{error}. Nothing was changed"))),
            Err(second) => Err(io::Error::other(format!(
                "{error}, and undoing the rest failed: {second}. The old files are in {}",
                self.directory.keep().display()
            ))),
        }
    }

    fn change_all(&mut self) -> io::Result<()> {
        let at = |path: &Path, error| io::Error::other(format!("{}: {error}", path.display()));
        for path in std::mem::take(&mut self.removed) {
            self.set_aside(&path).map_err(|error| at(&path, error))?;
            // As in git, a directory goes with its last file.
            for above in path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty()) {
                self.remove_directory(above).ok();
            }
        }
        for path in std::mem::take(&mut self.put) {
            self.replace(&path).map_err(|error| at(&path, error))?;
        }
        Ok(())
    }

    fn replace(&mut self, path: &Path) -> io::Result<()> {
        let staged = self.staging().join(path);
        if let Some(old) = self.set_aside(path)? {
            keep_permissions(old, &staged)?;
        }
        let mut directory = self.root.clone();
        for name in path.parent().into_iter().flatten() {
            directory.push(name);
            match make_directory(&directory, Mode::from_raw_mode(0o777)) {
                Ok(()) => self.done.push(Step::MadeDirectory(directory.clone())),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        }
        self.rename(staged, self.root.join(path))
    }

    /// Clears `path`, and gives the mode of the regular file that was there.
    fn set_aside(&mut self, path: &Path) -> io::Result<Option<u32>> {
        let real = self.root.join(path);
        let old = match open(&real, OFlags::PATH | OFlags::NOFOLLOW) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            old => File::from(old?).metadata()?,
        };
        if old.is_dir() {
            return self.remove_directory(path).map(|()| None);
        }
        if changed_at(&old) > self.began {
            return Err(io::Error::other("it was changed meanwhile, so try again"));
        }
        let name = format!("{}-old", self.done.len());
        self.rename(real, self.directory.path().join(name))?;
        Ok(old.is_file().then(|| old.permissions().mode()))
    }

    /// Fails unless it is empty.
    fn remove_directory(&mut self, path: &Path) -> io::Result<()> {
        let real = self.root.join(path);
        let mode = Mode::from_raw_mode(real.symlink_metadata()?.permissions().mode());
        remove_directory(&real)?;
        self.done.push(Step::RemovedDirectory(real, mode));
        Ok(())
    }

    fn rename(&mut self, from: PathBuf, to: PathBuf) -> io::Result<()> {
        rename(&from, &to)?;
        self.done.push(Step::Moved { from, to });
        Ok(())
    }
}

impl Step {
    fn undo(&self) -> io::Result<()> {
        match self {
            Self::Moved { from, to } => rename(to, from),
            Self::MadeDirectory(path) => remove_directory(path),
            Self::RemovedDirectory(path, mode) => make_directory(path, *mode),
        }
    }
}

/// git knows only whether a file is executable, and a private file must stay private.
fn keep_permissions(old: u32, staged: &Path) -> io::Result<()> {
    if !staged.symlink_metadata()?.is_file() {
        return Ok(());
    }
    let file = File::from(open(staged, OFlags::RDONLY | OFlags::NONBLOCK)?);
    let is_executable = |mode: u32| mode & 0o100 != 0;
    let mode = match (is_executable(old), is_executable(file.metadata()?.permissions().mode())) {
        (false, true) => old | (old & 0o444) >> 2,
        (true, false) => old & !0o111,
        _ => old,
    };
    file.set_permissions(Permissions::from_mode(mode & 0o777))
}

fn open(real: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, real, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

fn parent_and_name(real: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    let (parent, name) = real.parent().zip(real.file_name()).ok_or(ErrorKind::InvalidInput)?;
    Ok((open(parent, OFlags::PATH | OFlags::DIRECTORY)?, name))
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let ((from_parent, from), (to_parent, to)) = (parent_and_name(from)?, parent_and_name(to)?);
    Ok(rustix::fs::renameat(from_parent, from, to_parent, to)?)
}

fn make_directory(real: &Path, mode: Mode) -> io::Result<()> {
    let (parent, name) = parent_and_name(real)?;
    Ok(rustix::fs::mkdirat(parent, name, mode)?)
}

fn remove_directory(real: &Path) -> io::Result<()> {
    let (parent, name) = parent_and_name(real)?;
    Ok(rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::time::Duration;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    type Tree = BTreeMap<String, String>;

    /// Files at paths such as `a/b`, none of them below another.
    fn tree() -> impl Strategy<Value = Tree> {
        proptest::collection::btree_map("[ab](/[ab]){0,2}", "[xy]", 0..6).prop_map(|all| {
            let is_below = |path: &str| all.keys().any(|it| path.starts_with(&format!("{it}/")));
            all.clone().into_iter().filter(|(path, _)| !is_below(path)).collect()
        })
    }

    fn write(root: &Path, tree: &Tree) {
        for (path, content) in tree {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), content).unwrap();
        }
    }

    /// With each directory, so that a stray one shows.
    fn read(root: &Path) -> BTreeMap<PathBuf, Option<String>> {
        let entries = ignore::WalkBuilder::new(root).standard_filters(false).build().flatten();
        let read = |it: &Path| (it.strip_prefix(root).unwrap().into(), fs::read_to_string(it).ok());
        entries.map(|entry| read(entry.path())).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..<_>::default() })]

        #[test]
        fn any_tree_becomes_any_other_or_stays_as_it_was(old in tree(), new in tree(), fails: bool) {
            let [root, expected] = [(); 2].map(|()| TempDir::new().unwrap());
            let real = root.path().canonicalize().unwrap();
            write(&real, &old);
            write(expected.path(), if fails { &old } else { &new });
            let began = SystemTime::now() + Duration::from_secs(1);
            let mut transaction = Transaction::begin(&real, began).unwrap();
            write(&transaction.staging(), &new);
            for path in old.keys().filter(|path| !new.contains_key(*path)) {
                transaction.remove(path.into());
            }
            for path in new.keys().map(String::as_str).chain(fails.then_some("z/not-staged")) {
                transaction.put(path.into());
            }
            prop_assert_eq!(transaction.commit().is_err(), fails);
            prop_assert_eq!(read(&real), read(expected.path()));
        }
    }

    #[test]
    fn a_file_that_changed_meanwhile_is_not_replaced() {
        let root = TempDir::new().unwrap();
        let real = root.path().canonicalize().unwrap();
        fs::write(real.join("file"), "saved just now").unwrap();
        let mut transaction = Transaction::begin(&real, SystemTime::UNIX_EPOCH).unwrap();
        transaction.remove("file".into());
        assert!(transaction.commit().unwrap_err().to_string().contains("changed meanwhile"));
        assert!(real.join("file").exists());
    }
}
