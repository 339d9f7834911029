//! A shell's own users, processes, mounts, IPC and network.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use brood_protocol::keeper::SandboxSpec;
use brood_protocol::snapshot::Confinement;
use nix::mount::{self, MsFlags};
use nix::sched::{CloneFlags, unshare};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{getegid, geteuid};

use super::overlays::{self, Overlay};
use super::path_rules::PathRules;
use super::{denied, sys, usage};
use crate::common::protected;
use crate::os::linux::files;
use crate::os::linux::landlock::{Access, Rules};

/// Each shell has its own, in memory.
pub const TEMPORARY: [&str; 2] = ["/tmp", "/dev/shm"];

/// Enough for a run that fills one to be over its limit.
pub fn temporary_bytes(spec: &SandboxSpec) -> u64 {
    usage::max_memory(spec).min(1 << 50) + (1 << 20)
}

/// Moves this process to new namespaces, where its next child is process 1.
pub fn enter() -> io::Result<()> {
    let (user, group) = (geteuid(), getegid());
    let kinds = CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID;
    unshare(kinds | CloneFlags::CLONE_NEWIPC)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    let private = MsFlags::MS_REC | MsFlags::MS_PRIVATE;
    Ok(mount::mount(None::<&str>, "/", None::<&str>, private, None::<&str>)?)
}

/// The steps that are process 1's to take, and that a machine may still refuse.
pub fn furnish(network: bool) -> io::Result<()> {
    // A new one must treat access times as the old one does, and WSL's does not record them.
    let (old, mut flags) = (statvfs("/proc")?.flags(), MsFlags::MS_NOSUID);
    flags.set(MsFlags::MS_NOATIME, old.contains(FsFlags::ST_NOATIME));
    flags.set(MsFlags::MS_NODIRATIME, old.contains(FsFlags::ST_NODIRATIME));
    mount::mount(Some("proc"), "/proc", Some("proc"), flags, None::<&str>)?;
    if !network {
        unshare(CloneFlags::CLONE_NEWNET)?;
        sys::raise_loopback()?;
    }
    Ok(())
}

/// What is put at a path.
enum Layer<'a> {
    /// What is there now.
    Tree {
        writable: bool,
    },
    Overlay(&'a Overlay),
    Temporary,
    /// Nothing that can be read.
    Mask,
    /// A directory that cannot be entered. git would take the files of an empty one for deleted.
    Closed,
}

/// Makes everything read-only but the writable paths, and adds the rules for what is then seen.
/// Gives the directories that have an overlay.
pub fn mount(paths: &PathRules, spec: &SandboxSpec, rules: &mut Rules) -> io::Result<Vec<PathBuf>> {
    let overlays = overlays::make(spec);
    let layers = plan(paths, &spec.confinement, &overlays)?;
    // Trees are copied first, while they are writable and nothing covers them.
    let mut mounts = Vec::new();
    for (path, layer) in &layers {
        let source = match layer {
            Layer::Tree { .. } => match files::locate(path) {
                Ok(source) if !source.metadata()?.is_symlink() => Some(source),
                _ => continue,
            },
            Layer::Mask if !path.is_dir() => Some(files::locate("/dev/null".as_ref())?),
            Layer::Mask | Layer::Closed | Layer::Temporary | Layer::Overlay(_) => None,
        };
        mounts.push((path, layer, source.as_ref().map(sys::copy_tree).transpose()?));
    }
    sys::seal(&files::locate("/".as_ref())?, true)?;
    let size = format!("size={}", temporary_bytes(spec));
    for (path, layer, tree) in &mounts {
        let mounted = match (layer, tree) {
            (_, Some(tree)) => attach(tree, path, matches!(layer, Layer::Tree { writable: true })),
            (Layer::Overlay(Overlay { tree, is_writable, .. }), None) => {
                let access = if *is_writable { Access::Write } else { Access::Read };
                attach(tree, path, *is_writable).and_then(|()| rules.grant(path, access))
            }
            (Layer::Temporary, None) => {
                mount_new("tmpfs", path, &size).and_then(|()| rules.grant(path, Access::Write))
            }
            (Layer::Closed, None) => mount_new("tmpfs", path, "mode=0"),
            (_, None) => mount_new("tmpfs", path, "mode=0111"),
        };
        mounted.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
    }
    // Only now, since a grant can lie inside a mask.
    for (path, ..) in
        mounts.iter().filter(|mount| matches!(mount, (_, Layer::Mask | Layer::Closed, None)))
    {
        sys::seal(&files::locate(path)?, false)?;
    }
    // The real one holds the user's terminals.
    if mount_new("devpts", "/dev/pts".as_ref(), "ptmxmode=0666").is_ok() {
        rules.grant("/dev/pts".as_ref(), Access::Write)?;
        rules.grant("/dev/ptmx".as_ref(), Access::Write)?;
    }
    paths.allow(rules)?;
    Ok(overlays.iter().filter(|it| it.is_writable).map(|it| it.target.clone()).collect())
}

