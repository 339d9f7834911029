//! A run's side of the network: its list, its questions to a person, and its record of decisions.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use brood_child_host::common::ONLY_THE_USER;
use brood_protocol::api::{EventKind, NoticeCode, WaitReason};
use brood_protocol::hosts::{Destination, HostPattern};
use brood_protocol::keeper::Orders;
use brood_protocol::snapshot::Network;
use brood_protocol::{Content, ToolOutput};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::approvals::{Answer, ApprovalRequest};
use crate::config::NETWORK_APPROVAL;
use crate::network::{Gate, Proxy};
use crate::policy::hosts::{self, Listing};
use crate::policy::rules::{self, Tool};
use crate::runs::RunHandle;
use crate::runs::life::approval;

/// For one call, so that a command can flood neither a person, the database nor the model.
const MAX_QUESTIONS: usize = 16;
const MAX_EVENTS: usize = 1000;
const MAX_NOTES: usize = 5;

type Question = Shared<BoxFuture<'static, Result<String, String>>>;

/// What was decided during the present call. An install makes many connections to one host, so
/// an answer holds for them all, and is stored once.
#[derive(Default)]
pub struct HostDecisions(Mutex<Option<Box<Decisions>>>);

#[derive(Default)]
struct Decisions {
    /// One stays open though its connection gives up, since most tools try again.
    questions: HashMap<HostPattern, Question>,
    recorded: HashSet<(Destination, bool)>,
    refusals: Vec<String>,
    failures: Vec<String>,
}

impl HostDecisions {
    /// Forgets them, and withdraws each question that no connection waits for.
    pub fn end_call(&self) {
        self.0.lock().take();
    }

    /// The same, and tells the model what a command was refused, which few programs print.
    pub fn end_command(&self, output: &mut ToolOutput) {
        let Some(mut ended) = self.0.lock().take().map(|it| *it) else { return };
        let open =
            ended.questions.iter().filter(|(_, it)| Shared::clone(it).now_or_never().is_none());
        let open = open.take(MAX_NOTES).map(|(host, _)| {
            format!("It ended while the user was still being asked about {host}.")
        });
        ended.refusals.extend(open);
        let mut notes: String = ended.failures.iter().map(|it| format!("\n[{it}.]")).collect();
        if !ended.refusals.is_empty() {
            notes += &format!("\n[{} {ONLY_THE_USER}.]", ended.refusals.join("\n"));
        }
        if notes.is_empty() {
            return;
        }
        match output.content.last_mut() {
            Some(Content::Text(text)) => *text += &notes,
            _ => output.content.push(Content::Text(notes)),
        }
    }
}

/// A run's proxy. Dropping it ends the run's connections and questions.
pub struct RunProxy {
    _proxy: Proxy,
    run: Arc<RunHandle>,
}

impl RunProxy {
    /// There is none for a run that has all of the network, or a shell that can never have any.
    pub fn start(run: &Arc<RunHandle>, orders: &mut Orders) -> io::Result<Option<(Self, OwnedFd)>> {
        let (network, sandbox) = match orders {
            Orders::Run(it) if it.has_shell => (it.sandbox.confinement.network, &mut it.sandbox),
            // With no network at all, an agent must still reach its model.
            Orders::Agent(it) => {
                (it.sandbox.confinement.network.max(Network::Off), &mut it.sandbox)
            }
            _ => return Ok(None),
        };
        if sandbox.confinement.unsandboxed || network != Network::Off {
            return Ok(None);
        }
        let (_proxy, socket) = Proxy::start(sandbox, Arc::new(RunGate(Arc::clone(run))))?;
        Ok(Some((Self { _proxy, run: Arc::clone(run) }, socket)))
    }
}

impl Drop for RunProxy {
    fn drop(&mut self) {
        self.run.host_decisions.end_call();
    }
}

pub struct RunGate(pub Arc<RunHandle>);

#[async_trait]
impl Gate for RunGate {
    fn listing(&self, to: &Destination) -> Listing {
        let confinement = &self.0.spec.snapshot.confinement;
        let vendors = self.0.spec.runner.as_ref().map(|it| hosts::in_list(&it.hosts, to));
        let listing = hosts::listing(confinement.network, &confinement.hosts, to);
        vendors.filter(|it| *it > Listing::Unlisted).map_or(listing, |it| it.max(listing))
    }

