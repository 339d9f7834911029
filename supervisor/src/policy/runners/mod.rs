//! Other vendors' agents: which there are, how each is started, and what brood can hold it to.

mod built_in;
mod launch;
mod restrictions;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use brood_protocol::api::{Error, ErrorCode, RunId};
use brood_protocol::hosts::HostPattern;

use self::built_in::{BUILT_IN, BuiltIn};
use self::launch::GATEWAY_VARIABLES;
pub use self::launch::{GatewayAccess, Launch, TOOLS_PATH, point_at};
use crate::base::places::{Places, find_program};
use crate::base::secrets::{self, Unresolved};
use crate::config::{Api, Config, RunnerConfig};
use crate::roles::BUILTIN_TOOLS;

/// What `runner` says for brood's own agent loop.
pub const OWN_LOOP: &str = "brood";

pub const LOGIN_WARNING: &str =
    "its agent uses its own login, which its shell can read, and its usage is its own word";

/// What a run keeps of its runner. The rest is read from the config at each start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunnerSpec {
    pub name: String,
    pub uses_login: bool,
    /// With a login, its vendor's.
    pub hosts: Vec<HostPattern>,
    /// The tools that it never uses without asking.
    pub asks: Vec<String>,
}

/// An agent that is installed, or that a Pod's image is to have.
pub struct Runner {
    name: String,
    config: RunnerConfig,
    built_in: Option<&'static BuiltIn>,
    /// Only a Pod can tell where its own is.
    pub program: Option<PathBuf>,
}

/// Those that are built in or configured.
pub fn names(config: &Config) -> BTreeSet<&str> {
    config.runners.keys().map(String::as_str).chain(BUILT_IN.iter().map(|it| it.name)).collect()
}

/// Holds the files of a run's agent, until that run is pruned.
pub fn directory(places: &Places, run: &RunId) -> PathBuf {
    super::confinement::real(&places.state).join("runners").join(run.as_str())
}

/// The file that a runner's `command` starts with, on this machine.
pub fn program(command: &str, places: &Places) -> Option<PathBuf> {
    match command.contains('/') {
        true => Some(places.expand(command.as_ref())).filter(|it| it.is_file()),
        false => find_program(command),
    }
}

impl Runner {
    pub fn find(name: &str, has_pod: bool, all: &Config, places: &Places) -> Result<Self, Error> {
        let invalid = |problem: String| ErrorCode::InvalidConfig.with(problem);
        let built_in = BUILT_IN.iter().find(|it| it.name == name);
        let mut config = all.runners.get(name).cloned().unwrap_or_default();
        if config.command.is_empty() {
            config.command.extend(built_in.iter().flat_map(|it| it.command).map(|&it| it.into()));
        }
        let Some(command) = config.command.first() else {
            let names = Vec::from_iter(names(all)).join(", ");
            return Err(invalid(format!(
                "there is no runner {name:?} with a `command`; use one of {names}, or add \
                 [runners.{name}] to the global config"
            )));
        };
        if has_pod {
            let runner = Self { name: name.into(), config, built_in, program: None };
            return runner.check_for_pod().map(|()| runner);
        }
        let program = program(command, places).ok_or_else(|| {
            let fix = match built_in {
                Some(BuiltIn { package, .. }) => {
                    format!("install it with `npm install -g {package}`")
                }
                None => format!("install it, or correct `command` in [runners.{name}]"),
            };
            invalid(format!("the runner {name} needs `{command}`, which is not installed; {fix}"))
        })?;
        let runner = Self { name: name.into(), config, built_in, program: Some(program) };
        let logins = runner.logins(places);
        if !logins.is_empty() && logins.iter().all(|(_, users)| !users.is_file()) {
            let file = logins[0].1.display();
            return Err(ErrorCode::Unauthenticated.with(format!(
                "the runner {name} has `login = true`, but {file} does not exist; sign in with that agent first"
            )));
        }
        Ok(runner)
    }

    /// Refuses settings that would take a secret, or a variable of this machine, to a Pod.
    fn check_for_pod(&self) -> Result<(), Error> {
        let (name, RunnerConfig { command, env, login, .. }) = (&self.name, &self.config);
        let refuse = |why: &str| {
            let message = format!("the runner {name} cannot work on a cluster: {why}");
            Err(ErrorCode::InvalidConfig.with(message))
        };
        if *login {
            return refuse(&format!(
                "`login = true` would put your login in its Pod. Take that out of \
                 [runners.{name}], so that it calls its model through brood"
            ));
        }
        let gateways = |name: &str| GATEWAY_VARIABLES.contains(&name).then(String::new);
        for value in command.iter().chain(env.values()) {
            if let Err(Unresolved::Unset(variable)) = secrets::expand(value, gateways) {
                return refuse(&format!(
                    "[runners.{name}] uses your variable {variable}, and a Pod gets none of those"
                ));
            }
            if secrets::mask_output(value, &[]) != *value {
                return refuse(&format!("[runners.{name}] holds a secret, and a Pod gets none"));
            }
        }
        Ok(())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn uses_login(&self) -> bool {
        self.config.login
    }

    pub fn spec(&self) -> RunnerSpec {
        let vendors = self.built_in.iter().flat_map(|it| it.hosts).flat_map(|host| host.parse());
        let hosts = vendors.chain(self.config.network.iter().cloned());
        let hosts = hosts.filter(|_| self.config.login).collect();
        let asks =
            BUILTIN_TOOLS.into_iter().filter(|it| self.asks_before(it)).map(Into::into).collect();
        RunnerSpec { name: self.name.clone(), uses_login: self.config.login, hosts, asks }
    }

    /// How the agent itself names a model that a person or a role has named.
    pub fn own_name_for<'a>(&self, model: &'a str) -> &'a str {
        let has_one_vendor = self.built_in.is_some_and(|it| it.apis.len() == 1);
        model.split_once('/').filter(|_| has_one_vendor).map_or(model, |(_, id)| id)
    }

    /// `api` is the one in which the gateway can serve `model`, if there is one.
    pub fn check_api(&self, model: &str, api: Option<Api>) -> Result<(), Error> {
        let Some(BuiltIn { apis, speaks, .. }) = self.built_in.filter(|_| !self.config.login)
        else {
            return Ok(());
        };
        if api.is_some_and(|api| apis.contains(&api)) {
            return Ok(());
        }
        let name = &self.name;
        Err(ErrorCode::InvalidConfig.with(format!(
            "the runner {name} speaks {speaks}, which the provider of {model} does not; give the \
             run another model, or set `login = true` in [runners.{name}]"
        )))
    }

    /// Each file of its login: as a path from a home, and where the user has it.
    fn logins(&self, places: &Places) -> Vec<(PathBuf, PathBuf)> {
        let known = self.built_in.iter().flat_map(|it| it.login_files).copied();
        let given = self.config.login_files.iter().map(|it| it.trim_start_matches("~/"));
        let names =
            known.chain(given).filter(|it| self.config.login && Path::new(it).is_relative());
        names.filter_map(|name| Some((name.into(), places.in_home(name)?))).collect()
    }
}
