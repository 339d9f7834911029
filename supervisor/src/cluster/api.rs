//! The calls that brood makes to a cluster's API server. They are all about Pods.
//!
//! Pods are plain JSON here: a template is merged as JSON, and few fields are read.

use std::collections::HashMap;
use std::error::Error as _;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode};
use futures_util::{Stream, StreamExt};
use hyper::{Method, Request};
use kube::api::{AttachParams, AttachedProcess, WatchEvent};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;

use super::failure;
use super::manifest::CONTAINER;
use crate::base::places::Places;
use crate::base::{http, panics};
use crate::config::ClusterConfig;

const CALL_TIMEOUT: Duration = Duration::from_secs(20);

/// kube's default of 1 KiB would make a large pack slow.
const PIPE_BYTES: usize = 64 << 10;

/// Where Pods are. In [`Pods::address`] nothing is left to a default, which could change.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    kubeconfigs: Vec<PathBuf>,
    context: Option<String>,
    namespace: Option<String>,
}

impl Address {
    fn of(config: &ClusterConfig, places: &Places) -> Self {
        let listed = std::env::var_os("KUBECONFIG").filter(|it| !it.is_empty());
        let kubeconfigs = match (&config.kubeconfig, listed) {
            (Some(path), _) => vec![places.expand(path)],
            // As for kubectl, a listed file may be missing.
            (None, Some(list)) => {
                std::env::split_paths(&list).flat_map(|it| it.canonicalize()).collect()
            }
            (None, None) => vec![places.expand("~/.kube/config".as_ref())],
        };
        Self { kubeconfigs, context: config.context.clone(), namespace: config.namespace.clone() }
    }
}

/// The clusters that a supervisor has used. A login can run a command, so each is made once.
#[derive(Default)]
pub struct Clusters(Mutex<HashMap<Address, Arc<Pods>>>);

impl Clusters {
    pub(super) async fn pods(
        &self,
        config: &ClusterConfig,
        places: &Places,
    ) -> Result<Arc<Pods>, Error> {
        let (address, mut known) = (Address::of(config, places), self.0.lock().await);
        if let Some(pods) = known.get(&address).filter(|it| !it.has_expired()) {
            return Ok(Arc::clone(pods));
        }
        let pods = Arc::new(Pods::connect(address.clone()).await?);
        known.insert(address, Arc::clone(&pods));
        Ok(pods)
    }
}

/// The Pods of one namespace.
pub struct Pods {
    pub address: Address,
    /// One of this supervisor's Pods has been deleted.
    pub freed: Notify,
    client: Client,
}

pub enum Refusal {
    FullQuota(String),
    /// The server said no, with this status.
    Status(u16, String),
    /// It is unknown whether the server has acted.
    NoAnswer(String),
}

impl Pods {
    pub async fn connect(
        Address { kubeconfigs, context, namespace }: Address,
    ) -> Result<Self, Error> {
        let invalid = |cause: String| {
            ErrorCode::InvalidConfig.with(format!("its kubeconfig cannot be used: {cause}"))
        };
        let mut merged = Kubeconfig::default();
        for path in &kubeconfigs {
            let read = Kubeconfig::read_from(path).and_then(|it| merged.merge(it));
            merged = read.map_err(|error| invalid(error.to_string()))?;
        }
        let context = context.or_else(|| merged.current_context.clone());
        let options = KubeConfigOptions { context: context.clone(), ..Default::default() };
        let config = kube::Config::from_custom_kubeconfig(merged, &options).await;
        let mut config = config.map_err(|error| invalid(error.to_string()))?;
        let namespace = namespace.unwrap_or(config.default_namespace);
        if namespace.is_empty()
            || !namespace.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
        {
            return Err(
                ErrorCode::InvalidConfig.with(format!("{namespace:?} is no valid namespace"))
            );
        }
        config.default_namespace = namespace.clone();
        http::install_tls();
        let client =
            panics::blocking(|| Client::try_from(config).map_err(|error| error.to_string()));
        Ok(Self {
            client: client.await?.map_err(invalid)?,
            address: Address { kubeconfigs, context, namespace: Some(namespace) },
            freed: Notify::new(),
        })
    }

    /// A login command can give a certificate that lasts only hours.
    fn has_expired(&self) -> bool {
        self.client.valid_until().is_some_and(|end| end <= k8s_openapi::jiff::Timestamp::now())
    }

    pub async fn create(&self, pod: &Value) -> Result<(), Refusal> {
        // Otherwise a misspelt field of the template would be dropped in silence.
        self.call(Method::POST, "?fieldValidation=Strict", pod.to_string().into()).await.map(drop)
    }

    /// `None` if there is no such Pod.
    pub async fn get(&self, name: &str) -> Result<Option<Value>, Refusal> {
        if_found(self.call(Method::GET, &format!("/{name}"), Vec::new()).await)
    }

    /// With no grace, the Pod leaves the API before its processes are known to be gone.
    pub async fn delete(&self, name: &str, grace_seconds: u8) -> Result<(), Refusal> {
        let path = format!("/{name}?gracePeriodSeconds={grace_seconds}");
        if_found(self.call(Method::DELETE, &path, Vec::new()).await).map(drop)
    }

    /// The Pod as it is and after each change, until it is deleted or the server ends the watch.
    pub async fn watch(&self, name: &str) -> Result<impl Stream<Item = Value> + use<>, Refusal> {
        let query = format!("?watch=true&timeoutSeconds=30&fieldSelector=metadata.name%3D{name}");
        let request = self.request(Method::GET, &query, Vec::new())?;
        let events = answered(self.client.request_events::<Value>(request)).await?;
        Ok(events.scan((), |(), event| {
            std::future::ready(match event {
                Ok(WatchEvent::Added(pod) | WatchEvent::Modified(pod)) => Some(pod),
                _ => None,
            })
        }))
    }

    /// Exec, and not attach, since that would copy the link into the Pod's log.
    pub async fn exec(&self, name: &str, command: [&str; 2]) -> Result<AttachedProcess, Refusal> {
        let pods = Api::<k8s_openapi::api::core::v1::Pod>::default_namespaced(self.client.clone());
        let params = AttachParams::default().container(CONTAINER).stdin(true).stderr(false);
        let params = params.max_stdin_buf_size(PIPE_BYTES).max_stdout_buf_size(PIPE_BYTES);
        answered(pods.exec(name, command, &params)).await
    }

    async fn call(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Value, Refusal> {
        answered(self.client.request(self.request(method, path, body)?)).await
    }

    fn request(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<Request<Vec<u8>>, Refusal> {
        let uri = format!("/api/v1/namespaces/{}/pods{path}", self.client.default_namespace());
        let request =
            Request::builder().method(method).uri(uri).header("content-type", "application/json");
        request.body(body).map_err(|error| Refusal::Status(400, error.to_string()))
    }
}

async fn answered<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Refusal> {
    let late = |_| Refusal::NoAnswer(format!("no answer within {CALL_TIMEOUT:?}"));
    timeout(CALL_TIMEOUT, call).await.map_err(late)?.map_err(|error| match error {
        kube::Error::Api(status) if status.message.contains("exceeded quota") => {
            Refusal::FullQuota(status.message)
        }
        kube::Error::Api(status) => Refusal::Status(status.code, status.message),
        kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(
            status,
        )) => Refusal::Status(status.as_u16(), format!("pods/exec: {status}")),
        error => {
            let root = std::iter::successors(error.source(), |&it| it.source()).last();
            Refusal::NoAnswer(root.unwrap_or(&error).to_string())
        }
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
