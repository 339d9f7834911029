//! The tools that a child carries out itself.

mod bash;
mod change;
mod edit;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod hints;
mod hunks;
mod layers;
mod line_endings;
mod ls;
mod markdown;
mod masks;
mod near_miss;
mod output;
mod read;
mod search;
mod seen;
mod shell_read;
mod skipped;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod walk;
mod web_fetch;
mod write;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use brood_protocol::keeper::FileHistory;
use brood_protocol::link::FileSecret;
use brood_protocol::refusal::Refusal;
use brood_protocol::snapshot::{Confinement, Snapshot};
use brood_protocol::{ToolOutput, ToolSpec};
use parking_lot::Mutex;
use tokio::sync::RwLock;

pub use self::seen::Reader;
use self::seen::Seen;
pub use self::web_fetch::show as show_web_page;
use crate::common::SecretFiles;
use crate::common::{Failure, PathPatterns, Reach, arguments};
use crate::os::shell::Shell;

/// A file tool can be held up for good, as by a dead mount or a `.gitignore` that is a FIFO.
const FILE_TOOL_TIMEOUT: Duration = Duration::from_secs(120);

static BUILTINS: [&Builtin; 8] = [
    &read::READ,
    &write::WRITE,
    &edit::EDIT,
    &search::GREP,
    &search::FIND,
    &ls::LS,
    &bash::BASH,
    &web_fetch::FETCH,
];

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
    /// The supervisor fetches, and [`show_web_page`] does the rest.
    Fetch,
}

type FileTool = fn(Files<'_>, &str) -> Result<ToolOutput, Failure>;

/// What a file tool works with.
#[derive(Clone, Copy)]
struct Files<'a> {
    reach: Reach<'a>,
    seen: &'a Seen,
    reader: Reader,
    secrets: &'a [FileSecret],
}

impl Files<'_> {
    /// Tells the real paths whose text the run's role may not see without asking.
    fn unsearched(&self) -> impl Fn(&Path) -> bool + Sync {
        let Confinement { unsearched, workspace, .. } = self.reach.0;
        let patterns = PathPatterns::widely(unsearched);
        move |path| patterns.cover(path.strip_prefix(workspace).unwrap_or(path))
    }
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

/// Every tool that a child can carry out itself.
pub fn builtin_specs() -> impl Iterator<Item = ToolSpec> {
    BUILTINS.iter().map(|tool| ToolSpec {
        name: tool.name.into(),
        description: tool.description.into(),
        schema: tool.schema.into(),
    })
}

pub struct Toolbox {
    builtins: Vec<&'static Builtin>,
    confinement: Arc<Confinement>,
    shell: Shell,
    has_run_command: AtomicBool,
    seen: Arc<Seen>,
    secrets: Mutex<SecretFiles>,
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
            has_run_command: AtomicBool::new(false),
            secrets: Mutex::default(),
            files: RwLock::default(),
        }
    }

    pub fn confinement(&self) -> &Confinement {
        &self.confinement
    }

    /// Whether the tool can change what other calls see.
    pub fn runs_alone(&self, tool: &str) -> bool {
        matches!(self.action(tool), Some(Action::Change(_) | Action::Shell))
    }

    /// The secrets that have come to light, given the text of a call or of its output.
    pub fn new_secrets(&self, text: &str) -> Vec<FileSecret> {
        self.secrets.lock().refresh(&self.confinement, text).to_vec()
    }

    pub fn begin_call(&self, tool: &str) {
        if tool == bash::BASH.name {
            self.secrets.lock().search_nearest(&self.confinement.workspace);
        }
    }

    pub fn begin_turn(&self) {
        self.seen.begin_turn();
    }

    /// `report` is given what a command has printed so far, while it runs.
    pub async fn run(
        &self,
        reader: Reader,
        tool: &str,
        arguments: &str,
        report: impl Fn(String),
    ) -> Done {
        let outcome = match self.action(tool) {
            Some(Action::Look(look)) => {
                let _shared = self.files.read().await;
                match self.on_files(reader, *look, arguments).await {
                    Err(failure) if tool == read::READ.name => {
                        Box::pin(self.read_in_shell(arguments, &failure))
                            .await
                            .unwrap_or(Err(failure))
                    }
                    outcome => outcome,
                }
            }
            Some(Action::Change(tool)) => {
                let _alone = self.files.write().await;
                self.on_files(reader, *tool, arguments).await
            }
            Some(Action::Shell) => {
                self.has_run_command.store(true, Ordering::Relaxed);
                match bash::run(&self.shell, &self.confinement, arguments, report).await {
                    Ok(done) => return done,
                    Err(failure) => Err(failure),
                }
            }
            Some(Action::Fetch) | None => {
                Err(Failure::new(format!("There is no tool named `{tool}`.")))
            }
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

    /// Reads a file that only the shell has: a toolchain's, or one that a command made in a place
    /// of its own. Gives `None` if the shell cannot read it either.
    async fn read_in_shell(
        &self,
        arguments: &str,
        failure: &Failure,
    ) -> Option<Result<ToolOutput, Failure>> {
        // Without a sandbox, nothing would keep the shell from any file.
        self.action(bash::BASH.name).filter(|_| !self.confinement.unsandboxed)?;
        let arguments: read::Arguments = arguments::parse(arguments).ok()?;
        let real = Reach(&self.confinement).resolve(arguments.path.as_ref()).ok()?;
        let may_be_new = self.has_run_command.load(Ordering::Relaxed) && !real.exists();
        let is_borrowed = self.confinement.borrowed.iter().any(|it| real.starts_with(&it.target));
        if failure.refusal.is_none() && !may_be_new && !is_borrowed {
            return None;
        }
        let content = shell_read::content(&self.shell, &real).await?;
        let shown = content.and_then(|content| read::show(&content[..], &arguments));
        Some(shown.map(|(output, _)| output).map_err(Failure::cannot("read", &arguments.path)))
    }

    async fn on_files(
        &self,
        reader: Reader,
        tool: FileTool,
        arguments: &str,
    ) -> Result<ToolOutput, Failure> {
        let (confinement, arguments) = (Arc::clone(&self.confinement), arguments.to_owned());
        let (seen, secrets) = (Arc::clone(&self.seen), self.secrets.lock().found.clone());
        let call = tokio::task::spawn_blocking(move || {
            tool(
                Files { reach: Reach(&confinement), seen: &seen, reader, secrets: &secrets },
                &arguments,
            )
        });
        match tokio::time::timeout(FILE_TOOL_TIMEOUT, call).await {
            Ok(Ok(output)) => output,
            Ok(Err(panic)) => Err(Failure::new(format!("The tool failed: {panic}."))),
            Err(_) => Err(Failure::new(format!("No result after {FILE_TOOL_TIMEOUT:?}."))),
        }
    }
}
