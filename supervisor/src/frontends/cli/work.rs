//! `brood diff`, `brood apply` and `brood discard`.

use std::io::{self, IsTerminal};

use base64::prelude::{BASE64_STANDARD, Engine};
use brood_protocol::api::{ApplyOutcome, ErrorCode, RunApply, RunDiff, RunDiscard};

use super::diff::{self, Colour};
use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, runs, text, working_directory};
use crate::base::places::Places;
use crate::config::Flags;
use crate::root::Purpose;

/// Print a worktree run's work as a patch, whether or not it is committed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood diff run_0a1b2c3d4e5f")]
pub struct Diff {
    run: String,
    /// Print the patch and its files as JSON
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn execute(self, places: Places) -> CommandResult {
        supervise(places, purpose(), async move |Local { client, .. }| {
            let run_id = runs::resolve(&client, self.run).await?;
            let rendered = !self.json && io::stdout().is_terminal();
            let diff = client.call(RunDiff { run_id, rendered }).await?;
            if self.json {
                text::print_json(&diff)?;
            } else if let Some(files) = &diff.diffs {
                let mut lines = files.iter().flat_map(|file| diff::draw(file, Colour::ForStdout));
                lines.try_for_each(text::print)?;
            } else if let Some(encoded) = diff.patch_base64 {
                let patch = BASE64_STANDARD.decode(encoded);
                text::print_bytes(&patch.map_err(|error| ErrorCode::Internal.with(error))?)?;
            } else {
                text::print_bytes(diff.patch.as_bytes())?;
            }
            Ok(Exit::Success)
        })
    }
}

/// Bring a worktree run's work into this checkout, uncommitted: all of it, or on a conflict none
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood apply run_0a1b2c3d4e5f")]
pub struct Apply {
    run: String,
    /// Also change files that git or an agent runs unconfined, such as .husky/ and .mcp.json
    #[arg(long)]
    allow_protected: bool,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

impl Apply {
    pub fn execute(self, places: Places) -> CommandResult {
        let Self { run, allow_protected, json } = self;
        supervise(places, purpose(), async move |Local { client, .. }| {
            let apply = RunApply {
                run_id: runs::resolve(&client, run).await?,
                cwd: Some(working_directory()?),
                allow_protected,
            };
            let applied = match client.call(apply).await {
                Err(error) if error.code == ErrorCode::WorktreeFailed => {
                    text::tell(format!("brood: {}", text::lines(&error.message)));
                    return Ok(Exit::Failure);
                }
                applied => applied?,
            };
            let said = text::line(&applied.to_string());
            match applied.outcome {
                _ if json => text::print_json(&applied)?,
                ApplyOutcome::Applied => text::print(said)?,
                ApplyOutcome::Conflict => text::tell(format!("brood: {said}")),
                ApplyOutcome::Protected => text::tell(format!(
                    "brood: {said} Read them with `brood diff`, and then pass --allow-protected."
                )),
            }
            Ok(if applied.outcome == ApplyOutcome::Applied { Exit::Success } else { Exit::Failure })
        })
    }
}

/// Remove a worktree run's checkout and branch, with any work that was not applied
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood discard run_0a1b2c3d4e5f")]
pub struct Discard {
    run: String,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
}

impl Discard {
    pub fn execute(self, places: Places) -> CommandResult {
        supervise(places, purpose(), async move |Local { client, .. }| {
            let run =
                client.call(RunDiscard { run_id: runs::resolve(&client, self.run).await? }).await?;
            if self.json {
                text::print_json(&run)?;
            } else {
                text::print(format!("Removed the checkout and branch of {}.", run.run_id))?;
                if let Some(commit) = run.worktree.and_then(|it| it.discarded) {
                    text::print(format!(
                        "This run was never applied. To keep its work after all, apart from files \
                         that git ignores: git branch NAME {commit}"
                    ))?;
                }
            }
            Ok(Exit::Success)
        })
    }
}

/// Other supervisors must see this one as live, or they would stop its git and release its run.
fn purpose() -> Purpose {
    Purpose::Serve { socket: None, flags: Flags::default() }
}
