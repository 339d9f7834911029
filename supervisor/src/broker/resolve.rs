//! Turns a granted entry into real values. No other file can make a [`Resolved`].

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use brood_protocol::api::Error;
use brood_protocol::keeper::{CommandOrders, SandboxSpec};
use brood_protocol::snapshot::Scope;
use reqwest::Url;
use secrecy::ExposeSecret;

use super::grant::{Grant, GrantDetails};
use super::{Machine, ServerFailure};
use crate::base::places::{claim_directory, create_directory};
use crate::base::{files, secrets};
use crate::policy::confinement::{self, environment};
use crate::resources::masking;
use crate::resources::servers::{HEADERS_HELPER, OAuth, Transport};

/// Other tools' names for the project's root.
const PROJECT_VARIABLES: [&str; 3] =
    ["${workspaceFolder}", "${workspaceRoot}", "${CLAUDE_PROJECT_DIR}"];

/// How to reach a server. It has no `Debug`, since it holds secrets.
pub struct Resolved(Target);

pub enum Target {
    Stdio(CommandOrders, Option<Box<SandboxSpec>>),
    Http(Remote),
}

pub struct Remote {
    pub url: Url,
    pub headers: BTreeMap<String, String>,
    pub oauth: OAuth,
    pub prefers_sse: bool,
    /// Where its tokens are kept. Another entry or address never gets the same file.
    pub tokens: PathBuf,
}

impl Resolved {
    pub fn target(&self) -> &Target {
        &self.0
    }
}

/// A granted entry, and the machine that it is resolved on.
#[derive(Clone, Copy)]
struct Entry<'a> {
    details: &'a GrantDetails,
    machine: &'a Machine,
}

pub async fn resolve(grant: &Grant, machine: &Machine) -> Result<Resolved, ServerFailure> {
    let entry = Entry { details: grant.details(), machine };
    let GrantDetails { server, identity, project_root, config, .. } = entry.details;
    masking::written_secrets(server).for_each(secrets::remember);
    Ok(Resolved(match &server.transport {
        Transport::Stdio { command, args, env, cwd } => {
            let cwd_is_own = cwd.is_none() && identity.scope != Scope::Project;
            let word = |field, word| {
                let word = expand(entry, field, word)?;
                let in_project = Path::new(&word).strip_prefix(".").ok().filter(|_| cwd_is_own);
                Ok::<OsString, ServerFailure>(in_project.map_or_else(
                    || word.clone().into(),
                    |rest| project_root.join(rest).components().as_path().into(),
                ))
            };
            let program = word("command", command)?;
            let args = args.iter().map(|it| word("args", it)).collect::<Result<_, _>>()?;
            let mut sandbox = sandbox(entry).map_err(|error| error.message)?;
            let cwd = directory(entry, cwd.as_deref(), sandbox.as_deref())?;
            if let Some(SandboxSpec { confinement, .. }) = sandbox.as_deref_mut() {
                confinement.cwd.clone_from(&cwd);
                // The user has trusted this very program, wherever it is installed.
                let real = Some(Path::new(&program)).filter(|it| it.is_absolute() && it.is_file());
                confinement.read.extend(real.and_then(|it| it.canonicalize().ok()));
            }
            let mut environment = environment::of_server(config);
            let own = table(entry, env).await?;
            environment.0.extend(own.into_iter().map(|(name, value)| (name.into(), value.into())));
            Target::Stdio(CommandOrders { program, args, cwd, environment }, sandbox)
        }
        Transport::Http { url, headers, oauth, prefers_sse } => {
            let url = Url::parse(expand(entry, "url", url)?.trim()).ok();
            let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
            let url =
                url.ok_or("`url`: expected an address that starts with https:// or http://")?;
            let fill =
                |it: &Option<String>| it.as_ref().map(|it| expand(entry, "oauth", it)).transpose();
            let oauth = OAuth {
                client_id: fill(&oauth.client_id)?,
                client_secret: fill(&oauth.client_secret)?,
                client_metadata_url: fill(&oauth.client_metadata_url)?,
                callback_port: oauth.callback_port,
            };
            let root = project_root.to_string_lossy();
            let owner = if identity.scope == Scope::Project { &root } else { "" };
            let file = files::digest([&identity.to_string(), owner, url.as_str()]);
            Target::Http(Remote {
                url,
                headers: with_helpers_headers(table(entry, headers).await?)?,
                oauth,
                prefers_sse: *prefers_sse,
                tokens: machine.places.state.join("oauth").join(file),
            })
        }
    }))
}

fn sandbox(Entry { details, machine }: Entry<'_>) -> Result<Option<Box<SandboxSpec>>, Error> {
    let Some(access) = &details.access else { return Ok(None) };
    claim_directory(&machine.places.scratch)?;
    let confinement = access.confinement(&machine.places, &details.project_root)?;
    create_directory(&confinement.cache)?;
    Ok(Some(Box::new(confinement::sandbox(confinement, &details.config))))
}

