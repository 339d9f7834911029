//! What must hold of a child's parsers for any input. Each public function is a target of `tests/fuzz/`.

use memchr::memmem;

use super::edit::Replacement;
use super::masks::{Original, has_mask};
use super::terminal::Cleaner;
use super::{markdown, text};
use crate::common::git::{Repository, is_harmless_change, reftable};
use crate::common::secrets;

/// Given `old_text`, `new_text` and a file, with `%` between: but for line ends, an edit is a plain
/// replacement, and one that is not of all matches is made only if there is one place for it.
pub fn edit(data: &[u8]) {
    let [old, new, file] = data.splitn(3, |&it| it == b'%').collect::<Vec<_>>()[..] else { return };
    let (Ok(old), Ok(new)) = (str::from_utf8(old), str::from_utf8(new)) else { return };
    let apply = |replace_all| {
        let (old_text, new_text) = (old.into(), new.into());
        Replacement { old_text, new_text, replace_all: Some(replace_all) }.apply(file).ok()
    };
    let (all, one) = (apply(true), apply(false));
    if old.is_empty() || text::check_changeable(file, new).is_err() {
        return assert!(all.is_none() && one.is_none());
    }
    let [text, old] = [file, old.as_bytes()].map(|it| replace(it, b"\r\n", b"\n"));
    let places = text.windows(old.len()).filter(|it| *it == old).count();
    if str::from_utf8(file).is_ok() {
        assert_eq!((all.is_some(), one.is_some()), (places > 0, places == 1));
    } else {
        assert!(all.is_none() || old.is_ascii() && new.is_ascii());
    }
    assert!(one.is_none() || one == all);
    let Some((edited, _)) = all else { return };
    let expected = replace(&text, &old, new.as_bytes());
    assert_eq!(replace(&edited, b"\r", b""), replace(&expected, b"\r", b""));
}

fn replace(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut replaced, mut copied) = (Vec::new(), 0);
    for start in memmem::find_iter(text, old) {
        replaced.extend([&text[copied..start], new].concat());
        copied = start + old.len();
    }
    [&replaced, &text[copied..]].concat()
}

/// A command's output loses every escape, and is the same wherever its pieces end.
pub fn output(data: &[u8]) {
    let clean = |size| {
        let mut cleaner = Cleaner::default();
        let ended = Vec::from_iter(data.chunks(size).flat_map(|it| cleaner.push(it)));
        [&ended, cleaner.unfinished()].concat()
    };
    let whole = clean(usize::MAX);
    assert!(!whole.contains(&0x1b));
    assert_eq!(whole, clean(1 + data.len() % 5));
}

/// A page is converted or refused, and a script at its start is never shown.
pub fn html(data: &[u8]) {
    let page = String::from_utf8_lossy(data);
    let Ok(shown) = markdown::from_html(&format!("<script>\u{fdd0}</script>{page}")) else {
        return;
    };
    assert!(!shown.contains('\u{fdd0}') || page.contains(['\u{fdd0}', '&']));
}

/// A file's secrets are parts of it, and its masked text comes back as it was or is refused.
pub fn file_secrets(data: &[u8]) {
    let text = String::from_utf8_lossy(data).replace('\r', "");
    secrets::unfinished_place(&text, []);
    assert!(secrets::in_json(&text).iter().all(|it| !it.value.is_empty()));
    let found = secrets::in_settings(&text);
    assert!(found.iter().all(|it| !it.value.is_empty() && text.contains(&it.value)));
    let masked = secrets::hide(&text, secrets::evident_places(&text, &found));
    if let Ok(restored) = Original::new(text.as_bytes(), &found).restore(&masked) {
        assert!(has_mask(&text) || restored == text, "{masked:?} became {restored:?}");
    }
}

/// A table of refs gives only whole ids, and no config makes a hook that follows it harmless.
pub fn git(data: &[u8]) {
    assert!(reftable::refs(data).iter().all(|(_, id)| [20, 32].contains(&id.len())));
    let old = String::from_utf8_lossy(data);
    let new = format!("{old}\n[core]\n\tfsmonitor = x\n");
    assert!(!is_harmless_change(&old, &new, Repository::NewSubmodule));
}
