//! The user's kubeconfig, and a client that has logged in with it.

use std::path::PathBuf;
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Client;
use kube::client::retry::RetryPolicy;
use kube::client::{AuthError, ConfigExt};
use kube::config::{ExecInteractiveMode, KubeConfigOptions, Kubeconfig};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tower::{BoxError, ServiceBuilder};

use crate::base::http;
use crate::base::places::Places;
use crate::config::ClusterConfig;

/// A login command may wait for a person at a browser.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);

/// Where Pods are.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    kubeconfigs: Vec<PathBuf>,
    context: Option<String>,
    namespace: Option<String>,
}

impl Address {
    pub fn of(config: &ClusterConfig, places: &Places) -> Self {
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

    /// Also gives this address with nothing left to a default, which could change.
    pub async fn log_in(self) -> Result<(Client, Self), Error> {
        let Self { kubeconfigs, context, namespace } = self;
        let mut merged = Kubeconfig::default();
        for path in &kubeconfigs {
            merged =
                Kubeconfig::read_from(path).and_then(|it| merged.merge(it)).map_err(invalid)?;
        }
        let context = context.or_else(|| merged.current_context.clone());
        let options = KubeConfigOptions { context: context.clone(), ..Default::default() };
        let config = kube::Config::from_custom_kubeconfig(merged, &options).await;
        let mut config = config.map_err(invalid)?;
        let namespace = namespace.unwrap_or(config.default_namespace);
        if namespace.is_empty()
            || !namespace.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
        {
            return Err(
                ErrorCode::InvalidConfig.with(format!("{namespace:?} is no valid namespace"))
            );
        }
        config.default_namespace = namespace.clone();
        // brood's stdin may be a host's requests.
        if let Some(command) = &mut config.auth_info.exec {
            command.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        http::install_tls();
        // A login command can hang, so it has a thread that nothing waits for.
        let ((give, given), runtime) = (oneshot::channel(), Handle::current());
        std::thread::spawn(move || {
            let _runtime = runtime.enter();
            give.send(client(config).map_err(|error| invalid(root_cause(&error)))).ok();
        });
        let late = |_| invalid(format!("its login command took over {LOGIN_TIMEOUT:?}"));
        let client = timeout(LOGIN_TIMEOUT, given).await.map_err(late)?.map_err(invalid)??;
        Ok((client, Self { kubeconfigs, context, namespace: Some(namespace) }))
    }
}

/// kube's own client leaves Nagle's algorithm on, which costs each small frame a round trip. Only
/// that one can use a proxy.
fn client(config: kube::Config) -> kube::Result<Client> {
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let connections = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .retry(RetryPolicy::server_retry())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(connections);
    Ok(Client::new(service, config.default_namespace))
}

/// kube's own words for a failed login command have its stdout, which may hold a token.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = || std::iter::successors(Some(error), |&it| it.source());
    match causes().find_map(|it| it.downcast_ref()) {
        Some(AuthError::AuthExecRun { cmd, out }) => {
            let said = String::from_utf8_lossy(&out.stderr);
            format!("the login command {cmd} failed ({}): {}", out.status, said.trim())
        }
        Some(AuthError::AuthExecParse(_)) => "the login command gave no valid credential".into(),
        Some(AuthError::AuthExecStart(why)) => {
            format!("the login command cannot be started: {why}")
        }
        _ => causes().last().unwrap_or(error).to_string(),
    }
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    ErrorCode::InvalidConfig.with(format!("its kubeconfig cannot be used: {cause}"))
}
