//! `brood roles`.

mod show;

use std::path::PathBuf;

use brood_protocol::api::{
    Error, ExtensionList, FileScope, RoleCreate, RoleDelete, RoleGet, RoleList, RolePreview,
    RoleUpdate, SkillList,
};
use brood_protocol::client::Client;
use serde::Serialize;
use serde_json::{Value, json};

use super::embedded::{Local, supervise};
use super::input::read_prompt;
use super::{CommandResult, Exit, text, working_directory};
use crate::base::files::same_word;
use crate::base::places::Places;
use crate::root::Purpose;

/// List, show and edit roles
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood roles list")]
pub struct Roles {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the socket API's answer
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List every role, and the files that gave none
    #[command(after_help = "Example:\n  brood roles list --json")]
    List,
    /// Show one role as a run would get it
    #[command(after_help = "Example:\n  brood roles show explore")]
    Show { name: String },
    /// Print the catalog as a parent model gets it
    #[command(after_help = "Example:\n  brood roles preview --search 'rust review'")]
    Preview {
        /// Print what a parent's search for these words finds
        #[arg(long, value_name = "WORDS")]
        search: Option<String>,
        /// The parent's context window [default: 128000]
        #[arg(long, value_name = "TOKENS")]
        context_window: Option<u32>,
    },
    /// Write a new role
    #[command(
        visible_alias = "create",
        after_help = "Example:\n  brood roles new reviewer description='Reviews a change.' read_only=true"
    )]
    New(New),
    /// Write a new role that starts as another
    #[command(after_help = "Example:\n  brood roles copy explore scout model=local/small")]
    Copy {
        original: String,
        #[command(flatten)]
        new: New,
    },
    /// Change some of a role's keys, and nothing else
    #[command(after_help = "Example:\n  brood roles set reviewer tools=read,grep --unset model")]
    Set {
        name: String,
        #[arg(value_name = "KEY=VALUE", value_parser = assignment, required_unless_present = "unset")]
        fields: Vec<(String, Value)>,
        /// Remove a key
        #[arg(long, value_name = "KEY")]
        unset: Vec<String>,
        /// Write `[roles.NAME]` in this config, and leave the role's file alone
        #[arg(long, value_name = "SCOPE", value_parser = ["global", "project"])]
        overlay: Option<String>,
    },
    /// Offer a role to parents again
    #[command(after_help = "Example:\n  brood roles enable plan")]
    Enable { name: String },
    /// Keep a role from running
    #[command(after_help = "Example:\n  brood roles disable plan")]
    Disable { name: String },
    /// Remove a role's file
    #[command(after_help = "Example:\n  brood roles delete scout")]
    Delete { name: String },
    /// List the skills that a role can select
    #[command(after_help = "Example:\n  brood roles skills")]
    Skills,
    /// List the extensions that a role can select
    #[command(after_help = "Example:\n  brood roles extensions")]
    Extensions,
}

#[derive(clap::Args)]
struct New {
    name: String,
    /// The keys of a role file. `prompt=-` reads the prompt from stdin
    #[arg(value_name = "KEY=VALUE", value_parser = assignment)]
    fields: Vec<(String, Value)>,
    /// Put it in this project, and not in the global folder
    #[arg(long)]
    project: bool,
}

impl Roles {
    pub fn execute(self, places: Places) -> CommandResult {
        let (cwd, action) = (Some(working_directory()?), self.action.unwrap_or(Action::List));
        supervise(places, Purpose::Query, async move |local: Local| {
            action.carry_out(&local.client, cwd, self.json).await.map(|()| Exit::Success)
        })
    }
}

impl Action {
    async fn carry_out(
        self,
        client: &Client,
        cwd: Option<PathBuf>,
        json: bool,
    ) -> Result<(), Error> {
        let session_id = None;
        let create = async |New { name, fields, project }, copy_of| {
            let scope = scope(project);
            let request = RoleCreate {
                cwd: cwd.clone(),
                name,
                scope,
                copy_of,
                fields: gather(fields)?,
                ..RoleCreate::default()
            };
            print(json, client.call(request).await?, show::summary)
        };
        let update = async |name, fields, overlay| {
            let request = RoleUpdate {
                cwd: cwd.clone(),
                name,
                fields: gather(fields)?,
                overlay,
                ..RoleUpdate::default()
            };
            print(json, client.call(request).await?, show::summary)
        };
        match self {
            Self::List => {
                print(json, client.call(RoleList { cwd, session_id }).await?, show::roles)
            }
            Self::Show { name } => print(
                json,
                client.call(RoleGet { cwd, name, session_id, source: None }).await?,
                show::role,
            ),
            Self::Preview { search, context_window } => {
                let preview = client
                    .call(RolePreview { cwd, context_window, query: search, session_id })
                    .await?;
                print(json, preview, |preview| text::lines(&preview.text))
            }
            Self::New(new) => create(new, None).await,
            Self::Copy { original, new } => create(new, Some(original)).await,
            Self::Set { name, mut fields, unset, overlay } => {
                fields.extend(unset.into_iter().map(|key| (key, Value::Null)));
                update(name, fields, overlay.map(|it| scope(it == "project"))).await
            }
            Self::Enable { name } => {
                update(name, vec![("enabled".into(), json!(true))], None).await
            }
            Self::Disable { name } => {
                update(name, vec![("enabled".into(), json!(false))], None).await
            }
            Self::Delete { name } => {
                let done = client
                    .call(RoleDelete { cwd, name: name.clone(), ..RoleDelete::default() })
                    .await?;
                print(json, done, |_| format!("Deleted {}.", text::line(&name)))
            }
            Self::Skills => {
                print(json, client.call(SkillList { cwd, session_id }).await?, |found| {
                    show::listings("SKILL", found.skills.iter().map(|it| &it.listing))
                })
            }
            Self::Extensions => {
                print(json, client.call(ExtensionList { cwd, session_id }).await?, |found| {
                    show::listings("EXTENSION", &found.extensions)
                })
            }
        }
    }
}

fn print<T: Serialize>(
    json: bool,
    answer: T,
    in_words: impl FnOnce(&T) -> String,
) -> Result<(), Error> {
    if json { text::print_json(&answer) } else { text::print(in_words(&answer)) }
}

fn scope(is_project: bool) -> FileScope {
    if is_project { FileScope::Project } else { FileScope::Global }
}

fn gather(assignments: Vec<(String, Value)>) -> Result<serde_json::Map<String, Value>, Error> {
    let read = |(key, value): (String, Value)| match value.as_str() {
        Some("-") if same_word(&key, "prompt") => Ok((key, read_prompt("-".into())?.into())),
        _ => Ok((key, value)),
    };
    assignments.into_iter().map(read).collect()
}

/// A value is written as in a role file, but prose needs no quotes.
fn assignment(argument: &str) -> Result<(String, Value), &'static str> {
    let (key, text) = argument.split_once('=').ok_or("expected KEY=VALUE")?;
    let is_prose = ["description", "prompt", "developer_instructions", "model"]
        .iter()
        .any(|it| same_word(it, key));
    let value = yaml_serde::from_str(text).ok().filter(|it: &Value| !is_prose && !it.is_null());
    Ok((key.into(), value.unwrap_or_else(|| text.into())))
}
