//! `bash`: one command in the run's shell sandbox.

use std::cell::RefCell;
use std::time::Duration;

use brood_protocol::ToolOutput;
use brood_protocol::keeper::Exit;
use brood_protocol::snapshot::Confinement;
use serde::Deserialize;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::output::Spool;
use super::terminal::Cleaner;
use super::{Action, Builtin, Done, Failure, arguments, hints};
use crate::common::ONLY_THE_USER;
use crate::os::shell::{MAX_OUTPUT_BYTES, Outcome, Shell};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// A command that ends this soon after it prints has nothing reported but its output.
const REPORT_DELAY: Duration = Duration::from_millis(10);
const REPORT_INTERVAL: Duration = Duration::from_millis(200);

/// The kernel's limit on one argument of a program.
const MAX_COMMAND_BYTES: usize = (128 << 10) - 1;

pub static BASH: Builtin = Builtin {
    name: "bash",
    description: "Runs a bash command. Each call starts afresh in the working directory, with no \
        stdin. Use $TMPDIR, not /tmp. Background processes last until you finish; redirect their \
        output to a file.",
    schema: r#"{"type":"object","properties":{
        "command":{"type":"string"},
        "timeout_s":{"type":"number","description":"Seconds until it is killed. Default 300."}
    },"required":["command"]}"#,
    action: Action::Shell,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    command: String,
    timeout_s: Option<f64>,
}

pub async fn run(
    shell: &Shell,
    confinement: &Confinement,
    arguments: &str,
    report: impl Fn(String),
) -> Result<Done, Failure> {
    let Arguments { command, timeout_s } = arguments::parse(arguments)?;
    let timeout = timeout_s.map_or(Ok(DEFAULT_TIMEOUT), Duration::try_from_secs_f64);
    let Some(timeout) = timeout.ok().filter(|timeout| !timeout.is_zero()) else {
        return Err(Failure::new(
            "Bad argument `timeout_s`: expected seconds, more than 0.".into(),
        ));
    };
    if command.len() > MAX_COMMAND_BYTES {
        return Err(Failure::new(
            "`command` is over 128 KiB. Write it to a file and run that.".into(),
        ));
    }
    if super::masks::has_plain_mask(&command) {
        let reason = "The command was not run. `[secret]` is what you are shown in place of a secret, \
            and a command cannot use it. Have it read the value from its file, or use `edit`. To \
            search for those very characters, write `\\[secret\\]`.";
        return Err(Failure::new(reason.into()));
    }

    let (spool, has_printed) = (RefCell::new(Spool::new(&confinement.scratch)), Notify::new());
    let cleaner = RefCell::new(Cleaner::default());
    let take = |bytes: &[u8]| {
        spool.borrow_mut().push(&cleaner.borrow_mut().push(bytes));
        has_printed.notify_one();
    };
    let keep_reporting = async {
        loop {
            has_printed.notified().await;
            sleep(REPORT_DELAY).await;
            let line = String::from_utf8_lossy(cleaner.borrow().unfinished()).into_owned();
            // The rest of its last character may be yet to come.
            report(spool.borrow().text() + line.trim_end_matches('\u{fffd}'));
            sleep(REPORT_INTERVAL).await;
        }
    };
    let outcome = tokio::select! {
        outcome = shell.run(&command, timeout, take) => outcome,
        never = keep_reporting => never,
    };
    let mut spool = spool.into_inner();
    spool.push(cleaner.borrow().unfinished());
    let outcome = outcome.map_err(Failure::cannot("run", "the command"))?;
    if outcome == Outcome::Flooded {
        spool.discard_file();
    }
    let mut text = spool.text();
    let succeeded = outcome == Outcome::Exited(Exit::Code(0));
    let mut refusals = Vec::new();
    for hint in hints::explain(&text, succeeded, confinement) {
        add_note(&mut text, &hint.to_string());
        refusals.extend(hint.refusals);
    }
    if !refusals.is_empty() {
        add_note(&mut text, ONLY_THE_USER);
    }
    Ok(Done { output: conclude(text, outcome, timeout), refusals })
}

fn conclude(mut text: String, outcome: Outcome, timeout: Duration) -> ToolOutput {
    let status = match outcome {
        Outcome::Exited(Exit::Code(0)) if text.is_empty() => {
            return ToolOutput::text("[The command succeeded, with no output.]");
        }
        Outcome::Exited(Exit::Code(0)) => return ToolOutput::text(text),
        // A container's limit is the kernel's to enforce, and that leaves no other sign.
        Outcome::Exited(exit @ (Exit::Signal(9) | Exit::Code(137))) => {
            format!("{exit}. Unless you killed it, the likely cause is a lack of memory")
        }
        Outcome::Exited(exit) => exit.to_string(),
        Outcome::Stopped => {
            format!("timed out after {timeout:?} and was killed. `timeout_s` can give it longer")
        }
        Outcome::Flooded => {
            let limit = MAX_OUTPUT_BYTES >> 20;
            format!("printed over {limit} MiB of output and was killed. Have it print less")
        }
        Outcome::Failed(reason) => format!("failed: {reason}"),
    };
    add_note(&mut text, &format!("The command {status}"));
    ToolOutput::error(text)
}

fn add_note(text: &mut String, note: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    *text += &format!("[{note}.]");
}
