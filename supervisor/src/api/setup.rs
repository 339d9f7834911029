//! `setup/*`.

use std::collections::BTreeSet;
use std::env;
use std::path::Path;
use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, Setup, SetupAddTo, SetupGet, UsersAgent};
use serde_json::{Value, json};

use super::{Caller, Serve};
use crate::base::places::{MOVABLE, find_program};
use crate::base::{git_root, panics};
use crate::library::{LibraryView, mcp_clients};
use crate::models::{self, holds_key};
use crate::policy::confinement::environment;
use crate::resources::mcp_clients::Launch;

/// The starts of the variables that say where brood's files and its providers are.
const OWN_VARIABLES: &[&str] = &[
    "ANTHROPIC_",
    "AWS_",
    "AZURE_",
    "BROOD_",
    "CLOUDSDK_",
    "CLOUD_ML_",
    "GCE_METADATA_",
    "GOOGLE_",
    "IDENTITY_",
    "NODE_EXTRA_CA_CERTS",
    "OLLAMA_",
    "OPENAI_",
    "OPENCODE_CONFIG_CONTENT",
    "OPENCODE_PERMISSION",
    "OTEL_",
    "SSL_CERT_",
    "XDG_CONFIG_",
    "XDG_RUNTIME_",
    "XDG_STATE_",
];

/// Gemini CLI withholds a variable that has one of these in its name.
const SECRET_WORDS: &[&str] =
    &["AUTH", "CERT", "CRED", "KEY", "PASSW", "PRIVATE", "SECRET", "TOKEN"];

impl Serve for SetupGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Setup, Error> {
        let view = caller.with_library(None, None, |library| library.view()).await?;
        let (config, places) = (&view.config, caller.services.places.clone());
        let launch = launch(&view)?;
        let agents = panics::blocking(move || mcp_clients::installed(&launch, &places)).await?;
        let (model, providers) = (config.model.clone(), models::providers_at_hand(config));
        let (mut suggestions, mut problems) = (Vec::new(), Vec::new());
        if model.is_none() && !providers.is_empty() {
            let catalog = caller.services.gateway.list(config, None, &providers, false).await;
            (suggestions, problems) = (models::suggest(&catalog.models), catalog.problems);
        }
        Ok(Setup { model, providers, suggestions, problems, agents })
    }
}

impl Serve for SetupAddTo {
    async fn serve(self, caller: &Arc<Caller>) -> Result<UsersAgent, Error> {
        let view = caller.with_library(None, None, |library| library.view()).await?;
        let (launch, places) = (launch(&view)?, caller.services.places.clone());
        refuse_copy_in_project(Path::new(&launch.program))?;
        panics::blocking(move || mcp_clients::add_brood(&self.agent, &launch, &places)).await?
    }
}

/// A run could replace that file, and the user's agent would then start it unconfined.
fn refuse_copy_in_project(program: &Path) -> Result<(), Error> {
    let Some(root) = program.parent().and_then(git_root::find) else { return Ok(()) };
    let is_package = |it: &Path| it.ends_with("node_modules") || it.join("pyvenv.cfg").exists();
    let is_worked_in = env::current_dir().is_ok_and(|it| it.starts_with(root));
    if is_worked_in && program.ancestors().take_while(|it| *it != root).any(is_package) {
        return Err(ErrorCode::InvalidConfig.with(format!(
            "{} is in a project, where a run could replace it. Install brood for your user, as with \
             pipx or `npm install -g`, and run that one",
            program.display()
        )));
    }
    Ok(())
}

fn launch(view: &LibraryView) -> Result<Launch, Error> {
    let config = &*view.config;
    let own = env::current_exe().map_err(|error| ErrorCode::Internal.with(error))?;
    // A package manager's link outlasts an upgrade, and the file that it leads to may not.
    let link = find_program("brood").filter(|it| it.canonicalize().is_ok_and(|it| it == own));
    let for_commands = environment::of_server(config);
    let set: BTreeSet<_> = env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
    let places = config.providers.values().map(|it| json!([it.base_url, it.region, it.project]));
    let servers = view.servers.iter().filter_map(|it| Some(json!(it.usable()?.transport)));
    let settings = Value::from_iter(places.chain(servers)).to_string();
    let mentioned: BTreeSet<_> = (settings.split('$').skip(1))
        .filter_map(|it| {
            it.trim_start_matches('{').split(|it: char| !it.is_alphanumeric() && it != '_').next()
        })
        .collect();
    let is_read = |name: &&String| {
        holds_key(name, config)
            || for_commands.get(name).is_some()
            || mentioned.contains(name.as_str())
            || MOVABLE.iter().any(|(_, variable, _)| variable == name)
            || OWN_VARIABLES.iter().any(|start| name.starts_with(start))
    };
    let is_withheld = |name: &&String| {
        holds_key(name, config) || SECRET_WORDS.iter().any(|word| name.contains(word))
    };
    Ok(Launch {
        program: link.unwrap_or(own).to_string_lossy().into(),
        variables: set.iter().filter(is_read).cloned().collect(),
        keys: set.iter().filter(is_read).filter(is_withheld).cloned().collect(),
    })
}
