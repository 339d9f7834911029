//! Tells text from other content. No charset is ever guessed.

pub const BOM: &str = "\u{feff}";

/// Text holds no NUL. In an encoding other than UTF-8, it holds no odd control characters either.
///
/// `bytes` may end in the middle of a character.
pub fn is_binary(bytes: &[u8]) -> bool {
    let is_odd_control = |byte: &u8| matches!(byte, 0x01..=0x06 | 0x10..=0x19 | 0x1c..=0x1f);
    memchr::memchr(0, bytes).is_some()
        || str::from_utf8(bytes).is_err_and(|error| error.error_len().is_some())
            && bytes.iter().any(is_odd_control)
}

/// Refuses a file that neither `write` nor `edit` could change without damage.
pub fn check_changeable(file: &[u8], new_text: &str) -> Result<(), String> {
    let has = |byte| memchr::memchr(byte, file).is_some();
    let reason = if file.starts_with(b"\xff\xfe") || file.starts_with(b"\xfe\xff") {
        "it is UTF-16, which this tool cannot write. Use a command that keeps its encoding"
    } else if is_binary(file) {
        "it is a binary file. To replace it with text, remove it first"
    } else if has(b'\r') && !has(b'\n') && new_text.contains('\n') {
        "its lines end in CR alone, so end the new ones with \\r too"
    } else {
        return Ok(());
    };
    Err(reason.into())
}

/// The line, from 1, that holds the byte at `position`.
pub fn line_of(text: &[u8], position: usize) -> usize {
    memchr::memchr_iter(b'\n', &text[..position]).count() + 1
}

/// The first line that is not UTF-8.
pub fn first_foreign_line(file: &[u8]) -> Option<usize> {
    str::from_utf8(file).err().map(|error| line_of(file, error.valid_up_to()))
}
