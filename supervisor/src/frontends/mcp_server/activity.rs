//! What each of the client's runs is doing, with all below it, as the session's events tell.

use std::collections::HashMap;

use brood_protocol::api::{Approval, ApprovalId, Event, EventKind, RunId};
use brood_protocol::client::Events;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::frontends::cli::approve;
use crate::frontends::cli::progress::Progress;

#[derive(Default)]
pub struct RunActivity(Mutex<HashMap<RunId, Tree>>);

pub type Tree = watch::Sender<Activity>;

#[derive(Default)]
pub struct Activity {
    /// The last thing that happened.
    pub latest: String,
    pub requests: Vec<OpenRequest>,
    /// Its call was to wait for it, so cancelling any wait for it stops it.
    pub is_foreground: bool,
    is_live: bool,
}

pub struct OpenRequest {
    pub approval: Approval,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    New,
    /// It got no answer in a form, so the model is to be told.
    Dismissed,
    /// It is with the person, in a form or by way of the model.
    Put,
}

impl RunActivity {
    pub fn tree(&self, top: &RunId) -> Tree {
        self.0.lock().entry(top.clone()).or_default().clone()
    }

    pub async fn follow(&self, mut events: Events) {
        let (mut progress, mut trees) = (Progress::new(false), HashMap::<RunId, Tree>::new());
        while let Some(event) = events.next().await {
            let Some(run) = &event.run_id else { continue };
            let above = event.parent_run_id.as_ref().and_then(|parent| trees.get(parent)).cloned();
            let tree =
                trees.entry(run.clone()).or_insert_with(|| above.unwrap_or_else(|| self.tree(run)));
            let (line, has_ended) =
                (progress.line(&event), matches!(event.kind, EventKind::RunEnded { .. }));
            tree.send_modify(|activity| activity.note(&event, line));
            if has_ended {
                trees.remove(run);
                self.0.lock().retain(|_, tree| tree.sender_count() > 1 || tree.borrow().is_live);
            }
        }
    }
}

impl Activity {
    fn note(&mut self, event: &Event, line: Option<String>) {
        if let Some(line) = line {
            self.latest = line;
        }
        match &event.kind {
            EventKind::RunCreated { .. } => self.is_live = true,
            EventKind::RunEnded { .. } if event.parent_run_id.is_none() => self.is_live = false,
            // With `--on-ask deny`, a request has expired as it is made.
            EventKind::ApprovalRequested { approval, .. }
                if approval.expires_at > approval.created_at =>
            {
                self.latest = approve::with_instructions(approval);
                self.requests
                    .push(OpenRequest { approval: (**approval).clone(), stage: Stage::New });
            }
            EventKind::ApprovalResolved { approval_id, .. } => {
                self.requests.retain(|it| it.approval.approval_id != *approval_id)
            }
            _ => {}
        }
    }

    pub fn at(&self, stage: Stage) -> Vec<Approval> {
        self.requests.iter().filter(|it| it.stage == stage).map(|it| it.approval.clone()).collect()
    }

    pub fn request(&self, id: &ApprovalId) -> Option<&Approval> {
        self.requests.iter().map(|it| &it.approval).find(|it| it.approval_id == *id)
    }

    pub fn advance(&mut self, id: &ApprovalId, stage: Stage) {
        let named = self.requests.iter_mut().filter(|it| it.approval.approval_id == *id);
        named.for_each(|it| it.stage = stage);
    }
}
