//! Puts back the values that masks stand for, in text that a model gives for a file.
//!
//! A mask stands only for a value that the same file already holds, after the same text.

use std::borrow::Cow;
use std::ops::Range;

use brood_protocol::SECRET_MASK;
use brood_protocol::link::FileSecret;

use crate::common::secrets::{evident_places, is_telling, merged};

/// How much of the text around a mask is compared, to tell like lines apart.
const CONTEXT_BYTES: usize = 256;

/// The supervisor masks keys that a child is never told of, and none is shorter than this.
const KEY_BYTES: usize = 8;

/// In the middle of a word, only this much is taken for such a key.
const LONG_KEY_BYTES: usize = 32;

const REFUSAL: &str = "`[secret]` is what you are shown in place of a secret, and here it stands for \
    no one value of this file. Leave a secret's line as it is, or change that line alone with `edit`. \
    Copy a secret with a command that reads it from its file. If you mean those very characters, \
    write `[ secret ]`";

/// Whether a mask after this text may well be code, as in `cache[secret]`.
fn may_be_index(before: &str) -> bool {
    before.ends_with(|it| is_of_name(it) || ")]".contains(it)) && !before.ends_with("\\n")
}

pub fn has_mask(text: &str) -> bool {
    text.contains(SECRET_MASK)
}

/// Whether `text` has a mask that is surely meant as one.
pub fn has_plain_mask(text: &str) -> bool {
    text.match_indices(SECRET_MASK).any(|(at, _)| !may_be_index(&text[..at]))
}

/// A file's present text, and the secrets in it.
pub struct Original<'a> {
    text: Cow<'a, str>,
    secrets: Vec<Range<usize>>,
}

impl<'a> Original<'a> {
    pub fn new(file: &'a [u8], found: &[FileSecret]) -> Self {
        let text = String::from_utf8_lossy(file);
        let text = if text.contains('\r') { text.replace("\r\n", "\n").into() } else { text };
        Self { secrets: merged(evident_places(&text, found)), text }
    }

