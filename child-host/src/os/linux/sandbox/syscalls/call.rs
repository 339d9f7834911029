//! One system call that is being held back: its arguments, and its caller's files.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IoSliceMut, Read};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl, openat, readlinkat};
use nix::libc::{self, c_long, seccomp_notif};
use nix::sys::stat::Mode;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use super::Outside;
use crate::os::linux::sandbox::sys::{self, Answer};

/// As many as the kernel follows.
const MAX_SYMLINKS: usize = 40;

pub struct Call<'a> {
    pub notice: seccomp_notif,
    pub listener: BorrowedFd<'a>,
    pub outside: &'a Outside,
}

pub enum Address {
    Ip(SocketAddr),
    Unix(UnixName),
    Other,
}

pub enum UnixName {
    Path(PathBuf),
    Abstract(Vec<u8>),
}

impl Call<'_> {
    pub fn number(&self) -> c_long {
        self.notice.data.nr.into()
    }

    /// The calling thread.
    pub fn caller(&self) -> u32 {
        self.notice.pid
    }

    pub fn int(&self, index: usize) -> i32 {
        self.notice.data.args[index] as i32
    }

    pub fn is_null(&self, index: usize) -> bool {
        self.notice.data.args[index] == 0
    }

    /// Fails if the caller no longer waits. Its pid may then have been another process's when read.
    pub fn check_waiting(&self) -> io::Result<()> {
        Ok(sys::check_waiting(self.listener, self.notice.id)?)
    }

    /// A program whose file the user may run but not read cannot be looked into.
    pub fn is_readable(&self) -> bool {
        self.open_proc("mem").is_ok()
    }

    /// What an argument points to, or as much of it as is mapped.
    pub fn memory(&self, index: usize, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let remote = [RemoteIoVec { base: self.notice.data.args[index] as usize, len }];
        let caller = Pid::from_raw(self.caller().cast_signed());
        let read = match process_vm_readv(caller, &mut [IoSliceMut::new(&mut bytes)], &remote) {
            // The default seccomp profile of containerd 1.6 lacks that call. The file is slower.
            Err(Errno::EPERM) => {
                self.open_proc("mem")?.read_at(&mut bytes, self.notice.data.args[index])?
            }
            read => read?,
        };
        bytes.truncate(read);
        Ok(bytes)
    }

    pub fn path(&self, index: usize) -> io::Result<PathBuf> {
        Ok(up_to_nul(&self.memory(index, libc::PATH_MAX as usize)?))
    }

    /// The address of a `bind` or a `connect`.
    pub fn address(&self) -> io::Result<Address> {
        let bytes = self.memory(1, (self.int(2) as usize).min(size_of::<libc::sockaddr_un>()))?;
        let Some((family, rest)) = bytes.split_first_chunk() else { return Ok(Address::Other) };
        let port = rest.first_chunk().map(|port| u16::from_be_bytes(*port));
        let ip = match (u16::from_ne_bytes(*family).into(), rest) {
            (libc::AF_UNIX, [0, name @ ..]) => {
                return Ok(Address::Unix(UnixName::Abstract(name.into())));
            }
            (libc::AF_UNIX, [_, ..]) => return Ok(Address::Unix(UnixName::Path(up_to_nul(rest)))),
            (libc::AF_INET, [_, _, ip @ ..]) => ip.first_chunk::<4>().map(|it| IpAddr::from(*it)),
            (libc::AF_INET6, [_, _, _, _, _, _, ip @ ..]) => {
                ip.first_chunk::<16>().map(|it| IpAddr::from(*it))
            }
            _ => None,
        };
        Ok(ip.zip(port).map_or(Address::Other, |address| Address::Ip(address.into())))
    }

    /// The file that the caller means by a directory, a path and `AT_` flags.
    pub fn locate(&self, directory: i32, path: &Path, flags: i32) -> io::Result<File> {
        let caller = PathBuf::from(self.caller().to_string());
        let start = match directory {
            libc::AT_FDCWD => caller.join("cwd"),
            descriptor => caller.join(format!("fd/{descriptor}")),
        };
        let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        let own = if path.starts_with("/dev/fd") { "/dev" } else { "/proc/self" };
        let (path, follows) = match path.strip_prefix(own) {
            Ok(own) => (caller.join(own), follows),
            Err(_) if !path.as_os_str().is_empty() => (start.join(path), follows),
            Err(_) if flags & libc::AT_EMPTY_PATH != 0 => (start, true),
            Err(_) => return Err(Errno::ENOENT.into()),
        };
        let flags = if follows { OFlag::O_PATH } else { OFlag::O_PATH | OFlag::O_NOFOLLOW };
        Ok(openat(&self.outside.proc, &path, flags, Mode::empty())?.into())
    }

    pub fn descriptor(&self, number: RawFd) -> io::Result<File> {
        self.locate(number, "".as_ref(), libc::AT_EMPTY_PATH)
    }

    /// Identifies the socket that is the first argument.
    pub fn socket_inode(&self) -> io::Result<u64> {
        let socket = self.descriptor(self.int(0))?.metadata()?;
        self.check_waiting()?;
        if socket.mode() & libc::S_IFMT != libc::S_IFSOCK {
            return Err(Errno::ENOTSOCK.into());
        }
        Ok(socket.ino())
    }

    pub fn path_of(&self, file: &File) -> io::Result<PathBuf> {
        Ok(readlinkat(&self.outside.proc, &*format!("self/fd/{}", file.as_raw_fd()))?.into())
    }

    /// The real path that the caller means. Its last component need not exist.
    pub fn real_path(&self, directory: i32, path: &Path, follows: bool) -> io::Result<PathBuf> {
        let mut path = path.to_owned();
        for _ in 0..MAX_SYMLINKS {
            let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
            let parent = self.path_of(&self.locate(directory, parent, libc::AT_EMPTY_PATH)?)?;
            let real = parent.join(name);
            match follows.then(|| real.read_link()) {
                Some(Ok(target)) => path = parent.join(target),
                Some(Err(_)) | None => return Ok(real),
            }
        }
        Err(Errno::ELOOP.into())
    }

    /// One of the caller's files in `/proc`.
    pub fn read_proc(&self, name: &str) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.open_proc(name)?.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn open_proc(&self, name: &str) -> io::Result<File> {
        let path = format!("{}/{name}", self.caller());
        Ok(openat(&self.outside.proc, &*path, OFlag::O_RDONLY, Mode::empty())?.into())
    }

    /// Answers with a new descriptor.
    pub fn give(&self, descriptor: &OwnedFd, close_on_exec: bool) -> io::Result<Answer> {
        self.add_descriptor(descriptor, close_on_exec).map(Answer::Return)
    }

    /// Gives the caller a new descriptor, and says its number.
    pub fn add_descriptor(&self, descriptor: &OwnedFd, close_on_exec: bool) -> io::Result<RawFd> {
        Ok(sys::give_descriptor(self.listener, self.notice.id, descriptor, None, close_on_exec)?)
    }

    /// Puts `socket` in place of the first argument, with that one's flags, and answers with success.
    pub fn replace_socket(&self, socket: &OwnedFd) -> io::Result<Answer> {
        let (id, number) = (self.notice.id, self.int(0));
        let flags = self
            .read_proc(&format!("fdinfo/{number}"))?
            .lines()
            .find_map(|it| i32::from_str_radix(it.strip_prefix("flags:")?.trim(), 8).ok());
        let flags = OFlag::from_bits_truncate(flags.ok_or(Errno::EBADF)?);
        fcntl(socket, FcntlArg::F_SETFL(flags & OFlag::O_NONBLOCK))?;
        let close_on_exec = flags.contains(OFlag::O_CLOEXEC);
        sys::give_descriptor(self.listener, id, socket, Some(number), close_on_exec)?;
        Ok(Answer::Return(0))
    }
}

fn up_to_nul(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(&bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]).into()
}
