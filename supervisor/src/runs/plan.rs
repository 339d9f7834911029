//! Works out everything about a new run before anything is started or stored.

use std::sync::{Arc, OnceLock};

use brood_protocol::Content;
use brood_protocol::api::{Entry, EntryKind, Error, ErrorCode, EventKind, Run, RunId, RunSpawn};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::actor::RunMessage;
use super::attachments::Attachments;
use super::budget::Budget;
use super::recorder::{Recorder, Tip};
use super::waits::Waits;
use super::{Adoption, Charter, Children, RunHandle, confinement, snapshot};
use crate::library::View;
use crate::models::{Model, Wish, Wishes};
use crate::roles::{DEFAULT_ROLE, Role};
use crate::service::ask;
use crate::sessions::{Session, SessionMessage};
use crate::{now, secrets, store};

const MAX_DESCRIPTION_BYTES: usize = 200;

/// A run that has everything but an actor.
pub struct Plan {
    pub run: Arc<RunHandle>,
    prompt: Vec<Content>,
    notices: Vec<String>,
}

/// Starts a run below `parent`, or else at the top of `session`.
pub async fn delegate(
    session: &Arc<Session>,
    parent: Option<&Arc<RunHandle>>,
    order: RunSpawn,
) -> Result<Arc<RunHandle>, Error> {
    let plan = Box::new(Plan::new(session, parent, order).await?);
    let run = Arc::clone(&plan.run);
    run.budget.enrol()?;
    let adopted = match parent {
        Some(parent) => {
            ask(parent.actor(), |reply| RunMessage::Adopt(Adoption { plan, reply })).await
        }
        None => ask(session.actor(), |reply| SessionMessage::Adopt(Adoption { plan, reply })).await,
    };
    adopted.ok_or_else(Children::refusal)?.map(|()| run)
}

impl Plan {
    async fn new(
        session: &Arc<Session>,
        parent: Option<&Arc<RunHandle>>,
        mut order: RunSpawn,
    ) -> Result<Self, Error> {
        if order.prompt.trim().is_empty() {
            return Err(
                ErrorCode::InvalidParams.with("the prompt is empty; say what the run is to do")
            );
        }
        let (view, id, above) = (session.view()?, RunId::random(), parent.map(|it| &**it));
        let role = match (order.snapshot.take(), order.role.as_deref()) {
            (None, name) => view.roles.get(name.unwrap_or(DEFAULT_ROLE))?,
            (Some(snapshot), None) => Arc::new(Role::try_from(*snapshot)?),
            (Some(_), Some(_)) => {
                return Err(ErrorCode::InvalidParams.with("give `role` or `snapshot`, not both"));
            }
        };
        let (depth, levels_below) = depths(&view, above, &role)?;
        let model = bind(session, &view, above, &role, &order).await?;
        let attachments = Attachments::gather(&order.attachments, session, above)?;
        let confinement =
            confinement::confine(session, &view, above, &role, &id, &attachments.paths)?;
        let snapshot = snapshot::freeze(&role, &view, above, confinement);
        let notices = view.notices(&role);

        let prompt = secrets::mask(&order.prompt).into_owned();
        let description =
            order.description.as_deref().filter(|it| !it.trim().is_empty()).unwrap_or(&prompt);
        let record = Run {
            run_id: id.clone(),
            session_id: session.id.clone(),
            parent_run_id: parent.map(|parent| parent.id.clone()),
            depth,
            role: role.name.clone(),
            description: headline(description).into(),
            choice: model.choice.clone(),
            host_data: order.host_data,
            created_at: now(),
            ..Run::default()
        };
        let run = RunHandle {
            id,
            session: Arc::clone(session),
            parent: parent.cloned(),
            charter: Arc::new(Charter {
                snapshot,
                levels_below,
                max_turns: role.max_turns,
                timeout: role.timeout,
                metadata: order.metadata,
            }),
            recorder: Recorder::new(&record, Arc::clone(&session.journal), Tip::default()),
            waits: Waits::default(),
            budget: parent.map_or_else(
                || Budget::new(view.config.limits).into(),
                |it| Arc::clone(&it.budget),
            ),
            view,
            model: Mutex::new(Arc::new(model)),
            record: Mutex::new(record),
            actor: OnceLock::new(),
            result: SetOnce::new(),
        };
        Ok(Self { run: Arc::new(run), prompt: attachments.with_prompt(prompt), notices })
    }

    /// Stores the run and the start of its transcript, and gives the conversation so far.
    pub fn store(self) -> Vec<Entry> {
        let Self { run, prompt, notices } = self;
        let (record, charter, owner) =
            (run.record(), Arc::clone(&run.charter), run.session.supervisor.id.clone());
        let (created, choice) =
            (EventKind::RunCreated { run: Box::new(record.clone()) }, record.choice.clone());
        run.recorder
            .event_with(created, move |db| store::runs::insert(db, &record, &charter, &owner));
        for text in notices {
            run.recorder.event(EventKind::Notice { text });
        }
        run.recorder.append(EntryKind::Model(choice));
        vec![run.recorder.append(EntryKind::User { content: prompt })]
    }
}

/// A new run's depth, and how many levels it may start below itself.
fn depths(view: &View, parent: Option<&RunHandle>, role: &Role) -> Result<(u8, u8), Error> {
    let depth = parent.map_or(0, |parent| parent.record.lock().depth) + 1;
    let max_depth = view.config.limits.max_depth;
    let by_parent =
        parent.map_or(Some(u8::MAX), |parent| parent.charter.levels_below.checked_sub(1));
    let Some((by_config, by_parent)) = max_depth.checked_sub(depth).zip(by_parent) else {
        let message = format!(
            "a run at depth {depth} is past max_depth; `[limits]` or --max-depth can raise it"
        );
        return Err(ErrorCode::DepthExceeded.with(message));
    };
    Ok((depth, by_config.min(by_parent).min(role.max_depth.unwrap_or(u8::MAX))))
}

async fn bind(
    session: &Session,
    view: &View,
    parent: Option<&RunHandle>,
    role: &Role,
    order: &RunSpawn,
) -> Result<Model, Error> {
    let (terms, parents_model) = (session.terms(), parent.map(RunHandle::model));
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
    session.supervisor.gateway.bind(&view.config, &wishes).await
}

fn headline(text: &str) -> &str {
    let line = text.trim().lines().next().unwrap_or_default();
    &line[..line.floor_char_boundary(MAX_DESCRIPTION_BYTES)]
}
