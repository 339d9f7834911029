//! The steps that are not agents: a question, a timer, an agent's work, and another script.

use std::sync::Arc;
use std::time::Duration;

use brood_protocol::ToolCall;
use brood_protocol::api::{
    ApplyOutcome, Error, ErrorCode, Question, RunId, StopReason, WORKFLOW_TOOL, WaitReason,
};
use serde_json::{Value, json};

use super::messages::{Loaded, Which};
use super::steps::StepEnd;
use crate::approvals::{Answer, ApprovalRequest};
use crate::base::secrets;
use crate::policy::rules::Tool;
use crate::runs::life::approval;
use crate::runs::life::outcome::Outcome;
use crate::runs::plan::read_script;
use crate::runs::tools::consent;
use crate::runs::{Parent, RunHandle, worktree};

/// A script's `apply()` needs what a model's call of this tool would.
const APPLY_TOOL: &str = "agent_apply";

pub async fn ask(run: Arc<RunHandle>, question: Question, is_optional: bool) -> StepEnd {
    let text = question.text.clone();
    let request = ApprovalRequest {
        question: Some(question),
        ..ApprovalRequest::about(WORKFLOW_TOOL, Value::Null)
    };
    match approval::ask(&run, request, WaitReason::Answer).await {
        Answer::Said(answer) => StepEnd::gave(secrets::mask(&answer).into()),
        Answer::Allowed(..) | Answer::Denied(_) if is_optional => StepEnd::gave(Value::Null),
        Answer::Allowed(..) | Answer::Denied(_) => {
            let error = ErrorCode::Denied.with(format!("nobody answered its question {text:?}"));
            StepEnd::Halt(Outcome { reason: StopReason::Error, error: Some(error) })
        }
    }
}

pub async fn sleep(milliseconds: u64) -> StepEnd {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    StepEnd::gave(Value::Null)
}

pub async fn diff(run: Arc<RunHandle>, agent: RunId) -> StepEnd {
    match worktree::diff(run.services(), &agent).await {
        Ok(it) => StepEnd::gave(json!({ "runId": agent, "files": it.files, "patch": it.patch })),
        Err(error) => StepEnd::Refused(error),
    }
}

pub async fn apply(run: Arc<RunHandle>, id: String, agent: RunId) -> StepEnd {
    let arguments = json!({ "run_id": agent }).to_string();
    let call = ToolCall { id, name: APPLY_TOOL.into(), arguments };
    let parent = Parent::Run(&run, &call);
    let applied = async {
        if parent.is_read_only() {
            return Err(
                ErrorCode::Denied.with("this workflow is read-only, so it cannot apply work")
            );
        }
        let consent = consent::for_call(&run, &call, Tool::named(APPLY_TOOL), || None).await;
        consent.map_err(|why| ErrorCode::Denied.with(why))?;
        run.recorder.commit().await?;
        worktree::apply_for(parent, &agent).await
    };
    match applied.await {
        Ok(applied) => {
            let has_written = applied.outcome == ApplyOutcome::Applied && !applied.files.is_empty();
            let value = json!({ "outcome": applied.outcome, "files": applied.files });
            StepEnd::gave(value).after_writing(has_written)
        }
        Err(error) => StepEnd::Refused(error),
    }
}

/// A script is read as it is now, so that an edit to it counts.
pub fn load(run: &Arc<RunHandle>, which: &Which) -> Result<Value, Error> {
    let script = match which {
        Which::Name(name) => {
            run.session.library.current()?.workflow(&run.session.project().cwd, name)?
        }
        Which::Path(path) => {
            let (id, name, arguments) = Default::default();
            read_script(Parent::Run(run, &ToolCall { id, name, arguments }), path)?.into()
        }
    };
    Ok(json!(Loaded::from(&*script)))
}
