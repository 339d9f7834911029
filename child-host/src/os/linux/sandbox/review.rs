//! Sets aside what a run's git wrote in protected files, unless the user had it already.
//!
//! A file is the run's work if the guard wrote it for the run and nobody has changed it since. It
//! may stay if it is as it was before, or as it is in a commit from before the run. A file that git
//! removed comes back, unless such a commit has it.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use brood_protocol::keeper::{CommandOrders, Environment, SandboxSpec};
use brood_protocol::link::write_frame;
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::symlinkat;
use serde::{Deserialize, Serialize};

use super::Sandbox;
use crate::os::linux::files::{self, Stamp};
use crate::os::linux::shell::Launch;

/// git is refused a larger protected file, since that could not be brought back.
const MAX_BYTES: u64 = 4 << 20;

/// How long git may search the history for one file.
const SEARCH_PATIENCE: Duration = Duration::from_secs(3);

/// Takes a file that lists the commits to search from, and then pairs of a path and a file. Prints
/// each path at which some commit has that file's content.
const PRINT_COMMITTED: &str = r#"
tips=$1; shift
while [ $# -gt 0 ]; do
    path=$1 file=$2; shift 2
    if [ -L "$file" ]; then blob=$(printf %s "$(readlink "$file")" | git hash-object --stdin)
    else blob=$(git hash-object --path="$path" -- "$file"); fi &&
    git --no-replace-objects --literal-pathspecs log -1 -m --root --full-history --format=%H \
        --find-object="$blob" --ignore-missing --stdin -- "$path" < "$tips" | grep -q . &&
    printf '%s\0' "$path"
done"#;

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Version {
    Absent,
    File { bytes: Vec<u8>, mode: u32 },
    Symlink(OsString),
}

impl Version {
    pub fn read(real: &Path) -> io::Result<Self> {
        match real.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::Absent),
            Err(error) => Err(error),
            Ok(it) if it.is_symlink() => Ok(Self::Symlink(real.read_link()?.into())),
            Ok(it) if it.len() > MAX_BYTES => Err(Errno::EROFS.into()),
            Ok(it) if it.is_dir() => Err(Errno::EISDIR.into()),
            Ok(it) => {
                let mut bytes = Vec::new();
                files::open_regular(real, OFlag::O_RDONLY)?
                    .take(MAX_BYTES)
                    .read_to_end(&mut bytes)?;
                Ok(Self::File { bytes, mode: it.mode() & 0o777 })
            }
        }
    }

    fn has_content_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { bytes, .. }, Self::File { bytes: others, .. }) => bytes == others,
            _ => self == other,
        }
    }
}

/// One change that the guard made for git.
#[derive(Serialize, Deserialize)]
pub struct GitWrite {
    /// An `OsString`, since a `PathBuf` is sent only if it is UTF-8.
    path: OsString,
    replaced: Version,
    /// `None` where there is no file.
    before: Option<Stamp>,
    after: Option<Stamp>,
    /// The commits that the refs named before the run. Only a sandbox's first write has them.
    pub tips: Vec<String>,
}

impl GitWrite {
    pub fn begin(path: PathBuf, replaced: Version) -> Self {
        Self { before: stamp(&path), after: None, path: path.into(), replaced, tips: Vec::new() }
    }

    pub fn finish(self) -> Self {
        Self { after: stamp(self.path.as_ref()), ..self }
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    path.symlink_metadata().ok().as_ref().map(Stamp::of)
}

#[derive(Default)]
pub struct Review {
    /// For each file, the run's writes since anyone else changed it, as one.
    writes: BTreeMap<PathBuf, GitWrite>,
    tips: Vec<String>,
}

impl Review {
    pub fn add(&mut self, write: GitWrite) {
        if self.tips.is_empty() {
            self.tips.clone_from(&write.tips);
        }
        match self.writes.get_mut(Path::new(&write.path)) {
            Some(earlier) if earlier.after == write.before => earlier.after = write.after,
            _ => drop(self.writes.insert(write.path.clone().into(), write)),
        }
    }

