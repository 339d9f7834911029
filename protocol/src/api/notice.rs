//! What a notice is about, so that a client can put it in its own words.

use super::wire;

wire! {
    #[derive(Copy, Eq)]
    pub enum NoticeCode {
        /// A config has a mistake, so the last good one stays.
        InvalidConfig,
        /// A project's config or role waits for trust.
        Untrusted,
        /// Another tool's restriction was not understood.
        UnboundRestriction,
        /// The role has a setting that takes no effect.
        IgnoredSetting,
        /// A skill or an extension that the role selects cannot be used.
        UnusableResource,
        /// What an extension logged, or a fault in it.
        Extension,
        McpProblem,
        McpReady,
        /// An MCP server's question could not be put to a person.
        McpQuestion,
        /// A call was denied because nobody is asked.
        NobodyAsked,
        SandboxRead,
        SandboxWrite,
        SandboxNetwork,
        SandboxSocket,
        TooManyHosts,
        ProtectedChanges,
        /// `changedFiles` lacks what commands changed.
        ChangesUnknown,
        /// Uncommitted work was saved as a commit, before a command that may discard it.
        WorkSaved,
        Outage,
        /// The provider refused a part of a request, which is now left out.
        PartOmitted,
        PromptCut,
        NoSummary,
        /// The default model runs in place of one that a script named.
        DefaultModel,
        UnawaitedAgents,
        Restart,
        /// A runner may use a tool without asking.
        RunnerMayNotAsk,
        RunnerLogin,
        /// A runner's own words.
        RunnerMessage,
        RunnerStalled,
        WorktreeIncomplete,
        WorktreeKept,
        PodQueued,
        /// Its Pod has room, and still does not run.
        PodSlow,
        /// Some of the work in a Pod did not come back.
        PodWorkMissing,
        /// Where the other branches, tags and stashes that it made in a Pod are.
        PodRefs,
        /// Any that this version does not know.
        #[serde(other)]
        Other,
    }
}
