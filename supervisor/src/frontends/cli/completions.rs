//! `brood completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Command, CommandResult, Exit, text};

/// Print a shell's completions for brood
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(brood completions bash)")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> CommandResult {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Command::command(), "brood", &mut script);
        text::print(String::from_utf8_lossy(&script)).map(|()| Exit::Success)
    }
}
