//! The guard: the one place that decides whether a tool call may happen, and who carries it out.

pub mod changes;
pub mod code;
pub mod consent;
mod cut_reads;
pub mod delegation;
pub mod extension;
mod host;
pub mod mcp;
pub mod network;
pub mod overwrite;
pub mod report;
pub mod runner;
mod table;
mod tool_search;
mod web_fetch;
pub mod workflow;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use brood_protocol::api::{AGENT_TOOL, RunId, WORKFLOW_TOOL, WaitReason, starts_run};
use brood_protocol::link::{Verdict, WEB_FETCH, WebPage};
use brood_protocol::{ToolCall, ToolOutput, ToolSpec};
use parking_lot::Mutex;

pub use self::cut_reads::CutReads;
use self::delegation::{HostSpan, Reply};
use self::extension::ExtensionTool;
pub use self::extension::Rejection;
use self::table::Table;
use super::life::admission::Slot;
use super::life::slot;
use super::life::waits::WaitGuard;
use super::output_schema;
use super::session::HostTool;
use super::{Parent, RunHandle};
use crate::broker::RemoteTool;
use crate::policy::rules::{self, Tool};
use crate::policy::{denied_reads, instructions, snapshot};
use crate::roles::is_writing_tool;

/// The built-in tools that change nothing, and so need not be on disk before they run.
pub const LOOKING_TOOLS: [&str; 4] = ["read", "grep", "find", "ls"];

pub struct Guard {
    run: Arc<RunHandle>,
    table: Mutex<Arc<Table>>,
    servers: mcp::Servers,
    last_fetch: Mutex<web_fetch::LastFetch>,
}

/// Who holds a tool's name. Authority follows from this, and never from the name itself.
#[derive(Clone)]
enum ToolOwner {
    Builtin,
    WebFetch,
    Code,
    Extension(Arc<ExtensionTool>),
    Delegation,
    Host(Arc<HostTool>),
    Submit,
    ToolSearch,
    Mcp(Arc<mcp::RunServer>, Arc<RemoteTool>),
    Resources(mcp::resources::Action),
}

pub enum Ruling {
    Permitted(Permit),
    /// Refused, or carried out on this side.
    Settled(ToolOutput),
    /// Settled with the result of this child run.
    Reported(ToolOutput, RunId),
}

/// Held while a call is carried out.
pub struct Permit {
    /// Set if an extension is to carry it out.
    extension: Option<String>,
    /// What a call of `web_fetch` got.
    page: Option<Arc<WebPage>>,
    _slot: Option<Arc<Slot>>,
    _wait: WaitGuard,
    _watch: Option<changes::Watch>,
}

impl Permit {
    pub fn verdict(&self) -> Verdict {
        if let Some(page) = &self.page {
            return Verdict::Fetched(Box::new(WebPage::clone(page)));
        }
        self.extension.clone().map_or(Verdict::Proceed, Verdict::ProceedIn)
    }
}

/// Why a call was not made, in words for the model.
type Denial = String;

impl Guard {
    /// Of the tools that the run's process `has`, only those in its snapshot count.
    pub fn new(run: Arc<RunHandle>, has: impl IntoIterator<Item = ToolSpec>) -> Self {
        let servers = mcp::Servers::of(&run.spec.snapshot);
        let mut guard =
            Self { run, servers, table: Mutex::default(), last_fetch: Mutex::default() };
        if guard.selects(AGENT_TOOL)
            && guard.run.spec.levels_below > 0
            && guard.is_offered(AGENT_TOOL)
        {
            let context_window = guard.run.model().facts.context_window.map(Into::into);
            for spec in delegation::specs(
                &guard.run.view_at_start.roles,
                context_window,
                guard.run.spec.snapshot.confinement.read_only,
            ) {
                guard.register(spec, ToolOwner::Delegation);
            }
        }
        if guard.selects(WORKFLOW_TOOL)
            && guard.run.spec.levels_below > 0
            && guard.is_offered(AGENT_TOOL)
        {
            let spec = workflow::spec(&guard.run.view_at_start, guard.run.session.project());
            guard.register(spec, ToolOwner::Delegation);
        }
        for spec in has {
            match spec.name.as_str() {
                name if !guard.selects(name) || starts_run(name) => {}
                WEB_FETCH if !guard.run.spec.snapshot.confinement.may_be_online() => {}
                WEB_FETCH => guard.register(spec, ToolOwner::WebFetch),
                _ => guard.register(spec, ToolOwner::Builtin),
            }
        }
        if guard.run.spec.snapshot.code_mode {
            guard.register(code::spec(), ToolOwner::Code);
            guard.register(tool_search::spec(), ToolOwner::ToolSearch);
        }
        host::register(&mut guard);
        // No setting hides it, since it does nothing but carry the answer.
        if let Some(schema) = output_schema::for_submit(&guard.run.spec) {
            let spec = output_schema::submit_spec(schema);
            Arc::make_mut(guard.table.get_mut()).add(spec, ToolOwner::Submit, false);
        }
        guard
    }

    /// Its tools now. They can change between turns.
    pub fn table(&self) -> Arc<Table> {
        Arc::clone(&self.table.lock())
    }

    pub async fn rule(&self, call: &ToolCall) -> Ruling {
        self.try_rule(call)
            .await
            .unwrap_or_else(|refusal| Ruling::Settled(ToolOutput::error(refusal)))
    }

