//! The socket API. A method is a type of `brood_protocol::api`, and is served by its [`Serve`].

mod approvals;
mod caller;
mod config;
mod connection;
mod doctor;
mod events;
mod history;
mod lines;
mod listener;
mod mcp;
mod render;
mod roles;
mod runs;
mod sessions;
mod setup;
mod socket;
mod status;
mod tools;
mod trust;
mod workflows;

use std::sync::Arc;

use async_trait::async_trait;
use brood_protocol::api::{self, Error, ErrorCode, METHODS, Method, Node, rpc};
use brood_protocol::with_methods;
use serde_json::Value;
use serde_json::value::RawValue;
use serde_path_to_error::Segment;

use self::caller::Caller;
pub use self::listener::{ListenerActor, ListenerMessage};
pub use self::socket::Socket;
use crate::base::panics;
use crate::runs::Services;
use crate::runs::session::SessionParent;

/// What the API needs of the root of the actor tree, which is above it.
#[async_trait]
pub trait Root: SessionParent {
    /// The whole tree.
    async fn describe(&self) -> Result<Node, Error>;
}

/// What requests are served from.
#[derive(Clone)]
pub struct Backend {
    pub services: Arc<Services>,
    pub root: Arc<dyn Root>,
}

trait Serve: Method {
    fn serve(
        self,
        caller: &Arc<Caller>,
    ) -> impl Future<Output = Result<Self::Result, Error>> + Send;
}

macro_rules! route {
    ($($name:literal: $params:ident => $result:ident,)*) => {
        /// Serves one request, and gives the line that answers it.
        async fn answer(caller: &Arc<Caller>, id: &Value, method: &str, params: Option<&RawValue>) -> String {
            match method {
                // Boxed, so that a long `run/wait` does not hold the room of the largest method.
                $($name => Box::pin(answer_as::<api::$params>(caller, id, params)).await,)*
                _ => {
                    let message = format!("there is no method {method:?}; use one of: {}", METHODS.join(", "));
                    rpc::failure(id, ErrorCode::UnknownMethod.with(message))
                }
            }
        }
    };
}
with_methods!(route);

async fn answer_as<M: Serve>(
    caller: &Arc<Caller>,
    id: &Value,
    params: Option<&RawValue>,
) -> String {
    let params = match parse::<M>(params.map_or("{}", RawValue::get)) {
        Ok(params) => params,
        Err(error) => return rpc::failure(id, error),
    };
    let served = async {
        panics::inject(M::NAME);
        params.serve(caller).await
    };
    match panics::catch(served).await.flatten() {
        Ok(result) => rpc::success(id, result),
        Err(error) => rpc::failure(id, error),
    }
}

fn parse<M: Method>(params: &str) -> Result<M, Error> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(params)).map_err(
        |error| {
            let refusal = ErrorCode::InvalidParams.with(format!("params of {}: {error}", M::NAME));
            match error.path().iter().next() {
                Some(Segment::Map { key }) => refusal.at(key),
                _ => refusal,
            }
        },
    )
}
