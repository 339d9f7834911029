//! The steps that a script waits for: which are on record, which run, and which is answered next.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{AgentStep, Error, ErrorCode, NoticeCode, RunId, StopReason, WaitReason};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::agents::{self, AgentCall};
use super::journal::{self, Journal, Origin, Place, Recorded};
use super::messages::{Request, Task};
use super::tally::{self, Tally};
use super::{actions, schema};
use crate::base::secrets;
use crate::policy::WorkflowSpec;
use crate::runs::RunHandle;
use crate::runs::life::outcome::Outcome;
use crate::runs::life::waits::WaitGuard;
use crate::store::formats::{AgentRow, StepRow};

/// So many agents start at once. Where more may run, as many again are added whenever none has ended
/// for [`WIDENING_INTERVAL`]. While they end more quickly, more would only take memory.
const FIRST_WINDOW: usize = 64;
const WIDENING_INTERVAL: Duration = Duration::from_millis(250);

/// Of every kind. A loop that ignores what it is told ends here.
const MAX_STEPS: u32 = 200_000;

/// The prompts of agents that have yet to start.
const MAX_WAITING_BYTES: usize = 256 << 20;

pub enum StepEnd {
    /// With an `error`, it is an agent that gave no answer.
    Ran { row: StepRow, error: Option<Error>, has_written: bool },
    /// Nothing was done, and the script is thrown this.
    Refused(Error),
    /// No step can get on, so the workflow stops until it is resumed.
    Halt(Outcome),
}

impl StepEnd {
    pub fn gave(value: Value) -> Self {
        Self::Ran { row: StepRow { value, ..StepRow::default() }, error: None, has_written: false }
    }

    pub fn after_writing(self, has_written: bool) -> Self {
        match self {
            Self::Ran { row, error, .. } => Self::Ran { row, error, has_written },
            other => other,
        }
    }
}

struct Step {
    number: u32,
    id: String,
    agent: Option<Shown>,
}

/// What people see of an agent's step.
struct Shown {
    /// The script's name for it, if it gave one.
    label: Option<String>,
    /// Its label, or the start of its prompt.
    title: String,
    phase: String,
    phase_index: usize,
}

pub struct Steps<'a> {
    run: &'a Arc<RunHandle>,
    workflow: &'a Arc<WorkflowSpec>,
    journal: Journal,
    tally: &'a mut Tally,
    taken: u32,
    /// Answers that took no step, which go first.
    ready: VecDeque<Value>,
    /// These go next, so that the script finds them in the order that it first did.
    replays: BTreeMap<Place, (Step, Recorded)>,
    waiting: VecDeque<(Step, AgentCall)>,
    waiting_bytes: usize,
    running: JoinSet<(Step, StepEnd)>,
    running_agents: usize,
    window: usize,
    wait: Option<WaitGuard>,
    /// Applies go one at a time, since each merges into what the last one left.
    applying: Arc<tokio::sync::Mutex<()>>,
    /// The runs that have answered under each label.
    labels: HashMap<String, Vec<RunId>>,
    /// Each run's last step that the script has been told of.
    agents: HashMap<RunId, (String, AgentRow)>,
    /// Agents that could not start. They have failed unless the script catches that.
    refused: HashMap<u32, (usize, AgentStep)>,
    /// Output tokens: of all steps, and of those since this start or resume.
    spent: u64,
    newly_spent: u64,
    halt: Option<Outcome>,
}

impl<'a> Steps<'a> {
    pub fn new(
        run: &'a Arc<RunHandle>,
        workflow: &'a Arc<WorkflowSpec>,
        journal: Journal,
        tally: &'a mut Tally,
    ) -> Self {
        Self {
            run,
            workflow,
            journal,
            tally,
            taken: 0,
            ready: VecDeque::new(),
            replays: BTreeMap::new(),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            running: JoinSet::new(),
            running_agents: 0,
            window: FIRST_WINDOW,
            wait: None,
            applying: Arc::default(),
            labels: HashMap::new(),
            agents: HashMap::new(),
            refused: HashMap::new(),
            spent: 0,
            newly_spent: 0,
            halt: None,
        }
    }

