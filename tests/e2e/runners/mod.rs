//! Runs that another vendor's agent drives. `tests/interop/agents` has the real ones.

mod confinement;
mod gateway;
mod login;
mod permissions;
mod runs;

use crate::harness::*;

const GATEWAY: &str = "env = { MY_URL = '${BROOD_GATEWAY_URL}', MY_KEY = '${BROOD_GATEWAY_KEY}' }";

impl World {
    /// Adds the runner `mine` to the config. `keys` go in its table.
    pub fn add_runner(&self, keys: &str) {
        let agent = self.write(self.root.join("agent/agent.py"), include_str!("agent.py"));
        let command = json!(["python3", agent, agent.with_file_name("turns.json")]);
        let file = self.global.join("config.toml");
        let config = self.read(&file).unwrap();
        self.write(file, format!("{config}\n[runners.mine]\ncommand = {command}\n{keys}\n"));
    }

    /// What its agent does with each prompt of a session, in Python.
    pub fn agent_turns(&self, turns: &[&str]) {
        self.write(self.root.join("agent/turns.json"), json!(turns).to_string());
    }

    fn by_agent(&self, flags: &[&str], turns: &[&str]) -> Value {
        self.agent_turns(turns);
        self.run(&[&["--runner", "mine"], flags, &["the task"]].concat())
    }

    /// The answer of a run that has this one turn.
    #[track_caller]
    fn agent_says(&self, flags: &[&str], turn: &str) -> String {
        let result = self.by_agent(flags, &[turn]);
        assert_fields(&result, json!({ "status": "completed" }));
        text(&result["text"]).into()
    }

    /// Why a run is not started.
    #[track_caller]
    fn agent_refused(&self, flags: &[&str]) -> String {
        self.brood(&[&["run", "--runner", "mine"], flags, &["go"]].concat()).exits(2).stderr
    }
}

fn world(config: &str, keys: &str) -> World {
    let world = World::new();
    world.config(config);
    world.add_runner(keys);
    world
}

fn spawn(host: &mut Connection) -> Value {
    host.spawn_with(json!({ "runner": "mine", "prompt": "the task" }))
}
