//! `brood trust`, and the same question before a run.

use std::path::PathBuf;

use brood_protocol::api::{
    Error, ErrorCode, ProjectTrust, TrustEntry, TrustGet, TrustGrant, TrustKind, TrustRevoke,
};
use brood_protocol::client::Client;

use super::embedded::{Local, supervise};
use super::question::{confirm, has_terminal};
use super::{CommandResult, Exit, text, working_directory};
use crate::base::places::Places;
use crate::root::Purpose;

/// Let a project's config, roles, skills, extensions, workflows and MCP servers take effect
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood trust --show")]
pub struct Trust {
    /// A directory of the project [default: this one]
    directory: Option<PathBuf>,
    /// Ask nothing
    #[arg(long, short, group = "action")]
    yes: bool,
    /// Only show what the project holds, and what is blocked
    #[arg(long, group = "action")]
    show: bool,
    /// Forget all that was trusted here
    #[arg(long, group = "action")]
    revoke: bool,
    /// Print the project's entries as JSON. Alone, it changes nothing
    #[arg(long)]
    json: bool,
}

impl Trust {
    pub fn execute(self, places: Places) -> CommandResult {
        let cwd = Some(working_directory()?.join(self.directory.unwrap_or_default()));
        supervise(places, Purpose::Query, async move |Local { client, .. }| {
            let mut project = client.call(TrustGet { cwd: cwd.clone(), session_id: None }).await?;
            let only_shows = self.show || self.json && !self.yes;
            let is_settled = project.trusted && blocked(&project).next().is_none();
            if self.revoke {
                project = client.call(TrustRevoke { cwd, session_id: None }).await?;
            } else if !only_shows && !is_settled {
                refuse_broken_config(&project)?;
                if !self.yes && !has_terminal() {
                    let message = "there is no terminal to ask on; check `brood trust --show`, then pass --yes";
                    return Err(ErrorCode::Untrusted.with(message));
                }
                if !self.yes && !agrees(&project).await {
                    return Ok(Exit::Failure);
                }
                project = grant(&client, project).await?;
            }
            if self.json {
                text::print_json(&project)?;
            } else {
                let entries = project.entries.iter().filter(|_| self.show || self.yes);
                entries.map(describe).try_for_each(text::print)?;
                for file in &project.skipped {
                    text::print(text::line(&file.to_string()))?;
                }
                let standing = if project.trusted { "trusted" } else { "not trusted" };
                text::print(text::line(&format!("{} is {standing}.", project.root.display())))?;
            }
            if self.revoke || only_shows {
                Ok(Exit::Success)
            } else {
                require_config(&project).map(|()| Exit::Success)
            }
        })
    }
}

/// Asks about whatever is blocked in a project, if there is someone to ask.
pub async fn before_run(local: &Local, cwd: PathBuf) -> Result<(), Error> {
    let checked = local.interrupted.run_until_cancelled(check(&local.client, cwd)).await;
    checked.unwrap_or_else(|| Err(ErrorCode::Stopping.with("interrupted before the run began")))
}

async fn check(client: &Client, cwd: PathBuf) -> Result<(), Error> {
    let mut project = client.call(TrustGet { cwd: Some(cwd), session_id: None }).await?;
    refuse_broken_config(&project)?;
    let count = blocked(&project).filter(|it| !is_broken(it) && !is_removed(it)).count();
    if count > 0 && has_terminal() && agrees(&project).await {
        project = grant(client, project).await?;
    } else if count > 0 {
        require_config(&project)?;
        text::tell(format!(
            "brood: going on without {count} of this project's entries; see `brood trust`"
        ));
    }
    require_config(&project)
}

/// A run is not started without the models and roles that a project's config asks for. One that
/// was removed asks for none.
pub fn require_config(project: &ProjectTrust) -> Result<(), Error> {
    refuse_broken_config(project)?;
    let Some(config) = blocked_config(project) else { return Ok(()) };
    let (path, why) = (config.path.display(), config.blocked.as_deref().unwrap_or_default());
    Err(ErrorCode::Untrusted.with(format!(
        "{path} is blocked: {why}; run `brood trust`, or pass --trust for this once"
    )))
}

/// Nothing in such a project can be trusted, so a person is not asked.
fn refuse_broken_config(project: &ProjectTrust) -> Result<(), Error> {
    let fault =
        blocked_config(project).filter(|it| is_broken(it)).and_then(|it| it.blocked.as_ref());
    fault.map_or(Ok(()), |why| Err(ErrorCode::InvalidConfig.with(why)))
}

fn blocked_config(project: &ProjectTrust) -> Option<&TrustEntry> {
    blocked(project).find(|it| it.kind == TrustKind::Config && !is_removed(it))
}

/// Trusts exactly what `project` shows.
pub async fn grant(client: &Client, project: ProjectTrust) -> Result<ProjectTrust, Error> {
    client
        .call(TrustGrant {
            cwd: Some(project.root),
            digest: Some(project.digest),
            session_id: None,
        })
        .await
}

async fn agrees(project: &ProjectTrust) -> bool {
    blocked(project).map(describe).for_each(text::tell);
    let root = text::line(&project.root.display().to_string());
    confirm(&format!("Trust {root} with these?"), false).await
}

pub fn blocked(project: &ProjectTrust) -> impl Iterator<Item = &TrustEntry> {
    project.entries.iter().filter(|it| it.blocked.is_some())
}

fn is_removed(entry: &TrustEntry) -> bool {
    entry.kind == TrustKind::Config && entry.path.symlink_metadata().is_err()
}

fn is_broken(entry: &TrustEntry) -> bool {
    entry.summary.is_none()
}

pub fn describe(TrustEntry { kind, name, summary, blocked, .. }: &TrustEntry) -> String {
    let blocked = blocked.as_ref().map(|why| format!(" (blocked: {why})")).unwrap_or_default();
    text::line(&format!(
        "{} {name}: {}{blocked}",
        text::name(kind),
        summary.as_deref().unwrap_or("invalid")
    ))
}