    /// Takes a request of the script. No agent starts until the script is idle.
    pub fn take(&mut self, number: u32, request: Request) -> Result<(), Outcome> {
        self.taken += 1;
        if self.taken > MAX_STEPS || self.waiting_bytes > MAX_WAITING_BYTES {
            let limit = MAX_WAITING_BYTES >> 20;
            let message = format!(
                "its script asked for over {MAX_STEPS} steps, or for {limit} MiB of prompts at once, \
                 as in an endless loop"
            );
            return Err(ErrorCode::ScriptFailed.with(message).into());
        }
        if let Err(error) = self.try_take(number, request) {
            self.ready.push_back(self.answer(number, Err(error)));
        }
        Ok(())
    }

    fn try_take(&mut self, number: u32, request: Request) -> Result<(), Error> {
        let run = Arc::clone(self.run);
        match request {
            Request::Agent { task, label, phase } => self.take_agent(number, task, label, &phase),
            Request::Ask { question, is_optional } => {
                let id = self.journal.next_id("ask", &[&json!(question).to_string()]);
                // With an earlier workflow's silence, nobody has said anything to remember.
                let fits = |it: &Recorded| it.place.generation == 0 || !it.row.value.is_null();
                self.take_action(number, id, fits, actions::ask(run, question, is_optional));
            }
            Request::Sleep(milliseconds) => {
                let id = self.journal.next_id("sleep", &[&milliseconds.to_string()]);
                self.take_action(number, id, |_| true, actions::sleep(milliseconds));
            }
            Request::Diff(label) => {
                let (last, AgentRow { run_id, .. }) = self.labelled(&label)?;
                let id = self.journal.next_id("diff", &[run_id.as_str(), &last]);
                self.take_action(number, id, |_| true, actions::diff(run, run_id));
            }
            Request::Apply(label) => {
                let (last, AgentRow { run_id, .. }) = self.labelled(&label)?;
                let id = self.journal.next_id("apply", &[run_id.as_str(), &last]);
                let (applying, apply) =
                    (Arc::clone(&self.applying), actions::apply(run, id.clone(), run_id));
                // The checkout may have changed since an earlier workflow, and a repeat is harmless.
                self.take_action(number, id, |it| it.place.generation == 0, async move {
                    let _turn = applying.lock().await;
                    apply.await
                });
            }
            Request::Load(which) => {
                self.ready.push_back(self.answer(number, actions::load(self.run, &which)));
            }
        }
        Ok(())
    }

    fn take_action(
        &mut self,
        number: u32,
        id: String,
        fits: impl FnOnce(&Recorded) -> bool,
        action: impl Future<Output = StepEnd> + Send + 'static,
    ) {
        let step = Step { number, id, agent: None };
        match self.journal.take(&step.id, fits) {
            Some(recorded) => drop(self.replays.insert(recorded.place, (step, recorded))),
            None => drop(self.running.spawn(async move { (step, action.await) })),
        }
    }

    fn take_agent(&mut self, number: u32, mut task: Box<Task>, label: Option<String>, phase: &str) {
        let phase_index = self.tally.phase(phase);
        self.tally.count(phase_index, |it| it.agents += 1);
        let first_line = || tally::title(task.prompt.trim().lines().next().unwrap_or_default());
        let title = label.as_deref().map_or_else(first_line, |it| secrets::mask(it).into());
        let shown = Shown { label: label.clone(), title, phase: tally::title(phase), phase_index };
        let mut step = Step { number, id: String::new(), agent: Some(shown) };

        let (builds_on, continues) = match self.prepare(&mut task) {
            Ok(prepared) => prepared,
            Err(error) => {
                let answer = self.refuse(step, error);
                return self.ready.push_back(answer);
            }
        };
        step.id = self.journal.next_id("agent", &[&json!(task).to_string(), &builds_on]);
        let fits = |Recorded { place, row, .. }: &Recorded| {
            place.generation == 0
                || row.agent.iter().all(|it| agents::is_alike(it, self.run, &task))
        };
        if let Some(recorded) = self.journal.take(&step.id, fits) {
            self.replays.insert(recorded.place, (step, recorded));
            return;
        }
        self.waiting_bytes += task.prompt.len();
        let unfinished = self.journal.take_unfinished(&step.id).map(Box::new);
        let call = AgentCall { id: step.id.clone(), label, task, continues, unfinished };
        self.waiting.push_back((step, call));
    }

