//! brood's own commands, run by a confined child as if a model had asked for them.

use std::ffi::OsString;

use brood_protocol::api::{Error, ErrorCode};
use brood_protocol::keeper::Orders;
use brood_protocol::link::{CallNumber, Codec, FromChild, ToChild, Verdict};
use brood_protocol::snapshot::{Confinement, Network, Snapshot, VERSION};
use brood_protocol::{ToolCall, ToolOutput};
use futures_util::{SinkExt, StreamExt};
use serde_json::json;
use tokio::net::UnixStream;
use tokio_util::codec::Framed;
use tokio_util::sync::CancellationToken;

use crate::launcher::socket_pair;
use crate::places::claim_directory;
use crate::runs::{RunHandle, confinement};

/// Nothing that a run configured should slow these commands or change what they report.
const GIT: &str = "git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false \
    -c core.untrackedCache=false -c core.quotePath=false --no-optional-locks \"$@\"; }";

pub struct Errand(Framed<UnixStream, Codec<FromChild>>);

impl Errand {
    /// Does `work` in a child of its own, and returns when that is gone.
    pub async fn on<T, const N: usize>(
        run: &RunHandle,
        confinement: Confinement,
        variables: [(&str, OsString); N],
        stop: &CancellationToken,
        work: impl AsyncFnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let supervisor = &run.session.supervisor;
        claim_directory(&supervisor.places.scratch)?;
        let confinement = Confinement { network: Network::Off, ..confinement };
        let snapshot = Snapshot {
            version: VERSION,
            builtin_tools: vec!["bash".into()],
            confinement,
            ..Snapshot::default()
        };
        let mut orders = confinement::orders(&snapshot, &run.view.config);
        orders.environment.0.extend(variables.map(|(name, value)| (name.into(), value)));

        let (link, theirs) = socket_pair().map_err(failure)?;
        let mut kept = supervisor
            .launcher
            .launch(&Orders::Run(Box::new(orders)), vec![theirs])
            .await
            .map_err(failure)?;
        let mut errand = Self(Framed::new(link, Codec::default()));
        let working = async {
            errand.0.send(ToChild::Snapshot(Box::new(snapshot))).await.map_err(failure)?;
            work(&mut errand).await
        };
        let outcome = tokio::select! {
            biased;
            () = stop.cancelled() => Err(failure("the run was stopped")),
            outcome = working => outcome,
            report = kept.end() => Err(failure(format!("its process ended: {report:?}"))),
        };
        kept.stop().await;
        outcome
    }

    /// What a command prints, if it succeeds.
    pub async fn run(&mut self, command: &str) -> Result<String, Error> {
        let arguments = json!({ "command": format!("{GIT}\n{command}") }).to_string();
        let call = ToolCall { id: String::new(), name: "bash".into(), arguments };
        let output =
            self.carry_out(call).await.ok_or_else(|| failure("its process broke the link"))?;
        if output.is_error { Err(failure(output.to_text())) } else { Ok(output.to_text()) }
    }

    /// The same, line by line, without any note that the tool adds for a model.
    pub async fn lines(&mut self, command: &str) -> Result<Vec<String>, Error> {
        let marked = self
            .run(&format!("lines=$({command}) && printf '%s\\n' \"$lines\" | sed 's/^/>/'"))
            .await?;
        Ok(marked
            .lines()
            .filter_map(|line| line.strip_prefix('>'))
            .filter(|it| !it.is_empty())
            .map(Into::into)
            .collect())
    }

    async fn carry_out(&mut self, call: ToolCall) -> Option<ToolOutput> {
        loop {
            let answer = match self.0.next().await?.ok()? {
                FromChild::NextTurn => ToChild::Turn(vec![call.clone()]),
                FromChild::Call(_) => ToChild::Verdict(CallNumber(0), Verdict::Proceed),
                FromChild::Output(_, output) => return Some(output),
                _ => continue,
            };
            self.0.send(answer).await.ok()?;
        }
    }
}

fn failure(cause: impl std::fmt::Display) -> Error {
    ErrorCode::WorktreeFailed.with(format!("git failed on its worktree: {cause}"))
}
