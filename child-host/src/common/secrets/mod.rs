//! Telling secrets from other text. This stops accidents, and not a model that means harm.

mod recognize;
mod settings;
mod shapes;

use std::borrow::Cow;
use std::ops::Range;

use brood_protocol::SECRET_MASK;
use brood_protocol::link::FileSecret;

pub use self::recognize::{
    in_words, is_path, is_placeholder, is_reference, is_secret, is_secret_variable, is_telling,
};
pub(crate) use self::settings::{by_shape, in_json, in_settings};

/// Less of a secret's start gives little away, and ordinary text often ends with it.
const TELLING_START_BYTES: usize = 4;

/// Where `text` has one of the secrets `found` in files, or any secret of a well-known shape.
pub fn evident_places(text: &str, found: &[FileSecret]) -> Vec<Range<usize>> {
    let mut all = shapes::places(text);
    for FileSecret { name, value } in found {
        let follows_name = |place: &Range<usize>| {
            let before = text[..place.start].trim_end_matches([' ', '\t', '=', ':', '"', '\'']);
            let start = before.len().saturating_sub(name.len());
            before.get(start..).is_some_and(|it| it.eq_ignore_ascii_case(name))
        };
        all.extend(places(text, [value.as_str()]).filter(follows_name));
    }
    all
}

/// Where each of `secrets` stands in `text`.
pub fn places<'a>(
    text: &'a str,
    secrets: impl IntoIterator<Item = &'a str>,
) -> impl Iterator<Item = Range<usize>> {
    // `contains` is the quicker search, and most texts hold no secret.
    let present = secrets.into_iter().filter(|secret| text.contains(secret));
    present.flat_map(|secret| text.match_indices(secret)).map(|(at, it)| at..at + it.len())
}

/// Where `text`, which may yet go on, ends with the start of one of `secrets` or of a known shape.
pub fn unfinished_place<'a>(
    text: &str,
    secrets: impl IntoIterator<Item = &'a str>,
) -> Option<Range<usize>> {
    let begun = |secret: &str| {
        let mut starts =
            (TELLING_START_BYTES..secret.len()).rev().filter_map(|end| secret.get(..end));
        starts.find(|start| text.ends_with(start)).map(str::len)
    };
    let length = secrets
        .into_iter()
        .filter_map(begun)
        .chain(shapes::unfinished(text).map(str::len))
        .max()?;
    Some(text.len() - length..text.len())
}

/// The places that masks cover, in order. Those that overlap share one, so none leaves a remainder.
pub(crate) fn merged(mut places: Vec<Range<usize>>) -> Vec<Range<usize>> {
    places.sort_by_key(|place| place.start);
    places.dedup_by(|next, earlier| {
        let overlaps = next.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(next.end);
        }
        overlaps
    });
    places
}

/// `text` with a mask over each of `places`.
pub fn hide(text: &str, places: Vec<Range<usize>>) -> Cow<'_, str> {
    if places.is_empty() {
        return text.into();
    }
    let (mut hidden, mut end) = (String::new(), 0);
    for place in merged(places) {
        hidden.extend([&text[end..place.start], SECRET_MASK]);
        end = place.end;
    }
    (hidden + &text[end..]).into()
}
