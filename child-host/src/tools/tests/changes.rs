//! `write` and `edit` lose nothing, and damage nothing that they were not asked to change.

use std::os::unix::fs::MetadataExt;

use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::*;

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old_text": old, "new_text": new})
}

fn write(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content})
}

#[test]
fn writers_lose_no_edit_by_whichever_path_they_come() {
    for has_hard_link in [false, true] {
        let place = Place::new();
        let text = |word| (0..100).map(|line| format!("{word} {line};\n")).collect::<String>();
        place.put("file", text("to do"));
        symlink("file", place.path("symlink")).unwrap();
        fs::create_dir(place.path("other")).unwrap();
        let link = if has_hard_link { fs::hard_link } else { symlink };
        link(place.path("file"), place.path("other/link")).unwrap();
        std::thread::scope(|scope| {
            for (first, path) in ["file", "file", "symlink", "other/link"].into_iter().enumerate() {
                let place = &place;
                scope.spawn(move || {
                    for line in (first..100).step_by(4) {
                        let (old, new) = (format!("to do {line};"), format!("done {line};"));
                        place.call("edit", edit(path, &old, &new)).unwrap();
                    }
                });
            }
        });
        assert_eq!(place.get("other/link"), text("done").as_bytes());
        assert_eq!(place.call("ls", json!({})).unwrap(), "file\nother/\nsymlink\n");
    }
}

#[test]
fn write_needs_a_read_after_anothers_change_even_once_the_run_has_edited() {
    // The second is known by its metadata.
    for padding in [String::new(), format!("{:999}\n", "").repeat(1100)] {
        let place = Place::new();
        place.call("write", write("file", &format!("one{padding}"))).unwrap();
        place.call("edit", edit("file", "one", "two")).unwrap();
        place.call("write", write("file", &format!("three{padding}"))).unwrap();

        place.put("file", format!("three theirs{padding}"));
        place.refuses("write", write("file", "four"), "changed since you last saw it");
        place.call("edit", edit("file", "three", "four")).unwrap();
        place.refuses("write", write("file", "five"), "Read it again");
        assert_eq!(place.get("file"), format!("four theirs{padding}").as_bytes());

        place.call("read", json!({"path": "file"})).unwrap();
        for offset in (2..=padding.len() / 1000).step_by(40) {
            place.call("read", json!({"path": "file", "offset": offset})).unwrap();
        }
        place.call("write", write("file", "five")).unwrap();
        assert_eq!(place.get("file"), b"five");
    }
}

#[test]
fn write_needs_all_of_a_file_that_was_read_in_part() {
    let place = Place::new();
    place.put("file", format!("first\n{}", "line\n".repeat(5000)));
    let read = |offset| place.call("read", json!({"path": "file", "offset": offset})).unwrap();
    read(1);
    place.refuses("write", write("file", "new"), "only part of it");
    place.call("edit", edit("file", "first", "start")).unwrap();
    read(4001);
    place.refuses("write", write("file", "new"), "offset=2001");
    read(2001);
    read(2001);
    place.call("write", write("file", "new")).unwrap();
}

#[test]
fn write_refuses_the_marks_of_a_view() {
    let place = Place::new();
    place.put("file", "one\r\ntwo\r\n");
    let view = place.call("read", json!({"path": "file"})).unwrap();
    place.refuses("write", write("file", &view.replace("two", "2")), "read's line number");
    let cut = "one\n[The file goes on. Continue with offset=2.]";
    place.refuses("write", write("file", cut), "the rest of the file");
    place.call("write", write("file", "1\ta table\n2\tthat counts\n")).unwrap();
}

#[test]
fn what_cannot_be_kept_is_refused() {
    let place = Place::new();
    let cases: [(&[u8], _, _); 7] = [
        (b"\xff\xfea\0\n\0", "b", "UTF-16"),
        (b"\xfe\xff\0a\0\n", "b", "UTF-16"),
        (b"a\0\n\0", "b", "binary"),
        (b"a th\xe9\n", "é", "line 1 is not UTF-8"),
        (b"a\rb\r", "a\nb", "CR alone"),
        // One character in Shift JIS, whose second byte is `a`.
        (b"\x83a\n", "b", "not UTF-8"),
        (b"\xef\xbb\xbfa\n\xe2\x82", "€", "line 2 is not UTF-8"),
    ];
    for (saved, new, reason) in cases {
        place.put("file", saved);
        place.refuses("edit", edit("file", "a", new), reason);
        place.refuses("write", write("file", new), reason);
        assert_eq!(place.get("file"), saved);
    }
}

#[test]
fn the_mask_never_replaces_a_secret() {
    let place = Place::new();
    place.put("env", "KEY=sk-real-1\r\nPORT=1\r\n");
    place.call("write", write("env", "PORT=2\nKEY=[secret]\n")).unwrap();
    place.call("edit", edit("env", "2\nKEY=[secret]", "3\nNEW_KEY=[secret]")).unwrap();
    place.refuses("write", write("env", "KEY=[secret]\n"), "in place of a secret");
    place.refuses("edit", edit("env", "PORT=3", "PORT=[secret]"), "in place of a secret");
    place.put("url", "https://me:Zq81hush@host\n");
    let missed = place.call("edit", edit("url", "https://me:Xq81hush@host", "x")).unwrap_err();
    assert!(missed.contains("not found") && !missed.contains('Z'), "{missed}");
    assert!(place.call("write", write("copy", "NEW_KEY=[secret]\n")).is_err());
    assert_eq!(place.get("env"), b"PORT=3\r\nNEW_KEY=sk-real-1\r\n");
}

