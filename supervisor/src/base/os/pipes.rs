//! Tells a pipeline from a pipe that a launcher merely left open.

use std::fs;

/// Whether stdin is another process's stdout, as in `cargo test | brood run`.
pub fn stdin_has_producer() -> bool {
    let Ok(stdin) = fs::read_link("/proc/self/fd/0") else { return false };
    let mut processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    stdin.to_string_lossy().starts_with("pipe:")
        && processes.any(|it| fs::read_link(it.path().join("fd/1")).is_ok_and(|out| out == stdin))
}
