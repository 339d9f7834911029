//! `setup/*`.

use std::collections::BTreeSet;
use std::env;
use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, Setup, SetupAddTo, SetupGet, UsersAgent};

use super::{Caller, Serve};
use crate::base::panics;
use crate::base::places::find_program;
use crate::config::Config;
use crate::library::mcp_clients;
use crate::models::{self, holds_key};
use crate::policy::confinement::environment;
use crate::resources::mcp_clients::Launch;

/// The starts of the variables that say where brood's files and its providers are.
const OWN_VARIABLES: &[&str] = &[
    "ANTHROPIC_",
    "AWS_",
    "AZURE_",
    "BROOD_",
    "CLAUDE_CONFIG_DIR",
    "CLOUD_ML_",
    "CODEX_HOME",
    "GOOGLE_",
    "OLLAMA_",
    "OPENAI_",
    "OTEL_",
    "SSL_CERT_",
    "XDG_CONFIG_",
    "XDG_RUNTIME_",
    "XDG_STATE_",
];

impl Serve for SetupGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Setup, Error> {
        let view = caller.with_library(None, None, |library| library.view()).await?;
        let (config, places) = (&view.config, caller.services.places.clone());
        let agents = panics::blocking(move || mcp_clients::installed(&places)).await?;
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
        let (launch, places) = (launch(&view.config)?, caller.services.places.clone());
        panics::blocking(move || mcp_clients::add_brood(&self.agent, &launch, &places)).await?
    }
}

fn launch(config: &Config) -> Result<Launch, Error> {
    let own = env::current_exe().map_err(|error| ErrorCode::Internal.with(error))?;
    // A package manager's link outlasts an upgrade, and the file that it leads to may not.
    let link = find_program("brood").filter(|it| it.canonicalize().is_ok_and(|it| it == own));
    let for_commands = environment::of_server(config);
    let set: BTreeSet<_> = env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
    let is_read = |name: &&String| {
        holds_key(name, config)
            || for_commands.get(name).is_some()
            || OWN_VARIABLES.iter().any(|start| name.starts_with(start))
    };
    Ok(Launch {
        program: link.unwrap_or(own).to_string_lossy().into(),
        variables: set.iter().filter(is_read).cloned().collect(),
        keys: set.iter().filter(|name| holds_key(name, config)).cloned().collect(),
    })
}