    /// Fills a task in. Gives the step that it builds on, and the agent that it continues.
    fn prepare(&self, task: &mut Task) -> Result<(String, Option<AgentRow>), Error> {
        task.role = task.role.take().or(self.workflow.role.clone());
        if let Some(schema) = task.schema.as_mut().filter(|_| !self.workflow.is_batch) {
            schema::prepare(schema).map_err(|problem| ErrorCode::InvalidParams.with(problem))?;
        }
        if let Some(label) = &mut task.resume {
            let (last, agent) = self.labelled(label)?;
            *label = agent.run_id.to_string();
            return Ok((last, Some(agent)));
        }
        if let Some(label) = task.base.as_mut().filter(|it| self.labels.contains_key(*it)) {
            let (last, agent) = self.labelled(label)?;
            *label = agent.run_id.to_string();
            return Ok((last, None));
        }
        Ok((String::new(), None))
    }

    /// The agent that has answered under `label`, with the id of its last step.
    fn labelled(&self, label: &str) -> Result<(String, AgentRow), Error> {
        let problem = match self.labels.get(label).map(Vec::as_slice) {
            Some([run]) => return Ok(self.agents[run].clone()),
            Some(_) => format!("several agents have the label {label:?}; give each its own"),
            None => format!("no agent with the label {label:?} has answered"),
        };
        Err(ErrorCode::InvalidParams.with(problem))
    }

    pub fn note_dropped(&mut self, number: u32) {
        if let Some((phase, step)) = self.refused.remove(&number)
            && let Some(error) = step.error.clone()
        {
            self.tally.fail(phase, &step, error);
        }
    }

    /// The script has returned, and whatever still runs is stopped.
    pub fn note_unawaited(&self) {
        let agents = self.running_agents + self.waiting.len();
        if agents > 0 {
            let text = format!("its script returned without waiting for {agents} of its agents");
            self.run.notice(NoticeCode::UnawaitedAgents, text);
        }
    }

    /// The next thing to tell the script, which is idle.
    pub async fn next_answer(&mut self) -> Result<Value, Outcome> {
        if let Some(answer) = self.ready.pop_front() {
            return Ok(answer);
        }
        if let Some((place, (step, Recorded { mut row, origin, .. }))) = self.replays.pop_first() {
            if place.generation == 0 && origin == (Origin::Agent { has_written: true }) {
                row.outdates = self.journal.outdate();
            }
            if place.generation > 0 || origin != Origin::Entry {
                journal::write(self.run, &step.id, &row, false);
            }
            return Ok(self.tell(step, row, None, true));
        }
        loop {
            let may_widen = self.start_agents();
            // The agents under way have been paid for in part, so a halt lets them finish.
            if let Some(halt) = self.halt.take_if(|_| self.running_agents == 0) {
                return Err(halt);
            }
            let ended = tokio::select! {
                biased;
                ended = self.running.join_next() => ended,
                () = tokio::time::sleep(WIDENING_INTERVAL), if may_widen => {
                    self.window += FIRST_WINDOW;
                    continue;
                }
            };
            let stuck =
                || ErrorCode::ScriptFailed.with("it waits for a promise that can never settle");
            let (step, end) =
                ended.ok_or_else(stuck)?.map_err(|it| ErrorCode::Internal.with(it))?;
            if let Some(answer) = self.settle(step, end).filter(|_| self.halt.is_none()) {
                return Ok(answer);
            }
        }
    }

    /// Starts as many as there is room for. Says whether only the window holds more back.
    fn start_agents(&mut self) -> bool {
        let configured = self.run.view_at_start.config.limits.max_running;
        let most = self.workflow.max_running.map_or(configured, |it| it.min(configured)) as usize;
        while self.halt.is_none()
            && self.running_agents < most.min(self.window)
            && let Some((step, call)) = self.waiting.pop_front()
        {
            if let Err(spent) = self.check_budget() {
                self.halt = Some(spent);
                break;
            }
            self.waiting_bytes -= call.task.prompt.len();
            self.running_agents += 1;
            step.agent.iter().for_each(|it| self.tally.count(it.phase_index, |it| it.running += 1));
            let made = call.make(Arc::clone(self.run), Arc::clone(self.workflow));
            self.running.spawn(async move { (step, made.await) });
        }
        if self.running_agents == 0 {
            self.wait = None;
        } else if self.wait.is_none() {
            self.wait = Some(self.run.wait(WaitReason::Agents));
        }
        self.halt.is_none() && !self.waiting.is_empty() && self.window < most
    }

