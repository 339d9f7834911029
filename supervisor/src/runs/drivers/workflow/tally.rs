//! A workflow's count of its agents: its phases, its failures, and the events that tell of them.

use std::sync::Arc;

use brood_protocol::api::{AgentFailure, AgentStep, Error, ErrorCode, EventKind, Phase};

use crate::base::secrets;
use crate::runs::RunHandle;

/// Later titles are counted with the last of these.
const MAX_PHASES: usize = 100;
const MAX_TITLE_BYTES: usize = 200;

/// The most failures that the workflow's error names.
const MAX_NAMED: usize = 3;

pub struct Tally {
    run: Arc<RunHandle>,
    failures: Vec<(u32, AgentFailure)>,
}

/// A phase's or an agent's name, as it is stored and shown.
pub fn title(text: &str) -> String {
    let text = secrets::mask(text);
    text[..text.floor_char_boundary(MAX_TITLE_BYTES)].into()
}

impl Tally {
    pub fn new(run: Arc<RunHandle>) -> Self {
        Self { run, failures: Vec::new() }
    }

    /// The place of the phase with this title, which is added if it is new.
    pub fn phase(&self, wanted: &str) -> usize {
        let title = title(wanted);
        self.run.record.update_phases(|phases| {
            phases.iter().position(|it| it.title == title).unwrap_or_else(|| {
                if phases.len() < MAX_PHASES {
                    phases.push(Phase { title, ..Phase::default() });
                }
                phases.len() - 1
            })
        })
    }

    pub fn count(&self, phase: usize, change: impl FnOnce(&mut Phase)) {
        self.run.record.update_phases(|phases| change(&mut phases[phase]));
    }

    pub fn end(&self, phase: usize, step: AgentStep) {
        self.count(phase, |it| {
            it.done += u32::from(step.error.is_none());
            it.reused += u32::from(step.reused);
        });
        self.run.recorder.event(EventKind::WorkflowStep(step));
    }

    pub fn fail(&mut self, phase: usize, step: &AgentStep, error: Error) {
        self.count(phase, |it| it.failed += 1);
        let failure =
            AgentFailure { label: title(&step.label), run_id: step.agent_run_id.clone(), error };
        let place = self.failures.partition_point(|(number, _)| *number < step.number);
        self.failures.insert(place, (step.number, failure));
    }

    /// What a workflow ends with whose script has returned, if any agent failed.
    pub fn error(&self) -> Option<Error> {
        let agents = self.run.record.read(|run| Phase::total(&run.phases).agents);
        let failed = self.failures.len();
        let named = self.failures.iter().take(MAX_NAMED).map(|(_, it)| format!("{:?}", it.label));
        let named = named.reduce(|all, next| format!("{all}, {next}"))?;
        let more = if failed > MAX_NAMED { ", …" } else { "" };
        Some(
            ErrorCode::AgentsFailed
                .with(format!("{failed} of {agents} agents failed: {named}{more}")),
        )
    }

    /// Puts the failures in the result, however the workflow ends.
    pub fn close(&mut self) {
        self.run.record.set_failures(self.failures.drain(..).map(|(_, it)| it).collect());
        self.run.record.update_phases(|phases| phases.iter_mut().for_each(|it| it.running = 0));
    }
}
