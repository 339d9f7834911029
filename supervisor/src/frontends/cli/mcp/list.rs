//! `brood mcp list`.

use brood_protocol::api::{McpEntry, McpOverviewGet, McpTransport};

use crate::base::places::Places;
use crate::frontends::cli::embedded::{Local, supervise};
use crate::frontends::cli::{CommandResult, Exit, text, working_directory};
use crate::root::Purpose;

/// Show every entry, with secrets masked. Nothing is resolved, started or contacted
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood mcp list --json")]
pub struct List {
    /// Print {"servers": […], "skipped": […]}
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn execute(self, places: Places) -> CommandResult {
        let (cwd, file) = (Some(working_directory()?), places.global.join("mcp.json"));
        supervise(places, Purpose::Query, async move |Local { client, .. }| {
            let overview = client.call(McpOverviewGet { cwd, session_id: None }).await?;
            if self.json {
                return text::print_json(&overview).map(|()| Exit::Success);
            }
            if overview.servers.is_empty() {
                text::print(text::line(&format!(
                    "No MCP servers. Add them to {}.",
                    file.display()
                )))?;
            }
            let rows: Vec<_> = overview.servers.iter().map(row).collect();
            for (line, entry) in text::table(&rows).lines().zip(&overview.servers) {
                text::print(line)?;
                if let Some(why) = &entry.listing.reason {
                    text::print(format!("  {}", text::line(why)))?;
                }
            }
            for file in overview.skipped {
                text::print(text::line(&file.to_string()))?;
            }
            Ok(Exit::Success)
        })
    }
}

fn row(McpEntry { listing, transport }: &McpEntry) -> [String; 4] {
    let (mut words, values) = match transport {
        Some(McpTransport::Stdio { command, args, env }) => {
            ([std::slice::from_ref(command), &args[..]].concat(), Some(env))
        }
        Some(McpTransport::Http { url, headers, .. }) => (vec![url.clone()], Some(headers)),
        None => (Vec::new(), None),
    };
    words.extend(values.into_iter().flatten().map(|(name, value)| format!(" {name}={value}")));
    [&listing.name, &listing.source.to_string(), &listing.status.to_string(), &words.join(" ")]
        .map(|it| text::line(it))
}