    async fn ask(&self, to: &Destination, name: Option<&Destination>) -> Result<String, String> {
        let (run, host) = (&self.0, HostPattern::from(to));
        let refusal = |why: &str| format!("it is not listed, and {why}. {}", self.advice(to));
        // The mode of this moment, so that a host can tighten a run that has begun.
        let view = run.session.library.current().map_err(|error| error.message)?;
        if rules::is_off(&view.config.approvals, Tool::named(NETWORK_APPROVAL)) {
            return Err(refusal("`network` is off in [approvals]"));
        }
        let mut arguments = json!({ "host": host });
        if let Some(name) = name {
            arguments["privateAddressOf"] = name.name.to_string().into();
        }
        let request = ApprovalRequest {
            subject: Some(host.to_string()),
            ..ApprovalRequest::about(NETWORK_APPROVAL, arguments)
        };
        let (session, approvals) = (&run.session, &run.services().approvals);
        let is_covered = approvals.is_covered(&session.project().root, &session.id, &request).await;
        if is_covered.map_err(|error| error.message)? {
            return Ok("a standing approval covers it".into());
        }
        let question = {
            let mut decisions = run.host_decisions.0.lock();
            let questions = &mut decisions.get_or_insert_default().questions;
            if let Some(question) = questions.get(&host) {
                question.clone()
            } else if !session.has_person(&view.config) {
                return Err(refusal("nobody is there to ask"));
            } else if questions.len() >= MAX_QUESTIONS {
                return Err(refusal("this command has asked for too many hosts"));
            } else {
                questions.entry(host).or_insert(put(Arc::clone(run), request)).clone()
            }
        };
        question.await
    }

    fn advice(&self, to: &Destination) -> String {
        format!("To allow it, start brood with --allow-host {}", HostPattern::from(to))
    }

    fn record(&self, to: &Destination, decision: Result<&str, &str>) {
        let (allowed, reason) = (decision.is_ok(), decision.unwrap_or_else(|reason| reason));
        let mut decisions = self.0.host_decisions.0.lock();
        let Decisions { recorded, refusals, .. } = &mut **decisions.get_or_insert_default();
        let key = (to.clone(), allowed);
        if recorded.contains(&key) || recorded.len() > MAX_EVENTS {
            return;
        }
        recorded.insert(key);
        if recorded.len() > MAX_EVENTS {
            return self.0.notice(NoticeCode::TooManyHosts, format!(
                "a command has tried over {MAX_EVENTS} hosts; its further ones are checked and not stored"
            ));
        }
        if !allowed && refusals.len() < MAX_NOTES {
            refusals.push(format!("brood refused {to}: {}.", reason.trim_end_matches('.')));
        }
        let (host, reason) = (to.to_string(), reason.into());
        self.0.recorder.event(EventKind::NetworkDecision { host, allowed, reason });
    }

    fn explain(&self, failure: String) {
        let mut decisions = self.0.host_decisions.0.lock();
        let failures = &mut decisions.get_or_insert_default().failures;
        if failures.len() < MAX_NOTES && !failures.contains(&failure) {
            failures.push(failure);
        }
    }
}

/// Dropping every copy withdraws the question.
fn put(run: Arc<RunHandle>, request: ApprovalRequest) -> Question {
    let asking = AbortOnDropHandle::new(tokio::spawn(async move {
        let reason = WaitReason::Approval { tool: Some(NETWORK_APPROVAL.into()) };
        match approval::ask(&run, request, reason).await {
            Answer::Allowed(consent, _) => {
                run.session.has_approved_hosts.store(true, Ordering::Relaxed);
                Ok(consent.reason().to_owned())
            }
            Answer::Denied(why) | Answer::Said(why) => Err(why.trim_end_matches('.').to_owned()),
        }
    }));
    asking.map(|answer| answer.unwrap_or_else(|error| Err(error.to_string()))).boxed().shared()
}
