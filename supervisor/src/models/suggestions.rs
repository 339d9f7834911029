//! The providers and models to offer someone who has chosen none.

use std::collections::BTreeMap;

use brood_protocol::api::ListedModel;

use super::endpoint;
use super::known::Family;
use crate::base::places::find_program;
use crate::base::secrets;
use crate::config::Config;

/// Families for general work, in the order in which they are offered.
const GENERAL: [Family; 3] = [
    Family { name: "sonnet", vendor: "anthropic", words: &["claude", "sonnet"] },
    Family { name: "gpt", vendor: "openai", words: &["gpt"] },
    Family { name: "pro", vendor: "gemini", words: &["gemini", "pro"] },
];

/// From a longer list, a model that is not of those families would be a blind pick.
const SHORT_LIST: usize = 20;

/// A cloud needs no key. These variables say that the user calls models there.
const CLOUD_SIGNS: [(&str, &[&str]); 4] = [
    ("azure", &["AZURE_OPENAI_ENDPOINT"]),
    ("bedrock", &["CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL"]),
    ("foundry", &["ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_FOUNDRY_BASE_URL"]),
    (
        "vertex",
        &["CLAUDE_CODE_USE_VERTEX", "ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_GENAI_USE_VERTEXAI"],
    ),
];

/// Those that are configured or have a key, the clouds in use, and Ollama if it is installed.
pub fn providers_at_hand(config: &Config) -> Vec<String> {
    let mut names = endpoint::named(config, None);
    for name in endpoint::with_keys(secrets::variable) {
        names.insert(name);
    }
    let is_on = |name: &&str| secrets::variable(name).is_some_and(|it| it != "0" && it != "false");
    let clouds = CLOUD_SIGNS.iter().filter(|(_, signs)| signs.iter().any(is_on));
    names.extend(clouds.map(|(name, _)| name));
    if secrets::variable("OLLAMA_HOST").is_some() || find_program("ollama").is_some() {
        names.insert("ollama");
    }
    names.into_iter().map(Into::into).collect()
}

/// One model of each provider.
pub fn suggest(models: &[ListedModel]) -> Vec<String> {
    let mut by_provider = BTreeMap::<_, Vec<_>>::new();
    for model in models.iter().filter(|it| !it.model_id.contains("embed")) {
        by_provider.entry(&model.provider_id).or_default().push(model);
    }
    let mut picks: Vec<_> = by_provider.values().filter_map(|models| pick(models)).collect();
    picks.sort_by_key(|(rank, _)| *rank);
    picks.into_iter().map(|(_, model)| model.model.clone()).collect()
}

/// With the rank of its family.
fn pick<'a>(models: &[&'a ListedModel]) -> Option<(usize, &'a ListedModel)> {
    let of_family = GENERAL.iter().enumerate().find_map(|(rank, family)| {
        let newest = family.newest(models.iter().map(|it| it.model_id.as_str()))?;
        Some((rank, *models.iter().find(|it| it.model_id == newest)?))
    });
    of_family
        .or_else(|| Some((GENERAL.len(), *models.first().filter(|_| models.len() <= SHORT_LIST)?)))
}
