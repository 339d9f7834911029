//! `brood resume`.

use std::path::PathBuf;

use brood_protocol::api::{BATCH_ROLE, EntryId, RunGet, RunResume, SessionOpen};
use serde_json::Value;

use super::embedded::{Local, supervise};
use super::follow::Output;
use super::input::read_prompt_and_input;
use super::{CommandResult, batch, run, runs, trust, working_directory};
use crate::base::places::Places;
use crate::config::Flags;
use crate::root::Purpose;

/// Go on with a run that has ended, on its own model and in its own project
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood resume run_0a1b2c3d4e5f 'Now add tests'")]
pub struct Resume {
    run: String,
    /// What to do next, or `-` to read it from stdin. Piped input is added to it. With neither, the run carries on
    prompt: Option<String>,
    /// Start a branch after this entry of `brood logs`
    #[arg(long, value_name = "ENTRY")]
    from: Option<EntryId>,
    /// A file or image that the run may read
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// A JSON Schema that this answer must fit
    #[arg(long, value_name = "FILE", value_parser = run::schema)]
    output_schema: Option<Value>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: Flags,
}

impl Resume {
    pub fn execute(self, places: Places) -> CommandResult {
        let Self { run, prompt, from: entry_id, attach, output_schema, output, flags } = self;
        let flags = Flags { is_resume: true, ..flags };
        let prompt = output.or_error(read_prompt_and_input(prompt))?;
        let here = output.or_error(working_directory())?;
        let attachments = attach.iter().map(|path| here.join(path)).collect();
        let resume = async move |mut local: Local| {
            let ended = local
                .client
                .call(RunGet { run_id: runs::resolve(&local.client, run).await? })
                .await?;
            let is_batch = ended.is_workflow() && ended.role == BATCH_ROLE;
            trust::before_run(&local, ended.cwd.clone()).await?;
            let session_id = output.open_session(&local, ended.cwd, SessionOpen::default()).await?;

            let resume = RunResume {
                session_id,
                run_id: ended.run_id,
                prompt,
                entry_id,
                attachments,
                output_schema,
                approved: true,
                ..RunResume::default()
            };
            let run = local.client.call(resume).await?.run_id;
            if is_batch && !output.is_json() {
                return batch::follow(&mut local, &run).await;
            }
            output.conclude(&output.follow(&mut local, &run, async |_, _| {}).await?)
        };
        output.or_error(supervise(places, Purpose::Serve { socket: None, flags }, resume))
    }
}
