//! Drives another vendor's agent, over the Agent Client Protocol.
//!
//! The agent has its own loop, tools and history. It runs in the sandbox that a shell would have,
//! asks brood before it uses a tool, and reaches its model and the role's MCP servers through a
//! [`LocalServer`].

mod calls;
mod connection;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod hook;
mod local_server;
mod model_gateway;
mod recap;
mod session;
mod tool_server;
mod transcript;
mod turns;
mod wire;

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use brood_protocol::Content;
use brood_protocol::api::{Entry, EntryKind, Error, ErrorCode, NoticeCode, StopReason};
use brood_protocol::keeper::Orders;
use serde_json::Value;

use self::connection::{Connection, failure};
use self::local_server::LocalServer;
use self::session::Opening;
use self::transcript::Transcript;
use self::turns::Turns;
use super::{Driver, Ending};
use crate::base::places::create_directory;
use crate::base::secrets;
use crate::base::service::ask;
use crate::launcher::Stream;
use crate::models::ANY_MODEL;
use crate::policy::confinement;
use crate::policy::runners::{self, GatewayAccess, Launch, Runner, RunnerSpec};
use crate::runs::life::actor::RunMessage;
use crate::runs::life::outcome::Outcome;
use crate::runs::tools::{self, changes};
use crate::runs::{RunHandle, pod};

/// More is read than is shown, so that a secret is masked before it is cut.
const READ_LOG_BYTES: u64 = 64 << 10;
const SHOWN_LOG_BYTES: usize = 2000;

/// An agent that is stopped after this long with no request or call may have hung.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(5);

pub struct AcpDriver {
    run: Arc<RunHandle>,
    runner: RunnerSpec,
    /// Holds the agent's home, its stderr and the id of its session.
    directory: PathBuf,
    transcript: Transcript,
    /// Every message so far, for an agent that has no session yet.
    task: Vec<Content>,
    /// The messages since the agent last spoke.
    pending: Vec<Content>,
    process: Option<Process>,
    is_answered: bool,
}

/// What belongs to one start of the agent.
struct Process {
    server: LocalServer,
    /// Its session's entry for brood's MCP server, or why it can have none.
    tool_server: Result<Value, &'static str>,
    mode: Option<String>,
    survives_cancel: bool,
    session_meta: Value,
    watch: Option<changes::Watch>,
    has_shown_log: bool,
}

impl AcpDriver {
    pub fn new(run: Arc<RunHandle>, runner: RunnerSpec, entries: Vec<Entry>) -> Self {
        let messages = |entries: &[Entry]| {
            let said = entries.iter().filter(|it| matches!(it.kind, EntryKind::User { .. }));
            said.flat_map(|it| it.kind.content()).cloned().collect()
        };
        let spoke = entries.iter().rposition(|it| matches!(it.kind, EntryKind::Assistant(_)));
        let directory = runners::directory(&run.services().places, &run.id);
        // An agent that has not spoken may not have stored its session.
        if spoke.is_none() {
            fs::remove_file(directory.join(SESSION_FILE)).ok();
        }
        Self {
            transcript: Transcript::new(Arc::clone(&run)),
            task: messages(&entries),
            pending: messages(&entries[spoke.unwrap_or(0)..]),
            process: None,
            is_answered: false,
            directory,
            runner,
            run,
        }
    }

    async fn talk(&mut self, stream: &mut dyn Stream) -> Result<(), Ending> {
        let Self { run, runner, directory, transcript, task, pending, process, .. } = self;
        let process = process.as_mut().ok_or(Ending::LinkClosed)?;
        let (shared, snapshot) = (&Arc::clone(&process.server.shared), &run.spec.snapshot);
        // The agent is starting meanwhile.
        (process.watch, ()) =
            tokio::join!(changes::Watch::of_agent(run), tools::mcp::refresh(&shared.guard));

        let (model, session_file) = (run.model(), directory.join(SESSION_FILE));
        let has_tools = shared.guard.table().callable().next().is_some();
        let opening = Opening {
            earlier: fs::read_to_string(&session_file).ok(),
            cwd: &snapshot.confinement.cwd.to_string_lossy(),
            system_prompt: &snapshot.system_prompt,
            tool_server: has_tools.then(|| process.tool_server.clone()),
            needs_tools: snapshot.load_mcp && !snapshot.mcp_servers.is_empty()
                || !run.spec.host_tools.is_empty(),
            mode: process.mode.as_deref(),
            meta: &process.session_meta,
            model: Some(model.id()).filter(|id| runner.uses_login && *id != ANY_MODEL),
            choice: &model.choice,
        };
        let survives_cancel = process.survives_cancel;
        let is_new = opening.earlier.is_none();
        let mut connection = Connection::new(stream, &mut process.server, transcript);
        let session = connection.open_session(opening).await?;
        if is_new {
            fs::write(session_file, &session.id).map_err(|error| {
                failure(format!("has a session that cannot be stored: {error}"))
            })?;
            pending.clone_from(task);
        }
        if run.spec.pod_cluster().is_some() {
            // From here on, the home in the Pod is ahead of that copy.
            fs::remove_file(pod::home_archive(run)).ok();
            if is_new {
                pending.extend(recap::of_lost_session(run).await.map_err(Outcome::from)?);
            }
        }
        if !session.has_system_prompt && !snapshot.system_prompt.is_empty() {
            pending
                .insert(0, Content::Text(format!("{}\n\n# Your task\n\n", snapshot.system_prompt)));
        }
        ask(run.actor(), RunMessage::Ready).await.ok_or(Ending::LinkClosed)?;
        run.recorder.commit().await.map_err(Outcome::from)?;
        Turns { connection: &mut connection, shared, session: &session, survives_cancel, pending }
            .until_answered()
            .await
    }

