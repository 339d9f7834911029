//! The line in which a person types to the run that they are following.

use std::io::{self, IsTerminal};

use crossterm::event::KeyCode;

use super::typed::Typed;

#[derive(Default)]
pub struct SteerLine {
    typed: Typed,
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
            KeyCode::Esc => drop(self.take()),
            KeyCode::Enter => return self.take(),
            key => self.typed.press(key),
        }
        None
    }

    pub fn take(&mut self) -> Option<String> {
        Some(self.typed.take()).filter(|it| !it.trim().is_empty())
    }

    pub fn draw(&self, has_request_waiting: bool) -> String {
        let end = self.typed.draw();
        match (self.is_empty(), has_request_waiting) {
            (true, _) => "› Type to steer it, and press Enter".into(),
            (false, false) => format!("› {end}"),
            (false, true) => format!("A request waits until Enter or Esc › {end}"),
        }
    }
}
