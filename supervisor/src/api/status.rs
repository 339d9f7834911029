//! `status`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use brood_protocol::api::{Actor, Error, ErrorCode, Node, Status};

use super::{Caller, Serve};
use crate::launcher::private_memory;
use crate::runs::Services;

impl Serve for Status {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Node, Error> {
        let mut tree = caller.root.describe().await?;
        let services = Arc::clone(&caller.services);
        let measured = tokio::task::spawn_blocking(move || {
            measure(&mut tree, &services);
            tree
        });
        measured.await.map_err(|error| ErrorCode::Internal.with(error))
    }
}

/// Commands count as their warden last measured them. Reading every process here would take long
/// on a machine that they keep busy.
fn measure(node: &mut Node, services: &Services) {
    if let Actor::Run(run) = &mut node.actor {
        let live = services.live_run(&run.run_id);
        let commands = live.map_or(0, |it| it.command_memory.load(Ordering::Relaxed));
        run.memory_bytes = run.pid.and_then(private_memory).map(|child| child + commands);
    }
    for child in &mut node.children {
        measure(child, services);
    }
}
