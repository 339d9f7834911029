//! The `code` tool. Each script has a fresh realm, so none leaves anything to the next.

use std::cell::RefCell;

use brood_protocol::ToolOutput;
use serde::Deserialize;
use serde_json::json;

use super::realm::{Host, Note, Realm, Request};
use crate::agent::calls::{Caller, Calls};
use crate::common::arguments;

const MAX_LOG_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    source: String,
}

struct Script<'a> {
    calls: &'a Calls<'a>,
    caller: &'a Caller,
    log: RefCell<String>,
}

pub async fn run(calls: &Calls<'_>, caller: &Caller, arguments: &str) -> ToolOutput {
    let script = Script { calls, caller, log: RefCell::default() };
    let returned = async {
        let Arguments { source } = arguments::parse(arguments).map_err(|failure| failure.reason)?;
        Realm::start()?.perform(json!({ "type": "script", "source": source }), &script).await
    };
    let (returned, log) = (returned.await, script.log.take());
    match returned.as_ref().map(|value| value.as_str()) {
        Ok(Some(text)) => ToolOutput::text(log + text),
        Ok(None) if log.is_empty() => ToolOutput::text("[The script returned nothing.]"),
        Ok(None) => ToolOutput::text(log.trim_end()),
        Err(error) => ToolOutput::error(format!("{log}The script failed: {error}")),
    }
}

impl Host for Script<'_> {
    async fn serve(&self, request: Request) -> Result<ToolOutput, String> {
        super::serve(self.calls, self.caller, None, request).await
    }

    fn note(&self, note: Note) {
        let mut log = self.log.borrow_mut();
        if let Note::Log(line) = note
            && log.len() < MAX_LOG_BYTES
        {
            *log += &line;
            let end =
                if log.len() + 1 < MAX_LOG_BYTES { "\n" } else { "\n[The rest is not logged.]\n" };
            *log += end;
        }
    }

    fn callers(&self) -> usize {
        0
    }
}
