//! The guard: the one place that decides whether a tool call may happen, and who carries it out.

mod code;
mod consent;
pub mod delegation;
mod extension;
mod host;
mod mcp;
pub mod report;
mod table;
mod tool_search;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use brood_protocol::link::Verdict;
use brood_protocol::{ToolCall, ToolOutput, ToolSpec};
pub use consent::Consent;
use delegation::Reply;
use extension::ExtensionTool;
pub use extension::Rejection;
use parking_lot::Mutex;
use table::Table;

use super::seat::Seat;
use super::waits::Wait;
use super::{Parent, RunHandle, snapshot};
use crate::admission::Slot;
use crate::approvals::policy::{self, Tool};
use crate::broker::RemoteTool;
use crate::roles::is_writing_tool;
use crate::sessions::HostTool;

pub const AGENT: &str = "agent";

/// The built-in tools that change nothing, and so need not be on disk before they run.
const LOOKING_TOOLS: [&str; 4] = ["read", "grep", "find", "ls"];

pub struct Guard {
    run: Arc<RunHandle>,
    seat: Arc<Seat>,
    table: Mutex<Arc<Table>>,
    servers: mcp::Servers,
}

/// Who holds a tool's name. Authority follows from this, and never from the name itself.
#[derive(Clone)]
enum Owner {
    Builtin,
    Code,
    Extension(Arc<ExtensionTool>),
    Delegation,
    Host(Arc<HostTool>),
    ToolSearch,
    Mcp(Arc<mcp::Link>, Arc<RemoteTool>),
    Resources(mcp::resources::Action),
}

pub enum Ruling {
    Permitted(Permit),
    /// Refused, or carried out on this side.
    Settled(ToolOutput),
}

/// Held while a call is carried out.
pub struct Permit {
    /// Set if an extension is to carry it out.
    extension: Option<String>,
    _slot: Option<Arc<Slot>>,
    _wait: Wait,
}

impl Permit {
    pub fn verdict(&self) -> Verdict {
        self.extension.clone().map_or(Verdict::Proceed, Verdict::ProceedIn)
    }
}

/// Why a call was not made, in words for the model.
type Refusal = String;

impl Guard {
    /// Of the tools that the child `declared`, only those in the run's own snapshot count.
    pub fn new(run: Arc<RunHandle>, seat: Arc<Seat>, declared: Vec<ToolSpec>) -> Self {
        let servers = mcp::Servers::of(&run.charter.snapshot);
        let mut guard = Self { run, seat, servers, table: Mutex::default() };
        if guard.selects(AGENT) && guard.run.charter.levels_below > 0 && guard.is_offered(AGENT) {
            let context_window = guard.run.model().facts.context_window.map(Into::into);
            for spec in delegation::specs(
                &guard.run.view.roles,
                context_window,
                guard.run.charter.snapshot.confinement.read_only,
            ) {
                guard.register(spec, Owner::Delegation);
            }
        }
        for spec in declared {
            if guard.selects(&spec.name) && spec.name != AGENT {
                guard.register(spec, Owner::Builtin);
            }
        }
        if guard.run.charter.snapshot.code_mode {
            guard.register(code::spec(), Owner::Code);
            guard.register(tool_search::spec(), Owner::ToolSearch);
        }
        guard.register_host_tools();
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

    async fn try_rule(&self, call: &ToolCall) -> Result<Ruling, Refusal> {
        let table = self.table();
        let owner = table.owner(&call.name).ok_or_else(|| self.unknown(&call.name))?;
        let tool = Tool::named(&call.name);
        let output = match owner {
            Owner::Builtin => {
                self.run.cut_reads.check(call, &self.run.charter.snapshot.confinement)?;
                self.consent(call, tool, || consent::subjects(&self.run, call)).await?;
                let has_effects = !LOOKING_TOOLS.contains(&call.name.as_str());
                return self.permit(call, has_effects).await.map(Ruling::Permitted);
            }
            Owner::Code => {
                self.consent(call, tool, || None).await?;
                return self.permit_javascript(call).await.map(Ruling::Permitted);
            }
            Owner::Extension(tool) => {
                return Box::pin(self.permit_extension(call, tool)).await.map(Ruling::Permitted);
            }
            Owner::Delegation => self.delegate(call, tool).await,
            Owner::Host(host_tool) => self.call_host(call, host_tool).await,
            Owner::ToolSearch => tool_search::call(self, &call.arguments),
            // Boxed, so that a call of any other tool does not hold their room.
            Owner::Mcp(link, tool) => Box::pin(mcp::call(self, call, link, tool)).await,
            Owner::Resources(action) => Box::pin(action.call(self, call)).await,
        };
        output.map(Ruling::Settled)
    }

    async fn delegate(&self, call: &ToolCall, tool: Tool<'_>) -> Result<ToolOutput, Refusal> {
        // A delegation's own approval belongs to the new run, whose model a person may pick.
        if call.name != AGENT {
            self.consent(call, tool, || None).await?;
        }
        match delegation::call(Parent::Run(&self.run, call), call).await? {
            Reply::Now(output, _) => Ok(output),
            Reply::Later(awaited) => {
                let output = self.idle("a child", awaited.output()).await;
                self.run.inbox.claim(&awaited.child);
                Ok(output)
            }
        }
    }

    /// Waits for a running slot, and for a call with effects to be on disk.
    async fn permit(&self, call: &ToolCall, has_effects: bool) -> Result<Permit, Refusal> {
        let _slot = Some(self.seat.share().await);
        self.run.has_run_commands.fetch_or(call.name == "bash", Ordering::Relaxed);
        if has_effects {
            self.run.recorder.commit().await.map_err(|error| error.message)?;
        }
        Ok(Permit { extension: None, _slot, _wait: self.run.waits.begin(&call.name) })
    }

    /// JavaScript acts only by calls, and each of those is stored first and has the slot. So this
    /// keeps none, and a script that waits for a person holds up no other run.
    async fn permit_javascript(&self, call: &ToolCall) -> Result<Permit, Refusal> {
        Ok(Permit { _slot: None, ..self.permit(call, false).await? })
    }

    /// Waits for `what`, without holding a running slot.
    async fn idle<T>(&self, what: &str, waiting: impl Future<Output = T>) -> T {
        self.seat.vacate();
        let _wait = self.run.waits.begin(what);
        waiting.await
    }

    fn selects(&self, builtin: &str) -> bool {
        self.run.charter.snapshot.builtin_tools.iter().any(|name| name == builtin)
    }

    fn is_offered(&self, name: &str) -> bool {
        !snapshot::any_matches(&self.run.charter.snapshot.disallowed_tools, name)
            && !policy::is_off(&self.run.view.config.approvals, Tool::named(name))
    }

    fn register(&mut self, spec: ToolSpec, owner: Owner) {
        if self.is_offered(&spec.name) {
            Arc::make_mut(self.table.get_mut()).add(spec, owner, false);
        }
    }

    fn unknown(&self, tool: &str) -> Refusal {
        let is_read_only = self.run.charter.snapshot.confinement.read_only;
        let why = match tool {
            _ if !self.is_offered(tool) => " It is turned off.",
            AGENT if self.selects(tool) => {
                " No depth of delegation remains, so do the work yourself."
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

fn parse<T: serde::de::DeserializeOwned>(arguments: &str) -> Result<T, Refusal> {
    brood_child_host::common::arguments::parse(arguments).map_err(|failure| failure.reason)
}
