//! Rebuilds an ended run from its spec and transcript, whatever has become of its role.

use std::collections::HashMap;
use std::sync::Arc;

use brood_protocol::api::{
    Attempt, Entry, EntryId, EntryKind, Error, ErrorCode, Run, RunResume, RunState,
};
use brood_protocol::{Content, ToolCall};
use serde_json::json;

use super::attachments::Attachments;
use super::{Parent, Plan, runner};
use crate::base::places::Project;
use crate::base::{now, secrets};
use crate::policy::RunSpec;
use crate::runs::output_schema;
use crate::runs::record::history;
use crate::runs::record::lease::Lease;
use crate::runs::record::recorder::Tip;
use crate::runs::session::Session;
use crate::runs::{RunHandle, drivers, find};
use crate::store;

pub async fn resume(parent: Parent<'_>, order: RunResume) -> Result<Arc<RunHandle>, Error> {
    let (session, id) = (parent.session(), order.run_id.clone());
    let services = &session.services;
    let found = find(services, &id).await?;
    check_standing(parent, &found)?;
    if found.is_workflow() {
        check_plain(&order)?;
    }
    let lease = Lease::take(services, &id).await?;
    let stored = services.store.read(move |db| store::runs::load(db, &id)).await?;
    let store::runs::Stored { record, mut spec, entries, last_entry: last, children } = stored;

    let leaf = order.entry_id.map_or(last, |entry| history::with_first_pick(&entries, entry));
    let mut entries = history::branch(entries, leaf);
    if let Some(lost) = missing_entry(&entries, leaf).filter(|lost| *lost <= last) {
        let message = format!(
            "entry {lost} of {} cannot be read; `--from` can resume it from an earlier one",
            order.run_id
        );
        return Err(ErrorCode::StorageFailed.with(message));
    }
    let no_entry = || {
        ErrorCode::InvalidParams
            .with(format!("{} has no entry {leaf}; see `brood logs`", order.run_id))
    };
    let (view, choice) =
        (session.library.current()?, history::model(&entries).ok_or_else(no_entry)?);
    let model = match runner::has_stand_in(&spec, choice) {
        true => services.gateway.stand_in(choice.clone()).await,
        false => services.gateway.rebind(&view.config, choice).await,
    };
    let model = model.map_err(|error| {
        let fix = "`brood set-model` can give it another";
        let message = format!("{} keeps its model, {}: {error}. {fix}", order.run_id, choice.model);
        error.code.with(message).at("model")
    })?;
    check_trust(session, &spec)?;
    let tighten = {
        let (record, named, view) = (record.clone(), order.attachments.clone(), Arc::clone(&view));
        let (inherited, attacher) = (parent.inherited(&view), parent.attacher());
        move |places: &_| {
            let attachments = Attachments::gather(&named, attacher, &inherited, &view, places)?;
            spec.tighten(&record, &inherited, &view, places)?;
            spec.snapshot.confinement.attachments.extend_from_slice(&attachments.paths);
            Ok((spec, attachments))
        }
    };
    let (mut spec, attachments) = services.plan(!order.attachments.is_empty(), tighten).await?;

    let is_branch = leaf != last;
    let notices = runner::assign_again(&mut spec, &model, is_branch, &view.config, services)?;
    let awaiting = if is_branch { Vec::new() } else { record.calls_awaiting_approval.clone() };
    // A branch must have an entry of its own, or it would not be the active one.
    let mut additions = Vec::from_iter(is_branch.then(|| EntryKind::Model(model.choice.clone())));
    // A submission has no effect, so it can be made again.
    let may_submit = order.prompt.is_none()
        && spec.runner.is_none()
        && output_schema::for_submit(&spec).is_some();
    let stays_open = |call: &ToolCall| {
        awaiting.contains(&call.id) || may_submit && call.name == output_schema::SUBMIT
    };
    let cut_short = history::open_calls(&entries).into_iter().filter(|call| !stays_open(call));
    additions.extend(cut_short.map(|call| EntryKind::ToolResult {
        call_id: call.id,
        tool: call.name,
        output: history::interrupted(),
    }));
    additions.extend(
        (!is_branch && !record.is_workflow())
            .then(|| unreported(&entries, &children, &awaiting))
            .flatten()
            .map(|text| EntryKind::User { content: vec![Content::Text(text)] }),
    );
    let prompt =
        order.prompt.filter(|it| !it.trim().is_empty()).map(|it| secrets::mask(&it).into_owned());
    // Unread steers wait for the next turn as they did, unless a newer prompt must come after them.
    let mut steers = if is_branch { Vec::new() } else { record.undelivered_steers.clone() };
    if let Some(prompt) = &prompt {
        let earlier = steers.drain(..).filter(|steer| steer.trim() != prompt.trim());
        additions.extend(earlier.map(|it| EntryKind::User { content: vec![Content::Text(it)] }));
    }
    let mut content = Vec::new();
    if prompt.is_some() || !attachments.paths.is_empty() {
        content = attachments.with_prompt(prompt.clone().unwrap_or_default());
    }
    if let Some(schema) = order.output_schema {
        content.push(Content::Text(output_schema::instructions(&schema)?));
        spec.output_schema = Some(schema);
    } else if let Some(schema) = &spec.output_schema {
        spec.is_follow_up = output_schema::is_answered(schema, &entries);
        if spec.is_follow_up && prompt.is_some() {
            content.push(Content::Text(output_schema::FOLLOW_UP.into()));
        }
    }
    if !content.is_empty() {
        additions.push(EntryKind::User { content });
    }
    if !entries
        .iter()
        .map(|it| &it.kind)
        .chain(&additions)
        .any(|it| matches!(it, EntryKind::User { .. }))
    {
        return Err(ErrorCode::InvalidParams
            .with(format!("a branch after entry {leaf} has no task; give a prompt")));
    }
    drivers::drop_compacted(&mut entries);

    let thinking = model.choice.thinking;
    let record = Run {
        session_id: session.id.clone(),
        choice: model.choice.clone(),
        calls_awaiting_approval: awaiting,
        undelivered_steers: steers,
        parent_run_id: parent.run().map(|it| it.id.clone()).or(record.parent_run_id.clone()),
        parent_call_id: parent.call_id().or(record.parent_call_id.clone()),
        ..reopened(record)
    };
    let run = RunHandle::new(parent, record, spec, view, model, Tip { last, leaf: Some(leaf) });
    run.recorder.trace.join(order.traceparent.as_deref(), order.tracestate.as_deref());
    let request = if order.approved {
        None
    } else {
        parent.request_for(&run, thinking, || json!({ "resume": run.id, "prompt": prompt })).await?
    };
    parent.adopt(Plan { run, request, past: Some((lease, entries)), additions, notices }).await
}