    /// The end of the agent's stderr, unless it is empty or has been shown.
    fn last_words(&mut self) -> Option<String> {
        self.process.as_mut().filter(|it| !it.has_shown_log)?.has_shown_log = true;
        let (mut log, mut bytes) =
            (fs::File::open(self.directory.join("stderr")).ok()?, Vec::new());
        log.seek(SeekFrom::Start(log.metadata().ok()?.len().saturating_sub(READ_LOG_BYTES)))
            .ok()?;
        log.take(READ_LOG_BYTES).read_to_end(&mut bytes).ok()?;
        let text = secrets::mask_output(String::from_utf8_lossy(&bytes).trim(), &[]).into_owned();
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN_LOG_BYTES))..];
        (!end.is_empty()).then(|| format!("its stderr ends: {end}"))
    }
}

const SESSION_FILE: &str = "session";

#[async_trait]
impl Driver for AcpDriver {
    fn orders(&mut self) -> Result<Orders, Error> {
        let run = &self.run;
        let (config, places, model) =
            (&run.view_at_start.config, &run.services().places, run.model());
        let has_pod = run.spec.pod_cluster().is_some();
        let runner = Runner::find(&self.runner.name, has_pod, config, places)?;
        create_directory(&self.directory)?;
        // Its session was in a home that never came back.
        if has_pod && !pod::home_archive(run).exists() {
            fs::remove_file(self.directory.join(SESSION_FILE)).ok();
        }
        let server = LocalServer::start(run).map_err(|error| {
            ErrorCode::ChildFailed.with(format!("cannot start its gateway: {error}"))
        })?;
        let access = GatewayAccess {
            origin: format!("http://{}", server.address),
            key: server.shared.token.clone(),
            model: model.id().into(),
            api: model.relay_api(),
            accepts_images: model.accepts_images(),
            limits: model.window().zip(model.facts.max_output_tokens.map(Into::into)),
        };
        let mut sandbox = confinement::of_run(&run.spec.snapshot, config, true);
        sandbox.gateway = Some(server.address);
        run.lend_to(&mut sandbox);
        let Launch { orders, mode, session, toolless, survives_cancel } =
            runner.launch(&run.id, sandbox, &access, places)?;
        run.has_run_commands.store(true, Ordering::Relaxed);
        self.process = Some(Process {
            server,
            tool_server: toolless.map_or_else(|| Ok(tool_server::entry(&access)), Err),
            mode,
            survives_cancel,
            session_meta: session,
            watch: None,
            has_shown_log: false,
        });
        Ok(Orders::Agent(Box::new(orders)))
    }

    async fn drive(&mut self, stream: &mut dyn Stream) -> Ending {
        if let Err(ending) = self.talk(stream).await {
            return ending;
        }
        self.is_answered = true;
        Ending::Outcome(StopReason::EndTurn.into())
    }

    fn explain(&mut self, mut outcome: Outcome) -> Outcome {
        if let Some(error) = outcome.error.as_mut().filter(|it| it.code == ErrorCode::ChildFailed)
            && let Some(words) = self.last_words()
        {
            error.message += &format!("; {words}");
        }
        outcome
    }

    fn wrap_up(&mut self) {
        let server = self.process.as_ref().map(|it| &it.server.shared);
        let may_hang = !self.is_answered
            && !self.transcript.has_open_calls()
            && server.is_some_and(|it| it.idle_for() > Some(SUSPICIOUS_SILENCE));
        self.transcript.end_turn();
        // An agent decides anew what to ask, so a resume repeats no question.
        self.run.record.clear_awaiting_approval();
        if may_hang && let Some(words) = self.last_words() {
            self.run
                .notice(NoticeCode::RunnerStalled, format!("its agent was stopped, and {words}"));
        }
        self.process = None;
    }

    fn is_answered(&self) -> bool {
        self.is_answered
    }
}
