//! One `agent()` call: the child run that it starts or goes on with, and what its result amounts to.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use brood_protocol::ToolCall;
use brood_protocol::api::{
    AGENT_TOOL, EntryId, Error, ErrorCode, Isolation, ModelPick, ModelSource, NoticeCode, Run,
    RunResume, RunSetModel, RunSpawn, RunStatus, StopReason, ThinkingChoice,
};
use serde_json::json;

use super::messages::Task;
use super::steps::StepEnd;
use crate::base::files::digest;
use crate::library::LibraryView;
use crate::models::Family;
use crate::policy::{RunSpec, WorkflowSpec};
use crate::roles::{DEFAULT_ROLE, Dialect, Fields, parse};
use crate::runs::life::outcome::Outcome;
use crate::runs::plan::delegate_to;
use crate::runs::tools::LOOKING_TOOLS;
use crate::runs::{Parent, RunHandle, resume, set_model};
use crate::store::formats::{AgentRow, StepRow};

pub struct AgentCall {
    /// Its step's.
    pub id: String,
    pub label: Option<String>,
    /// With any label in its `base` replaced by that agent's run.
    pub task: Box<Task>,
    /// The agent that it continues.
    pub continues: Option<AgentRow>,
    /// The run that this step left unfinished before.
    pub unfinished: Option<Box<Run>>,
}

impl AgentCall {
    pub async fn make(self, run: Arc<RunHandle>, workflow: Arc<WorkflowSpec>) -> StepEnd {
        let child = match self.start(&run, &workflow).await {
            Ok(child) => child,
            Err(error) => return not_started(error),
        };
        let role = role_digest(&child.view_at_start, self.task.role.as_deref(), &run);
        let wants_text = self.task.schema.is_none();
        drop(self);
        let result = child.record.ended().await;
        let mut row = row_of(result, child.recorder.tip().last, role);
        if wants_text {
            row.value = result.text.clone().into();
        }
        // After an edit, any agent that can write outdates what follows it. A resume retries as
        // little as it can, so there it must also have tried to.
        let has_written = can_write(&child.spec)
            && (!workflow.reuses.is_empty()
                || child.has_acted.load(Ordering::Relaxed)
                || !result.changed_files.is_empty());
        if result.status == Some(RunStatus::Completed) {
            return StepEnd::Ran { row, error: None, has_written };
        }
        let error = result.error.clone().unwrap_or_else(|| ErrorCode::Denied.with(result.ending()));
        match result.stop_reason {
            Some(reason @ (StopReason::MaxTokens | StopReason::MaxCost)) => {
                StepEnd::Halt(Outcome { reason, error: Some(error) })
            }
            _ if child.is_over_quota.load(Ordering::Relaxed) || binds_all(&error) => {
                StepEnd::Halt(error.into())
            }
            _ => StepEnd::Ran { row, error: Some(error), has_written },
        }
    }

    async fn start(
        &self,
        run: &Arc<RunHandle>,
        workflow: &WorkflowSpec,
    ) -> Result<Arc<RunHandle>, Error> {
        let call = self.as_call();
        let parent = Parent::Run(run, &call);
        let go_on = RunResume {
            output_schema: self.continues.as_ref().and(self.task.schema.clone()),
            ..RunResume::default()
        };
        // A follow-up that was never allowed is not in the transcript.
        let has_task = |earlier: &&Run| {
            self.continues.is_none()
                || earlier.stop_reason != Some(StopReason::Denied)
                    && !run.record.awaits_approval(&self.id)
        };
        if let Some(earlier) = self.unfinished.as_deref().filter(has_task).filter(is_worth_resuming)
        {
            follow_pick(run, earlier).await?;
            match resume(parent, RunResume { run_id: earlier.run_id.clone(), ..go_on.clone() })
                .await
            {
                // Its transcript was never stored, or its directory is gone.
                Err(error) if error.code == ErrorCode::InvalidParams => {}
                resumed => return resumed,
            }
        }
        match &self.continues {
            Some(AgentRow { run_id, leaf, .. }) => {
                let (prompt, entry_id) = (Some(self.task.prompt.clone()), Some(*leaf));
                resume(parent, RunResume { run_id: run_id.clone(), prompt, entry_id, ..go_on })
                    .await
            }
            None => self.start_anew(parent, run, workflow).await,
        }
    }

