//! A host whose own model delegates through brood. Its provider and its role are given in code, and
//! the model is scripted so that this needs no key.
#![allow(clippy::print_stdout)]

use std::env;
use std::process::Command;

use brood_protocol::api::SessionOpen;
use brood_protocol::client::{Client, Sidecar};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let turns = json!([{ "calls": [{ "name": "ls" }] }, { "text": "I found:\n{{results}}" }]);
    let settings = serde_json::from_value(json!({
        "discover": false,
        "model": "example/scripted",
        "providers": { "example": { "api": "scripted", "turns": turns } },
        "roles": { "scout": { "description": "Looks around.", "prompt": "Look.", "tools": ["ls"] } },
    }))?;

    let sidecar =
        Sidecar::launch(Command::new(env::var_os("BROOD_BIN").unwrap_or("brood".into())), &[])
            .await?;
    let (client, _) = Client::connect(&sidecar.socket).await?;
    let session = client
        .open(SessionOpen { cwd: env::current_dir()?, settings, ..SessionOpen::default() })
        .await?;

    // Give these to your model, and pass on each call that it makes.
    let tools = session.agent_tools().await?;
    let arguments = json!({ "description": "Look around", "prompt": "What is here?", "subagent_type": "scout" });
    println!("{}", session.call_agent_tool(&tools[0].name, arguments).await?.to_text());

    Ok(sidecar.stop().await?)
}
