//! Diffs, from two texts or from a patch, with the changed part of each line marked.

use std::time::{Duration, Instant};

use brood_protocol::api::DiffLineKind::{self, Added, Note, Removed, Same};
use brood_protocol::api::{DiffLine, FileDiff};
use similar::{Algorithm, ChangeTag};

const CONTEXT_LINES: usize = 3;

/// After this long, the diff is still right but may not be the shortest.
const PATIENCE: Duration = Duration::from_millis(100);

pub fn line(kind: DiffLineKind, text: &str) -> DiffLine {
    DiffLine { kind, parts: vec![text.into()] }
}

pub fn between(old: &str, new: &str) -> Vec<DiffLine> {
    let [old, new]: [Vec<_>; 2] = [old, new].map(|text| match text {
        "" => Vec::new(),
        // A line break that both end with is no line of its own.
        _ if [old, new].iter().all(|it| it.is_empty() || it.ends_with('\n')) => {
            text.split_terminator('\n').collect()
        }
        _ => text.split('\n').collect(),
    });
    let deadline = Some(Instant::now() + PATIENCE);
    let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    let mut lines = Vec::new();
    for hunk in similar::group_diff_ops(operations, CONTEXT_LINES) {
        if !lines.is_empty() {
            lines.push(line(Note, "⋯"));
        }
        let changes = hunk.iter().flat_map(|operation| operation.iter_changes(&old, &new));
        lines.extend(changes.map(|change| match change.tag() {
            ChangeTag::Equal => line(Same, change.value()),
            ChangeTag::Delete => line(Removed, change.value()),
            ChangeTag::Insert => line(Added, change.value()),
        }));
    }
    mark_changes(&mut lines);
    lines
}

/// The files of a patch in git's format.
pub fn patch(patch: &str) -> Vec<FileDiff> {
    let sections = format!("\n{patch}");
    let file = |section: &str| {
        let (names, rest) = section.split_once('\n').unwrap_or((section, ""));
        let (header, hunks) = rest.split_at(rest.find("\n@@").map_or(rest.len(), |at| at + 1));
        let binary = header.find("GIT binary patch");
        let header = &header[..binary.unwrap_or(header.len())];
        let is_remark = |it: &&str| !["index ", "--- ", "+++ "].iter().any(|no| it.starts_with(no));
        let remarks = header.lines().filter(is_remark).chain(binary.map(|_| "binary file"));
        let lines = remarks.map(|it| line(Note, &unescaped(it)));
        let lines = if is_all_crlf(hunks) {
            let remark = line(Note, "CRLF line endings");
            lines.chain([remark]).chain(marked(&hunks.replace("\r\n", "\n"))).collect()
        } else {
            lines.chain(marked(hunks)).collect()
        };
        let path = names.rsplit_once(" b/").or_else(|| names.rsplit_once(" \"b/"));
        let path = path.map_or(names, |(_, path)| path.strip_suffix('"').unwrap_or(path));
        FileDiff { path: unescaped(path), is_whole_file: false, lines }
    };
    sections.split("\ndiff --git ").skip(1).map(file).collect()
}

/// Where only some lines end so, the difference must stay in sight.
fn is_all_crlf(hunks: &str) -> bool {
    let lines = hunks.split_terminator('\n');
    let next_lines = lines.clone().skip(1).chain([""]);
    // A remark that starts with a backslash follows a line that has no ending.
    let mut ended = lines
        .zip(next_lines)
        .filter(|(it, next)| it.starts_with(['+', '-', ' ']) && !next.starts_with('\\'));
    hunks.contains("\r\n") && ended.all(|(it, _)| it.ends_with('\r'))
}

/// git writes a name as C would, with each byte that is not ASCII in octal.
fn unescaped(mut text: &str) -> String {
    let mut bytes = Vec::new();
    while let Some((plain, escape)) = text.split_once('\\') {
        bytes.extend(plain.bytes());
        let octal = escape.get(..3).and_then(|it| u8::from_str_radix(it, 8).ok());
        let (byte, length) = match (octal, escape.bytes().next()) {
            (Some(byte), _) => (byte, 3),
            (None, Some(byte @ (b'"' | b'\\'))) => (byte, 1),
            // A control character is best left spelled out.
            (None, _) => (b'\\', 0),
        };
        bytes.push(byte);
        text = &escape[length..];
    }
    bytes.extend(text.bytes());
    String::from_utf8_lossy(&bytes).into()
}

