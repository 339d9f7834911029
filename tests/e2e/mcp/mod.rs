//! The capability broker, with real servers that misbehave on request.

mod authority;
mod confinement;
mod http;
mod lifecycle;
mod other_tools;
mod people;
mod questions;
mod scripts;
mod sse;
mod tools;

use std::io::ErrorKind;
use std::net::TcpListener;

use crate::harness::script::{call, echo};
use crate::harness::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/e2e/mcp");

impl World {
    /// An entry for `server.py`, whose log has this name.
    fn server(&self, log: &str, quirks: &[&str]) -> Value {
        let mut args = vec![json!(format!("{FIXTURES}/server.py")), json!(self.root.join(log))];
        args.extend(quirks.iter().map(|it| json!(it)));
        json!({"command": "python3", "args": args})
    }

    /// The same with its program and its log in the project, where a confined server reaches them.
    fn server_in_project(&self, log: &str, quirks: &[&str]) -> Value {
        let program = std::fs::read_to_string(format!("{FIXTURES}/server.py")).unwrap();
        let mut entry = self.server(&format!("project/{log}"), quirks);
        entry["args"][0] = json!(self.write("server.py", program));
        entry
    }

    fn servers(&self, entries: Value) {
        self.write(self.global.join("mcp.json"), json!({"mcpServers": entries}).to_string());
    }

    /// Writes the role `user`, which selects these global servers.
    pub fn select(&self, names: &[&str], more: &str) {
        let entries: Vec<_> =
            names.iter().map(|it| json!({"scope": "global", "name": it})).collect();
        self.role("user", &format!("load_mcp: true\nmcp_servers: {}\n{more}", json!(entries)));
    }

    pub fn log(&self, name: &str) -> Vec<String> {
        self.read(self.root.join(name)).unwrap_or_default().lines().map(Into::into).collect()
    }

    /// What the role `user` is told by the last of these turns.
    #[track_caller]
    fn answer_to(&self, turns: impl Into<Vec<Value>>) -> String {
        self.turns([turns.into(), vec![echo()]].concat());
        self.brood(&["run", "--role", "user", "go"]).exits(0).stdout
    }
}

/// A world whose role `user` selects the server `s`.
pub fn world_with(quirks: &[&str], more: Value) -> World {
    let world = World::new();
    world.servers(json!({"s": with(world.server("s", quirks), more)}));
    world.select(&["s"], "");
    world
}

fn with(mut entry: Value, more: Value) -> Value {
    entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    entry
}

/// A call of one of the tools of `s`.
pub fn of_s(tool: &str) -> Value {
    call(&format!("mcp__s__{tool}"), json!({}))
}

fn spawn(host: &mut Connection, prompt: &str) -> Value {
    host.spawn_with(json!({"role": "user", "prompt": prompt}))
}

fn answer(host: &mut Connection, run: &Value) -> String {
    text(&host.wait(run)["text"]).into()
}

fn live_servers(host: &mut Connection) -> Vec<Value> {
    list(&named(&host.call("status", json!({}))["children"], "CapabilityBroker")["children"]).into()
}

fn decide(host: &mut Connection, number: usize, decision: &str) -> Value {
    let request = host.events_of(number, "approval/requested").pop().unwrap()["approval"].take();
    host.call(
        "approval/decide",
        json!({"approvalId": request["approvalId"], "decision": decision}),
    );
    request
}

/// Entries that show each of the four effects, if it happens.
struct Tripwires {
    listener: TcpListener,
    entries: Value,
}

impl Tripwires {
    fn new(world: &World) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let command = format!("!echo ran | tee -a {}", world.root.join("commands").display());
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let entries = json!({
            "s": with(world.server("s", &[]), json!({"env": {"A": command}})),
            "web": {"url": url, "headers": {"X-Key": command}, "timeouts": {"start": "100ms"}},
            // Reading it is an error that names it.
            "variable": {"command": "$TRIPWIRE"},
        });
        Self { listener, entries }
    }

    /// Whether a variable was read, a command run, a process spawned and a connection opened.
    fn tripped(&self, world: &World, output: &str) -> [bool; 4] {
        let is_quiet = self.listener.accept().is_err_and(|it| it.kind() == ErrorKind::WouldBlock);
        let has = |log| !world.log(log).is_empty();
        [output.contains("TRIPWIRE is not set"), has("commands"), has("s"), !is_quiet]
    }
}
