//! A command in a real pseudo-terminal, and the screen that a person would see.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};

use super::processes::is_readable;
use super::{PATIENCE, Processes, World};

const ROWS: u16 = 50;
const COLUMNS: u16 = 160;

pub struct Terminal {
    master: File,
    screen: vt100::Parser,
    child: Child,
}

impl World {
    pub fn terminal(&self, args: &[&str]) -> Terminal {
        let size = Winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).unwrap();
        let mut command = self.program("setsid");
        command.args(["--ctty", env!("CARGO_BIN_EXE_brood")]).args(args).env("TERM", "xterm");
        let slave = || pty.slave.try_clone().unwrap();
        let child = command.stdin(slave()).stdout(slave()).stderr(slave()).spawn().unwrap();
        Terminal { master: pty.master.into(), screen: vt100::Parser::new(ROWS, COLUMNS, 0), child }
    }
}

impl Terminal {
    /// Waits until the screen shows `text`, and gives the screen.
    #[track_caller]
    pub fn shows(&mut self, text: &str) -> String {
        loop {
            let rows: Vec<_> = self
                .screen
                .screen()
                .rows(0, COLUMNS)
                .map(|row| row.trim_end().to_owned())
                .collect();
            let (screen, mut bytes) = (rows.join("\n"), [0; 4096]);
            if screen.contains(text) {
                return screen;
            }
            let length = if is_readable(&self.master, PATIENCE) {
                self.master.read(&mut bytes).unwrap_or(0)
            } else {
                0
            };
            assert!(length > 0, "expected {text:?} on:\n{}", screen.trim_end());
            self.screen.process(&bytes[..length]);
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for its end, and checks that it left the terminal as it found it.
    #[track_caller]
    pub fn exits(mut self, code: i32) {
        Processes::from(self.child.id()).assert_ending();
        assert_eq!(self.child.wait().unwrap().code(), Some(code));
        assert!(
            tcgetattr(&self.master)
                .unwrap()
                .local_flags
                .contains(LocalFlags::ECHO | LocalFlags::ICANON)
        );
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