    fn check_budget(&self) -> Result<(), Outcome> {
        match self.workflow.budget {
            Some(budget) if self.newly_spent >= budget => {
                let message = format!("it has spent its budget of {budget} output tokens");
                let error = Some(ErrorCode::LimitExceeded.with(message));
                Err(Outcome { reason: StopReason::MaxTokens, error })
            }
            _ => self.run.budget.check(),
        }
    }

    /// Puts a step that has run on record, and gives its answer if it has one.
    fn settle(&mut self, step: Step, end: StepEnd) -> Option<Value> {
        if let Some(shown) = &step.agent {
            self.running_agents -= 1;
            self.tally.count(shown.phase_index, |it| it.running -= 1);
        }
        match end {
            StepEnd::Ran { mut row, error, has_written } => {
                row.outdates = has_written.then(|| self.journal.outdate()).flatten();
                if let Some(error) = &error {
                    row.value = secrets::mask(&error.message).into();
                }
                journal::write(self.run, &step.id, &row, error.is_some());
                Some(self.tell(step, row, error, false))
            }
            StepEnd::Refused(error) => Some(self.refuse(step, error)),
            StepEnd::Halt(outcome) => {
                self.halt.get_or_insert(outcome);
                None
            }
        }
    }

    /// Takes note of a step that is on record, and gives its answer.
    fn tell(&mut self, step: Step, row: StepRow, error: Option<Error>, is_reused: bool) -> Value {
        let Step { number, id, agent: Some(shown) } = step else {
            return self.answer(step.number, Ok(row.value));
        };
        let run_id = row.agent.as_ref().map(|it| it.run_id.clone());
        if let Some(agent) = row.agent {
            let before = self.agents.get(&agent.run_id).map_or(0, |(_, it)| it.output_tokens);
            let tokens = agent.output_tokens.saturating_sub(before);
            self.spent += tokens;
            self.newly_spent += if is_reused { 0 } else { tokens };
            if error.is_none() {
                if let Some(label) = &shown.label {
                    let runs = self.labels.entry(label.clone()).or_default();
                    if runs.len() < 2 && !runs.contains(&agent.run_id) {
                        runs.push(agent.run_id.clone());
                    }
                }
                self.agents.insert(agent.run_id.clone(), (id, agent));
            }
        }
        let (phase, mut told) = shown.into_step(number, error.clone());
        (told.agent_run_id, told.reused) = (run_id, is_reused);
        if let Some(error) = error.clone() {
            self.tally.fail(phase, &told, error);
        }
        self.tally.end(phase, told);
        match error {
            None => self.answer(number, Ok(row.value)),
            Some(error) if error.code == ErrorCode::InvalidOutput => {
                self.answer(number, Err(error))
            }
            Some(error) => {
                let mut null = self.answer(number, Ok(Value::Null));
                null["failure"] = error.message.into();
                null
            }
        }
    }

    fn refuse(&mut self, step: Step, error: Error) -> Value {
        if let Some(shown) = step.agent {
            let (phase, told) = shown.into_step(step.number, Some(error.clone()));
            self.tally.end(phase, told.clone());
            self.refused.insert(step.number, (phase, told));
        }
        self.answer(step.number, Err(error))
    }

    fn answer(&self, number: u32, outcome: Result<Value, Error>) -> Value {
        match outcome {
            Ok(value) => json!({ "number": number, "spent": self.spent, "value": value }),
            Err(error) => json!({ "number": number, "spent": self.spent, "error": error.message }),
        }
    }
}

impl Shown {
    fn into_step(self, number: u32, error: Option<Error>) -> (usize, AgentStep) {
        let Self { title: label, phase, phase_index, .. } = self;
        (phase_index, AgentStep { number, label, phase, agent_run_id: None, reused: false, error })
    }
}
