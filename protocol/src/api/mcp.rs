//! MCP servers, as people see them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::methods::params;
use super::{Listing, RunId, SessionId, Skipped, wire};
use crate::snapshot::Scope;

params! {
    /// Reads the MCP files. It resolves, starts and contacts nothing.
    pub struct McpOverviewGet {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
    }

    /// Starts an instance of one server, lists its tools, and stops it.
    pub struct McpTest {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        pub name: String,
        /// Needed if several scopes have that name.
        pub scope: Option<Scope>,
    }

    /// Begins an OAuth login, which `mcp/finishLogin` completes.
    pub struct McpLogin {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        pub name: String,
        pub scope: Option<Scope>,
        /// Where the caller listens for the browser.
        pub redirect_uri: String,
        /// OAuth scopes. By default, those that the server asks for.
        #[serde(default)]
        pub access: Vec<String>,
    }

    pub struct McpFinishLogin {
        /// The whole address that the browser was sent back to.
        pub callback_url: String,
    }
}

wire! {
    pub struct McpOverview {
        pub servers: Vec<McpEntry>,
        pub skipped: Vec<Skipped>,
    }

    pub struct McpEntry {
        #[serde(flatten)]
        pub listing: Listing,
        /// Null if the entry is invalid.
        pub transport: Option<McpTransport>,
    }

    /// An entry as it is written, with its secrets masked.
    #[serde(tag = "type")]
    pub enum McpTransport {
        Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String> },
        Http {
            url: String,
            headers: BTreeMap<String, String>,
            /// Its OAuth client was registered for `http://localhost:PORT/callback`.
            #[serde(rename = "callbackPort", skip_serializing_if = "Option::is_none")]
            callback_port: Option<u16>,
        },
    }

    pub struct McpTested {
        pub protocol_version: String,
        pub tools: Vec<McpTool>,
        /// The tools that no model can be offered, and why.
        pub problems: Vec<String>,
    }

    pub struct McpTool {
        pub name: String,
        pub description: String,
        pub read_only: bool,
    }

    pub struct McpLoginBegun {
        /// For a person to open.
        pub url: String,
    }

    /// One instance of a server, in `status`.
    pub struct LiveServer {
        pub scope: Scope,
        pub name: String,
        /// `starting`, `ready`, `stopping`, `stopped`, or `failed: ` and why.
        pub state: String,
        pub pid: Option<u32>,
        /// The session whose runs share it. Null if it is one run's own.
        pub session_id: Option<SessionId>,
        pub holders: Vec<RunId>,
    }
}