    async fn try_rule(&self, call: &ToolCall) -> Result<Ruling, Denial> {
        let table = self.table();
        let owner = table.owner(&call.name).ok_or_else(|| self.unknown(&call.name))?;
        let tool = Tool::named(&call.name);
        let output = match owner {
            ToolOwner::Builtin => {
                self.run.cut_reads.check(call, &self.run.spec.snapshot.confinement)?;
                denied_reads::check(&self.run.spec.snapshot.confinement, call)?;
                consent::for_call(&self.run, call, tool, || {
                    rules::subjects(&self.run.spec.snapshot.confinement, call)
                })
                .await?;
                self.run.named_paths.lock().extend(instructions::named_paths(call));
                let has_effects = !LOOKING_TOOLS.contains(&call.name.as_str());
                let permit = self.permit(call, has_effects).await?;
                super::worktree::rescue(&self.run, call).await;
                let _watch = changes::Watch::begin(&self.run, call).await;
                return Ok(Ruling::Permitted(Permit { _watch, ..permit }));
            }
            ToolOwner::WebFetch => {
                return Box::pin(web_fetch::permit(self, call)).await.map(Ruling::Permitted);
            }
            ToolOwner::Code => {
                consent::for_call(&self.run, call, tool, || None).await?;
                return self.permit_javascript(call).await.map(Ruling::Permitted);
            }
            ToolOwner::Extension(tool) => {
                return Box::pin(extension::permit(self, call, tool)).await.map(Ruling::Permitted);
            }
            ToolOwner::Delegation => return self.delegate(call, tool).await,
            ToolOwner::Host(host_tool) => host::call(self, call, host_tool).await,
            ToolOwner::Submit => self.check_submission(call),
            ToolOwner::ToolSearch => tool_search::call(self, &call.arguments),
            // Boxed, so that a call of any other tool does not hold their room.
            ToolOwner::Mcp(server, tool) => Box::pin(mcp::call(self, call, server, tool)).await,
            ToolOwner::Resources(action) => Box::pin(action.call(self, call)).await,
        };
        output.map(Ruling::Settled)
    }

    async fn delegate(&self, call: &ToolCall, tool: Tool<'_>) -> Result<Ruling, Denial> {
        // A delegation's own approval belongs to the new run, whose model a person may pick.
        if !starts_run(&call.name) {
            consent::for_call(&self.run, call, tool, || None).await?;
        }
        match delegation::call(Parent::Run(&self.run, call), call, HostSpan::default()).await? {
            Reply::Now(output, _) => Ok(Ruling::Settled(output)),
            Reply::Result(output, child) => Ok(Ruling::Reported(output, child)),
            Reply::Later(awaited) => {
                let _wait = self.run.wait(WaitReason::Child);
                let output = awaited.output().await;
                self.run.inbox.claim(&awaited.child);
                Ok(Ruling::Reported(output, awaited.child.id.clone()))
            }
        }
    }

    /// The driver takes the answer from the transcript, once the turn's other calls are over.
    fn check_submission(&self, call: &ToolCall) -> Result<ToolOutput, Denial> {
        let schema = self.run.spec.output_schema.as_ref().ok_or("This run has no schema.")?;
        output_schema::submitted(schema, &call.arguments)
            .map(|_| ToolOutput::text("Submitted."))
            .map_err(|problem| format!("That does not fit the schema: {problem}. Submit it again."))
    }

    /// Waits for a running slot, and for a call with effects to be on disk.
    async fn permit(&self, call: &ToolCall, has_effects: bool) -> Result<Permit, Denial> {
        let _slot = Some(slot::acquire_for_call(&self.run).await);
        self.run.has_run_commands.fetch_or(call.name == "bash", Ordering::Relaxed);
        if has_effects {
            self.run.lineage().for_each(|run| run.has_acted.store(true, Ordering::Relaxed));
            self.run.recorder.commit().await.map_err(|error| error.message)?;
        }
        Ok(Permit {
            extension: None,
            page: None,
            _slot,
            _watch: None,
            _wait: self.run.wait(WaitReason::Tool { tool: call.name.clone() }),
        })
    }

    /// JavaScript acts only by calls, and each of those is stored first and has the slot. So this
    /// keeps none, and a script that waits for a person holds up no other run.
    async fn permit_javascript(&self, call: &ToolCall) -> Result<Permit, Denial> {
        Ok(Permit { _slot: None, ..self.permit(call, false).await? })
    }

    fn selects(&self, builtin: &str) -> bool {
        self.run.spec.snapshot.builtin_tools.iter().any(|name| name == builtin)
    }

    fn is_offered(&self, name: &str) -> bool {
        !snapshot::any_matches(&self.run.spec.snapshot.disallowed_tools, name)
            && !rules::is_off(&self.run.view_at_start.config.approvals, Tool::named(name))
    }

    fn register(&mut self, spec: ToolSpec, owner: ToolOwner) {
        if self.is_offered(&spec.name) {
            Arc::make_mut(self.table.get_mut()).add(spec, owner, false);
        }
    }

    fn unknown(&self, tool: &str) -> Denial {
        let is_read_only = self.run.spec.snapshot.confinement.read_only;
        let why = match tool {
            _ if !self.is_offered(tool) => " It is turned off.",
            AGENT_TOOL | WORKFLOW_TOOL if self.selects(tool) => {
                " No depth of delegation remains, so do the work yourself."
            }
            WEB_FETCH if self.selects(tool) => {
                " This run has no network host; --allow-host gives one."
            }
            _ if is_read_only && is_writing_tool(tool) => " This run is read-only.",
            _ => "",
        };
        let table = self.table();
        let names: Vec<_> = table.declared.iter().map(|spec| spec.name.as_str()).collect();
        let names = if names.is_empty() { "none".into() } else { names.join(", ") };
        format!(
            "You have no tool named `{tool}`.{why} Your tools: {names}.{}",
            self.servers.problems()
        )
    }
}

fn parse<T: serde::de::DeserializeOwned>(arguments: &str) -> Result<T, Denial> {
    brood_child_host::common::arguments::parse(arguments).map_err(|failure| failure.reason)
}
