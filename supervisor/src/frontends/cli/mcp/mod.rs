//! `brood mcp`.

mod demo_server;
mod list;
mod login;
mod test;

use brood_protocol::snapshot::Scope;

use super::CommandResult;
use crate::base::places::Places;
use crate::frontends::mcp_server;

/// Serve an MCP client, or see, test and log in to MCP servers
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood mcp list")]
pub struct Mcp {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Serve(mcp_server::Serve),
    List(list::List),
    Test(test::Test),
    Login(login::Login),
    /// The server that `brood demo` uses
    #[command(hide = true)]
    DemoServer,
}

/// The one server that an action is about.
#[derive(clap::Args)]
struct Named {
    /// Its name in `brood mcp list`
    name: String,
    /// Which one, if both scopes have that name: global or project
    #[arg(long, value_parser = |word: &str| serde_json::from_value::<Scope>(word.to_lowercase().into()))]
    scope: Option<Scope>,
}

impl Mcp {
    pub fn execute(self, places: Places) -> CommandResult {
        match self.action {
            Action::Serve(command) => command.execute(places),
            Action::List(command) => command.execute(places),
            Action::Test(command) => command.execute(places),
            Action::Login(command) => command.execute(places),
            Action::DemoServer => demo_server::execute(),
        }
    }
}
