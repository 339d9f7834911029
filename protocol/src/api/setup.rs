//! First set-up: a model, and brood among the MCP servers of the user's agents.

use std::path::PathBuf;

use super::methods::params;
use super::{ProviderProblem, wire};

params! {
    /// Looks for keys and agents. Unless the global config has a model, it asks each provider that
    /// has a key for its models.
    pub struct SetupGet {}

    /// Adds `brood mcp serve` to an agent's own settings. An entry called `brood` stays as it is.
    pub struct SetupAddTo {
        /// The `name` of one of `setup/get`'s agents.
        pub agent: String,
    }
}

wire! {
    pub struct Setup {
        /// `model` in the global config.
        pub model: Option<String>,
        /// The providers that have a key or are configured.
        pub providers: Vec<String>,
        /// A model for general work from each of those, the best known first.
        pub suggestions: Vec<String>,
        pub problems: Vec<ProviderProblem>,
        /// The agents that are installed.
        pub agents: Vec<UsersAgent>,
    }

    /// An agent that can delegate to brood over MCP.
    pub struct UsersAgent {
        /// Its command, such as `claude`.
        pub name: String,
        pub title: String,
        /// The file that lists its MCP servers.
        pub path: PathBuf,
        pub has_brood: bool,
        /// The variables that brood needs and that its entry there does not pass on yet.
        pub missing_variables: Vec<String>,
        /// The brood that its entry starts, if that is another copy than this one, or is gone.
        pub other_copy: Option<PathBuf>,
    }
}
