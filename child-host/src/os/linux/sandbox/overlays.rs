//! Directories that a shell can write without changing them, since its writes go to scratch.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use brood_protocol::keeper::SandboxSpec;
use brood_protocol::snapshot::{Borrowed, Confinement};
use nix::mount::{self, MntFlags, MsFlags};
use nix::sys::stat::{Mode, mkdirat};

use super::{caches, sys};
use crate::os::linux::files;

/// A mount that is not yet attached at its target.
pub struct Overlay {
    pub tree: File,
    pub target: PathBuf,
    /// False for a plain view of a borrowed directory that took no overlay.
    pub is_writable: bool,
}

/// Makes those that the kernel allows. It refuses one over a directory with a mount inside, and one
/// whose writes would go to a file system such as NFS.
pub fn make(spec: &SandboxSpec) -> Vec<Overlay> {
    let confinement = &spec.confinement;
    let in_place = in_place(spec).into_iter().map(|it| Borrowed { source: it.clone(), target: it });
    let optional = in_place.chain(caches::to_overlay(spec)).map(|it| (it, false));
    let is_empty = |path: &Path| fs::read_dir(path).is_ok_and(|mut it| it.next().is_none());
    let borrowed = confinement.borrowed.iter().filter(|it| is_empty(&it.target));
    let mut overlays = Vec::new();
    for (Borrowed { source, target }, is_needed) in
        optional.chain(borrowed.map(|it| (it.clone(), true)))
    {
        // A mask hides a secret only at its own path, and cannot outlast a rename above it.
        if confinement.hidden.iter().any(|it| it.starts_with(&source) && it.exists()) {
            continue;
        }
        // An earlier run may have left something else at the target.
        let (Ok(lower), Ok(_)) = (files::locate(&source), files::make_directory(&target)) else {
            continue;
        };
        if let Ok(tree) = mount_over(&lower, &confinement.scratch) {
            overlays.push(Overlay { tree, target, is_writable: true });
        } else if is_needed && let Ok(tree) = sys::copy_tree(&lower) {
            overlays.push(Overlay { tree, target, is_writable: false });
        }
    }
    overlays
}

/// The directories that are overlaid where they are.
fn in_place(spec: &SandboxSpec) -> Vec<PathBuf> {
    let Confinement { workspace, git, write, .. } = &spec.confinement;
    let mut outside: Vec<_> = virtual_environment(spec).into_iter().collect();
    outside.retain(|path| !write.iter().any(|root| path.starts_with(root)));
    let builds = spec.confinement.builds_in_place();
    outside.extend(git.iter().filter(|_| builds).map(|git| git.common.clone()));
    outside.retain(|path| !path.starts_with(workspace) && !workspace.starts_with(path));
    outside.into_iter().chain(builds.then(|| workspace.clone())).collect()
}

fn virtual_environment(spec: &SandboxSpec) -> Option<PathBuf> {
    let path = Path::new(spec.environment.get("VIRTUAL_ENV")?);
    // A run could have pointed a path in its workspace anywhere.
    let is_users = !path.starts_with(&spec.confinement.workspace);
    (is_users && path.join("pyvenv.cfg").is_file()).then(|| path.canonicalize().ok())?
}

fn mount_over(lower: &File, scratch: &Path) -> io::Result<File> {
    // The run can write scratch, so this takes a new name there and follows no symlink.
    let name = format!(".layers/{:x}", getrandom::u64().map_err(io::Error::other)?);
    let layers = files::make_directory(&scratch.join(name))?;
    for name in ["upper", "work"] {
        mkdirat(&layers, name, Mode::S_IRWXU)?;
    }
    let [lower, layers] =
        [lower.as_raw_fd(), layers.as_raw_fd()].map(|it| format!("/proc/self/fd/{it}"));
    // `volatile` spares a sync of the whole file system when the run ends.
    let options = format!(
        "lowerdir={lower},upperdir={layers}/upper,workdir={layers}/work,userxattr,volatile"
    );
    let point = PathBuf::from(format!("{layers}/work"));
    mount::mount(Some("overlay"), &point, Some("overlay"), MsFlags::MS_NOSUID, Some(&*options))?;
    let tree = File::open(&point).and_then(|mounted| sys::copy_tree(&mounted));
    mount::umount2(&point, MntFlags::MNT_DETACH)?;
    tree
}
