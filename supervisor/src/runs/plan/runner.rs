//! What is planned differently for a run that another vendor's agent drives.

use brood_protocol::api::{Error, ErrorCode, ModelChoice, ModelSource, NoticeCode, RunSpawn};

use crate::config::Config;
use crate::models::{ANY_MODEL, Model, ModelPreferences};
use crate::policy::RunSpec;
use crate::policy::runners::{LOGIN_WARNING, OWN_LOOP, Runner};
use crate::roles::Role;
use crate::runs::Services;

pub fn select(
    order: &RunSpawn,
    role: &Role,
    has_pod: bool,
    config: &Config,
    services: &Services,
) -> Result<Option<Runner>, Error> {
    let name = order.runner.as_deref().or(role.runner.as_deref()).filter(|it| *it != OWN_LOOP);
    name.map(|name| Runner::find(name, has_pod, config, &services.places)).transpose()
}

/// With its own login an agent picks its model, unless one was named for this very run.
pub async fn bind(
    runner: &Runner,
    preferences: &ModelPreferences<'_>,
    config: &Config,
    services: &Services,
) -> Result<Model, Error> {
    if !runner.uses_login() {
        let model = services.gateway.bind(config, preferences).await?;
        return runner.check_api(&model.choice.model, model.relay_api()).map(|()| model);
    }
    let (id, model_source) = match preferences.model(config) {
        Ok((_, ModelSource::Inherited | ModelSource::SubagentModel)) | Err(_) => {
            (ANY_MODEL, ModelSource::Inherited)
        }
        Ok((name, source)) => (runner.own_name_for(name), source),
    };
    let model = format!("{}/{id}", runner.name());
    services
        .gateway
        .stand_in(ModelChoice { model, model_source, thinking: preferences.thinking() })
        .await
}

/// A workflow needs a model only for its agents to inherit, and one with a login needs none.
pub async fn for_workflow(
    unbound: Error,
    preferences: &ModelPreferences<'_>,
    config: &Config,
    services: &Services,
) -> Result<Model, Error> {
    if preferences.model(config).is_ok() || !config.runners.values().any(|it| it.login) {
        return Err(unbound);
    }
    let (model, model_source) = (format!("{OWN_LOOP}/{ANY_MODEL}"), ModelSource::Inherited);
    services.gateway.stand_in(ModelChoice { model, model_source, thinking: None }).await
}

/// Whether a stored run's model is none of a provider's.
pub fn has_stand_in(spec: &RunSpec, choice: &ModelChoice) -> bool {
    spec.runner.as_ref().is_some_and(|it| it.uses_login)
        || spec.workflow.is_some() && choice.model.split_once('/') == Some((OWN_LOOP, ANY_MODEL))
}

/// Gives `spec` to the runner, if that can be held to it. The result is what a person should know.
pub fn assign(
    runner: &Runner,
    spec: &mut RunSpec,
    config: &Config,
) -> Result<Vec<(NoticeCode, String)>, Error> {
    let mut notices = runner.check_restrictions(spec, config)?;
    notices.extend(runner.uses_login().then(|| (NoticeCode::RunnerLogin, LOGIN_WARNING.into())));
    spec.runner = Some(runner.spec());
    Ok(notices)
}

/// The same for a resume, if the run has a runner.
pub fn assign_again(
    spec: &mut RunSpec,
    model: &Model,
    is_branch: bool,
    config: &Config,
    services: &Services,
) -> Result<Vec<(NoticeCode, String)>, Error> {
    let Some(earlier) = &spec.runner else { return Ok(Vec::new()) };
    let name = &earlier.name;
    if is_branch {
        let problem = format!(
            "the runner {name} keeps its own history, so it can go on only from its last entry"
        );
        return Err(ErrorCode::InvalidParams.with(problem));
    }
    let runner = Runner::find(name, spec.cluster.is_some(), config, &services.places)?;
    if runner.uses_login() != earlier.uses_login {
        return Err(ErrorCode::InvalidConfig.with(format!(
            "this run began with `login = {}` in [runners.{name}]; set that again, or start a new run",
            earlier.uses_login
        )));
    }
    runner.check_api(&model.choice.model, model.relay_api())?;
    assign(&runner, spec, config)
}