/// Lines that begin with their own `+`, `-` or space. Any other is kept as a note.
pub fn marked(hunks: &str) -> Vec<DiffLine> {
    let parse = |text: &str| match text.split_at_checked(1) {
        Some(("+", rest)) => line(Added, rest),
        Some(("-", rest)) => line(Removed, rest),
        Some((" ", rest)) => line(Same, rest),
        _ => line(Note, text),
    };
    let mut lines: Vec<_> = hunks.split_terminator('\n').map(parse).collect();
    mark_changes(&mut lines);
    lines
}

/// Where as many lines are added as were removed, marks what differs within each pair.
fn mark_changes(lines: &mut [DiffLine]) {
    for block in lines.split_mut(|it| matches!(it.kind, Same | Note)) {
        let (removed, added) = block.split_at_mut(block.len() / 2);
        let are = |lines: &[DiffLine], kind| lines.iter().all(|it| it.kind == kind);
        if removed.len() == added.len() && are(removed, Removed) && are(added, Added) {
            for (old, new) in removed.iter_mut().zip(added) {
                mark_pair(old, new);
            }
        }
    }
}

fn mark_pair(old: &mut DiffLine, new: &mut DiffLine) {
    fn shared(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(one, other)| one == other).map(|(it, _)| it.len_utf8()).sum()
    }
    let (before, after) = (old.parts.concat(), new.parts.concat());
    let start = shared(before.chars().zip(after.chars()));
    let end = shared(before[start..].chars().rev().zip(after[start..].chars().rev()));
    if start + end > 0 {
        for (line, text) in [(old, before), (new, after)] {
            let end = text.len() - end;
            line.parts = [&text[..start], &text[start..end], &text[end..]].map(Into::into).into();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn one_changed_character_is_marked() {
        let lines = between("a\nlet é = 1;\n", "a\nlet é = 2;\n");
        let parts: Vec<_> = lines.iter().map(|it| (it.kind, it.parts.join("|"))).collect();
        let expected = [(Same, "a"), (Removed, "let é = |1|;"), (Added, "let é = |2|;")];
        assert_eq!(parts, expected.map(|(kind, text)| (kind, text.to_owned())));
    }

    #[test]
    fn a_patch_keeps_lines_that_look_like_headers() {
        let files = patch(
            "diff --git a/a b.txt b/a b.txt\nindex 1..2\n--- a/a b.txt\n+++ b/a b.txt\n@@ -1 +0,0 @@\n--- x\n\
             diff --git a/i b/i\nnew file mode 100644\nGIT binary patch\nliteral 1\nabc\n",
        );
        assert_eq!(files[0].path, "a b.txt");
        assert_eq!(files[0].lines, [line(Note, "@@ -1 +0,0 @@"), line(Removed, "-- x")]);
        assert_eq!(files[1].lines, [line(Note, "new file mode 100644"), line(Note, "binary file")]);
    }

    #[test]
    fn a_patch_has_names_as_people_write_them() {
        let files = patch(
            r#"diff --git a/a "b/\350\256\270\\\""
rename to "\303\251"
"#,
        );
        assert_eq!(
            (&*files[0].path, &*files[0].lines),
            (r#"许\""#, &[line(Note, r#"rename to "é""#)][..])
        );
    }

    #[test]
    fn carriage_returns_show_only_where_lines_differ_in_them() {
        let shown = |hunk: &str| {
            let files = patch(&format!("diff --git a/a b/a\nindex 1..2\n@@\n{hunk}"));
            files[0].lines.iter().map(|it| it.parts.concat()).collect::<Vec<_>>().join("|")
        };
        assert_eq!(
            shown("-a\r\n+b\r\n c\n\\ No newline\n"),
            "CRLF line endings|@@|a|b|c|\\ No newline"
        );
        assert_eq!(shown("-a\n+a\r\n"), "@@|a|a\r");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(22),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_difference_goes_unshown(old in "[aé\r\n]{0,12}", new in "[aé\r\n]{0,12}") {
            let lines = between(&old, &new);
            prop_assert_eq!(lines.iter().any(|it| matches!(it.kind, Added | Removed)), old != new);
            for line in lines.iter().filter(|it| it.kind == Added) {
                prop_assert!(new.split('\n').any(|it| it == line.parts.concat()));
            }
        }
    }
}
