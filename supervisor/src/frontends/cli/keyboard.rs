//! Single keys from the user's terminal. Ctrl-C stays a signal, and output is left as it is.

use std::fs::File;
use std::time::Duration;

use crossterm::event::{self, Event, EventStream, KeyCode, KeyModifiers};
use futures_util::StreamExt;
use nix::sys::termios::{FlushArg, LocalFlags, SetArg, Termios, tcflush, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp};
use tokio::time::timeout;

/// No person types two keys this close together.
const PASTE_GAP: Duration = Duration::from_millis(20);

/// The next letter of a word comes sooner than this.
const WORD_GAP: Duration = Duration::from_millis(500);

/// Ctrl-U and Ctrl-W, as the characters that a terminal sends for them.
pub const ERASE_ALL: KeyCode = KeyCode::Char('\x15');
pub const ERASE_WORD: KeyCode = KeyCode::Char('\x17');

/// The terminal is restored on drop.
pub struct Keyboard {
    terminal: File,
    before: Termios,
    events: EventStream,
    /// A key that was read to see whether there is one.
    ahead: Option<KeyCode>,
}

impl Keyboard {
    /// `None` without a terminal, and in the background, where taking it would stop this process.
    pub fn take() -> Option<Self> {
        let terminal = foreground_terminal()?;
        let before = tcgetattr(&terminal).ok()?;
        let mut keys = before.clone();
        keys.local_flags.remove(LocalFlags::ICANON | LocalFlags::ECHO);
        tcsetattr(&terminal, SetArg::TCSANOW, &keys).ok()?;
        // What was typed before a question was shown must not answer it.
        tcflush(&terminal, FlushArg::TCIFLUSH).ok()?;
        while event::poll(Duration::ZERO).ok()? {
            event::read().ok()?;
        }
        Some(Self { terminal, before, events: EventStream::new(), ahead: None })
    }

    pub fn is_there() -> bool {
        foreground_terminal().is_some()
    }

    /// False once a shell has taken the terminal back or reset it, as after Ctrl-Z.
    pub fn is_held(&self) -> bool {
        let modes = tcgetattr(&self.terminal);
        Self::is_there() && modes.is_ok_and(|it| !it.local_flags.contains(LocalFlags::ICANON))
    }

    /// The last key as part of a text. An Enter or a Tab is a character if another key follows at
    /// once, since not every terminal marks a paste.
    pub async fn as_text(&mut self, key: KeyCode) -> KeyCode {
        let character = match key {
            KeyCode::Enter => '\n',
            KeyCode::Tab => '\t',
            _ => return key,
        };
        self.ahead = timeout(PASTE_GAP, self.key()).await.ok();
        self.ahead.map_or(key, |_| KeyCode::Char(character))
    }

    /// Whether the last key was only the start of a word.
    pub async fn is_typing(&mut self) -> bool {
        self.ahead = timeout(WORD_GAP, self.key()).await.ok();
        matches!(self.ahead, Some(KeyCode::Char(_)))
    }

    /// It is safe to cancel, and never returns once the terminal is gone.
    pub async fn key(&mut self) -> KeyCode {
        if let Some(key) = self.ahead.take() {
            return key;
        }
        while let Some(Ok(event)) = self.events.next().await {
            let Event::Key(key) = event else { continue };
            match (key.modifiers - KeyModifiers::SHIFT, key.code) {
                (KeyModifiers::NONE, code) => return code,
                (KeyModifiers::CONTROL, KeyCode::Char('h')) => return KeyCode::Backspace,
                (KeyModifiers::CONTROL, KeyCode::Char('u')) => return ERASE_ALL,
                (KeyModifiers::CONTROL, KeyCode::Char('w')) => return ERASE_WORD,
                _ => {}
            }
        }
        std::future::pending().await
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        // From the background, that would stop this process.
        if Self::is_there() {
            tcsetattr(&self.terminal, SetArg::TCSANOW, &self.before).ok();
        }
    }
}

fn foreground_terminal() -> Option<File> {
    File::open("/dev/tty").ok().filter(|it| tcgetpgrp(it) == Ok(getpgrp()))
}
