//! A scratch machine: a home, a project, and brood with nothing else in its environment.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Once};
use std::thread::{self, JoinHandle};

use serde_json::{Value, json};
use signal_hook::consts::SIGHUP;
use signal_hook::flag::register;
use tempfile::TempDir;

use super::{Connection, Gate, Host, PATIENCE, Processes, text};

pub struct World {
    _root: TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    /// `BROOD_HOME`.
    pub global: PathBuf,
    /// The working directory of every command.
    pub project: PathBuf,
    /// More variables for every command.
    pub env: Vec<(&'static str, String)>,
}

impl World {
    /// Its model is `test/model`, which plays what [`World::script`] is given.
    pub fn new() -> Self {
        Self::under("/tmp")
    }

    pub fn under(directory: &str) -> Self {
        let _root = tempfile::Builder::new().prefix("brood-test-").tempdir_in(directory).unwrap();
        let root = _root.path().canonicalize().unwrap();
        let [home, global, project, ..] = ["home", "brood", "project", "run", "tmp"].map(|name| {
            fs::create_dir(root.join(name)).unwrap();
            fs::set_permissions(root.join(name), Permissions::from_mode(0o700)).unwrap();
            root.join(name)
        });
        let world = Self { _root, root, home, global, project, env: Vec::new() };
        world.config("");
        world.turns([super::script::say("Done.")]);
        world
    }

    /// Writes the global config: the scripted model, with `more` between it and its provider.
    pub fn config(&self, more: &str) {
        let provider = "[providers.test]\napi = 'scripted'\nscript = 'script.json'\n";
        self.write(
            self.global.join("config.toml"),
            format!("model = 'test/model'\n{more}\n{provider}"),
        );
    }

    /// What every run plays.
    pub fn turns(&self, turns: impl Into<Vec<Value>>) {
        self.script([("", turns.into())]);
    }

    /// A run plays the first of these whose text is in its prompt.
    pub fn script<'a>(&self, scripts: impl IntoIterator<Item = (&'a str, Vec<Value>)>) {
        let scripts: Vec<_> = scripts
            .into_iter()
            .map(|(text, turns)| json!({ "match": text, "turns": turns }))
            .collect();
        self.write(self.global.join("script.json"), json!({ "scripts": scripts }).to_string());
    }

    /// Writes a global role with these lines of frontmatter.
    pub fn role(&self, name: &str, frontmatter: &str) {
        let text =
            format!("---\ndescription: The {name} role.\n{frontmatter}\n---\nYou are {name}.\n");
        self.write(self.global.join(format!("roles/{name}.md")), text);
    }

    /// A relative path starts in the project.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        fs::read_to_string(self.project.join(path)).ok()
    }

    pub fn gate(&self, name: &str) -> Gate {
        Gate::new(self.project.join(name))
    }

    /// Any program, in this world's environment.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        // Under `nohup`, commands would ignore SIGHUP too. A handler is not passed on.
        static HANDLED: Once = Once::new();
        HANDLED.call_once(|| drop(register(SIGHUP, Arc::default())));
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .current_dir(&self.project)
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", &self.home).env("BROOD_HOME", &self.global);
        command.env("XDG_RUNTIME_DIR", self.root.join("run")).env("TMPDIR", self.root.join("tmp"));
        command.envs(self.env.clone());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_brood"));
        command.args(args);
        command
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::start(self.command(args))
    }

    /// Runs a command to its end.
    pub fn brood(&self, args: &[&str]) -> Finished {
        self.start(args).finish()
    }

    /// The result of `brood run --json` with these arguments.
    pub fn run(&self, args: &[&str]) -> Value {
        self.brood(&[&["run", "--json"], args].concat()).json()
    }

    /// A sidecar, and a connection that has opened a session and subscribed to it.
    pub fn host(&self) -> Host {
        self.host_with(&[], json!({}))
    }

    /// The same, with these flags for `brood serve` and these params for `session/open`.
    pub fn host_with(&self, flags: &[&str], open: Value) -> Host {
        let (process, socket) = self.serve(&[&["--sidecar"], flags].concat());
        let mut connection = Connection::to(&socket);
        connection.open(&self.project, open);
        Host { connection, process, socket }
    }

    pub fn serve(&self, flags: &[&str]) -> (Running, PathBuf) {
        let mut process = self.start(&[&["serve"], flags].concat());
        let socket = text(&process.json_line()["socket"]).into();
        (process, socket)
    }

    /// The entries of a stored run's transcript.
    pub fn transcript(&self, run: &Value) -> Vec<Value> {
        self.brood(&["logs", "--json", text(run)]).json_lines()
    }
}

