//! Plans a new run, and hands it to its parent.

use std::sync::Arc;

use brood_protocol::Content;
use brood_protocol::api::{EntryKind, Error, ErrorCode, Run, RunId, RunSpawn, Thinking};
use serde_json::{Value, json};

use super::attachments::Attachments;
use super::{Parent, Plan, runner};
use crate::base::{now, secrets};
use crate::library::LibraryView;
use crate::models::{Model, ModelPreference, ModelPreferences};
use crate::policy::runners::{LOGIN_WARNING, Runner};
use crate::policy::{NewRun, RunSpec, WorkflowSpec};
use crate::roles::{DEFAULT_ROLE, Role};
use crate::runs::record::recorder::Tip;
use crate::runs::{RunHandle, output_schema, worktree};

const MAX_DESCRIPTION_BYTES: usize = 200;

/// Starts a new run.
pub async fn delegate(parent: Parent<'_>, order: RunSpawn) -> Result<Arc<RunHandle>, Error> {
    let view = parent.session().library.current()?;
    let role = role(&view, &order)?;
    delegate_to(parent, view, role, order, None).await
}

/// The same for a role that has been found. With a `workflow`, its script drives the run.
pub async fn delegate_to(
    parent: Parent<'_>,
    view: Arc<LibraryView>,
    role: Arc<Role>,
    order: RunSpawn,
    workflow: Option<Arc<WorkflowSpec>>,
) -> Result<Arc<RunHandle>, Error> {
    if order.prompt.trim().is_empty() {
        return Err(ErrorCode::InvalidParams.with("the prompt is empty; say what the run is to do"));
    }
    let session = parent.session();
    let id = RunId::random();
    let inherited = parent.inherited(&view);
    // Before a model is bound, which may run a command or ask a server.
    inherited.levels_below(&view.config.limits, role.max_depth)?;
    let is_workflow = workflow.is_some();
    let depth = inherited.depth + u8::from(!is_workflow);
    let shape = order.output_schema.as_ref().map(output_schema::instructions).transpose()?;
    let has_pod = inherited.cluster(&order, &role).is_some();
    let runner = runner::select(&order, &role, has_pod, &view.config, &session.services)?;
    let (model, thinking) =
        bind(parent, &view, &role, &order, runner.as_ref(), is_workflow).await?;

    let order = Arc::new(order);
    let freeze = {
        let (id, role, order, view) =
            (id.clone(), Arc::clone(&role), Arc::clone(&order), Arc::clone(&view));
        let attacher = parent.attacher();
        move |places: &_| {
            let attachments =
                Attachments::gather(&order.attachments, attacher, &inherited, &view, places)?;
            let new = NewRun {
                id: &id,
                role: &role,
                order: &order,
                attachments: &attachments.paths,
                workflow,
            };
            Ok((RunSpec::new(new, &inherited, &view, places)?, attachments))
        }
    };
    let (mut spec, attachments) =
        session.services.plan(!order.attachments.is_empty(), freeze).await?;
    let mut notices = view.notices(&role);
    if let Some(runner) = &runner {
        notices.extend(runner::assign(runner, &mut spec, &view.config)?);
    }

    let worktree = match &order.base {
        Some(base) => Some(Box::pin(worktree::starting_at(parent, &id, base)).await?),
        None => None,
    };

    let prompt = secrets::mask(&order.prompt).into_owned();
    let description = order.description.as_deref().filter(|it| !it.trim().is_empty());
    let record = Run {
        run_id: id,
        session_id: session.id.clone(),
        parent_run_id: parent.run().map(|parent| parent.id.clone()),
        parent_call_id: parent.call_id(),
        depth,
        role: role.name.clone(),
        runner: runner.as_ref().map(|it| it.name().into()),
        login_warning: runner.filter(Runner::uses_login).map(|_| LOGIN_WARNING.into()),
        cluster: spec.cluster.clone(),
        description: headline(&secrets::mask(description.unwrap_or(&prompt))).into(),
        cwd: session.project().cwd.clone(),
        choice: model.choice.clone(),
        worktree,
        failures: is_workflow.then(Vec::new),
        host_data: order.host_data.clone(),
        created_at: now(),
        ..Run::default()
    };
    let choice = model.choice.clone();
    let run = RunHandle::new(parent, record, spec, view, model, Tip::default());
    run.recorder.trace.join(order.traceparent.as_deref(), order.tracestate.as_deref());
    let request = if order.approved {
        None
    } else {
        parent.request_for(&run, thinking, || as_arguments(&order, &role, &prompt)).await?
    };
    let mut content = attachments.with_prompt(prompt);
    content.extend(shape.filter(|_| !is_workflow).map(Content::Text));
    let additions = vec![EntryKind::Model(choice), EntryKind::User { content }];
    parent.adopt(Plan { run, request, past: None, additions, notices }).await
}

fn role(view: &LibraryView, order: &RunSpawn) -> Result<Arc<Role>, Error> {
    match (&order.snapshot, order.role.as_deref()) {
        (None, name) => view.roles.get(name.unwrap_or(DEFAULT_ROLE)),
        (Some(snapshot), None) => Role::try_from((**snapshot).clone()).map(Arc::new),
        (Some(_), Some(_)) => {
            Err(ErrorCode::InvalidParams.with("give `role` or `snapshot`, not both"))
        }
    }
}

/// The model, and the thinking level that was wished for it.
async fn bind(
    parent: Parent<'_>,
    view: &LibraryView,
    role: &Role,
    order: &RunSpawn,
    runner: Option<&Runner>,
    is_workflow: bool,
) -> Result<(Model, Option<Thinking>), Error> {
    let options = parent.session().options();
    let above = parent.run().into_iter().flat_map(|run| run.lineage());
    let parents_model = above.map(RunHandle::model).find(|model| !model.is_stand_in());
    let picked = order.model_override.as_ref().map(ToString::to_string);
    let preferences = ModelPreferences {
        pick: ModelPreference { model: picked.as_deref(), thinking: order.thinking_level },
        requested: ModelPreference { model: order.model.as_deref(), thinking: order.thinking },
        role: ModelPreference { model: role.model.as_deref(), thinking: role.thinking },
        allow_parent_model_override: role.allow_parent_model_override,
        parent: match &parents_model {
            Some(model) => ModelPreference {
                model: Some(&model.choice.model),
                thinking: model.choice.thinking,
            },
            None => ModelPreference { model: options.model.as_deref(), thinking: options.thinking },
        },
    };
    let (config, services) = (&view.config, &parent.session().services);
    let model = match runner {
        Some(runner) => Box::pin(runner::bind(runner, &preferences, config, services)).await,
        None => match services.gateway.bind(config, &preferences).await {
            Err(error) if is_workflow => {
                runner::for_workflow(error, &preferences, config, services).await
            }
            bound => bound,
        },
    };
    Ok((model?, preferences.thinking()))
}

/// A host's order, as the `agent` tool would have been given it.
fn as_arguments(order: &RunSpawn, role: &Role, prompt: &str) -> Value {
    let mut arguments = json!({
        "description": order.description,
        "prompt": prompt,
        "subagent_type": role.name,
        "runner": order.runner,
        "cluster": order.cluster,
        "model": order.model,
        "thinking": order.thinking,
        "attachments": Some(&order.attachments).filter(|it| !it.is_empty()),
        "isolation": order.isolation,
        "base": order.base,
        "snapshot": order.snapshot,
    });
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    arguments
}

fn headline(text: &str) -> &str {
    let line = text.trim().lines().next().unwrap_or_default();
    &line[..line.floor_char_boundary(MAX_DESCRIPTION_BYTES)]
}