    /// `text` with the file's values in place of its masks.
    pub fn restore(&self, text: &str) -> Result<String, &'static str> {
        Ok(fill(text, &self.values(text).ok_or(REFUSAL)?))
    }

    /// The same for both texts of an edit. Where the new one changes the masks' lines, as to comment
    /// one out or to rename one, each mask stands for the value in its position.
    pub fn restore_edit(&self, old: &str, new: &str) -> Result<(String, String), &'static str> {
        let replaced = self.values(old).ok_or(REFUSAL)?;
        let names = |text: &str| -> Vec<_> {
            text.match_indices(SECRET_MASK).map(|(at, _)| name_before(&text[..at])).collect()
        };
        let (before, after) = (names(old), names(new));
        let renamed = before.iter().zip(&after).filter(|(before, after)| before != after).count();
        let in_position = (before.len() == after.len() && renamed <= 1).then(|| replaced.clone());
        let values = self.values(new).or(in_position).ok_or(REFUSAL)?;
        Ok((fill(old, &replaced), fill(new, &values)))
    }

    /// Whether `old` matches a part of a secret somewhere, which the model cannot have meant.
    pub fn cuts_secret(&self, old: &str) -> bool {
        !self.secrets.is_empty()
            && !old.is_empty()
            && self.text.match_indices(old).any(|(start, _)| {
                let is_inside = |at| self.secrets.iter().any(|it| it.start < at && at < it.end);
                is_inside(start) || is_inside(start + old.len())
            })
    }

    /// Whether the file has secrets and not `old`. A hint about the difference could spell one out.
    pub fn is_missed_among_secrets(&self, old: &str) -> bool {
        !self.secrets.is_empty() && !self.text.contains(&old.replace("\r\n", "\n"))
    }

    /// What each mask of `text` stands for, if that is clear for all of them.
    fn values(&self, text: &str) -> Option<Vec<&str>> {
        let (mut restored, mut values, mut copied) = (String::new(), Vec::new(), 0);
        for (at, _) in text.match_indices(SECRET_MASK) {
            restored += &text[copied..at];
            copied = at + SECRET_MASK.len();
            let (before, after) = (&text[..at], &text[copied..]);
            let as_code =
                (may_be_index(before) || is_heading(before, after)).then_some(SECRET_MASK);
            let value = self.value_between(&restored, after).or(as_code)?;
            restored += value;
            values.push(value);
        }
        Some(values)
    }

    /// The value that the file has between such texts. Where one name has several values, a whole
    /// line before or after must tell which.
    fn value_between(&self, before: &str, after: &str) -> Option<&str> {
        let label = before.rsplit('\n').next()?.trim_start_matches([' ', '\t', '\u{feff}']);
        let mut places = self.places_after(label, before.contains('\n'));
        let name = name_before(before);
        let namesakes =
            self.secrets.iter().filter(|it| name_before(&self.text[..it.start]) == name);
        let value = |place: &Range<usize>| &self.text[place.clone()];
        let first = value(places.first()?);
        if places.iter().chain(namesakes).all(|it| value(it) == first) {
            return Some(first);
        }
        let (above, below) = (line_above(before), line_below(after));
        let follows =
            |it: &Range<usize>| above.is_some() && line_above(&self.text[..it.start]) == above;
        if places.iter().any(follows) {
            places.retain(follows);
        } else {
            let precedes = |it: &Range<usize>| line_below(&self.text[it.end..]).zip(below);
            places.retain(|it| precedes(it).is_some_and(|(file, text)| shows(text, file)));
        }
        let likeness = |place: &Range<usize>| {
            let earlier = before.bytes().rev().filter(|it| *it != b'\r');
            let left = if follows(place) {
                common(self.text[..place.start].bytes().rev(), earlier)
            } else {
                0
            };
            (left, common(self.text[place.end..].bytes(), after.bytes()))
        };
        let mut rated: Vec<_> = places.iter().map(|it| (likeness(it), value(it))).collect();
        rated.sort_unstable();
        let (best, value) = rated.pop()?;
        rated.iter().all(|(other, it)| *other < best || *it == value).then_some(value)
    }

    /// Where the file has a secret after `label`. The first line of an edit may begin anywhere.
    fn places_after(&self, label: &str, begins_line: bool) -> Vec<Range<usize>> {
        let follows_label = |start: usize| {
            self.text[..start].strip_suffix(label).is_some_and(|rest| {
                let rest = rest.trim_end_matches([' ', '\t', '\u{feff}']);
                let is_in_word = self.text[..start - label.len()].ends_with(is_of_name)
                    && label.starts_with(is_of_name);
                rest.is_empty() || rest.ends_with('\n') || !(begins_line || is_in_word)
            })
        };
        let mut places: Vec<_> =
            self.secrets.iter().filter(|it| follows_label(it.start)).cloned().collect();
        // The file may well hold the very characters.
        let literal = self.text.match_indices(SECRET_MASK).map(|(at, it)| at..at + it.len());
        places.extend(literal.filter(|it| follows_label(it.start)));
        if places.is_empty() && !label.is_empty() {
            let starts = self.text.match_indices(label).map(|(at, _)| at + label.len());
            places.extend(
                starts.filter(|&it| follows_label(it)).filter_map(|it| self.key_at(it, label)),
            );
        }
        places
    }

    fn key_at(&self, start: usize, label: &str) -> Option<Range<usize>> {
        let ends = |it: char| it.is_whitespace() || "\"'`,;&@<>()[]{}".contains(it);
        let word = self.text[start..].split(ends).next()?;
        let could_be_key = is_telling(label) || word.contains(|it: char| it.is_ascii_digit());
        let least = if may_be_index(label) { LONG_KEY_BYTES } else { KEY_BYTES };
        (word.len() >= least && could_be_key).then(|| start..start + word.len())
    }
}

fn fill(text: &str, values: &[&str]) -> String {
    let values = values.iter().copied().chain([""]);
    text.split(SECRET_MASK).zip(values).flat_map(<[&str; 2]>::from).collect()
}

/// The letters and digits of the last line, which stay when it is quoted or commented out.
fn name_before(text: &str) -> String {
    let line = text.rsplit('\n').next().unwrap_or_default().replace("export ", "");
    line.chars().rev().take(CONTEXT_BYTES).filter(|it| it.is_alphanumeric()).collect()
}

fn line_above(before: &str) -> Option<&str> {
    before.rsplit('\n').skip(1).map(str::trim).find(|it| !it.is_empty())
}

