//! brood's own git commands. A run can write to its repository, so each is confined.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::Arc;
use std::time::Duration;

use brood_child_host::common::Reach;
use brood_protocol::api::{Error, ErrorCode};
use brood_protocol::keeper::{CommandOrders, Environment, SandboxSpec};
use brood_protocol::snapshot::{Confinement, Hosts, Network};
use tempfile::TempDir;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::base::places::{Places, Project, claim_directory};
use crate::config::Config;
use crate::launcher::Launcher;
use crate::policy::confinement;

/// Nothing that is configured should slow these commands or change what they report.
const SETTINGS: [&str; 9] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "gc.auto=0",
    "merge.directoryRenames=false",
    "submodule.recurse=false",
    "index.sparse=false",
];

const COMMAND_TIMEOUT: Duration = Duration::from_secs(300);

/// Enough for the paths of a few million files.
const MAX_OUTPUT_BYTES: u64 = 256 << 20;

/// Runs git with no network, and with no reach but what its methods add.
#[derive(Clone)]
pub struct Git {
    launcher: Launcher,
    sandbox: SandboxSpec,
    environment: Environment,
    stop: CancellationToken,
    /// The sandbox's workspace, which goes with the last clone.
    temporary: Arc<TempDir>,
}

impl Git {
    pub fn new(
        launcher: &Launcher,
        places: &Places,
        config: &Config,
        project: &Project,
        stop: &CancellationToken,
    ) -> Result<Self, Error> {
        claim_directory(&places.scratch)?;
        let temporary = TempDir::with_prefix_in("git-", &places.scratch).map_err(failure)?;
        let confinement = Confinement {
            network: Network::Off,
            hosts: Hosts::default(),
            cwd: temporary.path().into(),
            workspace: temporary.path().into(),
            git: None,
            write: Vec::new(),
            sockets: Vec::new(),
            ..confinement::for_writer(places, &config.sandbox, project, "git")?
        };
        Ok(Self {
            launcher: launcher.clone(),
            sandbox: confinement::sandbox(confinement, config),
            environment: Environment::default(),
            stop: stop.clone(),
            temporary: Arc::new(temporary),
        })
    }

    /// Gives up its temporary directories, which otherwise last as long as it does.
    pub fn start_afresh(&mut self) -> Result<(), Error> {
        let fresh = TempDir::with_prefix_in("git-", self.temporary.path().with_file_name(""))
            .map_err(failure)?;
        let Confinement { cwd, workspace, .. } = &mut self.sandbox.confinement;
        (*cwd, *workspace) = (fresh.path().into(), fresh.path().into());
        self.temporary = Arc::new(fresh);
        Ok(())
    }

    /// Commands start in `directory`, and may read it.
    pub fn at(&self, directory: &Path) -> Self {
        let mut git = self.clone().reading(directory);
        git.sandbox.confinement.cwd = directory.into();
        git
    }

    pub fn reading(mut self, path: &Path) -> Self {
        self.sandbox.confinement.read.push(path.into());
        self
    }

    pub fn writing(mut self, path: &Path) -> Self {
        self.sandbox.confinement.write.push(path.into());
        self
    }

    pub fn with_variable(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.0.push((name.into(), value.into()));
        self
    }

    /// What its commands may read, for the supervisor to keep to when it reads beside them.
    pub fn confinement(&self) -> &Confinement {
        &self.sandbox.confinement
    }

