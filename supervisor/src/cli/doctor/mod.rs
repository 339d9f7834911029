//! `brood doctor`.

mod probe;
mod sandbox;
mod setup;

use serde::Serialize;
use serde_json::json;

use super::{Exit, Outcome, text};
use crate::config::Flags;
use crate::library::Library;
use crate::places::{Places, Project, unusable};
use crate::store::Store;

/// Check the kernel, config, providers, roles and state, and say how to fix what is wrong
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood doctor")]
pub struct Doctor {
    /// Print `{"ok": BOOL, "checks": [{area, name, status, detail, fix}, …]}`
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Check {
    area: &'static str,
    name: String,
    status: Status,
    detail: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Runs work, but something is weaker or other than the user may think.
    Warning,
    /// Some run would be refused or fail.
    Problem,
}

/// Makes the checks of one subject.
#[derive(Clone, Copy)]
struct Area(&'static str);

impl Area {
    fn ok(self, name: &str, detail: impl ToString) -> Check {
        Check {
            area: self.0,
            name: name.into(),
            status: Status::Ok,
            detail: detail.to_string(),
            fix: None,
        }
    }

    fn warning(self, name: &str, detail: impl ToString, fix: impl ToString) -> Check {
        Check { status: Status::Warning, fix: Some(fix.to_string()), ..self.ok(name, detail) }
    }

    fn problem(self, name: &str, detail: impl ToString, fix: impl ToString) -> Check {
        Check { status: Status::Problem, ..self.warning(name, detail, fix) }
    }
}

impl Doctor {
    pub fn execute(self, places: Places) -> Outcome {
        let project = Project::around(&std::env::current_dir().map_err(unusable(".".as_ref()))?)?;
        let view = Library::new(places.clone(), Flags::default(), Store::new(places.clone(), None))
            .view(&project, &Default::default());
        let config = view.as_ref().map(|view| view.config.clone()).unwrap_or_default();

        let mut checks = sandbox::check(&places, &config, &project);
        checks.extend(setup::config(&places, &view));
        checks.extend(view.iter().flat_map(|view| setup::roles(view)));
        checks.extend(setup::state_and_providers(&places, &config)?);

        let ok = checks.iter().all(|check| check.status != Status::Problem);
        if self.json {
            text::print_json(&json!({ "ok": ok, "checks": checks }))?;
        } else {
            text::print(text::table(&checks.iter().flat_map(rows).collect::<Vec<_>>()))?;
        }
        Ok(if ok { Exit::Success } else { Exit::Failure })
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