/// `npx` and `python -m` run what they find in their directory, and runs can write the project. So
/// a server that project trust does not watch starts there only if its `cwd` says so.
fn directory(
    entry: Entry<'_>,
    cwd: Option<&str>,
    sandbox: Option<&SandboxSpec>,
) -> Result<PathBuf, ServerFailure> {
    let root = &entry.details.project_root;
    let directory = match cwd {
        Some(cwd) => root.join(expand(entry, "cwd", cwd)?),
        None if entry.details.identity.scope == Scope::Project => root.clone(),
        None => {
            let cache = sandbox.map(|it| it.confinement.cache.clone());
            let own = cache.unwrap_or_else(|| entry.machine.places.state.join("servers"));
            create_directory(&own).map(|()| own).map_err(|error| error.message)?
        }
    };
    let missing = || format!("`cwd`: {} is not a directory", directory.display());
    directory.is_dir().then(|| directory.clone()).ok_or_else(missing)
}

async fn table(
    entry: Entry<'_>,
    written: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, ServerFailure> {
    let mut table = BTreeMap::new();
    for (name, value) in written {
        let value = if secrets::command(value).is_some() {
            let output = crate::launcher::resolve_secret(value, &entry.machine.launcher).await;
            output.map_err(|why| format!("`{name}`: {why}"))?.expose_secret().into()
        } else {
            expand(entry, name, value)?
        };
        table.insert(name.clone(), value);
    }
    Ok(table)
}

/// Puts the headers that a helper printed in its place. They outrank the entry's own.
fn with_helpers_headers(
    mut headers: BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, ServerFailure> {
    let Some(printed) = headers.remove(HEADERS_HELPER) else { return Ok(headers) };
    let more: BTreeMap<String, String> = serde_json::from_str(&printed)
        .map_err(|_| "`headersHelper`: expected it to print a JSON object of text values")?;
    let values = more.iter().filter(|(name, value)| secrets::is_secret(name, value));
    let tokens = values.filter_map(|(_, value)| value.split_whitespace().last());
    tokens.for_each(secrets::remember);
    headers.retain(|name, _| !more.keys().any(|it| it.eq_ignore_ascii_case(name)));
    headers.extend(more);
    Ok(headers)
}

fn expand(entry: Entry<'_>, field: &str, value: &str) -> Result<String, ServerFailure> {
    let root = entry.details.project_root.to_string_lossy();
    let value =
        &PROJECT_VARIABLES.iter().fold(value.to_owned(), |it, name| it.replace(name, &root));
    let defaults =
        value.split("${").skip(1).filter_map(|it| it.split_once('}')?.0.split_once(":-"));
    defaults
        .filter(|(name, _)| secrets::is_telling(name))
        .for_each(|(_, default)| secrets::remember(default));
    // An HTTP server has no shell that an unset variable could be meant for.
    let has_shell = matches!(entry.details.server.transport, Transport::Stdio { .. });
    let text = secrets::expand(
        &brace(value, if has_shell { variable } else { |_| Some(String::new()) }),
        variable,
    )
    .map_err(|why| format!("`{field}`: {why}"))?;
    Ok(match (value.starts_with("~/") || value == "~", &entry.machine.places.home) {
        (true, Some(home)) => format!("{}{}", home.display(), &text[1..]),
        _ => text,
    })
}

fn variable(name: &str) -> Option<String> {
    let value = secrets::variable(name)?;
    if secrets::is_secret_variable(name, value.trim()) && !environment::is_public(name) {
        secrets::remember(value.trim());
    }
    Some(value)
}

/// Reads `Bearer $TOKEN` as `Bearer ${TOKEN}`. Any other `$` may be meant for the server's shell.
fn brace(value: &str, variables: secrets::Variables) -> String {
    let mut pieces = value.split('$');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        let end = piece.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let (name, rest) = piece.split_at(end.unwrap_or(piece.len()));
        let is_name = name.starts_with(|it: char| it.is_ascii_uppercase())
            && !name.contains(|it: char| it.is_ascii_lowercase());
        if is_name && variables(name).is_some() {
            format!("{text}${{{name}}}{rest}")
        } else {
            format!("{text}${piece}")
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_variable_that_is_set_gets_braces() {
        let brace = |value| super::brace(value, |name| (name == "KEY").then(String::new));
        assert_eq!(brace("Bearer $KEY, $KEY/x"), "Bearer ${KEY}, ${KEY}/x");
        for text in ["echo $1 $OTHER $KEYS", "${KEY:-x}", "pa$$word$", ""] {
            assert_eq!(brace(text), text);
        }
    }
}
