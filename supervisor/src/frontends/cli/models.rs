//! `brood models`.

use brood_protocol::api::{ListedModel, ModelCatalog, ModelList, ModelPin, ModelRename};

use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, text, working_directory};
use crate::base::places::Places;
use crate::root::Purpose;

/// List the configured models, and each provider's own
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, after_help = "Example:\n  brood models ollama")]
pub struct Models {
    /// Only these [default: each provider that the config names]
    providers: Vec<String>,
    /// Print `{"models": […], "problems": […], "unnamedProviders": […]}`
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Rename a provider, or a model given as PROVIDER/ID, wherever brood's own files name it
    #[command(after_help = "Example:\n  brood models rename local/small local/small-2")]
    Rename { from: String, to: String },
    /// Put a model at the top of this project's pickers
    #[command(after_help = "Example:\n  brood models pin local/small")]
    Pin { model: String },
    /// Take it out again
    #[command(after_help = "Example:\n  brood models unpin local/small")]
    Unpin { model: String },
}

impl Models {
    pub fn execute(self, places: Places) -> CommandResult {
        let cwd = Some(working_directory()?);
        supervise(places, Purpose::Query, async move |Local { client, .. }| {
            if let Some(action @ (Action::Pin { model } | Action::Unpin { model })) = &self.action {
                let (model, pinned) = (model.clone(), matches!(action, Action::Pin { .. }));
                return client
                    .call(ModelPin { cwd, model, pinned, session_id: None })
                    .await
                    .map(|_| Exit::Success);
            }
            if let Some(Action::Rename { from, to }) = self.action {
                let renamed = client.call(ModelRename { cwd, from, to, session_id: None }).await?;
                let changed =
                    renamed.changed.iter().map(|path| format!("changed {}", path.display()));
                let left = renamed
                    .left
                    .iter()
                    .map(|path| format!("left {}: change it by hand", path.display()));
                changed.chain(left).try_for_each(|line| text::print(text::line(&line)))?;
                return Ok(Exit::Success);
            }
            let catalog = client
                .call(ModelList { cwd, providers: self.providers, ..ModelList::default() })
                .await?;
            if self.json {
                text::print_json(&catalog)?;
            } else {
                show(&catalog)?;
            }
            Ok(if catalog.models.is_empty() && !catalog.problems.is_empty() {
                Exit::Failure
            } else {
                Exit::Success
            })
        })
    }
}

fn show(catalog: &ModelCatalog) -> Result<(), brood_protocol::api::Error> {
    if !catalog.models.is_empty() {
        let heading = ["MODEL", "CONTEXT", "INPUT", "$ PER MILLION IN/OUT"].map(String::from);
        text::print(text::table(&Vec::from_iter(
            [heading].into_iter().chain(catalog.models.iter().map(row)),
        )))?;
    } else if catalog.problems.is_empty() {
        text::tell(
            "The config names no models. To ask a provider for its own, try `brood models ollama`.",
        );
    }
    for problem in &catalog.problems {
        text::tell(text::line(&format!("brood: {}: {}", problem.provider_id, problem.error)));
    }
    for provider in &catalog.unnamed_providers {
        text::tell(format!(
            "{provider} has a key too; `brood models {provider}` lists its models."
        ));
    }
    Ok(())
}

fn row(model: &ListedModel) -> [String; 4] {
    [
        text::brief(&model.model, 80),
        model.context_window.map(|tokens| tokens.to_string()).unwrap_or_default(),
        model.input.iter().flatten().map(text::name).collect::<Vec<_>>().join(", "),
        model
            .price
            .as_ref()
            .map(|price| format!("{:.2}/{:.2}", price.input, price.output))
            .unwrap_or_default(),
    ]
}
