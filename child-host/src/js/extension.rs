//! A run's extensions: their loading, their tools and their hooks.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use brood_protocol::link::{FromChild, Hooked};
use brood_protocol::snapshot::{self, Skill};
use brood_protocol::{Content, ToolOutput};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::realm::{Host, Note, Realm, Request};
use crate::agent::calls::{Caller, Calls};
use crate::common::{Failure, Reach, arguments};

type Args = Map<String, Value>;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Hook {
    Start,
    Discover,
    ToolCall,
    ToolResult,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Discovered {
    #[serde(default)]
    skills: Vec<NewSkill>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewSkill {
    name: String,
    description: String,
    path: Option<PathBuf>,
    text: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct CallChange {
    block: Option<String>,
    args: Option<Args>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ResultChange {
    text: Option<String>,
    is_error: Option<bool>,
}

pub struct Extensions(Vec<Extension>);

struct Extension {
    frozen: snapshot::Extension,
    realm: Realm,
    /// One entry for each handler.
    hooks: RefCell<Vec<Hook>>,
    tools: RefCell<Vec<String>>,
}

/// One task of an extension.
struct Visit<'a> {
    extension: &'a Extension,
    calls: &'a Calls<'a>,
    caller: Caller,
}

/// One function that was given to `on`.
struct Handler<'a> {
    extension: &'a Extension,
    hook: Hook,
    position: usize,
}

impl Extensions {
    pub fn new(selected: Vec<snapshot::Extension>) -> Result<Self, String> {
        let mut names = HashSet::new();
        if let Some(twin) = selected.iter().find(|it| !names.insert(&it.name)) {
            return Err(format!(
                "two of its extensions are named `{}`; select only one",
                twin.name
            ));
        }
        let start = |frozen| {
            Ok(Extension {
                frozen,
                realm: Realm::start()?,
                hooks: RefCell::default(),
                tools: RefCell::default(),
            })
        };
        selected.into_iter().map(start).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn have_tool(&self, name: &str) -> bool {
        self.0.iter().any(|extension| extension.tools.borrow().iter().any(|it| it == name))
    }

    /// All load before any starts, so that every call meets every hook.
    pub async fn start(&self, calls: &Calls<'_>) -> Result<(), String> {
        let caller = Caller::new(None);
        for extension in &self.0 {
            let snapshot::Extension { name, path, source } = &extension.frozen;
            let job = json!({ "type": "load", "path": path.to_string_lossy(), "source": source });
            let loaded = extension.perform(calls, caller.inside(name, false), job).await;
            loaded.map_err(|error| format!("the extension `{name}` did not load: {error}"))?;
        }
        for handler in self.handlers(Hook::Start, &caller) {
            handler.run::<Value>(calls, &caller, Value::Null).await?;
        }
        for handler in self.handlers(Hook::Discover, &caller) {
            let Discovered { skills } = handler.run(calls, &caller, Value::Null).await?;
            for skill in skills {
                calls.link.send(match skill.file(calls) {
                    Ok(path) => FromChild::Skill(Skill {
                        name: skill.name,
                        description: skill.description,
                        path,
                    }),
                    Err(why) => handler
                        .extension
                        .notice(&format!("its skill `{}` is left out: {why}", skill.name)),
                });
            }
        }
        Ok(())
    }

    pub async fn run_tool(
        &self,
        calls: &Calls<'_>,
        caller: &Caller,
        extension: &str,
        tool: &str,
        arguments: &str,
    ) -> ToolOutput {
        let returned = async {
            let owner =
                self.0.iter().find(|it| it.frozen.name == extension).ok_or("it is not loaded")?;
            let args: Args = arguments::parse(arguments).map_err(|failure| failure.reason)?;
            let job = json!({ "type": "tool", "name": tool, "args": args });
            owner.perform(calls, caller.inside(extension, false), job).await
        };
        match returned.await {
            Ok(value) => ToolOutput::text(value.as_str().unwrap_or("[The tool returned nothing.]")),
            Err(error) => ToolOutput::error(format!("The tool failed: {error}")),
        }
    }

    /// Lets each hook block or amend a call. One that fails blocks it.
    pub async fn before(
        &self,
        calls: &Calls<'_>,
        caller: &Caller,
        tool: &str,
        arguments: &mut String,
    ) -> Hooked {
        let mut hooked = Hooked::Unchanged;
        for handler in self.handlers(Hook::ToolCall, caller) {
            let args = match as_written(arguments) {
                Ok(args) => args,
                Err(Failure { reason, .. }) => return Hooked::Blocked(reason),
            };
            match handler.run(calls, caller, json!({ "tool": tool, "args": args })).await {
                Err(error) => {
                    return Hooked::Blocked(format!("This call was not made, since {error}"));
                }
                Ok(CallChange { block: Some(reason), .. }) => {
                    let name = &handler.extension.frozen.name;
                    return Hooked::Blocked(format!(
                        "The extension `{name}` blocked this call: {reason}"
                    ));
                }
                Ok(CallChange { args: Some(args), .. }) => {
                    (*arguments, hooked) = (Value::Object(args).to_string(), Hooked::Amended);
                }
                Ok(CallChange { .. }) => {}
            }
        }
        hooked
    }

    /// Lets each hook rewrite a result. One that fails withholds it, as it may have meant to redact.
    pub async fn after(
        &self,
        calls: &Calls<'_>,
        caller: &Caller,
        tool: &str,
        arguments: &str,
        mut output: ToolOutput,
    ) -> ToolOutput {
        for handler in self.handlers(Hook::ToolResult, caller) {
            let args = as_written(arguments).unwrap_or_default();
            let event = json!({ "tool": tool, "args": args, "text": output.to_text(), "isError": output.is_error });
            let ResultChange { text, is_error } = match handler.run(calls, caller, event).await {
                Ok(change) => change,
                Err(error) => {
                    return ToolOutput::error(format!(
                        "This call has ended, but its result is withheld, since {error}"
                    ));
                }
            };
            if let Some(text) = text {
                output.content.retain(|part| part.as_text().is_none());
                output.content.insert(0, Content::Text(text));
            }
            output.is_error = is_error.unwrap_or(output.is_error);
        }
        output
    }

    pub fn has_result_hook(&self, caller: &Caller) -> bool {
        !self.handlers(Hook::ToolResult, caller).is_empty()
    }

    /// An extension's hooks do not see the calls that they themselves set off.
    fn handlers(&self, hook: Hook, caller: &Caller) -> Vec<Handler<'_>> {
        let listening = self.0.iter().filter(|it| !caller.is_in_hook_of(&it.frozen.name));
        let handlers = listening.flat_map(|extension| {
            let count = extension.hooks.borrow().iter().filter(|it| **it == hook).count();
            (0..count).map(move |position| Handler { extension, hook, position })
        });
        handlers.collect()
    }
}

impl Extension {
    async fn perform(
        &self,
        calls: &Calls<'_>,
        caller: Caller,
        job: Value,
    ) -> Result<Value, String> {
        self.realm.perform(job, &Visit { extension: self, calls, caller }).await
    }

    fn notice(&self, text: &str) -> FromChild {
        FromChild::Notice(format!("extension `{}`: {text}", self.frozen.name))
    }
}

impl Handler<'_> {
    async fn run<T: DeserializeOwned + Default>(
        &self,
        calls: &Calls<'_>,
        caller: &Caller,
        event: Value,
    ) -> Result<T, String> {
        let Self { extension, hook, position } = self;
        let name = &extension.frozen.name;
        let job = json!({ "type": "hook", "hook": hook, "position": position, "event": event });
        let caller = caller.inside(name, matches!(hook, Hook::ToolCall | Hook::ToolResult));
        let returned = extension.perform(calls, caller, job).await.and_then(|value| {
            serde_json::from_value::<Option<T>>(value)
                .map_err(|error| format!("it returned a bad value: {error}"))
        });
        returned.map(Option::unwrap_or_default).map_err(|error| {
            format!("the {} hook of the extension `{name}` failed: {error}", json!(hook))
        })
    }
}

impl Host for Visit<'_> {
    async fn serve(&self, request: Request) -> Result<ToolOutput, String> {
        super::serve(self.calls, &self.caller, Some(&self.extension.frozen.name), request).await
    }

    fn note(&self, note: Note) {
        let Self { extension, calls, .. } = self;
        match note {
            Note::Hook(hook) => extension.hooks.borrow_mut().push(hook),
            Note::Log(line) => calls.link.send(extension.notice(&line)),
            Note::Tool { spec, place } => {
                extension.tools.borrow_mut().push(spec.name.clone());
                calls.link.send(FromChild::Register {
                    extension: extension.frozen.name.clone(),
                    place,
                    spec,
                });
            }
        }
    }

    fn callers(&self) -> usize {
        self.caller.visits_to(&self.extension.frozen.name) - 1
    }
}

/// Keeps each null, which may mean something to an MCP server.
fn as_written(arguments: &str) -> Result<Args, Failure> {
    serde_json::from_str(arguments).or_else(|_| arguments::parse(arguments))
}

impl NewSkill {
    /// A file that the run could read anyway, so a skill never widens its reach.
    fn file(&self, calls: &Calls<'_>) -> Result<PathBuf, String> {
        let confinement = calls.tools.confinement();
        let file = match (&self.path, &self.text) {
            (Some(path), None) => Reach(confinement).open(path).map(|(_, real)| real),
            (None, Some(text)) => {
                let name = self.name.replace(|it: char| !it.is_alphanumeric(), "-");
                let path = confinement.scratch.join(format!("skill-{name}.md"));
                File::create_new(&path)
                    .and_then(|mut file| file.write_all(text.as_bytes()))
                    .map(|()| path)
            }
            _ => return Err("it needs either a `path` or a `text`".into()),
        };
        file.map_err(|error| error.to_string())
    }
}
