//! `brood doctor`.

use brood_protocol::api::{self, Check};

use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, text, working_directory};
use crate::base::places::Places;
use crate::root::Purpose;

/// Check the kernel, config, providers, roles and state, and say how to fix what is wrong
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood doctor")]
pub struct Doctor {
    /// Print `{"ok": BOOL, "checks": [{area, name, status, detail, fix}, …]}`
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn execute(self, places: Places) -> CommandResult {
        let cwd = working_directory()?;
        supervise(places, Purpose::Diagnose, async move |Local { client, .. }| {
            let diagnosis = client.call(api::Doctor { cwd }).await?;
            if self.json {
                text::print_json(&diagnosis)?;
            } else {
                text::print(text::table(&Vec::from_iter(diagnosis.checks.iter().flat_map(rows))))?;
            }
            Ok(if diagnosis.ok { Exit::Success } else { Exit::Failure })
        })
    }
}

fn rows(check: &Check) -> impl Iterator<Item = [String; 3]> {
    let subject = format!("{}: {}", check.area, text::line(&check.name));
    let fix = check
        .fix
        .iter()
        .map(|fix| [String::new(), String::new(), format!("fix: {}", text::line(fix))]);
    std::iter::once([text::name(check.status), subject, text::line(&check.detail)]).chain(fix)
}
