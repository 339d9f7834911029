//! The tools that a child carries out itself.

mod bash;
mod change;
mod edit;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod hints;
mod line_endings;
mod ls;
mod near_miss;
mod output;
mod read;
mod search;
mod seen;
#[cfg(test)]
mod tests;
mod text;
mod walk;
mod write;

use std::sync::Arc;
use std::time::Duration;

use brood_protocol::keeper::FileHistory;
use brood_protocol::refusal::Refusal;
use brood_protocol::snapshot::{Confinement, Snapshot};
use brood_protocol::{ToolOutput, ToolSpec};
use tokio::sync::RwLock;

use self::seen::Seen;
use crate::common::{Failure, Reach, arguments};
use crate::os::shell::Shell;

/// A file tool can be held up for good, as by a dead mount or a `.gitignore` that is a FIFO.
const FILE_TOOL_TIMEOUT: Duration = Duration::from_secs(120);

static BUILTINS: [&Builtin; 7] =
    [&read::READ, &write::WRITE, &edit::EDIT, &search::GREP, &search::FIND, &ls::LS, &bash::BASH];

struct Builtin {
    name: &'static str,
    description: &'static str,
    /// JSON Schema, in the subset that every model API takes.
    schema: &'static str,
    action: Action,
}

enum Action {
    Look(FileTool),
    Change(FileTool),
    Shell,
}

type FileTool = fn(Files<'_>, &str) -> Result<ToolOutput, Failure>;

/// What a file tool works with.
#[derive(Clone, Copy)]
struct Files<'a> {
    reach: Reach<'a>,
    seen: &'a Seen,
}

/// What a call gave, and what the sandbox refused it that a setting would allow.
pub struct Done {
    pub output: ToolOutput,
    pub refusals: Vec<Refusal>,
}

impl From<Result<ToolOutput, Failure>> for Done {
    fn from(outcome: Result<ToolOutput, Failure>) -> Self {
        match outcome {
            Ok(output) => Self { output, refusals: Vec::new() },
            Err(Failure { reason, refusal }) => {
                Self { output: ToolOutput::error(reason), refusals: Vec::from_iter(refusal) }
            }
        }
    }
}

pub struct Toolbox {
    builtins: Vec<&'static Builtin>,
    confinement: Arc<Confinement>,
    shell: Shell,
    seen: Arc<Seen>,
    /// Keeps a script's file calls in the order in which it made them.
    files: RwLock<()>,
}

impl Toolbox {
    pub fn new(snapshot: &Snapshot, history: &FileHistory, shell: Shell) -> Self {
        let confinement = Arc::new(snapshot.full_confinement());
        let selected = |tool: &&Builtin| snapshot.builtin_tools.iter().any(|it| it == tool.name);
        Self {
            builtins: BUILTINS.into_iter().filter(selected).collect(),
            seen: Arc::new(Seen::new(history, Reach(&confinement))),
            confinement,
            shell,
            files: RwLock::default(),
        }
    }

    pub fn confinement(&self) -> &Confinement {
        &self.confinement
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let spec = |tool: &&Builtin| ToolSpec {
            name: tool.name.into(),
            description: tool.description.into(),
            schema: tool.schema.into(),
        };
        self.builtins.iter().map(spec).collect()
    }

    /// Whether the tool can change what other calls see.
    pub fn runs_alone(&self, tool: &str) -> bool {
        matches!(self.action(tool), Some(Action::Change(_) | Action::Shell))
    }

    pub async fn run(&self, tool: &str, arguments: &str) -> Done {
        let outcome = match self.action(tool) {
            Some(Action::Look(tool)) => {
                let _shared = self.files.read().await;
                self.on_files(*tool, arguments).await
            }
            Some(Action::Change(tool)) => {
                let _alone = self.files.write().await;
                self.on_files(*tool, arguments).await
            }
            Some(Action::Shell) => match bash::run(&self.shell, &self.confinement, arguments).await
            {
                Ok(done) => return done,
                Err(failure) => Err(failure),
            },
            None => Err(Failure::new(format!("There is no tool named `{tool}`."))),
        };
        outcome.into()
    }

    /// Cuts a long output in the middle, whoever made it, and keeps the whole in scratch.
    pub fn fit(&self, output: ToolOutput) -> ToolOutput {
        output::fit(output, &self.confinement.scratch)
    }

    fn action(&self, name: &str) -> Option<&Action> {
        self.builtins.iter().find(|tool| tool.name == name).map(|tool| &tool.action)
    }

    async fn on_files(&self, tool: FileTool, arguments: &str) -> Result<ToolOutput, Failure> {
        let (confinement, arguments) = (Arc::clone(&self.confinement), arguments.to_owned());
        let seen = Arc::clone(&self.seen);
        let call = tokio::task::spawn_blocking(move || {
            tool(Files { reach: Reach(&confinement), seen: &seen }, &arguments)
        });
        match tokio::time::timeout(FILE_TOOL_TIMEOUT, call).await {
            Ok(Ok(output)) => output,
            Ok(Err(panic)) => Err(Failure::new(format!("The tool failed: {panic}."))),
            Err(_) => Err(Failure::new(format!("No result after {FILE_TOOL_TIMEOUT:?}."))),
        }
    }
}