    async fn start_anew(
        &self,
        parent: Parent<'_>,
        run: &RunHandle,
        workflow: &WorkflowSpec,
    ) -> Result<Arc<RunHandle>, Error> {
        let (task, view) = (&self.task, run.session.library.current()?);
        let mut role = view.roles.get(task.role.as_deref().unwrap_or(DEFAULT_ROLE))?;
        if let Some(tools) = &task.disallowed_tools {
            let fields = Fields::from_iter([("disallowedTools".into(), tools.clone())]);
            parse::apply(Arc::make_mut(&mut role), &fields, Dialect::Claude)
                .map_err(|bad| ErrorCode::InvalidParams.with(bad))?;
        }
        let attachments = &run.spec.snapshot.confinement.attachments;
        let start = |model: Option<String>| {
            let order = RunSpawn {
                prompt: task.prompt.clone(),
                description: self.label.clone(),
                runner: workflow.runner.clone().filter(|_| role.runner.is_none()),
                model,
                model_override: picked_model(run).map(ModelPick::Name),
                thinking: serde_json::from_value(json!(task.effort)).ok(),
                thinking_level: workflow.thinking,
                // Those of a parent run are for that run's own task.
                attachments: if run.parent.is_none() { attachments.clone() } else { Vec::new() },
                metadata: run.spec.metadata.clone(),
                isolation: task.has_worktree.then_some(Isolation::Worktree),
                base: task.base.clone(),
                output_schema: task.schema.clone(),
                ..RunSpawn::default()
            };
            delegate_to(parent, Arc::clone(&view), Arc::clone(&role), order, None)
        };
        match (start(task.model.clone()).await, &task.model) {
            // Scripts say `haiku` or `opus` for a size, and are to run on any provider.
            (Err(error), Some(name)) if is_about_model(&error) && Family::named(name).is_some() => {
                let child = start(None).await?;
                child.notice(
                    NoticeCode::DefaultModel,
                    format!(
                        "no provider has a model `{name}`, so the default runs in its place. \
                     `[aliases]` can name another"
                    ),
                );
                Ok(child)
            }
            (started, _) => started,
        }
    }

    /// As an approval shows it.
    fn as_call(&self) -> ToolCall {
        let task = &self.task;
        let mut arguments = json!({
            "description": self.label,
            "prompt": task.prompt,
            "subagent_type": task.role,
            "model": task.model,
            "isolation": task.has_worktree.then_some(Isolation::Worktree),
            "base": task.base,
            "resume": self.continues.as_ref().map(|it| &it.run_id),
        });
        arguments.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
        ToolCall { id: self.id.clone(), name: AGENT_TOOL.into(), arguments: arguments.to_string() }
    }
}

pub fn row_of(result: &Run, leaf: EntryId, role: Option<String>) -> StepRow {
    let agent = AgentRow {
        run_id: result.run_id.clone(),
        leaf,
        output_tokens: result.usage.tree.output_tokens,
        model: result.choice.model.clone(),
        role,
    };
    let value = result.output.clone().unwrap_or_else(|| result.text.clone().into());
    StepRow { value, agent: Some(agent), outdates: None }
}

/// Whether an agent of an earlier workflow had the role and the model that it would have now.
pub fn is_alike(earlier: &AgentRow, run: &RunHandle, task: &Task) -> bool {
    let role = || role_digest(&run.view_at_start, task.role.as_deref(), run);
    task.resume.is_some()
        || picked_model(run).is_none_or(|model| model == earlier.model)
            && (earlier.role.is_none() || earlier.role == role())
}

