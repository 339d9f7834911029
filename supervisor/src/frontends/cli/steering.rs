//! The line in which a person types to the run that they are following.

use std::io::{self, IsTerminal};
use std::mem;

use crossterm::event::KeyCode;

use super::text;

/// How much of a long message's end is shown.
const SHOWN_CHARACTERS: usize = 60;

#[derive(Default)]
pub struct SteerLine {
    typed: String,
}

impl SteerLine {
    /// A program at the other end of a pipe, such as a pager, may want the keys itself.
    pub fn is_possible() -> bool {
        io::stdout().is_terminal()
    }

    pub fn is_empty(&self) -> bool {
        self.typed.is_empty()
    }

    /// Gives a message once it is entered.
    pub fn press(&mut self, key: KeyCode) -> Option<String> {
        match key {
            KeyCode::Char(character) => self.typed.push(character),
            KeyCode::Tab => self.typed.push('\t'),
            KeyCode::Backspace => drop(self.typed.pop()),
            KeyCode::Esc => self.typed.clear(),
            KeyCode::Enter => return self.take(),
            _ => {}
        }
        None
    }

    pub fn take(&mut self) -> Option<String> {
        Some(mem::take(&mut self.typed)).filter(|it| !it.trim().is_empty())
    }

    pub fn draw(&self, has_request_waiting: bool) -> String {
        let start = self.typed.char_indices().nth_back(SHOWN_CHARACTERS).map_or(0, |(at, _)| at);
        let (cut, end) = (if start > 0 { "…" } else { "" }, text::line(&self.typed[start..]));
        match (self.is_empty(), has_request_waiting) {
            (true, _) => "› Type to steer it, and press Enter".into(),
            (false, false) => format!("› {cut}{end}"),
            (false, true) => format!("A request waits until Enter or Esc › {cut}{end}"),
        }
    }
}
