//! Gives new text the line endings of the text that it replaces.
//!
//! A model is shown no line endings, so it writes LF whatever the file has.

use std::collections::HashMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Lf,
    CrLf,
}

impl Ending {
    /// The ending of a line whose LF follows `text`.
    pub fn after(text: &[u8]) -> Self {
        if text.ends_with(b"\r") { Self::CrLf } else { Self::Lf }
    }

    fn bytes(self) -> &'static [u8] {
        match self {
            Self::Lf => b"\n",
            Self::CrLf => b"\r\n",
        }
    }
}

/// `new`, where each line that `old` has too ends as it does there.
///
/// Any other line ends as the one that it replaces, or else as the one before it. `otherwise` is for
/// an `old` with no line ending at all.
pub fn restore(old: &[u8], new: &[u8], otherwise: Ending) -> Vec<u8> {
    let endings: Vec<_> =
        memchr::memchr_iter(b'\n', old).map(|end| Ending::after(&old[..end])).collect();
    let (new_lines, rest) = lines(new);
    let origins = if endings.iter().all(|ending| *ending == endings[0]) {
        vec![None; new_lines.len()]
    } else {
        pair_up(&lines(old).0, &new_lines)
    };
    let (mut restored, mut next) = (Vec::with_capacity(new.len()), 0);
    for (line, origin) in new_lines.into_iter().zip(origins) {
        let index = origin.unwrap_or(next);
        next = index + 1;
        restored.extend(line);
        restored.extend(endings.get(index).or(endings.last()).unwrap_or(&otherwise).bytes());
    }
    restored.extend(rest);
    restored
}

/// The lines without their endings, and what follows the last ending.
fn lines(text: &[u8]) -> (Vec<&[u8]>, &[u8]) {
    let mut lines = text.split(|&byte| byte == b'\n');
    let rest = lines.next_back().unwrap_or_default();
    (lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect(), rest)
}

/// For each new line, the index of the same line in `old`.
///
/// As in Heckel's diff, which takes linear time, pairs spread out from both ends of the text and
/// from the lines that `old` has only once.
fn pair_up(old: &[&[u8]], new: &[&[u8]]) -> Vec<Option<usize>> {
    let mut unique = HashMap::new();
    for (index, line) in old.iter().enumerate() {
        unique.entry(line).and_modify(|only| *only = None).or_insert(Some(index));
    }
    let mut origins: Vec<_> = new.iter().map(|line| *unique.get(line)?).collect();
    let mut expected = Some(0);
    for (origin, line) in origins.iter_mut().zip(new) {
        *origin = origin.or(expected.filter(|&index| old.get(index) == Some(line)));
        expected = origin.map(|index| index + 1);
    }
    let mut expected = old.len().checked_sub(1);
    for (origin, line) in origins.iter_mut().zip(new).rev() {
        *origin = origin.or(expected.filter(|&index| old[index] == *line));
        expected = origin.and_then(|index| index.checked_sub(1));
    }
    origins
}

/// A file with LF for each CRLF.
pub struct Unified {
    pub bytes: Vec<u8>,
    /// Where in `bytes` an LF has lost its CR.
    shortened: Vec<usize>,
}

impl Unified {
    pub fn new(file: &[u8]) -> Self {
        let (mut bytes, mut shortened, mut copied) = (Vec::new(), Vec::new(), 0);
        for carriage_return in memchr::memmem::find_iter(file, b"\r\n") {
            bytes.extend(&file[copied..carriage_return]);
            shortened.push(bytes.len());
            copied = carriage_return + 1;
        }
        bytes.extend(&file[copied..]);
        Self { bytes, shortened }
    }

    /// The position in the file of a position in `bytes`. It is never between a CR and its LF.
    pub fn original(&self, position: usize) -> usize {
        position + self.shortened.partition_point(|&at| at < position)
    }
}
