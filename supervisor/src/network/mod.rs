//! The one way out of a sandbox. It knows nothing of runs.
//!
//! A [`Gate`] says what is listed, asks a person, and keeps the record. Both the [`Proxy`] and
//! [`fetch`] put each destination through `route.rs`, and connect only where that says.

mod fetch;
mod gate;
mod proxy;
mod relay;
mod route;
mod tunnel;

pub use self::fetch::fetch;
pub use self::gate::{Gate, ListGate};
pub use self::proxy::{Proxy, ProxySocket, take_connections};