    pub fn reach(&self) -> Reach<'_> {
        Reach(self.confinement())
    }

    /// A new directory that its commands may write.
    pub fn temporary_directory(&self) -> Result<PathBuf, Error> {
        Ok(TempDir::new_in(self.temporary.path()).map_err(failure)?.keep())
    }

    /// Whether a shell on this machine gets mounts of its own.
    pub async fn has_namespaces(&self) -> bool {
        !self.sandbox.confinement.unsandboxed
            && self.launcher.probe(self.sandbox()).await.is_ok_and(|it| it.namespaces.is_ok())
    }

    /// The line that git prints, if it succeeds.
    pub async fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.bytes(args).await?).trim_end().into())
    }

    pub async fn bytes(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, Error> {
        stdout_of(self.output(args, &[]).await?)
    }

    /// For a command that ends each path with a NUL.
    pub async fn paths(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<PathBuf>, Error> {
        Ok(entries(&self.bytes(args).await?).map(path).collect())
    }

    /// Gives a command these paths on stdin, each ended by a NUL. With none, it is not run.
    pub async fn feed(&self, args: &[impl AsRef<OsStr>], paths: &[PathBuf]) -> Result<(), Error> {
        if paths.is_empty() {
            return Ok(());
        }
        let input: Vec<_> =
            paths.iter().flat_map(|it| [it.as_os_str().as_bytes(), b"\0"]).collect();
        stdout_of(self.output(args, &input.concat()).await?).map(drop)
    }

    /// The commit that `name` stands for, if there is one.
    pub async fn commit(&self, name: &str) -> Result<Option<String>, Error> {
        let name = format!("{name}^{{commit}}");
        match self.output(&["rev-parse", "-q", "--verify", "--end-of-options", &name], &[]).await? {
            output if output.status.code() == Some(1) => Ok(None),
            output => Ok(Some(String::from_utf8_lossy(&stdout_of(output)?).trim().into())),
        }
    }

    /// For a command whose exit code is an answer.
    pub async fn output(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Output, Error> {
        self.launch("git", with_settings(args), self.file_with(input)?, None).await
    }

    /// For an input that is too large to hold.
    pub async fn pipe(&self, args: &[impl AsRef<OsStr>], input: File) -> Result<(), Error> {
        stdout_of(self.launch("git", with_settings(args), input, None).await?).map(drop)
    }

    /// For an output that is too large to hold.
    pub async fn output_file(
        &self,
        args: &[impl AsRef<OsStr>],
        input: &[u8],
    ) -> Result<File, Error> {
        let (stdin, file) = (self.file_with(input)?, self.temporary_file()?);
        let stdout = Some(file.try_clone().map_err(failure)?);
        stdout_of(self.launch("git", with_settings(args), stdin, stdout).await?).map(|_| file)
    }

    /// What another program prints in this sandbox, if it succeeds.
    pub async fn program(
        &self,
        program: &str,
        args: &[impl AsRef<OsStr>],
    ) -> Result<Vec<u8>, Error> {
        let args = args.iter().map(Into::into).collect();
        stdout_of(self.launch(program, args, self.temporary_file()?, None).await?)
    }

    /// An empty file with no name.
    pub fn temporary_file(&self) -> Result<File, Error> {
        tempfile::tempfile_in(self.temporary.path()).map_err(failure)
    }

    fn file_with(&self, bytes: &[u8]) -> Result<File, Error> {
        let mut file = self.temporary_file()?;
        file.write_all(bytes).map(|()| file).map_err(failure)
    }

    async fn launch(
        &self,
        program: &str,
        args: Vec<OsString>,
        mut stdin: File,
        stdout: Option<File>,
    ) -> Result<Output, Error> {
        stdin.rewind().map_err(failure)?;
        let command = CommandOrders {
            program: program.into(),
            args,
            cwd: self.sandbox.confinement.cwd.clone(),
            environment: self.environment.clone(),
        };
        let (Self { launcher, stop, .. }, sandbox) = (self, Some(self.sandbox()));
        let output = async {
            match stdout {
                Some(file) => launcher.redirect(command, sandbox, stdin, file.into(), stop).await,
                None => launcher.filter(command, sandbox, stdin, MAX_OUTPUT_BYTES, stop).await,
            }
        };
        let late = |_| failure(format!("`{program}` took over {COMMAND_TIMEOUT:?}"));
        timeout(COMMAND_TIMEOUT, output).await.map_err(late)?.map_err(failure)
    }

    fn sandbox(&self) -> SandboxSpec {
        let mut sandbox = self.sandbox.clone();
        confinement::own_scratch(&mut sandbox);
        sandbox
    }
}

fn with_settings(args: &[impl AsRef<OsStr>]) -> Vec<OsString> {
    let settings = SETTINGS.into_iter().flat_map(|setting| ["-c", setting]);
    let options = settings.chain(["--no-optional-locks", "--literal-pathspecs"]).map(Into::into);
    options.chain(args.iter().map(Into::into)).collect()
}

/// The entries of an output in which a NUL ends each.
pub fn entries(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|entry| !entry.is_empty())
}

pub fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub fn stdout_of(output: Output) -> Result<Vec<u8>, Error> {
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(failure(format!("{} ({})", said.trim(), output.status)));
    }
    Ok(output.stdout)
}

pub fn failure(cause: impl Display) -> Error {
    ErrorCode::WorktreeFailed.with(format!("git failed on its worktree: {cause}"))
}
