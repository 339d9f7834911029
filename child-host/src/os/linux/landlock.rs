//! Landlock, by which a process limits its own reach.

use std::io;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use nix::sys::statfs::{FsType, fstatfs};

use super::{files, sys};

const NINE_P: FsType = FsType(0x0102_1997);

/// The version in use. 0 is none.
#[derive(Clone, Copy)]
pub struct Landlock(pub u8);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// The names in directories, and not their files.
    List,
    Read,
    /// A Unix socket.
    Connect,
    Write,
}

impl Landlock {
    pub fn available(at_most: Option<u8>) -> Self {
        Self(sys::landlock_abi().min(at_most.unwrap_or(u8::MAX)))
    }

    /// Before this, it refused every rename from one directory to another.
    pub fn is_usable(self) -> bool {
        self.0 >= 2
    }

    pub fn covers_truncation(self) -> bool {
        self.0 >= 3
    }

    pub fn covers_tcp(self) -> bool {
        self.0 >= 4
    }

    pub fn covers_signals(self) -> bool {
        self.0 >= 6
    }

    pub fn covers_unix_sockets(self) -> bool {
        self.0 >= 9
    }

    /// Rules that refuse all files, and the signals and Unix sockets of processes outside them.
    pub fn rules(self) -> io::Result<Rules> {
        self.create(BitFlags::EMPTY)
    }

    pub fn rules_without_tcp_connections(self) -> io::Result<Rules> {
        self.create(AccessNet::ConnectTcp.into())
    }

    pub fn rules_without_network(self) -> io::Result<Rules> {
        self.create(AccessNet::from_all(self.abi()))
    }

    fn abi(self) -> ABI {
        i32::from(self.0).into()
    }

    fn create(self, network: BitFlags<AccessNet>) -> io::Result<Rules> {
        let abi = self.abi();
        let create = || {
            let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
            if !network.is_empty() {
                ruleset = ruleset.handle_access(network)?;
            }
            if self.covers_signals() {
                ruleset = ruleset.scope(Scope::from_all(abi))?;
            }
            ruleset.create()
        };
        let ruleset = (self.0 > 0).then(create).transpose().map_err(io::Error::other)?;
        Ok(Rules { abi, ruleset })
    }
}

pub struct Rules {
    abi: ABI,
    ruleset: Option<RulesetCreated>,
}

impl Rules {
    /// Allows a real path and all below it. One that is missing or has a symlink in it gets nothing.
    pub fn grant(&mut self, real: &Path, access: Access) -> io::Result<()> {
        let (Some(ruleset), Ok(file)) = (&mut self.ruleset, files::locate(real)) else {
            return Ok(());
        };
        let all = AccessFs::from_all(self.abi);
        let rights = all
            & match access {
                Access::List => AccessFs::ReadDir.into(),
                Access::Read => AccessFs::from_read(self.abi),
                Access::Connect => AccessFs::ResolveUnix.into(),
                // A socket in a writable directory may still be another program's.
                Access::Write => {
                    !(AccessFs::ResolveUnix | AccessFs::MakeBlock | AccessFs::MakeChar)
                }
            };
        if !rights.is_empty() {
            ruleset.add_rule(PathBeneath::new(&file, rights)).map_err(io::Error::other)?;
        }
        // A rule belongs to an inode, and 9p (WSL's drives) makes a new one for a path nobody holds.
        if fstatfs(&file).is_ok_and(|it| it.filesystem_type() == NINE_P) {
            std::mem::forget(file);
        }
        Ok(())
    }

    pub fn enforce(self) -> io::Result<()> {
        self.ruleset.map(RulesetCreated::restrict_self).transpose().map_err(io::Error::other)?;
        Ok(())
    }
}
