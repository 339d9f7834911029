//! Where a model's turns are posted, in which API, and what is changed in their bodies.
//!
//! A cloud serves several APIs, so there the model's name picks one.

use std::collections::BTreeMap;

use reqwest::Url;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::cloud::Platform;
use super::dialects::{Anthropic, Chat, Gemini, Responses, WireFormat, extend_path};
use super::endpoint::Endpoint;
use crate::config::{Api, Cloud};

pub const BETA_HEADER: &str = "anthropic-beta";

/// These carry the conversation, so no setting may replace them.
const RESERVED_FIELDS: &[&str] =
    &["contents", "input", "instructions", "messages", "model", "stream", "system", "tools"];

pub struct Route {
    pub api: Api,
    pub dialect: &'static dyn WireFormat,
    pub url: Url,
    /// Whether Anthropic's version goes in the body, and the model in the URL.
    pub is_wrapped: bool,
    /// Laid over each body, in order. A null removes its field.
    patches: Vec<Map<String, Value>>,
}

impl Route {
    /// For the model `id`, which its maker calls `name`. A scripted provider has no route.
    pub fn of(endpoint: &Endpoint, id: &str, name: &str) -> Option<Self> {
        let mut url = endpoint.base_url.clone()?;
        // Some tools once needed the `/` of an ARN escaped, and people's settings still have that.
        let id = &if id.starts_with("arn:") { id.replace("%2F", "/") } else { id.into() };
        let api = match &endpoint.platform {
            Some(platform) => endpoint.config.api.unwrap_or(api_at(platform.cloud, id, name)),
            None => endpoint.api,
        };
        let dialect: &dyn WireFormat = match api {
            Api::OpenaiChat => &Chat,
            Api::OpenaiResponses => &Responses,
            Api::Anthropic => &Anthropic,
            Api::Gemini => &Gemini,
            Api::Scripted => return None,
        };
        let wrapping = endpoint.platform.as_ref().and_then(|it| enter(it, api, id, &mut url));
        if wrapping.is_none() {
            dialect.route(&mut url, id);
        }
        let mut route = Self { api, dialect, url, is_wrapped: wrapping.is_some(), patches: vec![] };
        route.patches.extend(wrapping.and_then(|it| it.as_object().cloned()));
        if route.has_betas_in_body(endpoint)
            && let Some(betas) = endpoint.header(BETA_HEADER)
        {
            let betas = Value::from_iter(betas.split(',').map(str::trim));
            route.patches.push(Map::from_iter([("anthropic_beta".into(), betas)]));
        }
        Some(route)
    }

    pub fn has_betas_in_body(&self, endpoint: &Endpoint) -> bool {
        self.is_wrapped && endpoint.platform.as_ref().is_some_and(|it| it.cloud == Cloud::Bedrock)
    }

    /// Adds the user's `fields` to each body. The error is a field that they may not set.
    pub fn add_fields(&mut self, fields: &Map<String, Value>) -> Result<(), &'static str> {
        if let Some(reserved) = RESERVED_FIELDS.iter().find(|it| fields.contains_key(**it)) {
            return Err(reserved);
        }
        self.patches.extend(Some(fields.clone()).filter(|it| !it.is_empty()));
        Ok(())
    }

    /// Only the fields that change are parsed, since the others hold the whole conversation.
    pub fn patch(&self, body: Vec<u8>) -> serde_json::Result<Vec<u8>> {
        if self.patches.is_empty() {
            return Ok(body);
        }
        let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_slice(&body)?;
        for (name, patch) in self.patches.iter().flatten() {
            let old = fields.remove(name).map(|it| serde_json::from_str(it.get())).transpose()?;
            if !patch.is_null() {
                fields.insert(name.clone(), to_raw_value(&merged(old.unwrap_or_default(), patch))?);
            }
        }
        serde_json::to_vec(&fields)
    }
}

/// A JSON merge patch, as in RFC 7386.
fn merged(old: Value, patch: &Value) -> Value {
    let Value::Object(patch) = patch else { return patch.clone() };
    let mut fields = if let Value::Object(fields) = old { fields } else { Map::new() };
    for (name, patch) in patch {
        let old = fields.shift_remove(name).unwrap_or_default();
        if !patch.is_null() {
            fields.insert(name.clone(), merged(old, patch));
        }
    }
    fields.into()
}

fn api_at(cloud: Cloud, id: &str, name: &str) -> Api {
    let is_openais = ["gpt-", "o1", "o3", "o4", "codex"].iter().any(|it| name.starts_with(it));
    let last = id.rsplit('/').next().unwrap_or(id);
    let is_opaque_arn = id.starts_with("arn:") && !last.contains('.');
    let has_base_model = !name.ends_with(last);
    match cloud {
        _ if name.starts_with("claude") => Api::Anthropic,
        // Such an ARN hides its model, which is most often Claude.
        Cloud::Bedrock if is_opaque_arn && !has_base_model => Api::Anthropic,
        Cloud::Vertex if !id.contains('/') => Api::Gemini,
        Cloud::Vertex => Api::OpenaiChat,
        _ if is_openais && !name.starts_with("gpt-oss") => Api::OpenaiResponses,
        _ => Api::OpenaiChat,
    }
}

/// Leads `url` from a cloud's root to where it serves `api`. If the cloud wraps that API, the URL
/// is then whole, and this gives the patch for its bodies.
fn enter(platform: &Platform, api: Api, id: &str, url: &mut Url) -> Option<Value> {
    let Platform { cloud, region, project } = platform;
    let place = |version| [version, "projects", project, "locations", region];
    match (cloud, api) {
        (Cloud::Bedrock, Api::Anthropic) => {
            extend_path(url, ["model", id, "invoke-with-response-stream"]);
            let version = "bedrock-2023-05-31";
            return Some(json!({"anthropic_version": version, "model": null, "stream": null}));
        }
        (Cloud::Vertex, Api::Anthropic) => {
            extend_path(url, place("v1"));
            let method = format!("{id}:streamRawPredict");
            extend_path(url, ["publishers", "anthropic", "models", &method]);
            return Some(json!({"anthropic_version": "vertex-2023-10-16", "model": null}));
        }
        (Cloud::Vertex, Api::Gemini) => {
            extend_path(url, place("v1beta1").into_iter().chain(["publishers", "google"]));
        }
        (Cloud::Vertex, _) => {
            extend_path(url, place("v1").into_iter().chain(["endpoints", "openapi"]));
        }
        (_, Api::Anthropic) => extend_path(url, ["anthropic", "v1"]),
        (_, _) => extend_path(url, ["openai", "v1"]),
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::models::known::own_name;

    #[test]
    fn an_arn_that_hides_its_model_is_taken_for_claude_however_its_slash_is_written() {
        let variables = |name: &str| (name == "AWS_REGION").then(|| "eu-west-1".into());
        let bedrock = Endpoint::of("bedrock", &Config::default(), variables).unwrap();
        for rest in ["application-inference-profile%2Fa1", "provisioned-model/a1"] {
            let id = format!("arn:aws:bedrock:eu-west-1:1:{rest}");
            let route = Route::of(&bedrock, &id, &own_name(&id)).unwrap();
            assert!(route.url.path().ends_with("%2Fa1/invoke-with-response-stream"), "{id}");
            assert!(Route::of(&bedrock, &id, "gpt-6").unwrap().api == Api::OpenaiResponses);
        }
    }
}
