//! A supervisor inside this command's own process.
//!
//! The supervisor has the main thread and the command has another, so a blocked stdout or a prompt
//! holds up no run.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use brood_protocol::api::{Error, ErrorCode};
use brood_protocol::client::{Client, Events};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{CommandResult, Exit};
use crate::base::places::Places;
use crate::root::{Purpose, Supervisor, ignores_hangup, prepare_process};

/// How long a command has to print what it has, once its runs were interrupted.
const PARTING_TIME: Duration = Duration::from_secs(2);

/// A supervisor that has not stopped by then exits as it is.
const STOP_DEADLINE: Duration = Duration::from_secs(15);

/// A signal that comes so soon after the first is the same request, as from `timeout` or a shell.
const ECHO_TIME: Duration = Duration::from_secs(1);

const MAX_BLOCKING_THREADS: usize = 64;

/// A command's hold on its own supervisor.
pub struct Local {
    pub client: Client,
    pub events: Events,
    pub socket: Option<PathBuf>,
    /// Cancelled once a signal has stopped every run.
    pub interrupted: CancellationToken,
}

pub fn supervise<F>(
    places: Places,
    purpose: Purpose,
    command: impl FnOnce(Local) -> F + Send + 'static,
) -> CommandResult
where
    F: Future<Output = CommandResult>,
{
    prepare_process().map_err(internal)?;
    let is_query = !matches!(purpose, Purpose::Serve { .. });
    block_on(async {
        let mut signals = StopSignals::watch()?;
        let supervisor = tokio::select! {
            supervisor = Supervisor::start(places, purpose) => supervisor?,
            () = signals.next() => return Ok(Exit::Interrupted),
        };
        let stream = supervisor.connect();
        let socket = supervisor.socket.clone();
        let interrupted = CancellationToken::new();
        let token = interrupted.clone();
        let (finish, mut finished) = oneshot::channel();
        let work = move || {
            let outcome = block_on(async {
                let (client, events) = Client::over(stream);
                let command = command(Local { client, events, socket, interrupted: token.clone() });
                tokio::select! {
                    biased;
                    // It has no run whose end it should print.
                    () = token.cancelled(), if is_query => Ok(Exit::Interrupted),
                    outcome = command => outcome,
                }
            });
            finish.send(outcome).ok();
        };
        thread::Builder::new().name("command".into()).spawn(work).map_err(internal)?;

        let signalled = supervisor.signalled.clone();
        let serve_and_stop = async {
            let outcome = tokio::select! {
                outcome = &mut finished => outcome.unwrap_or_else(|_| Err(internal("the command panicked"))),
                () = supervisor.broken.cancelled() => Err(internal("one of brood's services keeps failing")),
                () = signalled.cancelled() => {
                    supervisor.interrupt().await;
                    interrupted.cancel();
                    let outcome = timeout(PARTING_TIME, finished).await;
                    if let Ok(Ok(outcome)) = outcome { outcome } else { Ok(Exit::Interrupted) }
                }
            };
            timeout(STOP_DEADLINE, supervisor.stop()).await.ok();
            outcome
        };
        tokio::select! {
            outcome = serve_and_stop => outcome,
            () = obey(signals, &signalled) => Ok(Exit::Interrupted),
        }
    })
}

/// Cancels `signalled` at the first signal. Returns when stopping has taken too long, or the user
/// asks again. Keepers then clean up by themselves, and the next command ends the runs.
async fn obey(mut signals: StopSignals, signalled: &CancellationToken) {
    signals.next().await;
    signalled.cancel();
    let first = Instant::now();
    let insisted = async {
        while first.elapsed() < ECHO_TIME {
            signals.next().await;
        }
    };
    timeout(STOP_DEADLINE, insisted).await.ok();
}

/// Runs `work` on this thread, and leaves behind any task that is still blocked, as on stdin.
pub fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        // With no thread in hand, a machine that is out of processes could not even store a failure.
        .thread_keep_alive(Duration::MAX)
        .build()
        .map_err(internal)?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// SIGINT, SIGTERM and SIGHUP.
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl StopSignals {
    pub fn watch() -> Result<Self, Error> {
        let watch = |kind| signal(kind).map_err(internal);
        Ok(Self {
            interrupt: watch(SignalKind::interrupt())?,
            terminate: watch(SignalKind::terminate())?,
            // As under `nohup`. Watching the signal would undo that.
            hangup: (!ignores_hangup()).then(|| watch(SignalKind::hangup())).transpose()?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            Some(_) = async { self.hangup.as_mut()?.recv().await } => {}
        }
    }
}

fn internal(error: impl ToString) -> Error {
    ErrorCode::Internal.with(error)
}
