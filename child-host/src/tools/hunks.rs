//! What an edit changed, as the hunks of a unified diff that is short enough for a model.

use std::time::{Duration, Instant};

use similar::{Algorithm, ChangeTag, DiffOp};

const CONTEXT_LINES: usize = 2;
const MAX_LINES: usize = 60;
const MAX_LINE_BYTES: usize = 200;

/// After this long, the diff is still right but may not be the shortest.
const PATIENCE: Duration = Duration::from_millis(100);

/// Each line of the result begins with a line break.
pub fn describe(old: &[u8], new: &[u8]) -> String {
    let (skipped, old, new) = trim(old, new);
    let [old, new]: [Vec<_>; 2] =
        [old, new].map(|text| text.split_inclusive(|&byte| byte == b'\n').collect());
    let deadline = Some(Instant::now() + PATIENCE);
    let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    let hunks = similar::group_diff_ops(operations, CONTEXT_LINES);
    let mut lines = hunks.iter().flat_map(|hunk| {
        let changes = hunk.iter().flat_map(|operation| operation.iter_changes(&old, &new));
        header(hunk, skipped).into_iter().chain(changes.map(|it| line(it.tag(), it.value())))
    });
    let mut text: String = lines.by_ref().take(MAX_LINES).collect();
    if lines.next().is_some() {
        text += "\n[More was changed than is shown.]";
    }
    text
}

/// Drops the lines at both ends that no hunk shows, and counts those at the start.
fn trim<'a>(old: &'a [u8], new: &'a [u8]) -> (usize, &'a [u8], &'a [u8]) {
    let same_start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let ends = old[same_start..].iter().rev().zip(new[same_start..].iter().rev());
    let same_end = ends.take_while(|(a, b)| a == b).count();
    let before = memchr::memrchr_iter(b'\n', &old[..same_start]).nth(CONTEXT_LINES);
    let start = before.map_or(0, |position| position + 1);
    let after = memchr::memchr_iter(b'\n', &old[old.len() - same_end..]).nth(CONTEXT_LINES);
    let dropped = after.map_or(0, |position| same_end - position - 1);
    let skipped = memchr::memchr_iter(b'\n', &old[..start]).count();
    (skipped, &old[start..old.len() - dropped], &new[start..new.len() - dropped])
}

fn header(hunk: &[DiffOp], skipped: usize) -> Option<String> {
    let [old, new] = [DiffOp::old_range, DiffOp::new_range].map(|range| {
        let start = skipped + range(hunk.first()?).start + 1;
        Some(format!("{start},{}", hunk.iter().map(|it| range(it).len()).sum::<usize>()))
    });
    Some(format!("\n@@ -{} +{} @@", old?, new?))
}

fn line(tag: ChangeTag, line: &[u8]) -> String {
    let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    let cut = if line.len() > MAX_LINE_BYTES { "…" } else { "" };
    format!("\n{tag}{}{cut}", String::from_utf8_lossy(&line[..line.len().min(MAX_LINE_BYTES)]))
}
