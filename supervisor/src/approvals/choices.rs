//! The rows of a model picker: the default, pinned and recent models, and then the catalog.

use std::path::PathBuf;
use std::time::Duration;

use brood_protocol::api::{
    ListedModel, ModelOption, PickerSection, ProviderProblem, Thinking, ThinkingChoice,
};

use crate::library::LibraryView;
use crate::models::{Gateway, Model};
use crate::store::{self, Store};

/// A provider that is down must not keep a request from being shown.
const CATALOG_PATIENCE: Duration = Duration::from_secs(3);

/// What any server that takes a level takes. Nothing is sent for `off`, so it might still think.
const COMMON_LEVELS: [Thinking; 3] = [Thinking::Low, Thinking::Medium, Thinking::High];

/// The models of each provider that the config or `model` names, and why any are missing.
pub async fn catalog(
    gateway: &Gateway,
    view: &LibraryView,
    model: Option<&str>,
) -> (Vec<ListedModel>, Vec<ProviderProblem>) {
    let listed = gateway.list_within(&view.config, model, CATALOG_PATIENCE).await;
    (listed.models, listed.problems)
}

pub fn default_row(model: &Model) -> ModelOption {
    row(PickerSection::Default, &model.choice.model, model.facts.thinking.as_deref())
}

pub async fn list(
    store: &Store,
    project: PathBuf,
    default: Option<&Model>,
    catalog: &[ListedModel],
) -> Vec<ModelOption> {
    let favorites = store.read(move |db| store::favorites::of(db, &project)).await;
    let favorites = favorites.inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default();

    let default = default.map(default_row);
    let favorites = favorites.iter().map(|(section, model)| {
        let listed = catalog.iter().find(|listed| listed.model == *model);
        row(*section, model, listed.and_then(|it| it.thinking.as_deref()))
    });
    let catalog =
        catalog.iter().map(|it| row(PickerSection::Catalog, &it.model, it.thinking.as_deref()));
    default.into_iter().chain(favorites).chain(catalog).collect()
}

fn row(section: PickerSection, model: &str, levels: Option<&[Thinking]>) -> ModelOption {
    let (provider, id) = model.split_once('/').unwrap_or_default();
    let levels = levels.unwrap_or(&COMMON_LEVELS).iter().copied().map(ThinkingChoice::Level);
    ModelOption {
        section,
        model: model.into(),
        provider_id: provider.into(),
        model_id: id.into(),
        thinking_levels: [ThinkingChoice::Inherit].into_iter().chain(levels).collect(),
    }
}
