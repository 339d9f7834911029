//! Things that go wrong around a supervisor, and inside it.

mod exhaustion;
mod models;
mod panics;
mod soak;
mod storage;

fn descriptors(pid: u32) -> usize {
    std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}
