//! The other vendors' agents that can drive a run.

use brood_protocol::api::Check;

use super::Area;
use crate::base::places::Places;
use crate::library::LibraryView;
use crate::policy::runners::{self, OWN_LOOP, Runner};

const RUNNERS: Area = Area("runners");

/// One that is missing is a problem only if the config or a role names it.
pub fn check(places: &Places, view: &LibraryView) -> Vec<Check> {
    let roles = view.roles.entries().iter().filter_map(|it| it.usable());
    let selected: Vec<_> =
        roles.filter_map(|role| role.runner.as_deref()).filter(|it| *it != OWN_LOOP).collect();
    let mut names = runners::names(&view.config);
    names.extend(&selected);
    let check = |name| match Runner::find(name, &view.config, places) {
        Ok(runner) if runner.uses_login() => {
            Some(RUNNERS.ok(name, format!("{}, with its own login", runner.program.display())))
        }
        Ok(runner) => Some(RUNNERS.ok(name, runner.program.display())),
        Err(error) => (selected.contains(&name) || view.config.runners.contains_key(name))
            .then(|| RUNNERS.problem(name, "it cannot be used", error)),
    };
    names.into_iter().filter_map(check).collect()
}
