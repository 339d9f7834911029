//! `doctor`.

mod clusters;
mod files;
mod runners;
mod sandbox;
mod setup;

use std::sync::Arc;

use brood_protocol::api::{Check, CheckStatus, Diagnosis, Doctor, Error, ErrorCode};

use super::{Caller, Serve};
use crate::base::places::Project;

impl Serve for Doctor {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Diagnosis, Error> {
        let services = &caller.services;
        let project = Project::around(&self.cwd)?;
        let mut view = caller.with_library(None, Some(self.cwd), |library| library.view()).await;
        // Without the database nothing is known of trust, but the global files can be checked.
        if view.as_ref().is_err_and(|error| error.code == ErrorCode::StorageFailed) {
            view = caller.with_library(None, None, |library| library.view()).await;
        }
        let config = view.as_ref().map(|view| Arc::clone(&view.config)).unwrap_or_default();

        let mut checks = sandbox::check(services, &config, &project).await;
        checks.extend(setup::config(&services.places, &view));
        checks.extend(view.iter().flat_map(|view| setup::roles(view)));
        checks.extend(view.iter().flat_map(|view| files::check(&services.places, &project, view)));
        checks.extend(view.iter().flat_map(|view| runners::check(&services.places, view)));
        if let Ok(view) = &view {
            checks.extend(Box::pin(clusters::check(services, view)).await);
        }
        checks.extend(setup::state(services).await);
        checks.extend(setup::providers(services.gateway.list(&config, None, &[], true).await));
        Ok(Diagnosis { ok: checks.iter().all(|it| it.status != CheckStatus::Problem), checks })
    }
}

/// Makes the checks of one subject.
#[derive(Clone, Copy)]
struct Area(&'static str);

impl Area {
    fn ok(self, name: &str, detail: impl ToString) -> Check {
        Check {
            area: self.0.into(),
            name: name.into(),
            status: CheckStatus::Ok,
            detail: detail.to_string(),
            fix: None,
        }
    }

    fn warning(self, name: &str, detail: impl ToString, fix: impl ToString) -> Check {
        Check { status: CheckStatus::Warning, fix: Some(fix.to_string()), ..self.ok(name, detail) }
    }

    fn problem(self, name: &str, detail: impl ToString, fix: impl ToString) -> Check {
        Check { status: CheckStatus::Problem, ..self.warning(name, detail, fix) }
    }
}
