//! A client of the socket that knows only JSON, so that tests spell the wire's own names.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::ops::{Deref, DerefMut};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{PATIENCE, Running, list, runs_in};

pub struct Connection {
    stream: BufReader<UnixStream>,
    last_id: u64,
    answers: HashMap<String, Value>,
    /// Every event that has been read so far.
    pub events: Vec<Value>,
    pub session: Value,
}

impl Connection {
    pub fn to(socket: &Path) -> Self {
        let stream = UnixStream::connect(socket).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self {
            stream: BufReader::new(stream),
            last_id: 0,
            answers: HashMap::new(),
            events: Vec::new(),
            session: Value::Null,
        }
    }

    /// Opens a session and subscribes to it.
    #[track_caller]
    pub fn open(&mut self, cwd: &Path, mut params: Value) {
        params["cwd"] = json!(cwd);
        self.session = self.call("session/open", params)["sessionId"].take();
        self.call("events/subscribe", json!({ "sessionId": self.session }));
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.stream.get_mut().write_all(bytes).unwrap();
    }

    /// Sends a request without waiting, and gives its id.
    pub fn send(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let request =
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params });
        self.write(format!("{request}\n").as_bytes());
        self.last_id.into()
    }

    /// The whole response with this id.
    #[track_caller]
    pub fn response(&mut self, id: &Value) -> Value {
        loop {
            match self.answers.remove(&id.to_string()) {
                Some(response) => return response,
                None => self.read(),
            }
        }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let response = self.response(&id);
        response.get("result").unwrap_or_else(|| panic!("{method}: {response}")).clone()
    }

    /// Checks that a request is refused with `code`, and gives the message.
    #[track_caller]
    pub fn refused(&mut self, method: &str, params: Value, code: &str) -> String {
        let id = self.send(method, params);
        let response = self.response(&id);
        assert_eq!(response["error"]["data"]["code"], code, "{method}: {response}");
        super::text(&response["error"]["message"]).into()
    }

    /// Calls a method that takes its `sessionId`.
    #[track_caller]
    pub fn session_call(&mut self, method: &str, mut params: Value) -> Value {
        params["sessionId"] = self.session.clone();
        self.call(method, params)
    }

    #[track_caller]
    pub fn session_refused(&mut self, method: &str, mut params: Value, code: &str) -> String {
        params["sessionId"] = self.session.clone();
        self.refused(method, params, code)
    }

    /// Starts a run in its session, and gives its id.
    #[track_caller]
    pub fn spawn(&mut self, prompt: &str) -> Value {
        self.spawn_with(json!({ "prompt": prompt }))
    }

    #[track_caller]
    pub fn spawn_with(&mut self, params: Value) -> Value {
        self.session_call("run/spawn", params)["runId"].take()
    }

    #[track_caller]
    pub fn wait(&mut self, run: &Value) -> Value {
        self.call("run/wait", json!({ "runId": run }))
    }

    #[track_caller]
    pub fn cancel(&mut self, run: &Value) -> Value {
        self.call("run/cancel", json!({ "runId": run }))
    }

    /// Starts a run, and gives its result.
    #[track_caller]
    pub fn run(&mut self, prompt: &str) -> Value {
        let run = self.spawn(prompt);
        self.wait(&run)
    }

    #[track_caller]
    pub fn transcript(&mut self, run: &Value) -> Vec<Value> {
        list(&self.call("run/transcript", json!({ "runId": run, "limit": 100_000 }))["entries"])
            .into()
    }

    /// The run nodes of `status`, parents first.
    pub fn live_runs(&mut self) -> Vec<Value> {
        runs_in(&self.call("status", json!({}))).into_iter().cloned().collect()
    }

    /// The first `count` events, past or future, that `fit`.
    #[track_caller]
    pub fn events_where(&mut self, count: usize, fit: impl Fn(&Value) -> bool) -> Vec<Value> {
        let (mut found, mut seen) = (Vec::new(), 0);
        while found.len() < count {
            match self.events.get(seen) {
                Some(event) => {
                    found.extend(fit(event).then(|| event.clone()));
                    seen += 1;
                }
                None => self.read(),
            }
        }
        found
    }

    /// The first `count` events of this type.
    #[track_caller]
    pub fn events_of(&mut self, count: usize, kind: &str) -> Vec<Value> {
        self.events_where(count, |event| event["type"] == kind)
    }

    #[track_caller]
    pub fn event(&mut self, kind: &str) -> Value {
        self.events_of(1, kind).remove(0)
    }

    /// The first event of this type about this run.
    #[track_caller]
    pub fn event_of(&mut self, run: &Value, kind: &str) -> Value {
        self.events_where(1, |event| event["type"] == kind && event["runId"] == *run).remove(0)
    }

    #[track_caller]
    fn read(&mut self) {
        let mut line = String::new();
        let last = || self.events.last();
        let length = self
            .stream
            .read_line(&mut line)
            .unwrap_or_else(|error| panic!("{error}, after {:?}", last()));
        assert!(length > 0, "the supervisor hung up");
        let mut message: Value = serde_json::from_str(&line).unwrap();
        if message["method"] == "event" {
            self.events.push(message["params"].take());
        } else if let Some(method) = message.get("method").cloned() {
            // Other notifications pass for events of their method's type.
            message["params"]["type"] = method;
            self.events.push(message["params"].take());
        } else {
            self.answers.insert(message["id"].to_string(), message);
        }
    }
}

/// A sidecar, with the connection of its host.
pub struct Host {
    pub connection: Connection,
    pub process: Running,
    pub socket: PathBuf,
}

impl Deref for Host {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Host {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}
