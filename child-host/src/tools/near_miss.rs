//! Says how an `old_text` that is not in a file differs from the nearest text that is.

use memchr::memmem;

use super::text::line_of;

/// A common start or end of this many bytes is no coincidence.
const TELLING_BYTES: usize = 12;

/// A place where the file and `old_text` agree, as a position in each.
struct Anchor {
    file: usize,
    old: usize,
}

/// One sentence, if anything is near. Both texts have LF line endings.
pub fn explain(file: &[u8], old: &str) -> Option<String> {
    if old.contains('\u{fffd}') && str::from_utf8(file).is_err() {
        return Some("\u{fffd} stands for bytes that are not UTF-8, and cannot be matched.".into());
    }
    let file = &*String::from_utf8_lossy(file);
    if without_line_numbers(old).is_some_and(|bare| file.contains(&bare)) {
        return Some("It includes read's line numbers, which are not in the file.".into());
    }
    let anchor = by_letters(file, old).or_else(|| by_longest_end(file, old))?;
    let (position, in_file, in_old) = first_difference(file, old, &anchor)?;
    let line = line_of(file.as_bytes(), position);
    let in_file = in_file.map_or("nothing more".into(), name);
    let visible = |text: &str| text.split_whitespace().collect::<String>();
    let kind = if visible(file).contains(&visible(old)) {
        format!("The text at line {line} differs from it only in whitespace")
    } else {
        format!("The nearest text differs from it at line {line}")
    };
    Some(format!("{kind}: the file has {in_file} where `old_text` has {}.", name(in_old)))
}

fn without_line_numbers(old: &str) -> Option<String> {
    let lines = old.split_inclusive('\n').map(|line| {
        let (number, rest) = line.split_once('\t')?;
        number.trim().parse::<usize>().is_ok().then_some(rest)
    });
    lines.collect()
}

/// Finds text with the same letters and digits, whatever their case and whatever is between them.
fn by_letters(file: &str, old: &str) -> Option<Anchor> {
    fn letters(text: &str) -> impl Iterator<Item = (usize, char)> {
        text.char_indices().filter(|(_, character)| character.is_alphanumeric())
    }
    let folded = |text| letters(text).map(|(_, it)| it.to_ascii_lowercase()).collect::<String>();
    let folded_file = folded(file);
    let start = memmem::find(folded_file.as_bytes(), folded(old).as_bytes())?;
    let skipped = folded_file[..start].chars().count();
    Some(Anchor { file: letters(file).nth(skipped)?.0, old: letters(old).next()?.0 })
}

/// Finds the longest start or end of `old` that the file has.
fn by_longest_end(file: &str, old: &str) -> Option<Anchor> {
    let find = |part: &str| memmem::find(file.as_bytes(), part.as_bytes());
    let cuts: Vec<_> = old.char_indices().map(|(at, _)| at).chain([old.len()]).collect();
    let start = &old[..cuts[cuts.partition_point(|&cut| find(&old[..cut]).is_some()) - 1]];
    let end = &old[cuts[cuts.partition_point(|&cut| find(&old[cut..]).is_none())]..];
    let (part, at) =
        if start.len() >= end.len() { (start, 0) } else { (end, old.len() - end.len()) };
    let is_telling = part.trim().len() >= (old.len() / 3).clamp(2, TELLING_BYTES);
    is_telling.then_some(Anchor { file: find(part)?, old: at })
}

/// The position in the file, and the character of each. It looks before the anchor, then after it.
fn first_difference(file: &str, old: &str, anchor: &Anchor) -> Option<(usize, Option<char>, char)> {
    let mut before = file[..anchor.file].char_indices().rev();
    for wanted in old[..anchor.old].chars().rev() {
        match before.next() {
            Some((_, found)) if found == wanted => {}
            Some((at, found)) => return Some((at, Some(found), wanted)),
            None => return Some((0, None, wanted)),
        }
    }
    let mut after = file[anchor.file..].chars();
    old[anchor.old..].char_indices().find_map(|(at, wanted)| {
        let found = after.next();
        (found != Some(wanted)).then_some((anchor.file + at, found, wanted))
    })
}

fn name(character: char) -> String {
    let kind = match character {
        ' ' => return "a space".into(),
        '\t' => return "a tab".into(),
        '\n' => return "a line break".into(),
        '\r' => return "a carriage return".into(),
        '!'..='~' => return format!("`{character}`"),
        '\u{a0}' | '\u{202f}' => "a non-breaking space",
        '\u{2018}'..='\u{201f}' => "a curly quote",
        '\u{2010}'..='\u{2015}' | '\u{2212}' => "a Unicode dash",
        '\u{300}'..='\u{36f}' => "a combining accent",
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => "an invisible character",
        '\u{fffd}' => return "a byte that is not UTF-8".into(),
        _ if character.is_whitespace() => "a Unicode space",
        _ if character.is_control() => "a control character",
        _ => &format!("`{character}`"),
    };
    format!("{kind} (U+{:04X})", u32::from(character))
}