impl Drop for World {
    /// A keeper removes its scratch directory only once all below it is gone.
    fn drop(&mut self) {
        if !thread::panicking() {
            // This also clears the sockets of supervisors that the test killed.
            assert_eq!(self.brood(&["status", "--json"]).json(), json!({ "supervisors": [] }));
            let holders =
                ["run", "tmp"].into_iter().flat_map(|name| entries(&self.root.join(name)));
            let left: Vec<_> = holders.flat_map(|holder| entries(&holder)).collect();
            assert!(left.is_empty(), "left behind: {left:?}");
        }
    }
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

/// A live command. Dropping it closes its stdin, and waits until all its processes are gone.
pub struct Running {
    child: Child,
    pub stdin: Option<ChildStdin>,
    stdout: Receiver<String>,
    stderr: Option<JoinHandle<String>>,
}

impl Running {
    /// Its stdin is an open pipe, except where `run` or `resume` would wait for that to speak.
    pub fn start(command: Command) -> Self {
        let has = |word: &str| command.get_args().any(|it| it == word);
        let would_wait = (has("run") || has("resume")) && !has("-");
        Self::with_stdin(command, if would_wait { Stdio::null() } else { Stdio::piped() })
    }

    pub fn with_stdin(mut command: Command, stdin: Stdio) -> Self {
        let mut child =
            command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut out, mut err) =
            (BufReader::new(child.stdout.take().unwrap()), child.stderr.take().unwrap());
        let (lines, stdout) = mpsc::channel();
        thread::spawn(move || {
            let mut line = String::new();
            while out.read_line(&mut line).unwrap() > 0
                && lines.send(std::mem::take(&mut line)).is_ok()
            {}
        });
        let stderr = thread::spawn(move || {
            let mut bytes = Vec::new();
            err.read_to_end(&mut bytes).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        Self { stdin: child.stdin.take(), child, stdout, stderr: Some(stderr) }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The next line of its stdout.
    #[track_caller]
    pub fn line(&mut self) -> String {
        self.stdout
            .recv_timeout(PATIENCE)
            .unwrap_or_else(|error| panic!("{error}: {}", self.wait().stderr))
    }

    #[track_caller]
    pub fn json_line(&mut self) -> Value {
        let line = self.line();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"))
    }

    /// The next line of `--events` that has this type.
    #[track_caller]
    pub fn event(&mut self, kind: &str) -> Value {
        std::iter::repeat_with(|| self.json_line()).find(|event| event["type"] == kind).unwrap()
    }

    /// Sends it SIGKILL, and waits until its keepers have cleaned up.
    pub fn kill(mut self) {
        let processes = Processes::from(self.pid());
        self.child.kill().unwrap();
        self.wait();
        processes.assert_ending();
    }

    /// Waits for its own end, and not for that of what it leaves.
    pub fn wait_alone(mut self) {
        self.child.wait().unwrap();
        self.stderr = None;
    }

    pub fn finish(mut self) -> Finished {
        self.wait()
    }

    fn wait(&mut self) -> Finished {
        let processes = Processes::from(self.pid());
        self.stdin = None;
        if !processes.end_within(PATIENCE) {
            self.child.kill().unwrap();
            panic!("still running: {processes:?}");
        }
        let (code, stdout) = (self.child.wait().unwrap().code(), self.stdout.iter().collect());
        Finished { code, stdout, stderr: self.stderr.take().unwrap().join().unwrap() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if thread::panicking() {
            self.child.kill().ok();
            self.child.wait().ok();
        } else if self.stderr.is_some() {
            let stderr = self.wait().stderr;
            assert!(!stderr.contains("panicked"), "{stderr}");
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// The last line of its stdout.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.json_lines().pop().unwrap_or_else(|| panic!("no output: {self:?}"))
    }

    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {self:?}"));
        self.stdout.lines().map(parse).collect()
    }

    /// Checks its exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:?}");
        self
    }
}
