//! Rebuilds an ended run from its charter and transcript, whatever has become of its role.

use std::collections::HashMap;
use std::sync::Arc;

use brood_protocol::Content;
use brood_protocol::api::{Entry, EntryId, EntryKind, Error, ErrorCode, Run, RunResume, RunState};
use serde_json::json;

use super::attachments::Attachments;
use super::lease::Lease;
use super::plan::Plan;
use super::recorder::Tip;
use super::tools::report;
use super::{Charter, Parent, RunHandle, compaction, confinement, find, history};
use crate::approvals::policy;
use crate::library::{Desk, View};
use crate::places::Project;
use crate::roles::{Role, is_writing_tool};
use crate::sessions::Session;
use crate::{now, secrets, store};

pub async fn resume(parent: Parent<'_>, order: RunResume) -> Result<Arc<RunHandle>, Error> {
    let (session, id) = (parent.session(), order.run_id.clone());
    let supervisor = &session.supervisor;
    check_standing(parent, &find(supervisor, &id).await?)?;
    let lease = Lease::take(supervisor, &id).await?;
    let stored = supervisor.store.read(move |db| store::runs::load(db, &id)).await?;
    let store::runs::Stored { record, mut charter, entries, last_entry: last, children } = stored;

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
    let (view, choice) = (session.view()?, history::model(&entries).ok_or_else(no_entry)?);
    let model = supervisor.gateway.rebind(&view.config, choice).await.map_err(|error| {
        let fix = "`brood set-model` can give it another";
        error
            .code
            .with(format!("{} keeps its model, {}: {error}. {fix}", order.run_id, choice.model))
    })?;
    check_trust(session, &charter)?;
    let attachments = Attachments::gather(&order.attachments, parent, &view)?;
    tighten(&mut charter, parent, &view, &record, &attachments)?;

    let is_branch = leaf != last;
    let awaiting = if is_branch { Vec::new() } else { record.calls_awaiting_approval.clone() };
    // A branch must have an entry of its own, or it would not be the active one.
    let mut additions = Vec::from_iter(is_branch.then(|| EntryKind::Model(model.choice.clone())));
    let cut_short =
        history::open_calls(&entries).into_iter().filter(|call| !awaiting.contains(&call.id));
    additions.extend(cut_short.map(|call| EntryKind::ToolResult {
        call_id: call.id,
        tool: call.name,
        output: history::interrupted(),
    }));
    additions.extend(
        unreported(&entries, &children, &awaiting)
            .filter(|_| !is_branch)
            .map(|text| EntryKind::User { content: vec![Content::Text(text)] }),
    );
    let prompt =
        order.prompt.filter(|it| !it.trim().is_empty()).map(|it| secrets::mask(&it).into_owned());
    if prompt.is_some() || !attachments.paths.is_empty() {
        additions.push(EntryKind::User {
            content: attachments.with_prompt(prompt.clone().unwrap_or_default()),
        });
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
    compaction::drop_compacted(&mut entries);

    let thinking = model.choice.thinking;
    let record = Run {
        session_id: session.id.clone(),
        choice: model.choice.clone(),
        calls_awaiting_approval: awaiting,
        parent_call_id: parent.call_id(),
        ..reopened(record)
    };
    let run = RunHandle::new(parent, record, charter, view, model, Tip { last, leaf: Some(leaf) });
    let request = if order.approved {
        None
    } else {
        parent.request_for(&run, thinking, || json!({ "resume": run.id, "prompt": prompt })).await?
    };
    parent
        .adopt(Plan { run, request, past: Some((lease, entries)), additions, notices: Vec::new() })
        .await
}

/// The entry at which the way from `leaf` up to the root breaks off, if it does.
fn missing_entry(branch: &[Entry], leaf: EntryId) -> Option<EntryId> {
    branch.first().map_or(Some(leaf).filter(|leaf| *leaf > 0), |first| first.parent_id)
}

fn check_standing(parent: Parent<'_>, run: &Run) -> Result<(), Error> {
    let id = &run.run_id;
    if !parent.started(run) {
        return Err(ErrorCode::NotOwner.with(format!("{id} is not a subagent of yours")));
    }
    let project = Project::around(&run.cwd)?;
    if project.root != parent.session().project.root {
        let message =
            format!("{id} belongs to {}; resume it in a session there", project.root.display());
        return Err(ErrorCode::InvalidParams.with(message));
    }
    Ok(())
}

/// A project's extensions are frozen as they were trusted, and may run only while the project is.
fn check_trust(session: &Session, charter: &Charter) -> Result<(), Error> {
    let (root, settings) = (&session.project.root, session.settings());
    let own =
        charter.snapshot.extensions.iter().find(|it| it.path.starts_with(root.join(".brood")));
    let desk = Desk { library: &session.supervisor.library, root: Some(root), session: &settings };
    match own {
        Some(extension) if !desk.trust()?.0.trusted => {
            let message = format!(
                "its extension `{}` is the project's, which is not trusted; run `brood trust`",
                extension.name
            );
            Err(ErrorCode::Untrusted.with(message))
        }
        _ => Ok(()),
    }
}

/// What the run was given stays frozen, and present restrictions can only take from it.
fn tighten(
    charter: &mut Charter,
    parent: Parent<'_>,
    view: &View,
    run: &Run,
    attachments: &Attachments,
) -> Result<(), Error> {
    let (snapshot, above) = (&mut charter.snapshot, parent.run().map(|it| &**it));
    if !charter.has_worktree && !snapshot.confinement.cwd.is_dir() {
        let message = format!(
            "{} is gone; if it was a worktree, resume the run that had it",
            snapshot.confinement.cwd.display()
        );
        return Err(ErrorCode::InvalidParams.with(message));
    }
    let by_config = view.config.limits.max_depth.saturating_sub(run.depth);
    charter.levels_below = parent.depths(view, Some(charter.levels_below))?.1.min(by_config);

    let terms = Role {
        read_only: snapshot.confinement.read_only,
        network: charter.network,
        ..Role::default()
    };
    let present = confinement::confine(parent.session(), view, above, &terms, &run.run_id, &[])?;
    confinement::tighten(&mut snapshot.confinement, present);
    snapshot.confinement.attachments.extend_from_slice(&attachments.paths);
    if snapshot.confinement.read_only {
        snapshot.builtin_tools.retain(|tool| !is_writing_tool(tool));
    }
    charter.tool_rules.extend(parent.inherited_rules());
    snapshot.confinement.unsearched = policy::unsearched(&charter.tool_rules);
    let inherited = above.iter().flat_map(|above| &above.charter.snapshot.disallowed_tools);
    snapshot.disallowed_tools.extend(inherited.clone().cloned());
    snapshot.tool_policy.deny.extend(inherited.cloned());
    Ok(())
}

/// Tells the model of children whose results it never got, so that their work is not lost.
fn unreported(branch: &[Entry], children: &[Run], awaiting: &[String]) -> Option<String> {
    let texts = branch
        .iter()
        .flat_map(|entry| entry.kind.content().iter().map(|part| (part.as_text(), entry.at)));
    let reported: HashMap<_, _> =
        texts.filter_map(|(text, at)| Some((report::subject(text?)?, at))).collect();
    let asked_again: Vec<_> = history::open_calls(branch)
        .into_iter()
        .map(|call| call.id)
        .filter(|id| awaiting.contains(id))
        .collect();
    let missed = children.iter().filter(|child| {
        reported.get(child.run_id.as_str()).copied() < child.ended_at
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
fn reopened(ended: Run) -> Run {
    Run {
        state: RunState::Queued,
        status: None,
        stop_reason: None,
        resumed_at: Some(now()),
        output: None,
        error: None,
        undelivered_steers: Vec::new(),
        ended_at: None,
        ..ended
    }
}
