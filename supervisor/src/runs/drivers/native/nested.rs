//! The open calls of extensions and scripts. They have events, and no place in the transcript.

use std::collections::BTreeMap;

use brood_protocol::ToolCall;
use brood_protocol::link::{CODE, CallNumber, MAX_NESTED_CALLS};

use crate::runs::drivers::Ending;
use crate::runs::tools::Permit;

/// More are refused. One script or tool has far fewer, so only a fan-out of fan-outs gets here.
const MAX_OPEN: usize = 256;

/// What a nested call belongs to. By default, that is the run's start.
#[derive(Clone, Default)]
pub struct CallOrigin {
    pub call_id: Option<String>,
    /// A script led here, through whatever extensions.
    pub is_script: bool,
}

impl CallOrigin {
    pub fn within(call: &ToolCall, is_script: bool) -> Self {
        Self { call_id: Some(call.id.clone()), is_script: is_script || call.name == CODE }
    }
}

pub struct NestedCall {
    pub call: ToolCall,
    pub origin: CallOrigin,
    stage: Stage,
}

enum Stage {
    AwaitingVerdict,
    /// A call that the supervisor settled itself has no permit.
    Running {
        _permit: Option<Permit>,
    },
}

#[derive(Default)]
pub struct Nested {
    open: BTreeMap<u32, NestedCall>,
    /// How many more requests this turn, or the start, may make.
    allowance: usize,
}

impl Nested {
    /// Begins a turn of this many calls. The start counts as one.
    pub fn allow(&mut self, calls: usize) {
        self.allowance = calls * MAX_NESTED_CALLS;
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn is_crowded(&self) -> bool {
        self.open.len() > MAX_OPEN
    }

    /// Counts a call, a question or a search.
    pub fn admit(&mut self, number: CallNumber) -> Result<(), Ending> {
        if !number.is_nested() || self.open.contains_key(&number.0) || self.allowance == 0 {
            return Err(Ending::breach("it made a nested call that it may not"));
        }
        self.allowance -= 1;
        Ok(())
    }

    pub fn origin_within(&self, number: CallNumber) -> Option<CallOrigin> {
        self.open.get(&number.0).map(|open| CallOrigin::within(&open.call, open.origin.is_script))
    }

    /// Gives the call's id, which extends that of the call that it belongs to.
    pub fn open(&mut self, number: CallNumber, origin: CallOrigin, tool: &str) -> String {
        let serial = number.0 - CallNumber::FIRST_NESTED.0 + 1;
        let id = format!("{}.{serial}", origin.call_id.as_deref().unwrap_or("start"));
        let call = ToolCall { id: id.clone(), name: tool.into(), arguments: String::new() };
        self.open.insert(number.0, NestedCall { call, origin, stage: Stage::AwaitingVerdict });
        id
    }

    /// A question or a search is over with its answer, and has no entry here.
    pub fn start(&mut self, number: CallNumber, permit: Option<Permit>) {
        if let Some(open) = self.open.get_mut(&number.0) {
            open.stage = Stage::Running { _permit: permit };
        }
    }

    pub fn running(&self, number: CallNumber) -> Option<&ToolCall> {
        let open = self.open.get(&number.0)?;
        matches!(open.stage, Stage::Running { .. }).then_some(&open.call)
    }

    pub fn finish(&mut self, number: CallNumber) -> Option<NestedCall> {
        self.running(number)?;
        self.open.remove(&number.0)
    }

    /// The calls that were cut short, innermost first.
    pub fn close(&mut self) -> impl Iterator<Item = NestedCall> + use<> {
        std::mem::take(&mut self.open).into_values().rev()
    }
}
