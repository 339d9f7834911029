//! Stands in for the keeper in a Pod, and brings the last of a run's files back.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use brood_protocol::api::{Error, NoticeCode};
use brood_protocol::keeper::Report;
use brood_protocol::snapshot::Confinement;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::files::PodFiles;
use super::home::AgentFiles;
use crate::cluster::channel::Channel;
use crate::cluster::link::Link;
use crate::cluster::{Pod, failure};
use crate::launcher::Keeper;
use crate::runs::RunHandle;

/// A keeper that takes longer than this to stop is stuck, and its Pod is killed.
const STOP_PATIENCE: Duration = Duration::from_secs(15);

/// How long each of a run's last transfers may take.
const FETCH_PATIENCE: Duration = Duration::from_secs(60);

const MAX_NAMED_REFS: usize = 10;

pub struct PodKeeper {
    pub run: Arc<RunHandle>,
    pub pod: Pod,
    pub link: Link,
    pub control: Channel<Report>,
    pub agent: Option<AgentFiles>,
    pub tunnels: AbortOnDropHandle<io::Result<()>>,
    pub is_clean: bool,
}

impl PodKeeper {
    /// A background job, or a call that was cut short, may have changed more.
    async fn fetch_the_rest(&self, files: &Arc<PodFiles>) {
        // Even from a lost Pod, so that an exchange which is under way ends first.
        if !self.run.spec.snapshot.confinement.read_only {
            let fetch = Arc::clone(files).fetch(None);
            if let Some(Some(what)) = self.bring("what changed after its last call", fetch).await {
                self.run.notice(
                    NoticeCode::PodWorkMissing,
                    format!("its work came back without {what}"),
                );
            }
        }
        let refs = files.kept_refs();
        if !refs.is_empty() {
            let more = if refs.len() > MAX_NAMED_REFS { ", and more" } else { "" };
            let named = refs[..refs.len().min(MAX_NAMED_REFS)].join(", ");
            let text = format!("git has its other branches, tags and stashes as {named}{more}");
            self.run.notice(NoticeCode::PodRefs, text);
        }
        if let Some(agent) = self.agent.as_ref().filter(|_| self.is_clean) {
            self.bring("its agent's home", agent.fetch_home(Arc::clone(files))).await;
        }
    }

    async fn bring<T>(
        &self,
        what: &str,
        fetch: impl Future<Output = Result<T, Error>>,
    ) -> Option<T> {
        let fetched =
            timeout(FETCH_PATIENCE, fetch).await.unwrap_or_else(|late| Err(failure(late)));
        if let Err(error) = &fetched
            && !self.link.is_lost().await
        {
            self.run
                .notice(NoticeCode::PodWorkMissing, format!("{what} did not come back: {error}"));
        }
        fetched.ok()
    }
}

#[async_trait]
impl Keeper for PodKeeper {
    async fn report(&mut self) -> Option<Report> {
        loop {
            match self.control.receive().await.ok()? {
                // `max_total_memory` is about this machine.
                Report::Memory(_) => {}
                report => {
                    self.is_clean |= report == Report::Clean;
                    return Some(report);
                }
            }
        }
    }

    async fn loss(&mut self) -> Option<Error> {
        if self.link.is_lost().await {
            return Some(self.pod.cause_of_loss().await);
        }
        // The agent has failed by itself, and its stderr may say why.
        let files = self.run.pod.lock().clone()?;
        self.bring("its agent's stderr", self.agent.as_ref()?.fetch_log(files)).await;
        None
    }

    async fn stop(mut self: Box<Self>) -> Vec<Report> {
        let mut changes = None;
        let last_words = async {
            self.control.finish().await;
            while let Some(report) = self.report().await {
                if let Report::ProtectedChanges(_) = report {
                    changes = Some(report);
                }
            }
        };
        timeout(STOP_PATIENCE, last_words).await.ok();
        let files = self.run.pod.lock().take();
        if let Some(files) = &files {
            self.fetch_the_rest(files).await;
        }
        let Self { run, pod, link, tunnels, is_clean, .. } = *self;
        drop(tunnels);
        let may_pass_on = pod.is_reusable && wrote_only_volumes(&run.spec.snapshot.confinement);
        match files.and_then(|it| it.close()) {
            Some(channel) if is_clean && may_pass_on => {
                run.services().live.warm_pods.offer(pod, link, channel).await;
            }
            _ => {
                link.close();
                if is_clean { pod.remove().await } else { pod.kill().await }
            }
        }
        changes.into_iter().chain(is_clean.then_some(Report::Clean)).collect()
    }
}

/// Whether the kernel kept a run's writes to the volumes that brood made, which can be emptied.
fn wrote_only_volumes(confinement: &Confinement) -> bool {
    let Confinement { unsandboxed, read_only, write, sockets, .. } = confinement;
    !unsandboxed && sockets.is_empty() && (*read_only || write.is_empty())
}
