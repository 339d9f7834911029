//! `brood init`.

use brood_protocol::api::{
    ConfigUpdate, Error, ErrorCode, ModelList, Setup, SetupAddTo, SetupGet, UsersAgent,
};
use brood_protocol::client::Client;
use serde_json::Map;

use super::embedded::{Local, supervise};
use super::question::{ask, confirm, has_terminal};
use super::{CommandResult, Exit, text};
use crate::base::places::Places;
use crate::root::Purpose;

const NO_KEY: &str = "no provider has a key. Set one such as ANTHROPIC_API_KEY, OPENAI_API_KEY or \
    GEMINI_API_KEY, and run this again. For a cloud, pass --model, as in \
    bedrock/ID. brood cannot use another agent's login";

/// Find your keys and agents, pick a model, and add brood to each agent
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood init")]
pub struct Init {
    /// Ask nothing: take the suggested model, and add brood to every agent that is found
    #[arg(long, short)]
    yes: bool,
    /// The model to set, as PROVIDER/ID
    #[arg(long)]
    model: Option<String>,
}

impl Init {
    pub fn execute(self, places: Places) -> CommandResult {
        if !self.yes && !has_terminal() {
            return Err(ErrorCode::InvalidParams.with("there is no terminal to ask on; pass --yes"));
        }
        supervise(places, Purpose::Query, async move |Local { client, interrupted, .. }| {
            interrupted
                .run_until_cancelled(self.set_up(&client))
                .await
                .unwrap_or(Ok(Exit::Interrupted))
        })
    }

    /// A step that fails leaves the others to be done.
    async fn set_up(&self, client: &Client) -> CommandResult {
        let setup = client.call(SetupGet {}).await?;
        let mut is_whole = report(self.set_model(client, &setup).await);
        if setup.agents.is_empty() {
            text::print("No agent was found to add brood to.")?;
        }
        for agent in &setup.agents {
            is_whole &= report(self.add_to(client, agent).await);
        }
        if is_whole {
            text::print(
                "Try `brood run 'Describe this project'`. `brood doctor` lists what brood uses.",
            )?;
        }
        Ok(if is_whole { Exit::Success } else { Exit::Failure })
    }

    async fn set_model(&self, client: &Client, setup: &Setup) -> Result<(), Error> {
        if !setup.providers.is_empty() {
            text::print(text::line(&format!("Providers: {}.", setup.providers.join(", "))))?;
        }
        let model = match (&self.model, &setup.model) {
            (Some(given), _) => check(client, given).await?,
            (None, Some(model)) => {
                return text::print(text::line(&format!("The model is {model}.")));
            }
            (None, None) => self.pick(client, setup).await?,
        };
        let settings = Map::from_iter([("model".into(), model.clone().into())]);
        let file = client.call(ConfigUpdate { settings, ..ConfigUpdate::default() }).await?;
        text::print(text::line(&format!("Set the model to {model} in {}.", file.path.display())))
    }

    async fn pick(&self, client: &Client, setup: &Setup) -> Result<String, Error> {
        let none = || ErrorCode::UnknownModel.with("no model was set; pass --model PROVIDER/ID");
        if setup.providers.is_empty() {
            return Err(ErrorCode::Unauthenticated.with(NO_KEY));
        }
        for problem in &setup.problems {
            text::tell(text::line(&format!("brood: {}: {}", problem.provider_id, problem.error)));
        }
        if self.yes {
            return setup.suggestions.first().cloned().ok_or_else(none);
        }
        for (number, model) in (1..).zip(&setup.suggestions) {
            text::tell(text::line(&format!("  {number}. {model}")));
        }
        let question = match setup.suggestions.is_empty() {
            true => "Which model, as PROVIDER/ID?",
            false => "Which model? Give a number, or any PROVIDER/ID. [1]",
        };
        loop {
            let answer = ask(question).await.ok_or_else(none)?;
            if answer.is_empty() {
                return setup.suggestions.first().cloned().ok_or_else(none);
            }
            let mut numbered = (1..).zip(&setup.suggestions);
            let picked = match numbered.find(|(number, _)| answer.parse() == Ok(*number)) {
                Some((_, model)) => Ok(model.clone()),
                None => check(client, &answer).await,
            };
            match picked {
                Ok(model) => return Ok(model),
                Err(error) => text::tell(text::line(&error.message)),
            }
        }
    }

    async fn add_to(&self, client: &Client, agent: &UsersAgent) -> Result<(), Error> {
        let (title, path) = (&agent.title, text::line(&agent.path.display().to_string()));
        let what = match (&agent.other_copy, &agent.missing_variables[..]) {
            _ if !agent.has_brood => "brood".into(),
            (Some(other), _) => {
                text::line(&format!("this brood, in place of {},", other.display()))
            }
            (None, []) => return text::print(format!("{title} has brood already.")),
            (None, names) => text::line(&format!("the variable names {}", names.join(", "))),
        };
        if self.yes || confirm(&format!("Add {what} to {title}, in {path}?"), true).await {
            client.call(SetupAddTo { agent: agent.name.clone() }).await?;
            text::print(format!("Added {what} to {title}, in {path}. Restart it to use brood."))?;
        }
        Ok(())
    }
}

/// Refuses a model that its provider does not list. A provider that lists none is believed.
async fn check(client: &Client, model: &str) -> Result<String, Error> {
    let unknown = |why: String| ErrorCode::UnknownModel.with(why);
    let parts = model.split_once('/').filter(|(_, id)| !id.is_empty());
    let (provider, _) =
        parts.ok_or_else(|| unknown(format!("{model:?} is not of the form PROVIDER/ID")))?;
    let catalog =
        client.call(ModelList { providers: vec![provider.into()], ..ModelList::default() }).await?;
    match catalog.problems.into_iter().next().map(|it| it.error) {
        Some(error) if error.code != ErrorCode::ProviderError => Err(error),
        None if !catalog.models.is_empty() && catalog.models.iter().all(|it| it.model != model) => {
            Err(unknown(format!("there is no {model}; `brood models {provider}` lists its models")))
        }
        Some(_) | None => Ok(model.into()),
    }
}

/// Says whether the step succeeded.
fn report(step: Result<(), Error>) -> bool {
    step.inspect_err(|error| text::tell(format!("brood: {}", text::lines(&error.message)))).is_ok()
}
