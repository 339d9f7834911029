//! A FIFO, at which a test and a run's command meet.

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;

use nix::sys::stat::Mode;

use super::PATIENCE;
use super::processes::is_readable;

/// `echo > NAME` in a command ends [`Gate::wait`], and [`Gate::open`] ends a `read < NAME`.
pub struct Gate(File);

impl Gate {
    pub fn new(path: PathBuf) -> Self {
        nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
        // With both ends held here, opening it blocks nobody.
        Self(File::options().read(true).write(true).open(path).unwrap())
    }

    #[track_caller]
    pub fn wait(&self) {
        assert!(is_readable(&self.0, PATIENCE), "no command came to the gate");
        (&self.0).read_exact(&mut [0]).unwrap();
    }

    pub fn open(&self) {
        (&self.0).write_all(b"\n").unwrap();
    }
}
