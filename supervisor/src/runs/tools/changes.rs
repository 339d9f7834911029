//! Finds the files that a run changes in a checkout that it shares with others.
//!
//! A file tool names its file. For commands, the workspace is listed before the first and after the
//! last, and a file that differs is the run's if it changed while one of them was running.

use std::collections::HashMap;
use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use brood_child_host::common::{Reach, oversized_ignore_file};
use brood_protocol::ToolCall;
use brood_protocol::api::{NoticeCode, RunState};
use dashmap::DashMap;
use ignore::WalkBuilder;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{OnceCell, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::base::os::changed_at;
use crate::roles::is_writing_tool;
use crate::runs::RunHandle;

/// A workspace that takes longer to list, such as a home directory, is not compared.
const LISTING_PATIENCE: Duration = Duration::from_secs(5);

/// The most that a file's time can be behind the clock: one tick of the kernel.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(10);

/// Differs after any change to a file.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: SystemTime,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), size: metadata.size(), changed: changed_at(metadata) }
    }

    fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }
}

type Listing = HashMap<PathBuf, Stamp>;

/// Each file as a session's file tools last left it, so that no other run's command is blamed.
#[derive(Default)]
pub struct ToolWrites(DashMap<PathBuf, Stamp>);

/// What is known of one run's commands.
#[derive(Default)]
pub struct Commands {
    before: OnceCell<Mutex<Option<Listing>>>,
    times: Mutex<Vec<Range<SystemTime>>>,
}

/// Held while a built-in tool's call is carried out.
pub struct Watch {
    run: Arc<RunHandle>,
    subject: Subject,
}

enum Subject {
    File { real: PathBuf, before: Option<Stamp> },
    Command { began: SystemTime, may_linger: bool },
}

impl Subject {
    async fn command(run: &RunHandle, may_linger: bool) -> Self {
        let workspace = &run.spec.snapshot.confinement.workspace;
        let listed = || async { Mutex::new(list(workspace.clone()).await) };
        run.commands.before.get_or_init(listed).await;
        Self::Command { began: SystemTime::now() - FILE_CLOCK_LAG, may_linger }
    }
}

impl Watch {
    /// `None` if the call cannot change the workspace, or if git will tell.
    pub async fn begin(run: &Arc<RunHandle>, call: &ToolCall) -> Option<Self> {
        let confinement = &run.spec.snapshot.confinement;
        let is_command = call.name == "bash" && !run.spec.has_worktree;
        if confinement.read_only || !is_command && !is_writing_tool(&call.name) {
            return None;
        }
        let arguments: Value = serde_json::from_str(&call.arguments).ok()?;
        let subject = if is_command {
            let may_linger = starts_job(arguments["command"].as_str()?);
            Subject::command(run, may_linger).await
        } else {
            let real = Reach(confinement).resolve(arguments["path"].as_str()?.as_ref()).ok()?;
            Subject::File { before: Stamp::at(&real), real }
        };
        Some(Self { run: Arc::clone(run), subject })
    }

    /// Held while a runner's agent lives, since all that it does is as a command.
    pub async fn of_agent(run: &Arc<RunHandle>) -> Option<Self> {
        if run.spec.snapshot.confinement.read_only || run.spec.has_worktree {
            return None;
        }
        Some(Self { run: Arc::clone(run), subject: Subject::command(run, true).await })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let run = &self.run;
        match &self.subject {
            Subject::File { real, before } => {
                if let Some(after) = Stamp::at(real).filter(|after| Some(*after) != *before)
                    && let Ok(path) = real.strip_prefix(&run.spec.snapshot.confinement.workspace)
                {
                    run.session.tool_writes.0.insert(real.clone(), after);
                    run.note_changed_files(&[path]);
                }
            }
            Subject::Command { began, may_linger } => {
                let goes_on = *may_linger || run.record.read(|it| it.state) == RunState::Stopping;
                let rest =
                    if goes_on { Duration::from_secs(u32::MAX.into()) } else { Duration::ZERO };
                run.commands.times.lock().push(*began..SystemTime::now() + rest);
            }
        }
    }
}

/// Adds what the run's commands changed to its result. Its processes are gone by now.
pub async fn note_commands(run: &RunHandle, give_up: &CancellationToken) {
    let Some(before) = run.commands.before.get().map(|it| it.lock().take()) else { return };
    let workspace = &run.spec.snapshot.confinement.workspace;
    let after = async { Some((before?, list(workspace.clone()).await?)) };
    let Some((mut before, after)) = give_up.run_until_cancelled(after).await.flatten() else {
        let text = "its workspace could not be listed in time, or has a .gitignore of over 1 MiB, so \
            `changedFiles` lacks what its commands changed";
        return run.notice(NoticeCode::ChangesUnknown, text.into());
    };
    let times = std::mem::take(&mut *run.commands.times.lock());
    let mut changed = Vec::new();
    for (path, stamp) in after {
        if before.remove(&path) != Some(stamp)
            && times.iter().any(|time| time.contains(&stamp.changed))
            && run.session.tool_writes.0.get(&path).is_none_or(|written| *written != stamp)
        {
            changed.push(path);
        }
    }
    // A file that is still there has only come to be ignored.
    changed.extend(before.into_keys().filter(|path| !path.is_file() && !path.is_symlink()));
    let inside: Vec<_> =
        changed.iter().filter_map(|path| path.strip_prefix(workspace).ok()).collect();
    run.note_changed_files(&inside);
}

/// Whether a command line has a lone `&`, whose job may outlast the call.
fn starts_job(command: &str) -> bool {
    ["&&", ">&", "<&", "&>", "|&"]
        .iter()
        .fold(command.to_owned(), |rest, it| rest.replace(it, ""))
        .contains('&')
}

/// The files that are not ignored. A FIFO in place of a `.gitignore` holds a walk up for good, so
/// this has a thread of its own, which nothing waits for.
async fn list(workspace: PathBuf) -> Option<Listing> {
    let (give, given) = oneshot::channel();
    let walk = move || {
        let deadline = Instant::now() + LISTING_PATIENCE;
        if oversized_ignore_file(&workspace).is_some() {
            return;
        }
        let mut walk = WalkBuilder::new(workspace);
        walk.hidden(false).ignore(false).parents(false).require_git(false);
        // The walker would read `.git` and `~/.gitconfig` whole, however large they are.
        walk.git_exclude(false).git_global(false);
        let mut listing = Listing::new();
        let oversized = Arc::new(OnceLock::new());
        let found = Arc::clone(&oversized);
        walk.filter_entry(move |entry| {
            let directory =
                Some(entry.path()).filter(|_| entry.file_type().is_some_and(|it| it.is_dir()));
            let too_large = directory.and_then(oversized_ignore_file).map(|file| found.set(file));
            entry.file_name() != ".git" && too_large.is_none()
        });
        for entry in walk.build().flatten() {
            if Instant::now() > deadline {
                return;
            }
            if let Some(metadata) =
                entry.metadata().ok().filter(|it| it.is_file() || it.is_symlink())
            {
                listing.insert(entry.into_path(), Stamp::of(&metadata));
            }
        }
        if oversized.get().is_none() {
            give.send(listing).ok();
        }
    };
    std::thread::Builder::new().name("brood-listing".into()).spawn(walk).ok()?;
    timeout(LISTING_PATIENCE, given).await.ok()?.ok()
}
