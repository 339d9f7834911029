//! Cleans a command's output of what is meant for a terminal: colour codes and progress bars.
//!
//! The usual strippers also drop NULs and bytes that are not UTF-8, which scripts rely on.

use memchr::{memchr2, memrchr};

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;

/// A longer line is no progress bar, and is passed on without waiting for its end.
const MAX_HELD_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Text,
    Escape,
    /// After `ESC [`, as in a colour code.
    Control,
    /// After `ESC ]`, as in a window's title or a link.
    Command,
}

/// Takes output in pieces, which may end anywhere.
#[derive(Default)]
pub struct Cleaner {
    state: State,
    /// The line so far, which later text may yet draw over.
    line: Vec<u8>,
    /// The cursor has gone back to the start of `line`.
    has_returned: bool,
}

impl Cleaner {
    /// The clean text that these bytes complete.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        let mut clean = Vec::new();
        while let Some(&byte) = bytes.first() {
            if self.state == State::Text && byte != ESCAPE && byte != b'\r' {
                let end = memchr2(ESCAPE, b'\r', bytes).unwrap_or(bytes.len());
                self.print(&bytes[..end], &mut clean);
                bytes = &bytes[end..];
            } else if self.step(byte) {
                bytes = &bytes[1..];
            }
        }
        clean
    }

    /// The last line, if it has no end yet.
    pub fn unfinished(&self) -> &[u8] {
        &self.line
    }

    fn print(&mut self, text: &[u8], clean: &mut Vec<u8>) {
        if std::mem::take(&mut self.has_returned) {
            if text.starts_with(b"\n") {
                self.line.push(b'\r');
            } else {
                self.line.clear();
            }
        }
        let (whole_lines, rest) = text.split_at(memrchr(b'\n', text).map_or(0, |end| end + 1));
        if !whole_lines.is_empty() {
            clean.append(&mut self.line);
            clean.extend(whole_lines);
        }
        self.line.extend(rest);
        if self.line.len() > MAX_HELD_BYTES {
            clean.append(&mut self.line);
        }
    }

    /// Says whether the byte is used up. One that breaks a sequence off is text.
    fn step(&mut self, byte: u8) -> bool {
        let (state, is_used) = match (self.state, byte) {
            (_, ESCAPE) => (State::Escape, true),
            // `G` moves the cursor to a column, which for a progress bar is the first.
            (State::Text, b'\r') | (State::Control, b'G') => {
                self.has_returned = true;
                (State::Text, true)
            }
            (State::Escape, b'[') | (State::Control, b' '..=b'?') => (State::Control, true),
            (State::Escape, b' '..=b'/') => (State::Escape, true),
            (State::Escape, b']') | (State::Command, b' '..) => (State::Command, true),
            (State::Escape | State::Control, b'0'..=b'~') | (State::Command, BELL) => {
                (State::Text, true)
            }
            _ => (State::Text, false),
        };
        self.state = state;
        is_used
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn clean(bytes: &[u8], step: usize) -> Vec<u8> {
        let mut cleaner = Cleaner::default();
        let mut clean = Vec::new();
        for piece in bytes.chunks(step) {
            clean.extend(cleaner.push(piece));
        }
        [&clean, cleaner.unfinished()].concat()
    }

    #[test]
    fn codes_go_and_a_redrawn_line_keeps_its_last_state() {
        for (raw, expected) in [
            ("\x1b[1;31merror\x1b(B\x1b[m: é\n", "error: é\n"),
            ("a\n 1%\r 50%\r\x1b[K100%\nb", "a\n100%\nb"),
            ("1/2\x1b[2K\x1b[1G2/2\r", "2/2"),
            ("\x1b]8;;http://a\x1b\\link\x1b]8;;\x07.", "link."),
            ("\x1b]never ended\nnext\x1b[3\nlast", "\nnext\nlast"),
        ] {
            for step in [1, 2, 100] {
                assert_eq!(clean(raw.as_bytes(), step), expected.as_bytes(), "{raw:?}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn other_bytes_pass_unchanged(
            bytes in proptest::string::bytes_regex("(?s-u)([^\x1b\r]|\r\n){0,60}").unwrap(),
            step in 1..20usize,
        ) {
            prop_assert_eq!(clean(&bytes, step), bytes);
        }
    }
}
