//! The other vendors' agents that can drive a run.

use brood_protocol::api::Check;

use super::Area;
use crate::base::places::Places;
use crate::library::LibraryView;
use crate::policy::runners::{self, OWN_LOOP, Runner};

const RUNNERS: Area = Area("runners");

/// One that is missing is a problem only if the config or a role names it. A role with a
/// cluster needs it only in that image.
pub fn check(places: &Places, view: &LibraryView) -> Vec<Check> {
    let (config, roles) = (&view.config, view.roles.entries().iter().filter_map(|it| it.usable()));
    let selected: Vec<_> = roles
        .filter_map(|role| Some((role.runner.as_deref()?, role.cluster.is_some())))
        .filter(|(name, _)| *name != OWN_LOOP)
        .collect();
    let mut names = runners::names(config);
    names.extend(selected.iter().map(|(name, _)| *name));
    let check = |name| {
        let (here, in_pod) = (selected.contains(&(name, false)), selected.contains(&(name, true)));
        let found = match in_pod.then(|| Runner::find(name, true, config, places)) {
            Some(found) if found.is_err() || !here => found,
            _ => Runner::find(name, false, config, places),
        };
        match found {
            Ok(runner) => {
                let login = if runner.uses_login() { ", with its own login" } else { "" };
                let program = runner.program.map(|it| format!("{}{login}", it.display()));
                Some(RUNNERS.ok(name, program.unwrap_or("a cluster's image must have it".into())))
            }
            Err(error) => (here || in_pod || config.runners.contains_key(name))
                .then(|| RUNNERS.problem(name, "it cannot be used", error)),
        }
    };
    names.into_iter().filter_map(check).collect()
}
