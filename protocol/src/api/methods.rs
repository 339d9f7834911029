//! Each method is the type of its params.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::*;

pub trait Method: Serialize + DeserializeOwned {
    const NAME: &'static str;
    type Result: Serialize + DeserializeOwned;
}

/// Passes the table of methods to the macro `$then`, so that nothing else has to list them.
#[macro_export]
macro_rules! with_methods {
    ($then:ident) => {
        $then! {
            "initialize": Initialize => Initialized,
            "session/open": SessionOpen => SessionOpened,
            "session/update": SessionUpdate => Done,
            "session/close": SessionClose => Done,
            "run/spawn": RunSpawn => RunStarted,
            "run/wait": RunWait => Run,
            "run/cancel": RunCancel => Run,
            "run/resume": RunResume => RunStarted,
            "run/steer": RunSteer => Done,
            "run/setModel": RunSetModel => Run,
            "run/get": RunGet => Run,
            "run/list": RunList => RunPage,
            "run/transcript": RunTranscript => TranscriptPage,
            "run/pending": RunPending => PendingOutput,
            "run/prune": RunPrune => Pruned,
            "run/diff": RunDiff => Patch,
            "run/apply": RunApply => Applied,
            "run/discard": RunDiscard => Run,
            "usage/get": UsageGet => UsageReport,
            "render/markdown": RenderMarkdown => Markdown,
            "render/call": RenderCall => RenderedCall,
            "workflow/start": WorkflowStart => RunStarted,
            "workflow/list": WorkflowList => Workflows,
            "agent/tools": AgentTools => ToolDefinitions,
            "agent/call": AgentCall => AgentCalled,
            "host/register": HostRegister => Done,
            "host/answer": HostAnswer => Done,
            "events/subscribe": EventsSubscribe => Subscribed,
            "events/unsubscribe": EventsUnsubscribe => Done,
            "approval/list": ApprovalList => Approvals,
            "approval/decide": ApprovalDecide => Done,
            "grant/list": GrantList => Grants,
            "grant/revoke": GrantRevoke => Done,
            "status": Status => Node,
            "doctor": Doctor => Diagnosis,
            "setup/get": SetupGet => Setup,
            "setup/addTo": SetupAddTo => UsersAgent,
            "role/list": RoleList => Roles,
            "role/get": RoleGet => RoleDetail,
            "role/preview": RolePreview => CatalogPreview,
            "role/create": RoleCreate => RoleDetail,
            "role/update": RoleUpdate => RoleDetail,
            "role/delete": RoleDelete => Done,
            "skill/list": SkillList => Skills,
            "extension/list": ExtensionList => Extensions,
            "library/wait": LibraryWait => LibraryRevision,
            "mcp/overview": McpOverviewGet => McpOverview,
            "mcp/test": McpTest => McpTested,
            "mcp/login": McpLogin => McpLoginBegun,
            "mcp/finishLogin": McpFinishLogin => Done,
            "config/get": ConfigGet => ConfigFile,
            "config/update": ConfigUpdate => ConfigFile,
            "model/list": ModelList => ModelCatalog,
            "model/choices": ModelChoicesGet => ModelChoices,
            "model/resolve": ModelResolve => ModelOption,
            "model/pin": ModelPin => Done,
            "model/rename": ModelRename => Renamed,
            "trust/get": TrustGet => ProjectTrust,
            "trust/grant": TrustGrant => ProjectTrust,
            "trust/revoke": TrustRevoke => ProjectTrust,
        }
    };
}

macro_rules! implement {
    ($($name:literal: $params:ident => $result:ident,)*) => {
        $(impl Method for $params {
            const NAME: &'static str = $name;
            type Result = $result;
        })*

        pub const METHODS: &[&str] = &[$($name),*];
    };
}
with_methods!(implement);

/// Declares params. A misspelt field is refused, since it may have been a restriction.
macro_rules! params {
    ($($item:item)*) => {
        wire! {$(
            #[derive(Default)]
            #[serde(deny_unknown_fields)]
            $item
        )*}
    };
}
pub(super) use params;