#[test]
fn new_text_is_taken_literally() {
    let place = Place::new();
    let new = "$$ $& $` $' $1 \\1 \\n \\u201c “é” 🔴 \t  ";
    place.put("file", "50%\r100%\r\n<old>\nno ending");
    place.call("edit", edit("file", "old", new)).unwrap();
    assert_eq!(place.get("file"), format!("50%\r100%\r\n<{new}>\nno ending").as_bytes());
    place.refuses("edit", edit("file", "100%\r\n", "100%\n"), "differs only in line endings");
}

#[test]
fn a_hard_link_stays_one_file_as_it_grows_and_shrinks() {
    let place = Place::new();
    place.put("file", "old\n");
    fs::hard_link(place.path("file"), place.path("twin")).unwrap();
    let told = place.call("write", write("file", "much longer\n")).unwrap();
    assert!(told.contains("2 hard links"), "{told}");
    assert_eq!(place.get("twin"), b"much longer\n");
    place.call("edit", edit("twin", "much longer", "a")).unwrap();
    assert_eq!(place.get("file"), b"a\n");
}

#[test]
fn extended_attributes_and_the_acl_stay_as_they_were() {
    // The owner, user 12345, the group, the mask and the others, in the kernel's format.
    let entries = [(1u16, 6u16, u32::MAX), (2, 6, 12345), (4, 4, !0), (16, 6, !0), (32, 0, !0)];
    let entries = entries.map(|(tag, rights, id)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    });
    let (access, acl) = ("system.posix_acl_access", [vec![2, 0, 0, 0], entries.concat()].concat());
    let place = Place::new();
    let set = |path, name, value| setxattr(place.path(path), name, value, XattrFlags::empty());
    let get = |path, name| {
        let mut value = [0; 256];
        getxattr(place.path(path), name, &mut value).ok().map(|length| value[..length].to_vec())
    };
    place.put("with", "old");
    place.put("without", "old");
    set("with", access, &acl[..]).unwrap();
    set("with", "user.note", b"kept").unwrap();
    set(".", "system.posix_acl_default", &acl).unwrap();
    for path in ["with", "without"] {
        let mode = || fs::metadata(place.path(path)).unwrap().mode();
        let before = mode();
        place.call("edit", edit(path, "old", "new")).unwrap();
        assert_eq!((mode(), place.get(path)), (before, b"new".to_vec()));
    }
    assert_eq!(get("with", "user.note").unwrap(), b"kept");
    assert_eq!((get("with", access), get("without", access)), (Some(acl), None));
}

#[test]
fn a_near_miss_names_the_difference() {
    let place = Place::new();
    let cases = [
        ("\tgo()", "    go()", "a tab where `old_text` has a space"),
        ("a \nb", "a\nb", "a space where `old_text` has a line break"),
        ("say “hi”", "say \"hi\"", "a curly quote (U+201C) where `old_text` has `\"`"),
        ("1 - 2", "1 – 2", "`-` where `old_text` has a Unicode dash (U+2013)"),
        ("5\u{a0}km", "5 km", "a non-breaking space (U+00A0) where"),
        ("zero\u{200b}width", "zerowidth", "an invisible character (U+200B)"),
        ("cafe\u{301} noir", "café noir", "line 2: the file has a combining accent (U+0301)"),
        ("Value", "value", "`V` where `old_text` has `v`"),
        ("let count = 10;", "let count = 12;", "`0` where `old_text` has `2`"),
        ("one\ntwo", "2\tone\n3\ttwo", "read's line numbers"),
        ("one\ntwo", "one\\ntwo", "line break where `old_text` has `\\`"),
        ("the end", "the end\n", "nothing more where `old_text` has a line break"),
        ("something", "quux", "was not found. Read the file"),
    ];
    for (text, old, difference) in cases {
        place.put("file", format!("#\n{text}"));
        place.refuses("edit", edit("file", old, "x"), difference);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..<_>::default() })]

    #[test]
    fn the_lines_around_a_change_keep_their_endings(
        lines in prop::collection::vec(("[ab]?", "\r?\n"), 1..12), at in 0..12usize, by_edit: bool,
    ) {
        let (before, after) = lines.split_at(at % lines.len());
        let saved = |lines: &[(String, String)]| -> String {
            lines.iter().map(|(line, ending)| format!("{line}{ending}")).collect()
        };
        let (before, after) = (saved(before), saved(after));
        let place = Place::new();
        place.put("file", format!("{before}old\r\n{after}"));
        let shown = |middle| format!("{before}{middle}\n{after}").replace('\r', "");
        match by_edit {
            true => place.call("edit", edit("file", &shown("old"), &shown("new\nmore"))).unwrap(),
            false => place.call("write", write("file", &shown("new\nmore"))).unwrap(),
        };
        let changed = String::from_utf8(place.get("file")).unwrap();
        let middle = changed.strip_prefix(&before).and_then(|rest| rest.strip_suffix(&after));
        prop_assert!(matches!(middle, Some("new\r\nmore\r\n" | "new\r\nmore\n")), "{changed:?}");
    }

    #[test]
    fn any_near_miss_is_explained_without_a_panic(file in "[aAé\u{301}“ \t\n1]{0,12}", old in "[aAé\" \t\n1]{1,6}") {
        let hint = near_miss::explain(file.as_bytes(), &old);
        prop_assert!(hint.is_none_or(|hint| hint.ends_with('.')));
    }
}