/// Covers the role, and what the workflow's caller said for every agent.
fn role_digest(view: &LibraryView, name: Option<&str>, workflow: &RunHandle) -> Option<String> {
    let role = view.roles.get(name.unwrap_or(DEFAULT_ROLE)).ok()?;
    let WorkflowSpec { runner, thinking, .. } = &**workflow.spec.workflow.as_ref()?;
    let stamp =
        |file| Some((file, fs::metadata(file).ok().map(|it| (it.len(), it.modified().ok()))?));
    let attached = Vec::from_iter(workflow.spec.snapshot.confinement.attachments.iter().map(stamp));
    let runner = role.runner.as_ref().or(runner.as_ref());
    let parts = (
        &role.prompt,
        &role.model,
        role.tool_names(),
        runner,
        thinking.or(role.thinking),
        attached,
    );
    Some(digest([serde_json::to_string(&parts).ok()?])[..16].into())
}

/// The model that a person picked for all the workflow's agents.
fn picked_model(run: &RunHandle) -> Option<String> {
    let choice = &run.model().choice;
    (choice.model_source == ModelSource::Override).then(|| choice.model.clone())
}

/// After `brood set-model` on a workflow, its unfinished agents go on with that model too.
async fn follow_pick(run: &RunHandle, agent: &Run) -> Result<(), Error> {
    let Some(model) = picked_model(run).filter(|it| *it != agent.choice.model) else {
        return Ok(());
    };
    let order = RunSetModel {
        run_id: agent.run_id.clone(),
        model: ModelPick::Name(model),
        thinking_level: Some(ThinkingChoice::Inherit),
        session_id: Some(run.session.id.clone()),
    };
    set_model(run.services(), order).await.map(drop)
}

/// One that failed before it said anything loses nothing by a new start, which has the config as it
/// is now. One whose transcript is the trouble would fail again.
fn is_worth_resuming(agent: &&Run) -> bool {
    let code = agent.error.as_ref().map(|error| error.code);
    let is_stuck =
        agent.stop_reason == Some(StopReason::Refusal) || code == Some(ErrorCode::ContextOverflow);
    let is_blank = agent.usage.own.output_tokens == 0 && agent.worktree.is_none();
    !(agent.status == Some(RunStatus::Failed) && (is_stuck || is_blank))
}

pub fn can_write(agent: &RunSpec) -> bool {
    let snapshot = &agent.snapshot;
    let only_looks = snapshot.builtin_tools.iter().all(|tool| LOOKING_TOOLS.contains(&&**tool))
        && !snapshot.load_mcp
        && snapshot.extensions.is_empty()
        && agent.host_tools.is_empty();
    !snapshot.confinement.read_only && !only_looks
}

/// A mistake in the script throws. What a person or a provider would not allow gives null.
fn not_started(error: Error) -> StepEnd {
    if binds_all(&error) {
        StepEnd::Halt(error.into())
    } else if is_about_model(&error) || error.code == ErrorCode::Denied {
        StepEnd::Ran { row: StepRow::default(), error: Some(error), has_written: false }
    } else if error.code == ErrorCode::LimitExceeded {
        let advice = "; `[limits]` can raise it, and a resume starts as many again";
        let message = error.message.split(';').next().unwrap_or_default();
        StepEnd::Refused(error.code.with(format!("{message}{advice}")))
    } else {
        StepEnd::Refused(error)
    }
}

fn is_about_model(error: &Error) -> bool {
    matches!(error.code, ErrorCode::UnknownModel | ErrorCode::AmbiguousModel)
}

/// Whether every other agent would meet the same.
fn binds_all(error: &Error) -> bool {
    use ErrorCode::{InvalidConfig, SandboxUnavailable, StorageFailed, Unauthenticated};
    matches!(error.code, InvalidConfig | SandboxUnavailable | StorageFailed | Unauthenticated)
}