fn line_below(after: &str) -> Option<&str> {
    after.split('\n').skip(1).map(str::trim).find(|it| !it.is_empty())
}

/// Whether a model's line can be the file's, as far as its first mask.
fn shows(line: &str, original: &str) -> bool {
    line.split_once(SECRET_MASK).map_or(line == original, |(start, _)| original.starts_with(start))
}

/// Whether a mask is the heading of a TOML or INI section.
fn is_heading(before: &str, after: &str) -> bool {
    (before.is_empty() || before.ends_with('\n'))
        && after.starts_with(['\r', '\n'])
        && line_below(after).is_some_and(|it| it.trim_end_matches('=').contains('='))
}

fn is_of_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn common(one: impl Iterator<Item = u8>, other: impl Iterator<Item = u8>) -> usize {
    one.zip(other).take(CONTEXT_BYTES).take_while(|(one, other)| one == other).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::common::secrets::{hide, in_settings};

    fn restored(file: &str, text: &str) -> Option<String> {
        Original::new(file.as_bytes(), &in_settings(file)).restore(text).ok()
    }

    #[test]
    fn a_mask_stands_only_for_the_value_after_the_same_text() {
        let file = "OLD_KEY=abc123def\nkeys = [other]\n";
        assert_eq!(
            restored(file, "A=1\n  OLD_KEY=[secret]\n").unwrap(),
            "A=1\n  OLD_KEY=abc123def\n"
        );
        assert_eq!(restored("", "[secret]\na = 1").unwrap(), "[secret]\na = 1");
        assert_eq!(restored(file, "cache[secret]").unwrap(), "cache[secret]");
        for text in ["KEY=[secret]", "A=1\nKEY=[secret]", "keys = [secret]", "A=1\n[secret]"] {
            assert_eq!(restored(file, text), None, "{text}");
        }
        assert_eq!(restored("[secret]\na = 1", "[secret]\na = 2").unwrap(), "[secret]\na = 2");
    }

    #[test]
    fn the_values_of_one_name_are_never_swapped_or_lost() {
        let [dev, prod] = ["A_KEY=Abc123dev", "A_KEY=Abc123prod"];
        for (file, toggled) in [
            (format!("# {dev}\n{prod}"), format!("{dev}\n# {prod}")),
            (format!("# dev\n{dev}\n# prod\n# {prod}"), format!("# dev\n# {dev}\n# prod\n{prod}")),
            (format!("# dev\n{dev}\n# prod\n{prod}"), format!("# prod\n{prod}\n# dev\n{dev}")),
        ] {
            let found = in_settings(&file);
            let [old, new] = [&file, &toggled].map(|it| hide(it, evident_places(it, &found)));
            let original = Original::new(file.as_bytes(), &found);
            assert_eq!(original.restore_edit(&old, &new).unwrap(), (file.clone(), toggled.clone()));
            assert!(original.restore(&new).ok().is_none_or(|it| it == toggled), "{new}");
            assert_eq!(original.restore(&old).unwrap(), file);
            assert!(original.cuts_secret("123") && !original.cuts_secret(dev));
        }
    }

    #[test]
    fn a_mask_inside_a_word_or_a_json_string_is_restored_too() {
        let line = "Ab1+".repeat(16);
        let json =
            format!("\"-----BEGIN PRIVATE KEY-----\\n{line}\\nQw==\\n-----END PRIVATE KEY-----\"");
        for file in [&json, "A_KEY=Abc123def\nURL=/botAbc123def/send"] {
            let shown = hide(file, evident_places(file, &in_settings(file)));
            assert_eq!(shown.matches(SECRET_MASK).count(), 2);
            assert_eq!(restored(file, &shown).unwrap(), file);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_file_that_is_written_back_as_it_was_shown_is_the_same_or_refused(
            lines in prop::collection::vec(
                "(A_KEY=|B_KEY=|PORT=|url=https://me:)[A-Z][a-z0-9]{9}(@host)?|-----BEGIN PRIVATE KEY-----(\n[A-Za-z]{64}){1,3}\n-----END PRIVATE KEY-----",
                1..8,
            ),
        ) {
            let file = lines.join("\n");
            let shown = hide(&file, evident_places(&file, &in_settings(&file)));
            prop_assert!(restored(&file, &shown).is_none_or(|it| it == file));
        }
    }
}
