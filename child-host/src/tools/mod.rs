//! The tools that a child carries out itself.

use brood_protocol::snapshot::Snapshot;
use brood_protocol::{ToolOutput, ToolSpec};

pub struct Toolbox;

impl Toolbox {
    pub fn new(_snapshot: &Snapshot) -> Self {
        Self
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        Vec::new()
    }

    pub fn runs_alone(&self, _tool: &str) -> bool {
        false
    }

    pub async fn run(&self, tool: &str, _arguments: &str) -> ToolOutput {
        ToolOutput::error(format!("There is no tool named `{tool}`."))
    }
}
