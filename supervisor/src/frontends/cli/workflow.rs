//! `brood workflow`.

use std::fs::File;
use std::num::NonZero;
use std::path::Path;

use brood_protocol::api::{
    Error, ErrorCode, Isolation, ListedWorkflow, ModelPick, RunId, SessionOpen, WorkflowList,
    WorkflowStart,
};
use serde_json::Value;

use super::embedded::{Local, supervise};
use super::follow::Output;
use super::input::{read_prompt, read_text};
use super::run::TaskFlags;
use super::{CommandResult, Exit, runs, text, trust, working_directory};
use crate::base::places::Places;
use crate::config::Flags;
use crate::root::Purpose;

const TYPES: &str = include_str!("../../../../examples/workflows/workflow.d.ts");

/// Run scripts that start many agents
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood workflow run review")]
pub struct Workflow {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Run(Box<Run>),
    /// List the saved workflows
    #[command(after_help = "Example:\n  brood workflow list --json")]
    List {
        /// Print `{"workflows": […]}`
        #[arg(long)]
        json: bool,
    },
    /// Print the TypeScript declarations of what a script can use
    #[command(after_help = "Example:\n  brood workflow types > .brood/workflows/workflow.d.ts")]
    Types,
}

/// Run a workflow, and print what its script returns
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  brood workflow run audit.js --args '{\"folder\": \"src\"}'\n  brood workflow run audit.js --reuse run_0a1b2c3d4e5f"
)]
struct Run {
    /// A script, `-` to read one from stdin, or the name of a saved workflow
    #[arg(value_name = "FILE|NAME")]
    workflow: String,
    /// The script's `args`, or `-` to read them from stdin
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    /// The script's `budget.total`: start no more agents after this many output tokens
    #[arg(long, value_name = "TOKENS")]
    budget: Option<NonZero<u64>>,
    #[command(flatten)]
    agents: AgentFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: Flags,
}

/// What a workflow and a batch both take.
#[derive(clap::Args)]
pub struct AgentFlags {
    /// Take from this earlier run the answer of each agent that has not changed
    #[arg(long, value_name = "RUN")]
    reuse: Option<String>,
    /// How many agents may work at once, up to `max_running` [default: that limit]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<u32>>,
    #[command(flatten)]
    task: TaskFlags,
}

impl AgentFlags {
    /// Starts `order` with these flags, in a new session.
    pub async fn start(
        self,
        local: &Local,
        output: Output,
        order: WorkflowStart,
    ) -> Result<RunId, Error> {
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
        } = self.task;
        let cwd = working_directory()?;
        trust::before_run(local, cwd.clone()).await?;
        let start = WorkflowStart {
            session_id: output.open_session(local, cwd, SessionOpen::default()).await?,
            reuse: runs::resolve_any(&local.client, self.reuse).await?.map(Into::into),
            max_running: self.jobs,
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
            ..order
        };
        Ok(local.client.call(start).await?.run_id)
    }
}

impl Workflow {
    pub fn execute(self, places: Places) -> CommandResult {
        match self.command {
            Command::Run(run) => run.execute(places),
            Command::List { json } => list(places, json),
            Command::Types => text::print(TYPES.trim_end()).map(|()| Exit::Success),
        }
    }
}

impl Run {
    fn execute(self, places: Places) -> CommandResult {
        let Self { workflow, args, budget, agents, output, flags } = self;
        let args = output.or_error(args.map(read_args).transpose())?;
        let order = WorkflowStart { args, budget, ..output.or_error(find(workflow))? };
        let run = async move |mut local: Local| {
            let run = agents.start(&local, output, order).await?;
            output.conclude(&output.follow(&mut local, &run, async |_, _| {}).await?)
        };
        output.or_error(supervise(places, Purpose::Serve { socket: None, flags }, run))
    }
}

/// A person who names a file means to run it, so it needs no trust.
fn find(named: String) -> Result<WorkflowStart, Error> {
    if named == "-" {
        return Ok(WorkflowStart { script: Some(read_prompt(named)?), ..WorkflowStart::default() });
    }
    if !named.contains('/') && !named.ends_with(".js") && !Path::new(&named).is_file() {
        return Ok(WorkflowStart { name: Some(named), ..WorkflowStart::default() });
    }
    let script = File::open(&named)
        .and_then(read_text)
        .map_err(|error| ErrorCode::InvalidParams.with(format!("cannot read {named}: {error}")))?;
    Ok(WorkflowStart { script: Some(script), file: Some(named), ..WorkflowStart::default() })
}

fn read_args(argument: String) -> Result<Value, Error> {
    serde_json::from_str(&read_prompt(argument)?).map_err(|error| {
        let message =
            format!("--args is not JSON: {error}. Text needs its quotes, as in '\"a task\"'");
        ErrorCode::InvalidParams.with(message)
    })
}

fn list(places: Places, json: bool) -> CommandResult {
    let cwd = Some(working_directory()?);
    supervise(places, Purpose::Query, async move |Local { client, .. }| {
        let saved = client.call(WorkflowList { session_id: None, cwd }).await?;
        if json {
            return text::print_json(&saved).map(|()| Exit::Success);
        }
        let row = |ListedWorkflow { listing, description, .. }: &ListedWorkflow| {
            let about = match (&listing.reason, &listing.path) {
                (Some(reason), Some(path)) => text::line(&format!("{}: {reason}", path.display())),
                (Some(reason), None) => text::line(reason),
                (None, _) => text::brief(description, 120),
            };
            [
                text::line(&listing.name),
                text::name(listing.source),
                text::name(listing.status),
                about,
            ]
        };
        let heading = ["WORKFLOW", "SOURCE", "STATUS", "ABOUT"].map(String::from);
        let rows: Vec<_> = [heading].into_iter().chain(saved.workflows.iter().map(row)).collect();
        text::print(text::table(&rows)).map(|()| Exit::Success)
    })
}