fn plan<'a>(
    paths: &PathRules,
    confinement: &Confinement,
    overlays: &'a [Overlay],
) -> io::Result<BTreeMap<PathBuf, Layer<'a>>> {
    let temporary = TEMPORARY.iter().filter_map(|path| fs::canonicalize(path).ok());
    let mut layers: BTreeMap<_, _> = temporary.map(|path| (path, Layer::Temporary)).collect();
    layers.extend(paths.secrets.iter().map(|&path| (path.clone(), Layer::Mask)));
    for (path, access) in &paths.paths {
        let writable = *access == Access::Write;
        let above = path.ancestors().find_map(|above| layers.get(above));
        if writable || matches!(above, Some(Layer::Temporary | Layer::Mask)) {
            layers.insert(path.clone(), Layer::Tree { writable });
        }
    }
    layers.extend(overlays.iter().map(|it| (it.target.clone(), Layer::Overlay(it))));
    // A secret that a temporary directory covers has no place left for a mask, and needs none.
    for &secret in &paths.secrets {
        let above = secret.ancestors().skip(1).find_map(|above| layers.get(above));
        if matches!(above, Some(Layer::Temporary)) {
            layers.remove(secret);
        }
    }
    let is_writable = |layers: &BTreeMap<_, _>, path: &Path| {
        matches!(
            path.ancestors().find_map(|it| layers.get(it)),
            Some(Layer::Tree { writable: true })
        )
    };
    if !confinement.read_only {
        let existing = protected::paths(confinement).into_iter().filter(|it| it.exists());
        for path in existing.filter_map(|path| path.canonicalize().ok()) {
            if is_writable(&layers, &path) {
                layers.insert(path, Layer::Tree { writable: false });
            }
        }
    }
    for path in denied::find(&confinement.unwritable, confinement)? {
        if is_writable(&layers, &path) {
            layers.insert(path, Layer::Tree { writable: false });
        }
    }
    for path in denied::unreadable(confinement)? {
        let above = path.ancestors().find_map(|it| layers.get(it));
        let is_granted = paths.paths.keys().any(|it| path.starts_with(it));
        if is_granted && !matches!(above, Some(Layer::Temporary | Layer::Mask)) {
            let layer = if path.is_dir() { Layer::Closed } else { Layer::Mask };
            layers.retain(|inner, _| !inner.starts_with(&path));
            layers.insert(path, layer);
        }
    }
    // A mount point cannot be renamed, so nothing guarded can be moved away with its parent.
    let guarded = layers.iter().filter(|(_, it)| {
        matches!(it, Layer::Mask | Layer::Closed | Layer::Tree { writable: false })
    });
    let parents = guarded.flat_map(|(path, _)| path.ancestors().skip(1));
    let pins: Vec<_> = parents.filter(|it| is_writable(&layers, it)).map(PathBuf::from).collect();
    layers.extend(pins.into_iter().map(|path| (path, Layer::Tree { writable: true })));
    Ok(layers)
}

fn attach(tree: &File, path: &Path, writable: bool) -> io::Result<()> {
    if !writable {
        sys::seal(tree, true)?;
    }
    let point = files::locate(path).or_else(|_| {
        if tree.metadata()?.is_dir() {
            files::make_directory(path)?;
        } else {
            fs::create_dir_all(path.with_file_name(""))?;
            File::create_new(path)?;
        }
        files::locate(path)
    })?;
    sys::attach_tree(tree, &point)
}

fn mount_new(kind: &str, path: &Path, options: &str) -> io::Result<()> {
    Ok(mount::mount(Some(kind), path, Some(kind), MsFlags::MS_NOSUID, Some(options))?)
}
