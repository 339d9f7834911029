//! Finding stored runs, and adding up what they spent.

use std::path::PathBuf;

use super::methods::params;
use super::{Run, RunId, SessionId, Timestamp, wire};

params! {
    /// Stored runs that fit every filter, newest first.
    pub struct RunList {
        pub session_id: Option<SessionId>,
        /// Only this run's children.
        pub parent_run_id: Option<RunId>,
        /// Only runs with no parent.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub top_level: bool,
        /// Only runs of the project around this directory.
        pub cwd: Option<PathBuf>,
        pub role: Option<String>,
        pub status: Option<StatusFilter>,
        /// Only runs that were live at this time or later.
        pub since: Option<Timestamp>,
        /// An absolute path that the run changed, or a directory above one.
        pub file: Option<PathBuf>,
        /// Text in its description, prompts or answers, in any letter case.
        pub search: Option<String>,
        /// The `nextCursor` of the page before.
        pub cursor: Option<u64>,
        pub limit: Option<u32>,
    }

    /// What the stored runs of every project have spent. Each request counts once.
    pub struct UsageGet {
        pub since: Option<Timestamp>,
        #[serde(default)]
        pub by: UsageGrouping,
        /// The time zone of its days, as each offset that it has had, oldest first. By default, the
        /// supervisor's.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub utc_offsets: Vec<UtcOffset>,
    }
}

wire! {
    pub struct RunPage {
        pub runs: Vec<Run>,
        pub next_cursor: Option<u64>,
    }

    #[derive(Copy, Eq)]
    pub enum StatusFilter {
        /// Any run that has not ended.
        Running,
        Completed,
        Failed,
        Cancelled,
        Interrupted,
    }

    #[derive(Copy, Eq, Default)]
    pub enum UsageGrouping {
        Role,
        Model,
        Project,
        /// As `2027-01-31`.
        #[default]
        Day,
    }

    pub struct UtcOffset {
        /// When it began to hold. The first also holds before that.
        pub since: Timestamp,
        /// How far local time is ahead of UTC.
        pub minutes: i16,
    }

    pub struct UsageReport {
        /// Days are oldest first, and other rows dearest first.
        pub rows: Vec<UsageTotal>,
    }

    #[derive(Default)]
    pub struct UsageTotal {
        pub key: String,
        /// The runs that made a request. One that used two models, or ran on two days, is in both rows.
        pub runs: u64,
        /// Input that was neither read from the provider's cache nor written to it.
        pub input_tokens: u64,
        pub output_tokens: u64,
        pub cache_read_tokens: u64,
        pub cache_write_tokens: u64,
        /// US dollars for the requests that had a known price, or null if none had.
        pub cost: Option<f64>,
        pub unpriced_requests: u64,
    }
}
