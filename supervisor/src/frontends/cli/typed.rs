//! Text that a person is typing, with the editing keys of a shell's prompt.

use std::mem;
use std::ops::Deref;

use crossterm::event::KeyCode;

use super::keyboard::{ERASE_ALL, ERASE_WORD};
use super::text;

/// How much of a long text's end is shown.
const SHOWN_CHARACTERS: usize = 60;

#[derive(Default)]
pub struct Typed(String);

impl Typed {
    pub fn press(&mut self, key: KeyCode) {
        match key {
            ERASE_ALL => self.0.clear(),
            ERASE_WORD => {
                let kept = self.0.trim_end().trim_end_matches(|it: char| !it.is_whitespace());
                self.0.truncate(kept.len());
            }
            KeyCode::Char(character) => self.0.push(character),
            KeyCode::Tab => self.0.push('\t'),
            KeyCode::Backspace => drop(self.0.pop()),
            _ => {}
        }
    }

    pub fn take(&mut self) -> String {
        mem::take(&mut self.0)
    }

    /// Its end, on one line.
    pub fn draw(&self) -> String {
        let start = self.char_indices().nth_back(SHOWN_CHARACTERS).map_or(0, |(at, _)| at);
        format!("{}{}", if start > 0 { "…" } else { "" }, text::line(&self[start..]))
    }
}

impl Deref for Typed {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
