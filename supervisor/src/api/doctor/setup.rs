//! The user's config, roles, providers and state.

use std::collections::BTreeSet;
use std::sync::Arc;

use brood_protocol::api::{Availability, Check, Error, ErrorCode, ModelCatalog};

use super::Area;
use crate::base::places::{Places, claim_directory};
use crate::config::Sandbox;
use crate::library::LibraryView;
use crate::models;
use crate::resources::Found;
use crate::runs::Services;

const CONFIG: Area = Area("config");
const ROLES: Area = Area("roles");
const PROVIDERS: Area = Area("providers");
const STATE: Area = Area("state");

pub fn config(places: &Places, view: &Result<Arc<LibraryView>, Error>) -> Vec<Check> {
    let file = places.config_file();
    let config = match view {
        Ok(view) => &view.config,
        Err(error) => {
            return vec![CONFIG.problem("file", error, "correct it; no run starts until then")];
        }
    };
    let found = if file.exists() { "is valid" } else { "does not exist, so the defaults apply" };
    let mut checks = vec![CONFIG.ok("file", format!("{} {found}", file.display()))];
    let blocked = view.iter().flat_map(|view| &view.project_problem);
    checks.extend(
        blocked.map(|error| CONFIG.problem("project", "its config is not in force", error)),
    );
    if config.model.is_none() {
        let fix = format!("set `model = \"provider/id\"` in {}", file.display());
        checks.push(CONFIG.warning("model", "none is set, so each run must name one", fix));
    }
    let defaults = [("model", &config.model), ("subagent_model", &config.subagent_model)];
    let defaults =
        defaults.into_iter().filter_map(|(key, model)| Some((key.to_owned(), model.as_ref()?)));
    let aliases = config.aliases.iter().map(|(alias, model)| (format!("aliases.{alias}"), model));
    checks.extend(defaults.chain(aliases).map(|(key, model)| match models::check(config, model) {
        Ok(()) => CONFIG.ok(&key, model),
        Err(error) => CONFIG.problem(&key, format!("{model} cannot be used"), error),
    }));

    let Sandbox { read, write, sockets, env, .. } = &config.sandbox;
    for path in read.iter().chain(write).chain(sockets).filter(|it| !places.expand(it).exists()) {
        let detail = format!("{} does not exist, so it allows nothing", path.display());
        checks.push(CONFIG.warning("sandbox", detail, "create it, or remove it from [sandbox]"));
    }
    for name in config.models.keys().filter(|name| !name.contains('/')) {
        let fix = format!("write it as [models.\"PROVIDER/{name}\"]");
        checks.push(CONFIG.warning(&format!("models.{name}"), "it applies to no model", fix));
    }
    for file in view.iter().flat_map(|view| view.unread_mcp_files()) {
        checks.push(CONFIG.warning("mcp", file, "correct it; its servers are missing until then"));
    }
    for name in env.iter().filter(|name| models::holds_key(name, config)) {
        let detail = format!("{name} holds a provider's key, so no shell gets it");
        checks.push(CONFIG.warning(
            "sandbox.env",
            detail,
            "give commands a key of their own, by another name",
        ));
    }
    checks
}

pub fn roles(view: &LibraryView) -> Vec<Check> {
    let (mut checks, mut usable) = (Vec::new(), 0);
    for entry @ Found { listing, item, .. } in view.roles.entries() {
        let (name, reason) = (&listing.name, listing.reason.as_deref().unwrap_or_default());
        let mut model = item.iter().flat_map(|role| &role.model);
        match listing.status {
            Availability::Usable => {
                match model.try_for_each(|it| models::check(&view.config, it)) {
                    Ok(()) => usable += 1,
                    Err(error) => {
                        checks.push(ROLES.problem(name, "its model cannot be used", error))
                    }
                }
            }
            Availability::Invalid => checks.push(ROLES.problem(
                name,
                reason,
                format!("correct or remove {}", entry.origin()),
            )),
            Availability::Blocked => checks.push(ROLES.warning(name, "it is blocked", reason)),
            Availability::Disabled | Availability::Shadowed => {}
        }
    }
    for (source, name) in view.stray_overlays() {
        let detail = format!("no role here has that name, so [roles.{name}] does nothing");
        checks.push(ROLES.warning(
            name,
            detail,
            format!("check its spelling in the {source} config"),
        ));
    }
    checks.insert(0, ROLES.ok("usable", usable));
    checks
}

pub async fn state(Services { places, store, .. }: &Services) -> [Check; 2] {
    let sockets = match claim_directory(&places.sockets) {
        Ok(()) => STATE.ok("sockets", places.sockets.display()),
        Err(error) => STATE.problem("sockets", "no supervisor can listen", error),
    };
    let verdict = store.read(|db| db.pragma_query_value(None, "quick_check", |row| row.get(0)));
    let verdict: Result<String, _> = verdict.await;
    let file = places.database();
    let fix = "make it writable, move a damaged file away, or set BROOD_HOME to another directory";
    let database = match verdict.as_deref() {
        Ok("ok") => STATE.ok("database", file.display()),
        Ok(damage) => STATE.problem("database", format!("{}: {damage}", file.display()), fix),
        Err(error) => STATE.problem("database", error, fix),
    };
    [sockets, database]
}

pub fn providers(catalog: ModelCatalog) -> Vec<Check> {
    let mut working: BTreeSet<_> = catalog.models.iter().map(|model| &model.provider_id).collect();
    let mut checks = Vec::new();
    for problem in &catalog.problems {
        let (name, error) = (&problem.provider_id, &problem.error);
        working.remove(name);
        checks.push(if error.code == ErrorCode::ProviderError {
            let fix = format!("check its server, and `base_url` and `api_key` in [providers.{name}]; if it has no list, give `models` there");
            PROVIDERS.problem(name, error, fix)
        } else {
            PROVIDERS.problem(name, "it cannot be used", error)
        });
    }
    for name in working {
        let models = catalog.models.iter().filter(|model| model.provider_id == *name).count();
        checks.push(PROVIDERS.ok(name, format!("models: {models}")));
    }
    let unnamed = catalog.unnamed_providers.iter();
    checks.extend(unnamed.map(|name| PROVIDERS.ok(name, "its key is set, and no model names it")));
    checks
}
