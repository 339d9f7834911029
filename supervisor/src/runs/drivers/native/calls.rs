//! The tool calls of the present turn. They run side by side, and are stored in order.

use std::mem;
use std::sync::Arc;

use brood_protocol::api::{Entry, EntryKind, NoticeCode, Question, RunId};
use brood_protocol::link::{
    Call, CallNumber, FileSecret, Hooked, MAX_FILE_SECRETS, Verdict, WEB_FETCH,
};
use brood_protocol::refusal::Refusal;
use brood_protocol::{ToolCall, ToolOutput};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::nested::{CallOrigin, Nested, NestedCall};
use crate::base::json::shape;
use crate::runs::RunHandle;
use crate::runs::drivers::{Ending, call_events};
use crate::runs::tools::{Guard, LOOKING_TOOLS, Permit, Ruling, code, extension, overwrite};

const NOT_RUN: &str = "This call was not run, because the run stopped first.";

pub struct Calls {
    run: Arc<RunHandle>,
    calls: Vec<(ToolCall, Stage)>,
    /// How many of them have their result in the transcript.
    stored: usize,
    /// What the user has been told that this run was refused.
    refusals: Vec<Refusal>,
    nested: Nested,
    rulings: FuturesUnordered<BoxFuture<'static, (CallNumber, Ruling)>>,
}

enum Stage {
    Unasked,
    WithGuard,
    /// `child_run` is the child run whose result the output is.
    WithChildHost {
        _permit: Option<Permit>,
        child_run: Option<RunId>,
    },
    Done {
        output: ToolOutput,
        child_run: Option<RunId>,
    },
    Stored,
}

impl Calls {
    pub fn new(run: Arc<RunHandle>) -> Self {
        Self {
            run,
            calls: Vec::new(),
            stored: 0,
            refusals: Vec::new(),
            nested: Nested::default(),
            rulings: FuturesUnordered::new(),
        }
    }

    /// Lets a child that is starting make nested calls.
    pub fn allow_startup_calls(&mut self) {
        self.nested.allow(1);
    }

    pub fn open(&mut self, calls: Vec<ToolCall>) {
        self.nested.allow(calls.len());
        self.calls = calls.into_iter().map(|call| (call, Stage::Unasked)).collect();
        self.stored = 0;
    }

    /// Puts the calls that the child would ask for at once before the guard, and gives their
    /// number. That is for a run with no extension, which could amend them.
    pub fn put_first_to_guard(&mut self, guard: &Arc<Guard>) -> Result<u32, Ending> {
        let calls = || self.calls.iter().map(|(call, _)| call);
        let count =
            calls().take_while(|it| LOOKING_TOOLS.contains(&it.name.as_str())).count().max(1);
        let (first, mut number) = (Vec::from_iter(calls().take(count).cloned()), CallNumber(0));
        for ToolCall { name: tool, arguments, .. } in first {
            let call = Call { number, within: None, tool, arguments, hooked: Hooked::Unchanged };
            self.put_to_guard(guard, call)?;
            number.0 += 1;
        }
        Ok(number.0)
    }

    pub fn note_secrets(&self, found: Vec<FileSecret>) {
        let mut known = self.run.file_secrets.lock();
        known.extend(found.into_iter().filter(|it| !it.value.is_empty()));
        known.truncate(MAX_FILE_SECRETS);
    }

    pub fn are_settled(&self) -> bool {
        self.stored == self.calls.len() && self.nested.is_empty() && self.rulings.is_empty()
    }

