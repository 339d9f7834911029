//! Plans a workflow: finds its script, and freezes it into a run that has no tools.

use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

use brood_protocol::api::{
    AGENT_TOOL, BATCH_ROLE, Batch, Error, ErrorCode, Isolation, Run, RunId, RunSpawn, RunState,
    WORKFLOW_TOOL, WorkflowStart,
};
use serde_json::{Value, json};

use super::attachments::{Attacher, Attachments};
use super::resume::check_standing;
use super::{Parent, delegate_to};
use crate::base::{files, secrets};
use crate::config::WORKFLOW_AGENTS;
use crate::library::LibraryView;
use crate::policy::WorkflowSpec;
use crate::resources::Workflow;
use crate::roles::{PromptMode, Role};
use crate::runs::{RunHandle, find};
use crate::store;

const MAX_SCRIPT_BYTES: usize = 4 << 20;
const MAX_ITEMS: usize = 100_000;

/// Enough of a script's digest that a standing grant covers no other.
const DIGEST_CHARACTERS: usize = 32;

pub async fn start_workflow(
    parent: Parent<'_>,
    mut order: WorkflowStart,
) -> Result<Arc<RunHandle>, Error> {
    let view = parent.session().library.current()?;
    let (script, identity) = find_script(parent, &view, &order)?;
    order.role.as_deref().map(|name| view.roles.get(name)).transpose()?;
    let reuses = match order.reuse.clone() {
        Some(earlier) => reuse(parent, earlier, &mut order).await?,
        None => Vec::new(),
    };
    let is_batch = order.batch.is_some();
    let (description, args) = match order.batch {
        Some(Batch { template, items }) => {
            let args =
                json!({ "template": template, "items": items, "schema": order.output_schema });
            (template, Some(args))
        }
        None => (script.meta.name.clone(), order.args.map(unquoted)),
    };
    let workflow = WorkflowSpec {
        identity,
        file: script.file.clone(),
        source: secrets::mask(&script.source).into(),
        args: args.map(masked),
        is_batch,
        role: order.role,
        runner: order.runner,
        thinking: order.thinking_level,
        max_running: order.max_running.map(NonZero::get),
        budget: order.budget.map(NonZero::get),
        reuses,
    };
    // Its agents are held to what its parent may delegate to.
    let parents_rules = parent.run().into_iter().flat_map(|run| &run.spec.tool_rules);
    let role = Role {
        name: if is_batch { BATCH_ROLE } else { WORKFLOW_TOOL }.into(),
        prompt_mode: PromptMode::Exact,
        tools: Some(Vec::new()),
        tool_rules: parents_rules.filter(|rule| rule.tool == AGENT_TOOL).cloned().collect(),
        ..Role::default()
    };
    let spawn = RunSpawn {
        prompt: script.source.clone(),
        description: Some(description),
        cluster: order.cluster,
        model_override: order.model_override,
        thinking_level: order.thinking_level,
        attachments: order.attachments,
        metadata: order.metadata,
        host_data: order.host_data,
        isolation: order.isolation,
        base: order.base,
        output_schema: order.output_schema,
        approved: order.approved,
        traceparent: order.traceparent,
        tracestate: order.tracestate,
        ..RunSpawn::default()
    };
    delegate_to(parent, view, Arc::new(role), spawn, Some(Arc::new(workflow))).await
}

/// How many agents it may start if `max_runs` is not set. Whoever lists a batch's items means them.
pub fn agents_allowed(workflow: &WorkflowSpec) -> u32 {
    if workflow.is_batch { MAX_ITEMS as u32 } else { WORKFLOW_AGENTS }
}

/// A script that another one names. It must be a file that a model there could read.
pub fn read_script(parent: Parent<'_>, path: &Path) -> Result<Workflow, Error> {
    let session = parent.session();
    let view = session.library.current()?;
    let (inherited, places) = (parent.inherited(&view), &session.services.places);
    let found = Attachments::gather(&[path.into()], Attacher::Model, &inherited, &view, places)
        .map_err(|error| invalid(error.message.replacen("attach", "read", 1)))?;
    let source = files::read(&found.paths[0])
        .map_err(|error| invalid(format!("cannot read {}: {error}", path.display())))?;
    parse(path.to_str(), &source)
}

/// The script, and what approvals know it by.
fn find_script(
    parent: Parent<'_>,
    view: &LibraryView,
    order: &WorkflowStart,
) -> Result<(Arc<Workflow>, String), Error> {
    match (&order.script, &order.name, &order.batch) {
        (Some(source), None, None) => {
            let identity = format!("script {}", &files::digest([source])[..DIGEST_CHARACTERS]);
            Ok((parse(order.file.as_deref(), source)?.into(), identity))
        }
        (None, Some(name), None) => {
            Ok((view.workflow(&parent.session().project().cwd, name)?, name.trim().into()))
        }
        (None, None, Some(Batch { items, .. })) if items.len() > MAX_ITEMS => {
            Err(invalid(format!("{} items are over the limit of {MAX_ITEMS}", items.len())))
        }
        (None, None, Some(_)) => {
            Ok((parse(None, include_str!("batch.js"))?.into(), BATCH_ROLE.into()))
        }
        _ => Err(invalid("give either a `script` or the `name` of a saved workflow")),
    }
}

fn parse(file: Option<&str>, source: &str) -> Result<Workflow, Error> {
    if source.len() > MAX_SCRIPT_BYTES {
        return Err(invalid(format!("the script is over {} MiB", MAX_SCRIPT_BYTES >> 20)));
    }
    let file_name = file.unwrap_or("script");
    Workflow::parse(file, source)
        .map_err(|fault| invalid(format!("{file_name}:{}: {}", fault.line, fault.reason)))
}

/// Gives `earlier` and all that it reused, and has `order` start from the files that it left.
async fn reuse(
    parent: Parent<'_>,
    earlier: RunId,
    order: &mut WorkflowStart,
) -> Result<Vec<RunId>, Error> {
    let services = &parent.session().services;
    let run = find(services, &earlier).await?;
    check_standing(parent, &run)?;
    let wants_worktree = order.isolation == Some(Isolation::Worktree);
    match run {
        _ if !run.is_workflow() => return Err(invalid(format!("{earlier} is not a workflow"))),
        Run { state, .. } if state != RunState::Ended => {
            let message = format!("{earlier} has not ended; wait for it or cancel it");
            return Err(ErrorCode::RunActive.with(message));
        }
        Run { worktree, .. } if order.base.is_some() || wants_worktree && worktree.is_none() => {
            return Err(invalid(format!(
                "reusing {earlier} goes on from the files that it left, so it takes no other base \
                 or worktree"
            )));
        }
        Run { worktree, .. } => order.base = worktree.map(|_| earlier.to_string()),
    }
    let id = earlier.clone();
    let spec = services.store.read(move |db| store::runs::spec(db, &id)).await?;
    let before = spec.workflow.iter().flat_map(|it| it.reuses.clone());
    Ok([earlier].into_iter().chain(before).collect())
}

/// Models often send an object as its JSON text.
fn unquoted(args: Value) -> Value {
    let inner = args.as_str().and_then(|text| serde_json::from_str(text).ok());
    inner.filter(Value::is_object).unwrap_or(args)
}

fn masked(value: Value) -> Value {
    match value {
        Value::String(text) => secrets::mask(&text).into(),
        Value::Array(items) => items.into_iter().map(masked).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, it)| (key, masked(it))).collect(),
        other => other,
    }
}

fn invalid(message: impl ToString) -> Error {
    ErrorCode::InvalidParams.with(message)
}
