//! The ways in for people and agents. Each is a client of the socket API, as any host is.

mod cli;
mod console;
mod mcp_server;

pub use self::cli::main;
#[cfg(any(test, feature = "fuzz"))]
pub use self::cli::text;
