//! `brood set-model`.

use brood_protocol::api::{ModelPick, RunGet, RunSetModel, RunState, Thinking, ThinkingChoice};

use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, remote, run, runs, text, tree};
use crate::base::places::Places;
use crate::root::Purpose;

/// Change the model of one run, live or ended. It lasts through resumes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood set-model run_0a1b2c3d4e5f local/large --thinking high")]
pub struct SetModel {
    run: String,
    /// As PROVIDER/ID
    model: String,
    /// [default: as it was]
    #[arg(long, value_name = "LEVEL", value_parser = run::thinking)]
    thinking: Option<Thinking>,
}

impl SetModel {
    pub fn execute(self, places: Places) -> CommandResult {
        supervise(places.clone(), Purpose::Query, async move |Local { client, .. }| {
            let run =
                client.call(RunGet { run_id: runs::resolve(&client, self.run).await? }).await?;
            let (model, thinking_level) =
                (ModelPick::Name(self.model), self.thinking.map(ThinkingChoice::Level));
            let set = RunSetModel { run_id: run.run_id, model, thinking_level, session_id: None };
            // An ended run will be resumed with this command's keys, and not another supervisor's.
            let run = match run.state {
                RunState::Ended => client.call(set).await?,
                _ => remote::call_owner(&places, &client, set).await?,
            };
            text::print(text::line(&format!(
                "{} goes on with {}.",
                run.run_id,
                tree::model(&run.choice)
            )))?;
            Ok(Exit::Success)
        })
    }
}