    /// Gives the files that were set aside. The run's processes must be gone.
    pub fn conclude(mut self, spec: &SandboxSpec) -> Vec<PathBuf> {
        let is_runs = |path: &Path, write: &GitWrite| stamp(path) == write.after;
        self.writes.retain(|path, write| {
            is_runs(path, write)
                && !Version::read(path).is_ok_and(|now| now.has_content_of(&write.replaced))
        });
        if self.writes.is_empty() {
            return Vec::new();
        }
        let committed = self.committed(spec).unwrap_or_default();
        let mut aside = Vec::new();
        for (path, write) in &self.writes {
            if committed.contains(path) || !is_runs(path, write) {
                continue;
            }
            aside.extend(write.after.and_then(|_| set_aside(path).ok()));
            restore(path, &write.replaced).ok();
        }
        aside
    }

    /// Asks git, in a read-only sandbox since the run could write the repository.
    fn committed(&self, spec: &SandboxSpec) -> io::Result<HashSet<PathBuf>> {
        if self.tips.is_empty() {
            return Ok(HashSet::new());
        }
        let mut spec = spec.clone();
        spec.confinement.read_only = true;
        spec.confinement.borrowed.clear();
        let inputs =
            spec.confinement.scratch.join(format!(".review-{}", getrandom::u64().unwrap_or(0)));
        fs::create_dir(&inputs)?;
        let tips = inputs.join("tips");
        fs::write(&tips, self.tips.join("\n"))?;
        let mut args = vec!["-c".into(), PRINT_COMMITTED.into(), "sh".into(), tips.into()];
        for (number, (path, write)) in self.writes.iter().enumerate() {
            let mut file = path.clone();
            if write.after.is_none() {
                file = inputs.join(number.to_string());
                restore(&file, &write.replaced)?;
            }
            args.extend([path.into(), file.into()]);
        }
        let search = std::env::split_paths(spec.environment.get("PATH").unwrap_or_default());
        let workspace = &spec.confinement.workspace;
        let search = search.filter(|it| it.is_absolute() && !it.starts_with(workspace));
        let search = std::env::join_paths(search).map_err(io::Error::other)?;
        let orders = CommandOrders {
            program: "/bin/sh".into(),
            args,
            cwd: workspace.clone(),
            environment: Environment(vec![("PATH".into(), search)]),
        };

        let ((_alarms, alarm), (socket, theirs)) = (UnixStream::pair()?, UnixStream::pair()?);
        let (mut output, sink) = UnixStream::pair()?;
        let errors = fs::OpenOptions::new().write(true).open("/dev/null")?;
        let mut sandbox = Sandbox::new(&spec, alarm.into(), None);
        sandbox.start(vec![theirs.into(), sink.into(), errors.into()]);
        write_frame(&socket, &Launch::Program(orders)).map_err(io::Error::other)?;
        output.set_read_timeout(Some(SEARCH_PATIENCE))?;
        let mut printed = Vec::new();
        // What git had not found in time counts as the run's.
        output.read_to_end(&mut printed).ok();
        Ok(printed.split(|&byte| byte == 0).map(|path| OsStr::from_bytes(path).into()).collect())
    }
}

/// Renames the file to a name that nothing loads.
fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let (parent, name) = files::split(path)?;
    let directory = files::locate(parent)?;
    let mut aside = path.with_added_extension("set-aside");
    while aside.symlink_metadata().is_ok() {
        aside.add_extension("set-aside");
    }
    renameat(directory.as_fd(), name, directory.as_fd(), files::split(&aside)?.1)?;
    Ok(aside)
}

/// Fails if something is there.
fn restore(path: &Path, version: &Version) -> io::Result<()> {
    let (parent, name) = files::split(path)?;
    let directory = files::make_directory(parent)?;
    match version {
        Version::Absent => {}
        Version::Symlink(target) => symlinkat(target.as_os_str(), directory, name)?,
        Version::File { bytes, mode } => {
            let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
            let file = openat(directory, name, flags, Mode::from_bits_truncate(*mode))?;
            File::from(file).write_all(bytes)?;
        }
    }
    Ok(())
}