    /// Puts a call before the guard, whether it is the model's or a nested one.
    pub fn put_to_guard(&mut self, guard: &Arc<Guard>, asked: Call) -> Result<(), Ending> {
        let Call { number, within, tool, arguments, hooked } = asked;
        let (id, origin) = match self.calls.get_mut(number.0 as usize) {
            Some((call, stage @ Stage::Unasked)) if call.name == tool => {
                *stage = Stage::WithGuard;
                (call.id.clone(), CallOrigin::default())
            }
            _ if number.is_nested() => {
                let origin = self.origin(within)?;
                self.nested.admit(number)?;
                (self.nested.open(number, origin.clone(), &tool), origin)
            }
            _ => return Err(Ending::breach("it asked for a call that the model did not make")),
        };
        let call = ToolCall { id, name: tool, arguments };
        call_events::started(&self.run, &call, origin.call_id);
        let admitted = match hooked {
            Hooked::Blocked(words) => Err(words),
            _ if let Err(excess) = shape::check_values(call.arguments.as_bytes()) => {
                Err(format!("The arguments are {excess}."))
            }
            _ if origin.is_script && !guard.table().is_scriptable(&call.name) => {
                Err("A script can neither delegate nor start another script, nor submit.".into())
            }
            _ if self.nested.is_crowded() => Err("Too many calls are under way at once.".into()),
            Hooked::Amended => extension::check_amended(guard, &call),
            Hooked::Unchanged => Ok(()),
        };
        let (guard, run) = (Arc::clone(guard), Arc::clone(&self.run));
        self.await_ruling(number, async move {
            let ruling = match admitted {
                Ok(()) => guard.rule(&call).await,
                Err(refusal) => Ruling::Settled(ToolOutput::error(refusal)),
            };
            if matches!(ruling, Ruling::Permitted(_)) && !number.is_nested() {
                overwrite::note(&run, &call).await;
            }
            ruling
        });
        Ok(())
    }

    pub fn search(
        &mut self,
        guard: &Arc<Guard>,
        number: CallNumber,
        query: String,
    ) -> Result<(), Ending> {
        self.nested.admit(number)?;
        let guard = Arc::clone(guard);
        self.await_ruling(
            number,
            async move { Ruling::Settled(code::search(&guard.table(), &query)) },
        );
        Ok(())
    }

    pub fn put_question(
        &mut self,
        guard: &Arc<Guard>,
        number: CallNumber,
        within: Option<CallNumber>,
        extension: String,
        question: Question,
    ) -> Result<(), Ending> {
        let (guard, call_id) = (Arc::clone(guard), self.origin(within)?.call_id);
        self.nested.admit(number)?;
        self.await_ruling(number, async move {
            Ruling::Settled(extension::ask(&guard, &extension, call_id, question).await)
        });
        Ok(())
    }

    fn await_ruling(
        &mut self,
        number: CallNumber,
        ruling: impl Future<Output = Ruling> + Send + 'static,
    ) {
        self.rulings.push(ruling.map(move |ruling| (number, ruling)).boxed());
    }

    /// The guard's next answer, or `None` if it has no call. It is safe to cancel.
    pub async fn next_verdict(&mut self) -> Option<(CallNumber, Verdict)> {
        let (number, ruling) = self.rulings.next().await?;
        let (verdict, permit, child_run) = match ruling {
            Ruling::Permitted(permit) => (permit.verdict(), Some(permit), None),
            Ruling::Settled(output) => (Verdict::Settled(output), None, None),
            Ruling::Reported(output, child) => (Verdict::Settled(output), None, Some(child)),
        };
        match self.calls.get_mut(number.0 as usize) {
            Some((_, stage)) => *stage = Stage::WithChildHost { _permit: permit, child_run },
            None => self.nested.start(number, permit),
        }
        Some((number, verdict))
    }

    /// Tells the user of each kind of refusal once.
    pub fn note_refusal(&mut self, refusal: Refusal) {
        if !self.refusals.contains(&refusal) {
            self.refusals.push(refusal);
            let text = format!("the sandbox may have refused it something. {}", refusal.advice());
            let code = match refusal {
                Refusal::Read => NoticeCode::SandboxRead,
                Refusal::Write => NoticeCode::SandboxWrite,
                Refusal::Network | Refusal::RoleNetwork => NoticeCode::SandboxNetwork,
                Refusal::Socket => NoticeCode::SandboxSocket,
            };
            self.run.notice(code, text);
        }
    }

    pub fn note_printed(&self, number: CallNumber, text: String) -> Result<(), Ending> {
        let call = match self.calls.get(number.0 as usize) {
            Some((call, Stage::WithChildHost { .. })) => Some(call),
            _ => self.nested.running(number),
        };
        let idle = || Ending::breach("it reported on a call that is not under way");
        self.run.recorder.note_printed(&call.ok_or_else(idle)?.id, text);
        Ok(())
    }

