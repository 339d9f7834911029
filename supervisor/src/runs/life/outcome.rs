//! How a run ends.

use brood_protocol::api::{Error, ErrorCode, Run, RunState, StopReason};
use brood_protocol::keeper::Excess;
use bytesize::ByteSize;

use crate::base::{now, secrets};

#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    pub reason: StopReason,
    pub error: Option<Error>,
}

impl Outcome {
    /// The run reached `limit`, which has this `value`.
    pub fn limit(reason: StopReason, limit: &str, value: impl std::fmt::Display) -> Self {
        let message =
            format!("it reached its limit of {limit} = {value}, which its role or `[limits]` sets");
        Self { reason, error: Some(ErrorCode::LimitExceeded.with(message)) }
    }

    /// The commands of all runs passed `limit` together, and this run's were the largest.
    pub fn over_total_memory(limit: u64) -> Self {
        let message = format!(
            "all runs' commands together passed max_total_memory = {}, which `[limits]` sets, and \
             this run's held the most",
            ByteSize(limit)
        );
        let error = Some(ErrorCode::LimitExceeded.with(message));
        Self { reason: StopReason::MaxTotalMemory, error }
    }

    /// Makes `run` a result.
    pub fn conclude(self, run: &mut Run) {
        run.state = RunState::Ended;
        run.ended_at = Some(now());
        // A workflow's agent has its reason as soon as it has its answer, and no stop takes that away.
        let reason = run.stop_reason.filter(|_| self.error.is_none()).unwrap_or(self.reason);
        (run.status, run.stop_reason) = (Some(reason.status()), Some(reason));
        run.error = self.error.map(|error| error.code.with(secrets::mask(&error.message)));
    }
}

impl From<StopReason> for Outcome {
    fn from(reason: StopReason) -> Self {
        Self { reason, error: None }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self { reason: StopReason::Error, error: Some(error) }
    }
}

impl From<Excess> for Outcome {
    fn from(excess: Excess) -> Self {
        match excess {
            Excess::Memory(bytes) => {
                Self::limit(StopReason::MaxMemory, "max_memory", ByteSize(bytes))
            }
            Excess::Processes(count) => {
                Self::limit(StopReason::MaxProcesses, "max_processes", count)
            }
        }
    }
}
