//! `brood run`.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use brood_protocol::api::{Isolation, ModelPick, RunSpawn, SessionOpen, Thinking};
use serde_json::Value;

use super::embedded::{Local, supervise};
use super::follow::Output;
use super::input::{read_prompt_and_input, read_text};
use super::{CommandResult, runs, text, trust, working_directory};
use crate::base::places::Places;
use crate::config::Flags;
use crate::root::Purpose;

/// Delegate one task, and print the answer
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  brood run --role explore 'Where is the config parsed?'\n  git diff | brood run 'Review this'"
)]
pub struct Run {
    /// The task, or `-` to read it from stdin. Piped input is added to it
    prompt: String,
    #[command(flatten)]
    task: TaskFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: Flags,
}

/// How a task is to be done. A workflow and a batch take these too.
#[derive(clap::Args)]
pub struct TaskFlags {
    /// The role to delegate to [default: general-purpose]
    #[arg(long)]
    pub role: Option<String>,
    /// Have another vendor's agent do the work: claude, codex, gemini, opencode or one of your own
    #[arg(long, value_name = "NAME")]
    pub runner: Option<String>,
    /// Work in a Pod on this cluster of the global config
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// The model, as PROVIDER/ID. It outranks the role's own
    #[arg(long)]
    pub model: Option<String>,
    /// How hard the model reasons: off, minimal, low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL", value_parser = thinking)]
    pub thinking: Option<Thinking>,
    /// A file or image that the run may read
    #[arg(long, value_name = "FILE")]
    pub attach: Vec<PathBuf>,
    /// Give the run a git worktree and a branch of its own
    #[arg(long)]
    pub worktree: bool,
    /// Start it in a worktree of this commit, or of this run's work
    #[arg(long, value_name = "REF|RUN")]
    pub base: Option<String>,
    /// A JSON Schema that the answer must fit
    #[arg(long, value_name = "FILE", value_parser = schema)]
    pub output_schema: Option<Value>,
}

impl Run {
    pub fn execute(self, places: Places) -> CommandResult {
        let Self { prompt, task, output, flags } = self;
        let TaskFlags {
            role,
            runner,
            cluster,
            model,
            thinking,
            attach,
            worktree,
            base,
            output_schema,
        } = task;
        let prompt = output.or_error(read_prompt_and_input(Some(prompt)))?.unwrap_or_default();
        let delegate = async move |mut local: Local| {
            let cwd = working_directory()?;
            trust::before_run(&local, cwd.clone()).await?;
            let session_id = output.open_session(&local, cwd, SessionOpen::default()).await?;
            let spawn = RunSpawn {
                session_id,
                prompt,
                role,
                runner,
                cluster,
                model_override: model.map(ModelPick::Name),
                thinking_level: thinking,
                attachments: attach,
                isolation: worktree.then_some(Isolation::Worktree),
                base: runs::resolve_any(&local.client, base).await?,
                output_schema,
                approved: true,
                ..RunSpawn::default()
            };
            let run = local.client.call(spawn).await?.run_id;
            output.conclude(&output.follow(&mut local, &run, async |_, _| {}).await?)
        };
        output.or_error(supervise(places, Purpose::Serve { socket: None, flags }, delegate))
    }
}

pub fn thinking(level: &str) -> Result<Thinking, serde_json::Error> {
    text::named(level)
}

pub fn schema(file: &str) -> io::Result<Value> {
    Ok(serde_json::from_str(&read_text(File::open(file)?)?)?)
}
