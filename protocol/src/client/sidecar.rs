//! A supervisor that lasts as long as this process wants it.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;

use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

/// Dropping this, or the end of this process, closes its stdin and so stops it and all its runs.
pub struct Sidecar {
    pub socket: PathBuf,
    process: Child,
}

#[derive(Deserialize)]
struct Greeting {
    socket: PathBuf,
}

impl Sidecar {
    /// Starts `brood`, which is a command for the binary, with `flags` for `brood serve`.
    pub async fn launch(brood: std::process::Command, flags: &[&str]) -> io::Result<Self> {
        let mut brood = Command::from(brood);
        let mut process = brood
            .args(["serve", "--sidecar"])
            .args(flags)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let stdout = process.stdout.take().expect("its stdout is a pipe");
        let Some(line) = BufReader::new(stdout).lines().next_line().await? else {
            let status = process.wait().await?;
            return Err(io::Error::other(format!(
                "brood ended before it listened ({status}); its stderr says why"
            )));
        };
        let Greeting { socket } = serde_json::from_str(&line)?;
        Ok(Self { socket, process })
    }

    /// Stops it, and returns when it and all its runs are gone.
    pub async fn stop(mut self) -> io::Result<()> {
        self.process.wait().await.map(drop)
    }
}
