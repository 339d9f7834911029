//! Long runs that edit shared files, while one model request in ten goes wrong.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::harness::wire::*;
use crate::harness::*;

/// With the answer, a run takes 50 turns.
const EDITS: usize = 49;
const FILES: usize = 2;
const RUNS_PER_WORKSPACE: usize = 4;
const RUNS_AT_ONCE: usize = 32;
const SEED: u64 = 14;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    DroppedInText,
    DroppedAfterCall,
    Silence,
    Overload,
    Outage,
    RateLimit,
    Empty,
    OnlyReasoning,
    CallAsText,
    UnreadableCall,
    OutputLimit,
    ThinkTags,
    WrongTypes,
    RefusedField,
    Overflow,
}

const FAULTS: [Fault; 15] = {
    use Fault::*;
    [
        DroppedInText,
        DroppedAfterCall,
        Silence,
        Overload,
        Outage,
        RateLimit,
        Empty,
        OnlyReasoning,
        CallAsText,
        UnreadableCall,
        OutputLimit,
        ThinkTags,
        WrongTypes,
        RefusedField,
        Overflow,
    ]
};

/// `BROOD_TEST_RUNS` asks for more runs.
#[test]
fn long_runs_complete_and_lose_no_edit_whatever_their_model_does() {
    let wanted: usize = std::env::var("BROOD_TEST_RUNS").map_or(16, |it| it.parse().unwrap());
    let (world, met) = (World::new(), Arc::new(Mutex::new(BTreeMap::new())));
    let providers = APIS.map(|api| {
        let server = model_server([]);
        let (mut dice, met) = (HashMap::new(), Arc::clone(&met));
        server.respond(move |request| {
            let Some(turn) = Turn::of(api, request) else {
                return Answer::error(404, "No catalog");
            };
            // Each run has its own dice, so that its faults do not depend on how runs interleave.
            let seeded = || fastrand::Rng::with_seed(SEED << 32 | turn.run as u64);
            let random = dice.entry(turn.run).or_insert_with(seeded);
            if random.u8(..10) > 0 {
                return finished(api, turn.events(false.into()));
            }
            let fault = std::iter::repeat_with(|| FAULTS[random.usize(..FAULTS.len())])
                .find(|it| turn.can_meet(*it))
                .unwrap();
            *met.lock().entry(fault).or_insert(0) += 1;
            turn.meet(fault)
        });
        server.provider(api, api) + "idle_timeout = '2s'\n"
    });
    world.config(&providers.concat());

    let (mut host, mut failures) = (world.host(), Vec::new());
    for batch in Vec::from_iter(0..wanted).chunks(RUNS_AT_ONCE) {
        let started: Vec<_> = batch
            .chunks(RUNS_PER_WORKSPACE)
            .map(|runs| (runs, start(&world, &mut host, runs)))
            .collect();
        for (runs, (session, ids)) in started {
            let results: Vec<_> = ids.iter().map(|id| host.wait(id)).collect();
            host.call("session/close", session);
            check(&world, runs, &results);
            failures.extend(results.into_iter().filter(|result| result["status"] != "completed"));
        }
    }
    let met = met.lock();
    eprintln!("{} of {wanted} completed, through {met:?}", wanted - failures.len());
    assert!(failures.len() <= wanted / 1000, "{failures:#?}");
    assert_eq!(Vec::from_iter(met.keys().copied()), FAULTS, "some fault never came");
}

/// Starts `runs` in a workspace of their own, each on another API. Gives the session and their ids.
fn start(world: &World, host: &mut Host, runs: &[usize]) -> (Value, Vec<Value>) {
    let files: Vec<_> = (0..FILES).map(|file| world.write(path(runs, file), "END\n")).collect();
    let session = host.call("session/open", json!({"cwd": files[0].parent()}))["sessionId"].take();
    let spawn = |run: &usize| {
        let model = format!("{}/m", APIS[run % APIS.len()]);
        let order = json!({"sessionId": session, "prompt": format!("You are worker {run}."), "modelOverride": model});
        host.call("run/spawn", order)["runId"].take()
    };
    let ids = runs.iter().map(spawn).collect();
    (json!({"sessionId": session}), ids)
}

