//! Opens an agent's session, or takes up the one that the run had.

use std::time::Duration;

use brood_protocol::api::ModelChoice;
use serde_json::{Value, json};

use super::connection::{Connection, failure};
use super::wire::VERSION;
use crate::runs::drivers::Ending;

/// An agent on a busy machine can take many seconds to start.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Opening<'a> {
    /// The session that the run had.
    pub earlier: Option<String>,
    pub cwd: &'a str,
    pub system_prompt: &'a str,
    /// The entry of brood's own MCP server, if that has tools, or why it cannot be used.
    pub tool_server: Option<Result<Value, &'static str>>,
    /// Whether the role has asked for those tools by name.
    pub needs_tools: bool,
    pub mode: Option<&'a str>,
    pub meta: &'a Value,
    /// For an agent with its own login, the model that was named.
    pub model: Option<&'a str>,
    pub choice: &'a ModelChoice,
}

pub struct Session {
    pub id: String,
    /// Otherwise the role's prompt must go with the first task.
    pub has_system_prompt: bool,
    pub takes_images: bool,
}

impl Connection<'_> {
    pub async fn open_session(&mut self, opening: Opening<'_>) -> Result<Session, Ending> {
        let hello = json!({
            "protocolVersion": VERSION,
            "clientInfo": {"name": "brood", "version": env!("CARGO_PKG_VERSION")},
            // Without `notices`, Codex writes its warnings into its answer.
            "clientCapabilities": {"session": {"notices": {}}},
        });
        let agent = self.call("initialize", hello).await?;
        if agent["protocolVersion"] != VERSION {
            return Err(failure(format!(
                "speaks version {} of ACP, and brood {VERSION}",
                agent["protocolVersion"]
            )));
        }
        let can = &agent["agentCapabilities"];
        let takes_http = can["mcpCapabilities"]["http"] == true;
        let tool_server = match &opening.tool_server {
            Some(Ok(entry)) if takes_http => Some(entry),
            Some(lacking) if opening.needs_tools => {
                let why = lacking.as_ref().err().unwrap_or(&"takes no MCP server over HTTP");
                return Err(failure(format!("{why}, so it cannot have the role's tools")));
            }
            _ => None,
        };
        let mut params = json!({"cwd": opening.cwd, "mcpServers": tool_server.as_slice()});
        if !opening.meta.is_null() {
            params["_meta"] = opening.meta.clone();
        }
        let takes_prompt = can["sessionCapabilities"]["systemPrompt"].is_object();
        if takes_prompt && !opening.system_prompt.is_empty() {
            let content = [json!({"type": "text", "text": opening.system_prompt})];
            params["systemPrompt"] = json!({"mode": "append", "content": content});
        }
        let method = match &opening.earlier {
            None => "session/new",
            Some(_) if can["sessionCapabilities"]["resume"].is_object() => "session/resume",
            Some(_) if can["loadSession"] == true => "session/load",
            Some(_) => return Err(failure("cannot take up a session again; start a new run")),
        };
        if let Some(id) = &opening.earlier {
            params["sessionId"] = id.clone().into();
        }
        let opened = self.call(method, params).await?;
        let id = opening.earlier.as_deref().or(opened["sessionId"].as_str());
        let id = id.ok_or_else(|| failure("gave its session no id"))?.to_owned();
        self.set_options(&id, &opened, &opening).await?;
        Ok(Session {
            id,
            has_system_prompt: takes_prompt || opening.earlier.is_some(),
            takes_images: can["promptCapabilities"]["image"] == true,
        })
    }

    async fn set_options(
        &mut self,
        id: &str,
        opened: &Value,
        opening: &Opening<'_>,
    ) -> Result<(), Ending> {
        if let Some(mode) = opening.mode.filter(|it| opened["modes"]["currentModeId"] != *it) {
            self.call("session/set_mode", json!({"sessionId": id, "modeId": mode})).await?;
        }
        let set = |option: &Value, value: Value| json!({"sessionId": id, "configId": option["id"], "value": value});
        let mut changed = Value::Null;
        if let Some(model) = opening.model {
            changed = match option(opened, "model") {
                Some(option) => {
                    self.call("session/set_config_option", set(option, model.into())).await?
                }
                None => {
                    self.call("session/set_model", json!({"sessionId": id, "modelId": model}))
                        .await?
                }
            };
        }
        // Each model has its own levels.
        let current = if changed["configOptions"].is_array() { &changed } else { opened };
        let level = json!(opening.choice.thinking);
        let offers_level = |option: &&Value| {
            option["options"]
                .as_array()
                .is_some_and(|all| all.iter().any(|it| it["value"] == level))
        };
        if let Some(option) =
            option(current, "thought_level").filter(|_| !level.is_null()).filter(offers_level)
        {
            self.call("session/set_config_option", set(option, level)).await?;
        }
        Ok(())
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value, Ending> {
        self.request(method, params, PATIENCE).await?.map_err(|error| error.ending(method))
    }
}

fn option<'a>(answer: &'a Value, category: &str) -> Option<&'a Value> {
    answer["configOptions"].as_array()?.iter().find(|it| it["category"] == category)
}
