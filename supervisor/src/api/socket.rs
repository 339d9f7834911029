//! The listening socket, which only its own user can reach.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf, absolute};

use brood_protocol::api::{Error, ErrorCode};
use interprocess::local_socket::tokio::prelude::*;
use interprocess::local_socket::tokio::{Listener, Stream};
use interprocess::local_socket::{GenericFilePath, ListenerOptions, ToFsName};
use interprocess::os::unix::local_socket::ListenerOptionsExt;
use nix::unistd::geteuid;

/// Its file is removed on drop.
pub struct Socket {
    listener: Listener,
    path: PathBuf,
}

impl Socket {
    pub fn bind(path: PathBuf) -> Result<Self, Error> {
        let bind = || {
            let path = absolute(&path)?;
            let listener = match listen(&path) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => replace_stale(&path),
                listened => listened,
            };
            Ok(Self { listener: listener?, path })
        };
        bind().map_err(|error: io::Error| {
            ErrorCode::InvalidConfig.with(format!("cannot listen on {}: {error}", path.display()))
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The next connection from this user. Any other is hung up on.
    pub(super) async fn accept(&self) -> io::Result<Stream> {
        loop {
            let stream = self.listener.accept().await?;
            if stream.peer_creds().is_ok_and(|peer| peer.euid() == Some(geteuid().as_raw())) {
                return Ok(stream);
            }
        }
    }
}

fn listen(path: &Path) -> io::Result<Listener> {
    ListenerOptions::new().name(path.to_fs_name::<GenericFilePath>()?).mode(0o600).create_tokio()
}

/// Takes over the path of a socket that nothing listens on, and of nothing else.
fn replace_stale(path: &Path) -> io::Result<Listener> {
    // Two supervisors could otherwise both find it stale, and one remove the other's.
    let directory = File::open(path.parent().unwrap_or(path))?;
    if let Err(TryLockError::WouldBlock) = directory.try_lock() {
        return Err(io::Error::other("another supervisor is taking it"));
    }
    if !fs::symlink_metadata(path)?.file_type().is_socket() {
        return Err(io::Error::other("a file that is not a socket is there"));
    }
    match std::os::unix::net::UnixStream::connect(path) {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => fs::remove_file(path)?,
        _ => return Err(io::Error::other("another process listens there")),
    }
    listen(path)
}
