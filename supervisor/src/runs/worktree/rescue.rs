//! Saves the user's uncommitted work before a git command that throws such work away.

use brood_protocol::ToolCall;
use brood_protocol::api::{Error, NoticeCode, Worktree};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::life::{checkout_of, git_for};
use super::repository::Checkout;
use super::work::Work;
use crate::runs::RunHandle;

const DISCARDING: [&str; 5] = ["checkout", "clean", "restore", "--hard", "--discard-changes"];

/// A worktree holds only its run's own work, so that is left to the run.
pub async fn rescue(run: &RunHandle, call: &ToolCall) {
    if call.name != "bash" || run.spec.has_worktree || run.spec.snapshot.confinement.read_only {
        return;
    }
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    if discards_work(arguments["command"].as_str().unwrap_or_default())
        && let Ok(Some(commit)) = Box::pin(save(run)).await
    {
        let text = format!(
            "its git command may discard uncommitted work, so the files were saved first; \
             `git restore --overlay --source {commit} :/` brings them back"
        );
        run.notice(NoticeCode::WorkSaved, text);
    }
}

/// A commit that no branch names, unless nothing is uncommitted.
async fn save(run: &RunHandle) -> Result<Option<String>, Error> {
    let source = Checkout::at(&run.session.project().root)?;
    let checkout = checkout_of(&run.spec.snapshot.confinement)?;
    let git = git_for(run, &CancellationToken::new())?;
    let Some(head) = checkout.git(&git).commit("HEAD").await? else { return Ok(None) };
    let work = Work::new(source, None, &Worktree { base: head.clone(), ..Worktree::default() });
    let saved = work.capture_except(&git, &checkout, &head, &run.spec.denied_files()).await?;
    Ok(Some(saved.commit).filter(|it| *it != head))
}

fn discards_work(line: &str) -> bool {
    line.split([';', '&', '|', '\n']).any(|command| {
        let words = command.split_whitespace().skip_while(|it| !it.ends_with("git"));
        words.clone().any(|it| DISCARDING.contains(&it)) && words.clone().all(|it| it != "-b")
    })
}