    /// Whether this is a call of the model's that the child carries out, and that can change files.
    pub fn may_write(&self, number: CallNumber) -> bool {
        self.calls.get(number.0 as usize).is_some_and(|(call, stage)| {
            matches!(stage, Stage::WithChildHost { _permit: Some(_), .. })
                && !LOOKING_TOOLS.contains(&call.name.as_str())
                && call.name != WEB_FETCH
        })
    }

    /// Takes a call's output, and gives the entries that could now be stored.
    pub fn finish(&mut self, number: CallNumber, output: ToolOutput) -> Result<Vec<Entry>, Ending> {
        if let Some(NestedCall { call, origin, .. }) = self.nested.finish(number) {
            call_events::ended(&self.run, &call, origin.call_id, output);
            return Ok(Vec::new());
        }
        let unpermitted = || Ending::breach("it gave an output for a call that it may not make");
        let (call, stage) = self.calls.get_mut(number.0 as usize).ok_or_else(unpermitted)?;
        let Stage::WithChildHost { child_run, .. } = stage else { return Err(unpermitted()) };
        let output = call_events::ended(&self.run, call, None, output);
        *stage = Stage::Done { output, child_run: child_run.take() };
        Ok(self.store_in_order())
    }

    /// Gives each open call a result, so that providers accept the transcript. One that awaits
    /// approval is known not to have run, and stays open to be asked for again.
    pub fn close(&mut self) -> Vec<Entry> {
        self.rulings.clear();
        let awaiting = self.run.record.read(|run| run.calls_awaiting_approval.clone());
        for NestedCall { call, origin, .. } in self.nested.close() {
            let output = call_events::cut_short(&self.run, &call.id);
            call_events::ended(&self.run, &call, origin.call_id, output);
            self.run.record.set_awaiting_approval(&call.id, false);
        }
        let mut entries = Vec::new();
        for (call, stage) in self.calls.drain(..).skip(mem::take(&mut self.stored)) {
            let is_awaiting = awaiting.contains(&call.id);
            let output = match stage {
                Stage::Unasked => ToolOutput::error(NOT_RUN),
                Stage::WithGuard if is_awaiting => {
                    call_events::ended(&self.run, &call, None, ToolOutput::error(NOT_RUN))
                }
                Stage::WithGuard | Stage::WithChildHost { .. } => {
                    let output = call_events::cut_short(&self.run, &call.id);
                    call_events::ended(&self.run, &call, None, output)
                }
                Stage::Done { output, child_run } => {
                    entries.push(store(&self.run, &call, output, child_run));
                    continue;
                }
                Stage::Stored => continue,
            };
            entries.extend((!is_awaiting).then(|| store(&self.run, &call, output, None)));
        }
        entries
    }

    /// What a nested request belongs to. Outside a turn, that can only be the start.
    fn origin(&self, within: Option<CallNumber>) -> Result<CallOrigin, Ending> {
        let origin = match within.map(|number| (number, self.calls.get(number.0 as usize))) {
            None => self.calls.is_empty().then(CallOrigin::default),
            Some((_, Some((_, Stage::Done { .. } | Stage::Stored)))) => None,
            Some((_, Some((call, _)))) => Some(CallOrigin::within(call, false)),
            Some((number, None)) => self.nested.origin_within(number),
        };
        origin.ok_or_else(|| Ending::breach("it made a nested call within no open call"))
    }

    fn store_in_order(&mut self) -> Vec<Entry> {
        let mut entries = Vec::new();
        while let Some((call, stage @ Stage::Done { .. })) = self.calls.get_mut(self.stored)
            && let Stage::Done { output, child_run } = mem::replace(stage, Stage::Stored)
        {
            entries.push(store(&self.run, call, output, child_run));
            self.stored += 1;
        }
        entries
    }
}

fn store(run: &RunHandle, call: &ToolCall, output: ToolOutput, child_run: Option<RunId>) -> Entry {
    let result =
        EntryKind::ToolResult { call_id: call.id.clone(), tool: call.name.clone(), output };
    run.recorder.append_report(result, child_run)
}
