//! `brood mcp test`.

use brood_protocol::api::{McpTest, McpTool};

use super::Named;
use crate::base::places::Places;
use crate::frontends::cli::embedded::{Local, supervise};
use crate::frontends::cli::{CommandResult, Exit, text, working_directory};
use crate::root::Purpose;

/// Start or contact one server, and list its tools
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood mcp test github")]
pub struct Test {
    #[command(flatten)]
    server: Named,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Test {
    pub fn execute(self, places: Places) -> CommandResult {
        let (Named { name, scope }, cwd) = (self.server, Some(working_directory()?));
        supervise(places, Purpose::Query, async move |Local { client, .. }| {
            let tested =
                client.call(McpTest { session_id: None, cwd, name: name.clone(), scope }).await?;
            if self.json {
                return text::print_json(&tested).map(|()| Exit::Success);
            }
            let (version, count) = (&tested.protocol_version, tested.tools.len());
            text::print(text::line(&format!(
                "{name} works. Protocol: {version}. Tools: {count}."
            )))?;
            let row = |McpTool { name, description, read_only }: &McpTool| {
                [
                    text::line(name),
                    if *read_only { "read-only" } else { "" }.into(),
                    text::brief(description, 70),
                ]
            };
            text::table(&tested.tools.iter().map(row).collect::<Vec<_>>())
                .lines()
                .try_for_each(text::print)?;
            tested
                .problems
                .iter()
                .try_for_each(|it| text::print(text::line(it)))
                .map(|()| Exit::Success)
        })
    }
}
