//! What must hold of `edit` for any input. It is a target of `tests/fuzz/`.

use memchr::memmem;

use super::edit::Replacement;
use super::text;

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