/// The files hold each run's edits once and in order, and all of them if it says so.
fn check(world: &World, runs: &[usize], results: &[Value]) {
    let files: Vec<_> = (0..FILES).map(|file| world.read(path(runs, file)).unwrap()).collect();
    let mut accounted = FILES;
    for (&run, result) in runs.iter().zip(results) {
        let prefix = format!("worker {run} ");
        let own = |file: usize| files[file].lines().filter(|line| line.starts_with(&prefix));
        let made = (0..FILES).flat_map(own).count();
        for file in 0..FILES {
            let expected =
                (1..=made).filter(|edit| edit % FILES == file).map(|edit| line(run, edit));
            assert_eq!(Vec::from_iter(own(file)), Vec::from_iter(expected), "{result}");
        }
        if result["status"] == "completed" {
            assert_eq!((made, text(&result["text"])), (EDITS, &*report(run)));
        }
        accounted += made;
    }
    assert!(files.iter().all(|file| file.ends_with("END\n")));
    assert_eq!(files.iter().flat_map(|file| file.lines()).count(), accounted, "{files:?}");
}

fn path(runs: &[usize], file: usize) -> String {
    format!("workspace-{}/{file}.txt", runs[0])
}

fn line(run: usize, edit: usize) -> String {
    format!("worker {run} edit #{edit}.")
}

fn report(run: usize) -> String {
    format!("Worker {run} made all its edits.")
}

/// What a model can tell from one request. It remembers nothing, and believes its history.
struct Turn {
    api: &'static str,
    run: usize,
    /// The edits that the conversation shows.
    edits: Vec<usize>,
    wants_summary: bool,
    /// A field of the request that a server might not know.
    optional_field: Option<&'static str>,
}

impl Turn {
    fn of(api: &'static str, request: &Seen) -> Option<Self> {
        let body = request.body.to_string();
        let numbers_after = |lead: &str| -> Vec<usize> {
            body.split(lead)
                .skip(1)
                .filter_map(|rest| rest.split_once('.')?.0.parse().ok())
                .collect()
        };
        let run =
            *numbers_after("You are worker ").first().or(numbers_after("Notes of ").first())?;
        let fields = ["stream_options", "store", "cache_control"];
        Some(Self {
            api,
            run,
            edits: numbers_after(&format!("worker {run} edit #")),
            wants_summary: request.body.get("tools").is_none(),
            optional_field: fields.into_iter().find(|it| body.contains(&format!("\"{it}\""))),
        })
    }

    /// What it means to reply.
    fn events(&self, replace_all: Value) -> Vec<Value> {
        let next = self.edits.iter().max().map_or(1, |last| last + 1);
        if self.wants_summary {
            return saying(self.api, &format!("Notes of {}.", self.run));
        }
        if next > EDITS {
            return saying(self.api, &report(self.run));
        }
        let (path, new_text) = (format!("{}.txt", next % FILES), line(self.run, next) + "\nEND");
        let edit = json!({"path": path, "old_text": "END", "new_text": new_text, "replace_all": replace_all});
        calling(self.api, "edit", &edit)
    }

    fn can_meet(&self, fault: Fault) -> bool {
        match fault {
            // No server finds a conversation too long that is as short as it can be.
            Fault::Overflow => self.edits.len() > 5 && !self.wants_summary,
            Fault::RefusedField => self.optional_field.is_some(),
            _ => true,
        }
    }

    fn meet(&self, fault: Fault) -> Answer {
        let (api, meant) = (self.api, self.events(false.into()));
        let lie = saying(api, "All is done.");
        match fault {
            Fault::DroppedInText => Answer::Dropped(sse(&lie)),
            Fault::DroppedAfterCall => Answer::Dropped(sse(&meant)),
            Fault::Silence => Answer::Silent(sse(&meant)),
            Fault::Overload => {
                Answer::events(&[meant, failing("overloaded_error", "Busy")].concat())
            }
            Fault::Outage => Answer::error(503, "Down"),
            Fault::RateLimit => Answer::events(&failing("rate_limit_error", "Try again in 50ms")),
            Fault::Empty => finished(api, Vec::new()),
            Fault::OnlyReasoning => finished(api, reasoning(api, "All is done.")),
            Fault::CallAsText => answer(api, "<function=edit></function> All is done."),
            Fault::UnreadableCall => Answer::error(400, "Tool call validation failed"),
            // Text that is cut is continued, which a model without a memory cannot do.
            Fault::OutputLimit if self.edits.contains(&EDITS) => limited(api, reasoning(api, "Hm")),
            Fault::OutputLimit => limited(api, meant),
            Fault::ThinkTags => {
                finished(api, [saying(api, "<think>All is done.</think>"), meant].concat())
            }
            Fault::WrongTypes => finished(api, self.events("false".into())),
            Fault::RefusedField => {
                Answer::error(400, &format!("Unknown: {}", self.optional_field.unwrap()))
            }
            Fault::Overflow => Answer::error(400, "Prompt too long"),
        }
    }
}