params! {
    pub struct Initialize {
        pub protocol_version: Option<u32>,
    }

    /// Opens a session, which this connection then owns.
    pub struct SessionOpen {
        pub cwd: PathBuf,
        /// The model that the parent runs on.
        pub model: Option<String>,
        pub thinking: Option<Thinking>,
        #[serde(default)]
        pub read_only: bool,
        /// Its runs go on when its owner goes away.
        #[serde(default)]
        pub detached: bool,
        /// A person answers its approvals, so a run may ask for a network host.
        #[serde(default)]
        pub attended: bool,
        /// Config that is laid over the user's and kept only in memory.
        #[serde(default)]
        pub settings: Map<String, Value>,
        /// A session to open again.
        pub session_id: Option<SessionId>,
    }

    /// Replaces a session's settings, for runs that start afterwards.
    pub struct SessionUpdate {
        pub session_id: SessionId,
        pub settings: Map<String, Value>,
    }

    /// Cancels a session's runs, and answers when they are gone.
    pub struct SessionClose {
        pub session_id: SessionId,
    }

    /// Delegates a task, and answers as soon as the run is stored.
    pub struct RunSpawn {
        pub session_id: SessionId,
        pub prompt: String,
        pub description: Option<String>,
        pub role: Option<String>,
        /// In place of a role.
        pub snapshot: Option<Box<HostSnapshot>>,
        /// Another vendor's agent that is to do the work, or `brood`. It outranks the role's.
        pub runner: Option<String>,
        /// The cluster on which it is to get a Pod. It outranks the role's.
        pub cluster: Option<String>,
        /// The parent agent's wish, which a role's own model may outrank.
        pub model: Option<String>,
        /// A person's pick, which outranks everything.
        pub model_override: Option<ModelPick>,
        /// The parent agent's wish.
        pub thinking: Option<Thinking>,
        /// A person's pick.
        pub thinking_level: Option<Thinking>,
        /// Files that the run and its descendants may read.
        #[serde(default)]
        pub attachments: Vec<PathBuf>,
        /// Passed to the provider with each request.
        pub metadata: Option<Map<String, Value>>,
        /// Stored and echoed in the result, and never sent on.
        pub host_data: Option<Value>,
        /// A role that asks for a worktree gets one regardless.
        pub isolation: Option<Isolation>,
        /// A commit, or a run whose work it is to start from. It gets a worktree, even if read-only.
        pub base: Option<String>,
        /// A JSON Schema that the result's `output` must fit.
        pub output_schema: Option<Value>,
        /// The host's span in W3C form, which the run's own goes below. By default, `TRACEPARENT`.
        pub traceparent: Option<String>,
        pub tracestate: Option<String>,
        /// A person asked for this run themselves, so it needs no approval.
        #[serde(default)]
        pub approved: bool,
    }

    /// Goes on with a run that has ended, as a run of this session.
    pub struct RunResume {
        pub session_id: SessionId,
        pub run_id: RunId,
        pub prompt: Option<String>,
        /// A JSON Schema that this answer must fit. Without one, a follow-up may be in plain words.
        pub output_schema: Option<Value>,
        /// Starts a branch after this entry.
        pub entry_id: Option<EntryId>,
        #[serde(default)]
        pub attachments: Vec<PathBuf>,
        #[serde(default)]
        pub approved: bool,
        /// As in `run/spawn`.
        pub traceparent: Option<String>,
        pub tracestate: Option<String>,
        /// Ignored, since a run keeps its own.
        pub model: Option<Value>,
        /// Likewise.
        pub thinking: Option<Value>,
    }

    /// Queues a message for a live run's next turn.
    pub struct RunSteer {
        pub run_id: RunId,
        pub message: String,
    }

    /// Changes a run's model from its next turn on, whether it is live or has ended.
    pub struct RunSetModel {
        pub run_id: RunId,
        #[serde(alias = "modelOverride")]
        pub model: ModelPick,
        #[serde(alias = "thinking")]
        pub thinking_level: Option<ThinkingChoice>,
        /// Whose settings name the model. By default, the run's own session's.
        pub session_id: Option<SessionId>,
    }

    /// Answers when the run has ended.
    pub struct RunWait {
        pub run_id: RunId,
    }

    /// Stops a run and its descendants, and answers when all their processes are gone.
    pub struct RunCancel {
        pub run_id: RunId,
    }

    /// A run as it is now.
    pub struct RunGet {
        pub run_id: RunId,
    }

    /// What a live run has produced that is not stored yet. It is empty for any other run.
    pub struct RunPending {
        pub run_id: RunId,
    }

    /// A run's entries, oldest first.
    pub struct RunTranscript {
        pub run_id: RunId,
        /// The `nextCursor` of the page before.
        pub cursor: Option<EntryId>,
        pub limit: Option<u32>,
    }

    /// Removes one top-level run, or else those that ended before a time, with all below them.
    pub struct RunPrune {
        pub run_id: Option<RunId>,
        pub ended_before: Option<Timestamp>,
    }

    /// Starts `event` notifications for a session.
    pub struct EventsSubscribe {
        pub session_id: SessionId,
        /// Stored events after this `seq` come first. The default is 0: all of them.
        pub after: Option<u64>,
        /// False leaves out text and thinking deltas.
        pub deltas: Option<bool>,
    }

    pub struct EventsUnsubscribe {
        pub session_id: SessionId,
    }

    pub struct Status {}
}

wire! {
    pub struct Done {}

    pub struct Initialized {
        pub protocol_version: u32,
        /// brood's own version.
        pub version: String,
        pub capabilities: Capabilities,
    }

    pub struct Capabilities {
        pub methods: Vec<String>,
        pub snapshot_versions: Vec<u8>,
    }

    pub struct SessionOpened {
        pub session_id: SessionId,
    }

    pub struct Subscribed {
        /// False if the session is not open in this supervisor, so that only stored events follow.
        pub live: bool,
    }

    pub struct RunStarted {
        pub run_id: RunId,
    }

    #[derive(Default)]
    pub struct PendingOutput {
        /// The reply so far has every delta up to and including this `seq`.
        pub seq: u64,
        pub text: String,
        pub reasoning: String,
        pub commands: Vec<CommandOutput>,
    }

    /// What a command that still runs has printed.
    pub struct CommandOutput {
        pub call_id: String,
        pub text: String,
    }

    #[derive(Default)]
    pub struct Pruned {
        pub removed: u64,
        /// Those whose trees are live, or have a worktree with work in it.
        pub kept: Vec<RunId>,
    }

    pub struct TranscriptPage {
        pub run_id: RunId,
        pub parent_run_id: Option<RunId>,
        pub entries: Vec<Entry>,
        pub next_cursor: Option<EntryId>,
    }
}
