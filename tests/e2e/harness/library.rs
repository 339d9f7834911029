//! What brood finds in the user's files, and what a model is told of it.

use serde_json::Value;

use super::script::{say, together};
use super::wire::{self, Wire};
use super::{World, list, model_server, text, texts_of};

impl World {
    /// The strongest entry of this name in `brood roles list`.
    #[track_caller]
    pub fn listed(&self, name: &str) -> Value {
        let all = self.brood(&["roles", "list", "--json"]).exits(0).json();
        named(&all["roles"], name).clone()
    }

    /// Writes a global extension whose default export has this body, from the second line on.
    pub fn extension(&self, name: &str, body: &str) {
        let source = format!("export default async function (brood) {{\n{body}\n}}");
        self.write(self.global.join(format!("extensions/{name}.js")), source);
    }

    /// What each of `calls` gives in a run of `role` that completes, with nobody to ask.
    #[track_caller]
    pub fn outputs<const N: usize>(&self, role: &str, calls: [Value; N]) -> [String; N] {
        self.turns([together(calls), say("Done.")]);
        let result = self.run(&["--role", role, "--on-ask", "deny", "go"]);
        assert_eq!(result["status"], "completed", "{result:#}");
        texts_of(&self.transcript(&result["runId"]), "toolResult").try_into().unwrap()
    }

    /// Makes `test/model` a loopback server that answers this many requests, with `more` config.
    pub fn recorded_model(&self, requests: usize, more: &str) -> Wire {
        let server = model_server(vec![wire::answer("openai-chat", "Done."); requests]);
        let provider = server.provider("test", "openai-chat");
        self.write(
            self.global.join("config.toml"),
            format!("model = 'test/model'\n{more}\n{provider}"),
        );
        server
    }
}

impl Wire {
    /// The system prompt of the latest chat request.
    pub fn system_prompt(&self) -> String {
        text(&self.seen().last().unwrap().body["messages"][0]["content"]).into()
    }

    /// The tools that the latest chat request declared.
    pub fn tools(&self) -> Vec<Value> {
        let body = self.seen().pop().unwrap().body;
        body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["function"].clone())
            .collect()
    }

    pub fn tool_names(&self) -> Vec<String> {
        self.tools().iter().map(|tool| text(&tool["name"]).into()).collect()
    }
}

/// The first entry of a list with this `name`.
#[track_caller]
pub fn named<'a>(entries: &'a Value, name: &str) -> &'a Value {
    let entry = list(entries).iter().find(|entry| entry["name"] == name);
    entry.unwrap_or_else(|| panic!("no {name} in {entries:#}"))
}

/// A role file with these lines of frontmatter.
pub fn role_file(frontmatter: &str) -> String {
    format!("---\ndescription: A role.\n{frontmatter}\n---\nWork.\n")
}
