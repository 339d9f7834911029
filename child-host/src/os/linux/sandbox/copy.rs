//! A copy of the workspace in scratch, for a run that builds in place where no overlay can be mounted.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use brood_protocol::keeper::Environment;
use brood_protocol::snapshot::Confinement;
use nix::fcntl::{Flock, FlockArg};

/// A larger file in a virtual environment is no script.
const MAX_SCRIPT_BYTES: u64 = 64 << 10;

pub struct WorkspaceCopy<'a> {
    original: &'a Path,
    root: PathBuf,
}

impl<'a> WorkspaceCopy<'a> {
    pub fn new(confinement: &'a Confinement) -> Self {
        // Some tools take a project's name from its directory.
        let name = confinement.workspace.file_name().unwrap_or("workspace".as_ref());
        Self {
            original: &confinement.workspace,
            root: confinement.scratch.join(".copy").join(name),
        }
    }

    pub fn exists(&self) -> bool {
        self.root.exists()
    }

    /// Where a path of the workspace is in the copy. Any other stays as it is.
    pub fn translate(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.original).map_or_else(
            |_| path.into(),
            |inside| self.root.components().chain(inside.components()).collect(),
        )
    }

    /// Points `PATH`, `VIRTUAL_ENV` and the like at the copy.
    pub fn translate_all(&self, environment: &mut Environment) {
        for (_, value) in &mut environment.0 {
            let paths = std::env::split_paths(value).map(|path| self.translate(&path));
            if let Ok(translated) = std::env::join_paths(paths) {
                *value = translated;
            }
        }
    }

    /// The copy appears whole or not at all, since a command can be stopped while this runs.
    pub fn make(&self) -> io::Result<()> {
        let holder = self.root.with_file_name("");
        fs::create_dir_all(&holder)?;
        let _alone =
            Flock::lock(File::open(&holder)?, FlockArg::LockExclusive).map_err(|it| it.1)?;
        if self.exists() {
            return Ok(());
        }
        let draft = self.root.with_added_extension("draft");
        fs::remove_dir_all(&draft).ok();
        let mut pending = vec![(self.original.to_owned(), draft.clone(), false)];
        while let Some((from, to, in_environment)) = pending.pop() {
            fs::create_dir(&to)?;
            if from.ends_with(".git/objects") {
                fs::create_dir(to.join("info"))?;
                fs::write(to.join("info/alternates"), from.as_os_str().as_bytes())?;
                continue;
            }
            let in_environment = in_environment || from.join("pyvenv.cfg").exists();
            // What the run may not read, or what is removed meanwhile, is left out.
            for entry in fs::read_dir(&from).into_iter().flatten().flatten() {
                let (from, to) = (entry.path(), to.join(entry.file_name()));
                match entry.metadata() {
                    Ok(it) if it.is_dir() && !self.is_left_out(&from) => {
                        pending.push((from, to, in_environment));
                    }
                    Ok(it) if it.is_symlink() => symlink(self.link_target(&from)?, to)?,
                    Ok(it) if it.is_file() => self.copy_file(&from, &to, &it, in_environment)?,
                    _ => {}
                }
            }
        }
        fs::rename(draft, &self.root)
    }

    /// Cargo's output is often many gigabytes, and cargo makes it again.
    fn is_left_out(&self, directory: &Path) -> bool {
        self.root.starts_with(directory) || directory.join(".rustc_info.json").exists()
    }

    /// A link leads to the same place in the copy, or to the same place outside it.
    fn link_target(&self, link: &Path) -> io::Result<PathBuf> {
        let target = link.read_link()?;
        let depth = link.strip_prefix(self.original).map_or(0, |it| it.iter().count());
        let leaves = target.iter().take_while(|name| *name == "..").count() >= depth;
        Ok(if leaves { link.with_file_name(target) } else { self.translate(&target) })
    }

    fn copy_file(
        &self,
        from: &Path,
        to: &Path,
        metadata: &Metadata,
        in_environment: bool,
    ) -> io::Result<()> {
        let Ok(mut original) = File::open(from) else { return Ok(()) };
        let mut copy =
            File::options().write(true).create_new(true).mode(metadata.mode()).open(to)?;
        let script = (in_environment && metadata.len() < MAX_SCRIPT_BYTES && names_project(from))
            .then(|| fs::read(from).ok().filter(|bytes| !bytes.contains(&0)));
        match script.flatten() {
            Some(text) => io::copy(&mut self.translate_text(&text).as_bytes(), &mut copy)?,
            None => io::copy(&mut original, &mut copy)?,
        };
        // Build tools tell by this what is up to date.
        copy.set_modified(metadata.modified()?)
    }

    fn translate_text(&self, text: &[u8]) -> OsString {
        let (original, mut translated, mut done) =
            (self.original.as_os_str().as_bytes(), Vec::new(), 0);
        for start in memchr::memmem::find_iter(text, original) {
            let end = start + original.len();
            if text.get(end).is_none_or(|next| b"/\n\"'".contains(next)) {
                translated.extend([&text[done..start], self.root.as_os_str().as_bytes()].concat());
                done = end;
            }
        }
        translated.extend(&text[done..]);
        OsString::from_vec(translated)
    }
}

/// The files of a virtual environment that hold absolute paths: scripts, and editable installs.
fn names_project(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().as_bytes();
    file.parent().is_some_and(|parent| parent.ends_with("bin"))
        || name.starts_with(b"__editable__")
        || name.ends_with(b".pth")
        || name == b"direct_url.json"
}
