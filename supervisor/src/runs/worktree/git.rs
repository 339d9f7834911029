//! brood's own git commands, each in a sandbox like the run's.

use std::process::Output;
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode};
use brood_protocol::keeper::{CommandOrders, Environment, SandboxSpec};
use brood_protocol::snapshot::{Confinement, Network};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::base::places::claim_directory;
use crate::policy::confinement;
use crate::runs::RunHandle;

/// Nothing that a run configured should slow these commands or change what they report.
#[rustfmt::skip]
const OPTIONS: &[&str] = &[
    "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "core.untrackedCache=false",
    "--no-optional-locks",
];

const COMMAND_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Git<'a> {
    run: &'a RunHandle,
    sandbox: SandboxSpec,
    stop: &'a CancellationToken,
}

impl<'a> Git<'a> {
    pub fn new(run: &'a RunHandle, confinement: Confinement, stop: &'a CancellationToken) -> Self {
        let confinement = Confinement { network: Network::Off, ..confinement };
        Self { run, sandbox: confinement::sandbox(confinement, &run.view_at_start.config), stop }
    }

    /// What git prints, if it succeeds.
    pub async fn run(&self, args: &[&str]) -> Result<String, Error> {
        self.program("git", &[OPTIONS, args].concat()).await
    }

    /// The same, for a command that ends each entry with a NUL.
    pub async fn paths(&self, args: &[&str]) -> Result<Vec<String>, Error> {
        Ok(self.run(args).await?.split_terminator('\0').map(Into::into).collect())
    }

    /// The commit that `name` stands for, if there is one.
    pub async fn commit(&self, name: &str) -> Result<Option<String>, Error> {
        let name = format!("{name}^{{commit}}");
        let args = [OPTIONS, &["rev-parse", "-q", "--verify", &name]].concat();
        match self.output("git", &args).await? {
            output if output.status.code() == Some(1) => Ok(None),
            output => Ok(Some(stdout_of(&output)?.trim().into())),
        }
    }

    /// What any program prints in this sandbox, if it succeeds.
    pub async fn program(&self, program: &str, args: &[&str]) -> Result<String, Error> {
        stdout_of(&self.output(program, args).await?)
    }

    async fn output(&self, program: &str, args: &[&str]) -> Result<Output, Error> {
        let services = self.run.services();
        claim_directory(&services.places.scratch)?;
        let command = CommandOrders {
            program: program.into(),
            args: args.iter().map(Into::into).collect(),
            cwd: self.sandbox.confinement.cwd.clone(),
            environment: Environment::default(),
        };
        let output = services.launcher.output(command, Some(self.sandbox.clone()), self.stop);
        let late = |_| failure(format!("`{program}` took over {COMMAND_TIMEOUT:?}"));
        timeout(COMMAND_TIMEOUT, output).await.map_err(late)?.map_err(failure)
    }
}

fn stdout_of(output: &Output) -> Result<String, Error> {
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(failure(format!("{} ({})", said.trim(), output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

pub fn failure(cause: impl std::fmt::Display) -> Error {
    ErrorCode::WorktreeFailed.with(format!("git failed on its worktree: {cause}"))
}
