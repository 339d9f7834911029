//! Works out everything about a new run before anything is started or stored.

use std::sync::Arc;

use brood_protocol::Content;
use brood_protocol::api::{
    Entry, EntryKind, Error, ErrorCode, Isolation, Run, RunId, RunSpawn, Thinking,
};
use serde_json::{Value, json};

use super::attachments::Attachments;
use super::lease::Lease;
use super::recorder::Tip;
use super::{Charter, Parent, RunHandle, confinement, output, snapshot, worktree};
use crate::approvals::{Request, policy};
use crate::library::View;
use crate::models::{Model, Wish, Wishes};
use crate::roles::{DEFAULT_ROLE, Role};
use crate::{now, secrets};

const MAX_DESCRIPTION_BYTES: usize = 200;

/// A run that has everything but an actor.
pub struct Plan {
    pub run: Arc<RunHandle>,
    /// What a person must allow first.
    pub request: Option<Request>,
    /// For a resumed run: the hold on it, and its conversation so far.
    pub past: Option<(Lease, Vec<Entry>)>,
    pub additions: Vec<EntryKind>,
    pub notices: Vec<String>,
}

/// Starts a new run.
pub async fn delegate(parent: Parent<'_>, order: RunSpawn) -> Result<Arc<RunHandle>, Error> {
    if order.prompt.trim().is_empty() {
        return Err(ErrorCode::InvalidParams.with("the prompt is empty; say what the run is to do"));
    }
    let session = parent.session();
    let above = parent.run().map(|it| &**it);
    let view = session.view()?;
    let id = RunId::random();
    let role = role(&view, &order)?;
    let (depth, levels_below) = parent.depths(&view, role.max_depth)?;
    let shape = order.output_schema.as_ref().map(output::instructions).transpose()?;
    let (model, thinking) = bind(parent, &view, &role, &order).await?;
    let attachments = Attachments::gather(&order.attachments, parent, &view)?;
    let confinement = confinement::confine(session, &view, above, &role, &id, &attachments.paths)?;
    let mut snapshot = snapshot::freeze(&role, &view, above, confinement);
    let project = &session.project.root;
    let home = session.supervisor.places.home.as_deref();
    let mut tool_rules: Vec<_> =
        role.tool_rules.iter().map(|rule| policy::anchored(rule, project, home)).collect();
    tool_rules.extend(parent.inherited_rules());
    snapshot.confinement.unsearched = policy::unsearched(&tool_rules);
    // A run that can change nothing needs no checkout of its own, and may not make a branch.
    let is_isolated =
        role.isolation.max(order.isolation.unwrap_or_default()) == Isolation::Worktree;
    let has_worktree = is_isolated && !snapshot.confinement.read_only;
    if has_worktree {
        worktree::relocate(&mut snapshot, &session.supervisor.places, &id)?;
    }

    let prompt = secrets::mask(&order.prompt).into_owned();
    let description = order.description.as_deref().filter(|it| !it.trim().is_empty());
    let record = Run {
        run_id: id,
        session_id: session.id.clone(),
        parent_run_id: above.map(|parent| parent.id.clone()),
        parent_call_id: parent.call_id(),
        depth,
        role: role.name.clone(),
        description: headline(&secrets::mask(description.unwrap_or(&prompt))).into(),
        cwd: session.project.cwd.clone(),
        choice: model.choice.clone(),
        host_data: order.host_data.clone(),
        created_at: now(),
        ..Run::default()
    };
    let charter = Charter::new(snapshot, &role, tool_rules, levels_below, has_worktree, &order);
    let notices = view.notices(&role);
    let choice = model.choice.clone();
    let run = RunHandle::new(parent, record, charter, view, model, Tip::default());
    let request = if order.approved {
        None
    } else {
        parent.request_for(&run, thinking, || as_arguments(&order, &role, &prompt)).await?
    };
    let mut content = attachments.with_prompt(prompt);
    content.extend(shape.map(Content::Text));
    let additions = vec![EntryKind::Model(choice), EntryKind::User { content }];
    parent.adopt(Plan { run, request, past: None, additions, notices }).await
}

fn role(view: &View, order: &RunSpawn) -> Result<Arc<Role>, Error> {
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
    view: &View,
    role: &Role,
    order: &RunSpawn,
) -> Result<(Model, Option<Thinking>), Error> {
    let terms = parent.session().terms();
    let parents_model = parent.run().map(|run| run.model());
    let picked = order.model_override.as_ref().map(ToString::to_string);
    let wishes = Wishes {
        pick: Wish { model: picked.as_deref(), thinking: order.thinking_level },
        requested: Wish { model: order.model.as_deref(), thinking: order.thinking },
        role: Wish { model: role.model.as_deref(), thinking: role.thinking },
        allow_parent_model_override: role.allow_parent_model_override,
        parent: match &parents_model {
            Some(model) => {
                Wish { model: Some(&model.choice.model), thinking: model.choice.thinking }
            }
            None => Wish { model: terms.model.as_deref(), thinking: terms.thinking },
        },
    };
    Ok((parent.session().supervisor.gateway.bind(&view.config, &wishes).await?, wishes.thinking()))
}

/// A host's order, as the `agent` tool would have been given it.
fn as_arguments(order: &RunSpawn, role: &Role, prompt: &str) -> Value {
    let mut arguments = json!({
        "description": order.description,
        "prompt": prompt,
        "subagent_type": role.name,
        "model": order.model,
        "thinking": order.thinking,
        "attachments": Some(&order.attachments).filter(|it| !it.is_empty()),
        "isolation": order.isolation,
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
