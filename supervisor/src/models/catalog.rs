//! A provider's own list of its models, a page at a time.
//!
//! OpenAI's list holds only ids, so each server that imitates it has its own names for the rest.

use std::collections::BTreeMap;
use std::num::NonZero;

use brood_protocol::api::InputKind;
use reqwest::Url;
use serde_json::Value;

use super::dialects::extend_path;
use super::failure::Failure;
use crate::config::{Api, ModelFacts, Price};

/// Facts by model id.
pub type Catalog = BTreeMap<String, ModelFacts>;

const CONTEXT_WINDOW: &[&str] = &[
    "/loaded_context_length",
    "/context_length",
    "/context_window",
    "/max_context_length",
    "/max_model_len",
    "/max_input_tokens",
    "/inputTokenLimit",
    "/meta/n_ctx",
    "/capabilities/limits/max_prompt_tokens",
];
const MAX_OUTPUT_TOKENS: &[&str] = &[
    "/top_provider/max_completion_tokens",
    "/max_completion_tokens",
    "/max_output_tokens",
    "/max_tokens",
    "/outputTokenLimit",
];

pub fn page_url(mut url: Url, api: Api, cursor: Option<&str>) -> Url {
    extend_path(&mut url, ["models"]);
    let (size, after) = match api {
        Api::Anthropic => (Some("limit"), "after_id"),
        Api::Gemini => (Some("pageSize"), "pageToken"),
        Api::OpenaiChat | Api::OpenaiResponses | Api::Scripted => (None, "after"),
    };
    for (key, value) in size.zip(Some("1000")).into_iter().chain(Some(after).zip(cursor)) {
        url.query_pairs_mut().append_pair(key, value);
    }
    url
}

/// Ollama chooses a window when it loads a model, and tells it only in its list of loaded ones.
pub fn loaded_models_url(provider: &str, base_url: &Url) -> Option<Url> {
    let is_ollama = provider == "ollama" || base_url.port() == Some(11434);
    let root = base_url.path().trim_end_matches('/').trim_end_matches("/v1");
    base_url.join(&format!("{root}/api/ps")).ok().filter(|_| is_ollama)
}

/// The window of `id`. A server with one model, such as llama.cpp, serves it under any id.
pub fn window(catalog: &Catalog, id: &str) -> Option<u32> {
    let only = || catalog.values().next().filter(|_| catalog.len() == 1);
    let facts = catalog.get(id).or_else(|| catalog.get(&format!("{id}:latest"))).or_else(only);
    facts?.context_window.map(Into::into)
}

/// Adds a page's models to `catalog`, and gives the cursor of the next page.
pub fn read_page(page: &str, catalog: &mut Catalog) -> Result<Option<String>, Failure> {
    let page: Value = serde_json::from_str(page)?;
    let models = [&page["data"], &page["models"], &page].into_iter().find_map(Value::as_array);
    let models = models.ok_or_else(|| Failure::fatal("its reply is not a list of models"))?;
    for model in models {
        let name = || model["name"].as_str().map(|it| it.strip_prefix("models/").unwrap_or(it));
        let id = model["id"].as_str().or_else(name).unwrap_or_default();
        let converses = has(&model["supportedGenerationMethods"], "generateContent") != Some(false);
        if converses && !id.is_empty() && !id.contains(char::is_control) {
            catalog.insert(id.to_owned(), facts(model));
        }
    }
    let last = page["last_id"].as_str().or_else(|| models.last()?["id"].as_str());
    let cursor = page["nextPageToken"].as_str().or(last.filter(|_| page["has_more"] == true));
    Ok(cursor.filter(|cursor| !cursor.is_empty()).map(str::to_owned))
}

/// Whether `list` holds `word`, if it is a list.
fn has(list: &Value, word: &str) -> Option<bool> {
    Some(list.as_array()?.iter().any(|item| item == word))
}

fn facts(model: &Value) -> ModelFacts {
    let tokens = |places: &[&str]| {
        let count = |place: &&str| model.pointer(place)?.as_u64()?.try_into().ok();
        places.iter().filter_map(count).find_map(NonZero::new)
    };
    let capabilities = &model["capabilities"];
    let sees = has(&model["architecture"]["input_modalities"], "image")
        .or(capabilities["image_input"]["supported"].as_bool())
        .or(capabilities["vision"].as_bool());
    let thinks = has(&model["supported_parameters"], "reasoning")
        .or(capabilities["thinking"]["supported"].as_bool())
        .or(model["thinking"].as_bool());
    ModelFacts {
        context_window: tokens(CONTEXT_WINDOW),
        max_output_tokens: tokens(MAX_OUTPUT_TOKENS),
        input: sees.map(|sees| {
            [InputKind::Text].into_iter().chain(sees.then_some(InputKind::Image)).collect()
        }),
        thinking: (thinks == Some(false)).then(Vec::new),
        price: price(&model["pricing"]),
        ..ModelFacts::default()
    }
}

/// OpenRouter's prices: dollars a token, as text, and negative where they vary.
fn price(pricing: &Value) -> Option<Price> {
    let rate = |key| {
        let rate: &Value = &pricing[key];
        let dollars = rate.as_f64().or_else(|| rate.as_str()?.parse().ok())?;
        Some((dollars * 1e15).round() / 1e9)
    };
    let price = Price {
        input: rate("prompt")?,
        output: rate("completion")?,
        cache_read: rate("input_cache_read"),
        cache_write: rate("input_cache_write"),
        tiers: Vec::new(),
    };
    price.is_valid().then_some(price)
}