/// The entry at which the way from `leaf` up to the root breaks off, if it does.
fn missing_entry(branch: &[Entry], leaf: EntryId) -> Option<EntryId> {
    branch.first().map_or(Some(leaf).filter(|leaf| *leaf > 0), |first| first.parent_id)
}

pub(super) fn check_standing(parent: Parent<'_>, run: &Run) -> Result<(), Error> {
    let id = &run.run_id;
    if !parent.started(run) {
        return Err(ErrorCode::NotOwner.with(format!("{id} is not a subagent of yours")));
    }
    let project = Project::around(&run.cwd)?;
    if project.root != parent.session().project().root {
        let message =
            format!("{id} belongs to {}; resume it in a session there", project.root.display());
        return Err(ErrorCode::InvalidParams.with(message));
    }
    Ok(())
}

/// A workflow has no conversation to add to.
fn check_plain(order: &RunResume) -> Result<(), Error> {
    let RunResume { run_id, prompt, output_schema, entry_id, attachments, .. } = order;
    let has_prompt = prompt.as_ref().is_some_and(|it| !it.trim().is_empty());
    if has_prompt || output_schema.is_some() || entry_id.is_some() || !attachments.is_empty() {
        return Err(ErrorCode::InvalidParams.with(format!(
            "{run_id} is a workflow, so its resume takes no prompt, piped input, attachment, schema \
             or entry. To change it, run the edited script with `--reuse {run_id}`"
        )));
    }
    Ok(())
}

/// A project's extensions are frozen as they were trusted, and may run only while the project is.
fn check_trust(session: &Session, spec: &RunSpec) -> Result<(), Error> {
    let own_folder = session.project().root.join(".brood");
    let own = spec.snapshot.extensions.iter().find(|it| it.path.starts_with(&own_folder));
    match own {
        Some(extension) if !session.library.is_project_trusted()? => {
            let message = format!(
                "its extension `{}` is the project's, which is not trusted; run `brood trust`",
                extension.name
            );
            Err(ErrorCode::Untrusted.with(message))
        }
        _ => Ok(()),
    }
}

/// Tells the model of children whose results it never got, so that their work is not lost.
fn unreported(branch: &[Entry], children: &[Run], awaiting: &[String]) -> Option<String> {
    let reported_at: HashMap<_, _> =
        branch.iter().filter_map(|entry| Some((entry.child_run_id.as_ref()?, entry.at))).collect();
    let asked_again: Vec<_> = history::open_calls(branch)
        .into_iter()
        .map(|call| call.id)
        .filter(|id| awaiting.contains(id))
        .collect();
    let missed = children.iter().filter(|child| {
        let was_reported =
            |ended_at| reported_at.get(&child.run_id).is_some_and(|at| *at >= ended_at);
        child.ended_at.is_some_and(|ended_at| !was_reported(ended_at))
            && child.parent_call_id.as_ref().is_none_or(|call| !asked_again.contains(call))
    });
    let line =
        |child: &Run| format!("\n- {} ({:?}): {}", child.run_id, child.description, child.ending());
    let lines: String = missed.map(line).collect();
    let lead = "You were stopped before you had the results of these subagents. `agent_result` gives \
        what one has, and `agent` with `resume` lets one go on.";
    (!lines.is_empty()).then(|| format!("{lead}{lines}"))
}

/// What a run keeps of its last result.
fn reopened(mut ended: Run) -> Run {
    let started_at = ended.resumed_at.unwrap_or(ended.created_at);
    let (session_id, ended_at) = (ended.session_id.clone(), ended.ended_at.unwrap_or(started_at));
    ended.earlier_attempts.push(Attempt { session_id, started_at, ended_at });
    Run {
        state: RunState::Queued,
        status: None,
        stop_reason: None,
        resumed_at: Some(now()),
        output: None,
        failures: ended.is_workflow().then(Vec::new),
        phases: Vec::new(),
        error: None,
        ended_at: None,
        ..ended
    }
}
