//! Directories that a shell can write without changing them, since its writes go elsewhere.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use brood_protocol::keeper::SandboxSpec;
use brood_protocol::snapshot::{Borrowed, Confinement};
use nix::mount::{self, MntFlags, MsFlags};
use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, statfs};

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
    // A mask hides a secret only at its own path, and cannot outlast a rename above it.
    let holds_secret =
        |source: &Path| confinement.hidden.iter().any(|it| it.starts_with(source) && it.exists());
    let open = |Borrowed { source, target }: &Borrowed| {
        let source = Some(source).filter(|it| !holds_secret(it))?;
        // An earlier run may have left something else at the target.
        files::locate(source).ok().filter(|_| files::make_directory(target).is_ok())
    };
    let mut overlays = Vec::new();
    let in_place = in_place(spec).into_iter().map(|it| Borrowed { source: it.clone(), target: it });
    for layers in in_place.chain(caches::to_overlay(spec)) {
        if let Some(Ok(tree)) = open(&layers).map(|it| mount_throwaway(&[&it], confinement)) {
            overlays.push(Overlay { tree, target: layers.target, is_writable: true });
        }
    }
    for borrowed in &confinement.borrowed {
        let (Some(source), target) = (open(borrowed), borrowed.target.clone()) else { continue };
        if let Ok(tree) = mount_borrowed(&source, borrowed, confinement) {
            overlays.push(Overlay { tree, target, is_writable: true });
        } else if let Ok(tree) = sys::copy_tree(&source) {
            overlays.push(Overlay { tree, target, is_writable: false });
        }
    }
    overlays
}

/// Whether a parent or a child may be changing what lies beneath this sandbox's overlays.
pub fn are_shared(confinement: &Confinement) -> bool {
    !confinement.read_only && !confinement.borrowed.is_empty()
}

/// Has those overlays forget what they have looked up, which the kernel does at a remount.
pub fn refresh(confinement: &Confinement) {
    for Borrowed { target, .. } in &confinement.borrowed {
        let flags = MsFlags::MS_REMOUNT | MsFlags::MS_NOSUID;
        if statfs(target).is_ok_and(|it| it.filesystem_type() == OVERLAYFS_SUPER_MAGIC) {
            mount::mount(None::<&str>, target, None::<&str>, flags, None::<&str>).ok();
        }
    }
}

/// The kernel wants each beside the changes that it works on. They last as long as scratch.
pub fn work_directories(confinement: &Confinement) -> Vec<PathBuf> {
    let borrowed = confinement.borrowed.iter().filter(|_| !confinement.read_only);
    borrowed.map(|it| work_directory(it, confinement)).collect()
}

fn work_directory(borrowed: &Borrowed, confinement: &Confinement) -> PathBuf {
    borrowed.changes().with_file_name(confinement.scratch.file_name().unwrap_or_default())
}

/// A writer's changes stay in its worktree, for a resume and for the runs that build on its work.
fn mount_borrowed(
    source: &File,
    borrowed: &Borrowed,
    confinement: &Confinement,
) -> io::Result<File> {
    let changes = files::locate(&borrowed.changes())?;
    if !confinement.read_only {
        let work = new_directory(&work_directory(borrowed, confinement))?;
        if let Ok(tree) = mount(&[source], &changes, &work) {
            return Ok(tree);
        }
    }
    mount_throwaway(&[&changes, source], confinement)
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

fn mount_throwaway(lower: &[&File], confinement: &Confinement) -> io::Result<File> {
    let layers = confinement.scratch.join(".layers");
    mount(lower, &new_directory(&layers)?, &new_directory(&layers)?)
}

/// The run can write `parent`, so this takes a new name there and follows no symlink.
fn new_directory(parent: &Path) -> io::Result<File> {
    let name = format!("{:x}", getrandom::u64().map_err(io::Error::other)?);
    Ok(files::make_directory(&parent.join(name))?.into())
}

/// The first of `lower` is on top.
fn mount(lower: &[&File], upper: &File, work: &File) -> io::Result<File> {
    let path = |file: &File| format!("/proc/self/fd/{}", file.as_raw_fd());
    let lower = Vec::from_iter(lower.iter().map(|it| path(it))).join(":");
    // `volatile` spares a sync of the whole file system when the run ends. With an index, a parent
    // and its child could not share one upper directory.
    let (upper, work) = (path(upper), path(work));
    let options =
        format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile,index=off");
    // A descriptor's own path leads beneath any mount, so the mount point is reached by name.
    let point = fs::read_link(&work)?;
    mount::mount(Some("overlay"), &point, Some("overlay"), MsFlags::MS_NOSUID, Some(&*options))?;
    let tree = files::locate(&point).and_then(|mounted| sys::copy_tree(&mounted));
    mount::umount2(&point, MntFlags::MNT_DETACH)?;
    tree
}
