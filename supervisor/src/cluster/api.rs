//! The calls that brood makes to a cluster's API server. They are all about Pods.
//!
//! Pods are plain JSON here: a template is merged as JSON, and few fields are read.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use brood_protocol::api::Error;
use futures_util::{Stream, StreamExt};
use hyper::{Method, Request};
use kube::api::{AttachParams, AttachedProcess, WatchEvent};
use kube::{Api, Client};
use serde_json::Value;
use tokio::sync::{Mutex, Notify, OnceCell};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;

use super::client::{Address, root_cause};
use super::failure;
use super::manifest::CONTAINER;
use crate::base::backoff::Backoff;
use crate::base::places::Places;
use crate::config::ClusterConfig;

const CALL_TIMEOUT: Duration = Duration::from_secs(20);

pub const RETRIES: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));

/// How long a deletion is tried or waited for. After that, a later command sweeps the Pod.
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);

/// A connection can die in silence, so brood ends each watch itself.
const WATCH_TIME: Duration = Duration::from_secs(30);

/// kube's default of 1 KiB would make a large pack slow.
const PIPE_BYTES: usize = 64 << 10;

/// What a new namespace or quota answers, until the cluster's controllers have seen it.
const UNPREPARED: [&str; 2] = [r#"serviceaccount "default" not found"#, "status unknown for quota"];

/// The clusters that a supervisor has used. A login can run a command, so each is made once.
#[derive(Default)]
pub struct Clusters {
    known: parking_lot::Mutex<HashMap<Address, Arc<OnceCell<Arc<Pods>>>>>,
    /// Has a token for each Pod, until that is deleted.
    pub(super) pods: TaskTracker,
}

impl Clusters {
    pub(super) async fn connect(
        &self,
        config: &ClusterConfig,
        places: &Places,
    ) -> Result<Arc<Pods>, Error> {
        let address = Address::of(config, places);
        let cell = Arc::clone(self.known.lock().entry(address.clone()).or_default());
        cell.get_or_try_init(async || Pods::connect(address).await.map(Arc::new)).await.cloned()
    }

    /// Waits for the Pods that have been given up to be deleted.
    pub async fn close(&self) {
        self.pods.close();
        if !self.pods.is_empty() {
            timeout(CLOSE_PATIENCE, self.pods.wait()).await.ok();
        }
    }
}

/// The Pods of one namespace.
pub struct Pods {
    pub address: Address,
    /// One of this supervisor's Pods has been deleted, or has gone to another run.
    pub freed: Notify,
    client: Mutex<Arc<Client>>,
    has_answered: AtomicBool,
}

pub enum Refusal {
    FullQuota(String),
    Exists,
    /// The server said no, with this status.
    Status(u16, String),
    /// It is unknown whether the server has acted.
    NoAnswer(String),
}

impl Pods {
    pub async fn connect(address: Address) -> Result<Self, Error> {
        let (client, address) = address.log_in().await?;
        let (freed, has_answered) = Default::default();
        Ok(Self { address, freed, client: Mutex::new(Arc::new(client)), has_answered })
    }

    /// Whether the same call may succeed later. A server that has never answered is not waited for.
    pub fn may_pass(&self, refusal: &Refusal) -> bool {
        match refusal {
            Refusal::Status(403, message) => UNPREPARED.iter().any(|it| message.contains(it)),
            Refusal::Status(status, _) => matches!(status, 429 | 500..),
            Refusal::NoAnswer(_) => self.has_answered.load(Ordering::Relaxed),
            Refusal::FullQuota(_) | Refusal::Exists => false,
        }
    }

    /// Gives the Pod as the cluster's webhooks have left it.
    pub async fn create(&self, pod: &Value) -> Result<Value, Refusal> {
        // Otherwise a misspelt field of the template would be dropped in silence.
        self.call(Method::POST, "?fieldValidation=Strict", pod.to_string().into()).await
    }

    /// `None` if there is no such Pod.
    pub async fn get(&self, name: &str) -> Result<Option<Value>, Refusal> {
        if_found(self.call(Method::GET, &format!("/{name}"), Vec::new()).await)
    }

    /// With no grace, the Pod leaves the API before its processes are known to be gone.
    pub async fn delete(&self, name: &str, grace_seconds: u8) -> Result<(), Refusal> {
        let path = format!("/{name}?gracePeriodSeconds={grace_seconds}");
        let (began, mut attempt) = (Instant::now(), 0);
        loop {
            attempt += 1;
            match if_found(self.call(Method::DELETE, &path, Vec::new()).await) {
                Err(it) if self.may_pass(&it) && began.elapsed() < CLOSE_PATIENCE => {}
                answer => return answer.map(drop),
            }
            sleep(RETRIES.jittered(attempt)).await;
        }
    }

    /// The Pod as it is and after each change, until it is deleted or the watch has had its time.
    pub async fn watch(&self, name: &str) -> Result<impl Stream<Item = Value> + use<>, Refusal> {
        let query = &format!("?watch=true&fieldSelector=metadata.name%3D{name}");
        let events = self.ask(|client| async move {
            client.request_events::<Value>(request(&client, Method::GET, query, Vec::new())?).await
        });
        Ok(events.await?.take_until(sleep(WATCH_TIME)).scan((), |(), event| {
            std::future::ready(match event {
                Ok(WatchEvent::Added(pod) | WatchEvent::Modified(pod)) => Some(pod),
                _ => None,
            })
        }))
    }

    /// Exec, and not attach, since that would copy the link into the Pod's log.
    pub async fn exec(&self, name: &str, command: [&str; 2]) -> Result<AttachedProcess, Refusal> {
        let params = AttachParams::default().container(CONTAINER).stdin(true).stderr(false);
        let params = &params.max_stdin_buf_size(PIPE_BYTES).max_stdout_buf_size(PIPE_BYTES);
        let exec = |client| async move {
            let pods = Api::<k8s_openapi::api::core::v1::Pod>::default_namespaced(client);
            pods.exec(name, command, params).await
        };
        self.ask(exec).await
    }

    async fn call(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Value, Refusal> {
        let call = |client: Client| {
            let request = request(&client, method.clone(), path, body.clone());
            async move { client.request(request?).await }
        };
        self.ask(call).await
    }

    /// If the login is refused, it logs in again: the old one may have run out, and been renewed.
    async fn ask<T, F: Future<Output = kube::Result<T>>>(
        &self,
        call: impl Fn(Client) -> F,
    ) -> Result<T, Refusal> {
        let used = Arc::clone(&*self.client.lock().await);
        match answered(call(Client::clone(&used))).await {
            Err(Refusal::Status(401, _)) => {}
            answer => {
                self.has_answered.fetch_or(answer.is_ok(), Ordering::Relaxed);
                return answer;
            }
        }
        let mut client = self.client.lock().await;
        if Arc::ptr_eq(&client, &used)
            && let Ok((renewed, _)) = self.address.clone().log_in().await
        {
            *client = Arc::new(renewed);
        }
        let again = call(Client::clone(&client));
        drop(client);
        answered(again).await
    }
}

fn request(
    client: &Client,
    method: Method,
    path: &str,
    body: Vec<u8>,
) -> kube::Result<Request<Vec<u8>>> {
    let uri = format!("/api/v1/namespaces/{}/pods{path}", client.default_namespace());
    let request = Request::builder().method(method).uri(uri);
    request.header("content-type", "application/json").body(body).map_err(kube::Error::HttpError)
}

async fn answered<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Refusal> {
    let late = |_| Refusal::NoAnswer(format!("no answer within {CALL_TIMEOUT:?}"));
    timeout(CALL_TIMEOUT, call).await.map_err(late)?.map_err(|error| match error {
        kube::Error::Api(status) if status.message.contains("exceeded quota") => {
            Refusal::FullQuota(status.message)
        }
        kube::Error::Api(status) if status.reason == "AlreadyExists" => Refusal::Exists,
        kube::Error::Api(status) => Refusal::Status(status.code, status.message),
        kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(
            status,
        )) => Refusal::Status(status.as_u16(), format!("pods/exec: {status}")),
        error => Refusal::NoAnswer(root_cause(&error)),
    })
}

fn if_found(answer: Result<Value, Refusal>) -> Result<Option<Value>, Refusal> {
    match answer {
        Err(Refusal::Status(404, _)) => Ok(None),
        answer => answer.map(Some),
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        failure(match refusal {
            Refusal::FullQuota(message) => format!("the quota is full: {message}"),
            Refusal::Exists => "its Pod exists already".into(),
            Refusal::Status(401, _) => "the cluster does not accept your kubeconfig's login".into(),
            Refusal::Status(403, message)
                if message.contains("cannot ") || message.starts_with("pods/exec") =>
            {
                format!(
                    "you lack rights: {message}. brood needs create, get, watch and delete on pods, and \
                 create and get on pods/exec"
                )
            }
            Refusal::Status(_, message) => format!("the cluster refused: {message}"),
            Refusal::NoAnswer(cause) => format!("the cluster cannot be reached: {cause}"),
        })
    }
}
