//! Workflows and batches.

mod batch;
mod crashes;
mod limits;
mod people;
mod reuse;
mod saved;
mod scripts;
mod tool;

use std::sync::Arc;

use parking_lot::Mutex;

use crate::harness::wire::{self, Answer, Seen, Wire};
use crate::harness::*;

const API: &str = "openai-chat";

/// A script whose body begins on its second line.
fn script(body: &str) -> String {
    format!("export const meta = {{ name: 'test', description: 'A test' }}\n{body}")
}

impl World {
    /// Starts `brood workflow run` on this body.
    fn start_workflow(&self, body: &str, flags: &[&str]) -> Running {
        self.write("test.js", script(body));
        self.start(&[&["workflow", "run", "test.js"], flags].concat())
    }

    /// The result of a workflow with this body.
    #[track_caller]
    fn workflow(&self, body: &str, flags: &[&str]) -> Value {
        result_of(self.start_workflow(body, &[flags, &["--json"]].concat()).finish())
    }

    #[track_caller]
    fn resumed(&self, run: &Value) -> Value {
        result_of(self.brood(&["resume", "--json", text(&run["runId"])]))
    }
}

/// It also checks that the exit code says the same.
#[track_caller]
fn result_of(finished: Finished) -> Value {
    let result = finished.json();
    finished.exits(if result["status"] == "completed" { 0 } else { 1 });
    result
}

type Rule = Box<dyn FnMut(&str, &Seen) -> Option<Answer> + Send>;

/// A model that answers `PROMPT` with `<PROMPT>`, unless its rule has another answer.
struct Echo {
    state: Arc<Mutex<(Vec<String>, Rule)>>,
    _server: Wire,
}

impl Echo {
    /// `config` goes on from its provider's keys.
    fn new(config: &str) -> (World, Self) {
        let (world, server) = served(API, config, []);
        let state = Arc::new(Mutex::new((Vec::new(), Box::new(|_: &str, _: &Seen| None) as Rule)));
        let shared = Arc::clone(&state);
        server.respond(move |request| {
            let Some(content) = request.body["messages"][1].get("content") else {
                return Answer::error(404, "no catalog");
            };
            let whole = content.as_str().unwrap_or_else(|| text(&content[0]["text"]));
            let prompt = whole.lines().next().unwrap();
            let (asked, rule) = &mut *shared.lock();
            asked.push(prompt.to_owned());
            rule(prompt, request).unwrap_or_else(|| wire::answer(API, &format!("<{prompt}>")))
        });
        (world, Self { state, _server: server })
    }

    fn rule(&self, rule: impl FnMut(&str, &Seen) -> Option<Answer> + Send + 'static) {
        self.state.lock().1 = Box::new(rule);
    }

    /// Has it refuse these prompts, and only these.
    fn refuse(&self, prompts: &'static [&str]) {
        self.rule(|prompt, _| prompts.contains(&prompt).then(|| Answer::error(400, "no good")));
    }

    /// The prompt of each request since the last call, sorted.
    fn asked(&self) -> Vec<String> {
        let mut asked = std::mem::take(&mut self.state.lock().0);
        asked.sort();
        asked
    }
}

/// Whether a request holds a tool's result.
fn has_called(request: &Seen) -> bool {
    list(&request.body["messages"]).iter().any(|message| message["role"] == "tool")
}

fn commit_all(world: &World) {
    let git = "git init -q && git add -A && git -c user.name=t -c user.email=t@t commit -qm first";
    assert!(world.program("sh").args(["-c", git]).status().unwrap().success());
}
