//! Times a warm delegation through this client, and in turn over the bare socket.
//!
//! `BROOD_BIN=target/release/brood cargo run --release -p brood-protocol --example overhead`
#![allow(clippy::print_stdout)]

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Instant;

use brood_protocol::api::{RunSpawn, SessionOpen};
use brood_protocol::client::{Client, Sidecar};
use serde_json::{Value, json};

const ROUNDS: usize = 500;

type Failure = Box<dyn std::error::Error>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Failure> {
    let (home, cwd) = (tempfile::tempdir()?, std::env::current_dir()?);
    let mut brood = Command::new(std::env::var("BROOD_BIN")?);
    brood.env_clear().env("HOME", home.path());
    let sidecar = Sidecar::launch(brood, &[]).await?;
    let provider = json!({"api": "scripted", "turns": [{"text": "Done."}]});
    let settings = json!({"providers": {"test": provider}, "model": "test/any"});
    let open = json!({"cwd": cwd, "settings": settings});

    let mut socket = BufReader::new(UnixStream::connect(&sidecar.socket)?);
    let mut spawn = bare(&mut socket, "session/open", &open)?;
    spawn["prompt"] = "go".into();
    let (client, _) = Client::connect(&sidecar.socket).await?;
    let session = client.open(serde_json::from_value::<SessionOpen>(open)?).await?;

    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        let start = Instant::now();
        let run = bare(&mut socket, "run/spawn", &spawn)?;
        assert_eq!(bare(&mut socket, "run/wait", &run)?["text"], "Done.");
        times[0].push(start.elapsed());

        let start = Instant::now();
        let result = session.delegate(RunSpawn { prompt: "go".into(), ..Default::default() });
        assert_eq!(result.await?.text, "Done.");
        times[1].push(start.elapsed());
    }
    for (way, mut times) in ["bare socket", "client"].into_iter().zip(times) {
        times.sort();
        println!("{way:12} median {:.2?}", times[ROUNDS / 2]);
    }
    Ok(())
}

fn bare(
    socket: &mut BufReader<UnixStream>,
    method: &str,
    params: &Value,
) -> Result<Value, Failure> {
    let (request, mut line) = (json!({"id": 1, "method": method, "params": params}), String::new());
    socket.get_mut().write_all(format!("{request}\n").as_bytes())?;
    socket.read_line(&mut line)?;
    Ok(serde_json::from_str::<Value>(&line)?["result"].take())
}
