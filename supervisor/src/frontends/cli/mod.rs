//! The `brood` command. Each subcommand is a client of the socket API, as any host is.

pub(super) mod approve;
mod batch;
mod cancel;
pub(super) mod card;
mod completions;
mod console;
mod demo;
mod diff;
mod doctor;
pub(super) mod embedded;
mod follow;
mod init;
mod input;
mod keyboard;
mod logs;
mod markdown;
mod mcp;
mod models;
pub(super) mod progress;
mod prune;
mod question;
mod remote;
mod resume;
mod roles;
mod run;
mod runs;
mod serve;
mod set_model;
mod status;
mod steer;
mod steering;
pub mod text;
mod tree;
pub(super) mod trust;
mod typed;
mod usage;
mod watch;
mod work;
mod workflow;

use std::path::PathBuf;
use std::process::ExitCode;

use brood_protocol::api::{Error, ErrorCode};
use clap::Parser;

use crate::base::places::Places;
use crate::base::telemetry::Telemetry;

/// Runs LLM subagents as supervised, confined processes
#[derive(Parser)]
#[command(name = "brood", version, after_help = "Example:\n  brood demo")]
enum Command {
    Demo(demo::Demo),
    Init(init::Init),
    Run(run::Run),
    Resume(resume::Resume),
    Workflow(workflow::Workflow),
    Batch(batch::Batch),
    Serve(serve::Serve),
    Status(status::Status),
    Runs(runs::Runs),
    Usage(usage::Usage),
    Logs(logs::Logs),
    Diff(work::Diff),
    Apply(work::Apply),
    Discard(work::Discard),
    Cancel(cancel::Cancel),
    Steer(steer::Steer),
    SetModel(set_model::SetModel),
    Approve(approve::Approve),
    Console(console::Console),
    Prune(prune::Prune),
    Doctor(doctor::Doctor),
    Roles(roles::Roles),
    Mcp(mcp::Mcp),
    Models(models::Models),
    Trust(trust::Trust),
    Completions(completions::Completions),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    Success = 0,
    /// The run did not complete, or the command could not be carried out.
    Failure = 1,
    BadUsage = 2,
    Interrupted = 130,
}

pub(super) type CommandResult = Result<Exit, Error>;

pub fn main() -> ExitCode {
    let command = Command::parse();
    let _telemetry = Telemetry::start();
    let outcome = Places::from_environment().and_then(|places| match command {
        Command::Demo(command) => command.execute(places),
        Command::Init(command) => command.execute(places),
        Command::Run(command) => command.execute(places),
        Command::Resume(command) => command.execute(places),
        Command::Workflow(command) => command.execute(places),
        Command::Batch(command) => command.execute(places),
        Command::Steer(command) => command.execute(places),
        Command::SetModel(command) => command.execute(places),
        Command::Approve(command) => command.execute(places),
        Command::Console(command) => command.execute(places),
        Command::Prune(command) => command.execute(places),
        Command::Completions(command) => command.execute(),
        Command::Serve(command) => command.execute(places),
        Command::Status(command) => command.execute(places),
        Command::Runs(command) => command.execute(places),
        Command::Usage(command) => command.execute(places),
        Command::Logs(command) => command.execute(places),
        Command::Doctor(command) => command.execute(places),
        Command::Cancel(command) => command.execute(places),
        Command::Diff(command) => command.execute(places),
        Command::Apply(command) => command.execute(places),
        Command::Discard(command) => command.execute(places),
        Command::Roles(command) => command.execute(places),
        Command::Mcp(command) => command.execute(places),
        Command::Models(command) => command.execute(places),
        Command::Trust(command) => command.execute(places),
    });
    ExitCode::from(outcome.unwrap_or_else(|error| report(&error)) as u8)
}

pub(super) fn working_directory() -> Result<PathBuf, Error> {
    std::env::current_dir()
        .map_err(|error| ErrorCode::InvalidParams.with(format!("no working directory: {error}")))
}

fn report(error: &Error) -> Exit {
    // A reader that has closed stdout, as `head` does, needs no message.
    if !error.message.is_empty() {
        text::tell(format!("brood: {}", text::lines(&error.message)));
    }
    match error.code {
        ErrorCode::StorageFailed
        | ErrorCode::ProviderError
        | ErrorCode::ChildFailed
        | ErrorCode::ClusterFailed
        | ErrorCode::McpFailed
        | ErrorCode::RunEnded
        | ErrorCode::Disconnected
        | ErrorCode::Internal => Exit::Failure,
        ErrorCode::Stopping => Exit::Interrupted,
        _ => Exit::BadUsage,
    }
}
