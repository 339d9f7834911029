//! The files, variables, commands and network through which cloud credentials are found.

use std::collections::HashMap;
use std::time::Duration;
use std::{env, fmt};

use bytes::Bytes;
use hyper::http::{self, request::Parts};
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv,
};
use reqwest::Request;

use super::crypto::Ring;
use crate::base::files;
use crate::launcher::{Launcher, run_for_secret};
use crate::models::endpoint::Endpoint;
use crate::models::http::{client_builder, root_cause, text};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Outside a cloud, nothing answers at the address of its metadata service.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_REPLY_BYTES: usize = 1 << 20;

pub fn context(endpoint: &Endpoint, launcher: &Launcher) -> Context {
    let mut variables = variables(endpoint.config.profile.as_deref());
    // A role is assumed at the token service of the region's own partition.
    if let Some(platform) = &endpoint.platform {
        variables.entry("AWS_REGION".into()).or_insert_with(|| platform.region.clone());
    }
    context_with(variables)
        .with_http_send(Network(Box::new(endpoint.clone())))
        .with_command_execute(Commands(launcher.clone()))
        .with_crypto(Ring)
}

/// Only files and variables.
pub fn local_context(profile: Option<&str>) -> Context {
    context_with(variables(profile))
}

fn context_with(envs: HashMap<String, String>) -> Context {
    Context::new().with_file_read(Files).with_env(StaticEnv { home_dir: env::home_dir(), envs })
}

/// An AWS `profile` that the config names outranks keys in the environment.
fn variables(profile: Option<&str>) -> HashMap<String, String> {
    let named = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let set = named.filter_map(|name| Some((name.clone(), crate::base::secrets::variable(&name)?)));
    let mut variables: HashMap<_, _> = set.collect();
    // reqsign would look for gcloud's login below these, where gcloud does not keep it.
    variables.retain(|name, _| !["APPDATA", "XDG_CONFIG_HOME"].contains(&name.as_str()));
    if let Some(profile) = profile {
        let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
        variables.retain(|name, _| !keys.contains(&name.as_str()));
        variables.insert("AWS_PROFILE".into(), profile.into());
    }
    variables
}

/// A request's head, as the signers take it.
pub fn head(request: &Request) -> Result<Parts> {
    let head = http::Request::builder().method(request.method()).uri(request.url().as_str());
    let (mut head, ()) = head.body(())?.into_parts();
    head.headers = request.headers().clone();
    Ok(head)
}

#[derive(Debug)]
struct Files;

impl FileRead for Files {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        let unreadable =
            |error| Error::config_invalid(format!("{path}: {error}")).with_source(error);
        files::read(path.as_ref()).map(String::into_bytes).map_err(unreadable)
    }
}

struct Network(Box<Endpoint>);

impl HttpSend for Network {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let request =
            Request::try_from(request).map_err(|it| Error::request_invalid(root_cause(&it)))?;
        let (url, host) = (request.url(), request.url().host_str().unwrap_or_default().to_owned());
        let mut client = client_builder(url, &self.0)
            .map_err(|failure| Error::config_invalid(failure.message))?;
        // Only metadata services speak plain HTTP, and a proxy would reach another machine's.
        let is_metadata = url.scheme() == "http";
        if is_metadata {
            client = client.no_proxy().connect_timeout(METADATA_CONNECT_TIMEOUT);
        }
        let failed = |cause: String| {
            Error::unexpected(format!("no answer from {host}: {cause}")).set_retryable(!is_metadata)
        };
        let sent = async { client.timeout(TIMEOUT).build()?.execute(request).await };
        let mut response = sent.await.map_err(|error| failed(root_cause(&error.without_url())))?;
        let body = text(&mut response, MAX_REPLY_BYTES).await.map_err(|it| failed(it.message))?;
        Ok(http::Response::from(response).map(|_| body.into()))
    }
}

struct Commands(Launcher);

impl CommandExecute for Commands {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let stdout = run_for_secret(program, args, &self.0).await;
        let stdout =
            stdout.map_err(|why| Error::credential_invalid(format!("`{program}` {why}")))?;
        Ok(CommandOutput { status: 0, stdout: stdout.into_bytes(), stderr: Vec::new() })
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Network")
    }
}

impl fmt::Debug for Commands {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Commands")
    }
}
