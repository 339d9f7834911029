//! `status`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use brood_protocol::api::{Actor, Error, ErrorCode, Node, Status};

use super::{Caller, Serve};
use crate::launcher::Footprints;
use crate::runs::Services;

impl Serve for Status {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Node, Error> {
        let mut tree = caller.root.describe().await?;
        let services = Arc::clone(&caller.services);
        let measured = tokio::task::spawn_blocking(move || {
            measure(&mut tree, &services, &Footprints::default());
            tree
        });
        measured.await.map_err(|error| ErrorCode::Internal.with(error))
    }
}

fn measure(node: &mut Node, services: &Services, footprints: &Footprints) {
    if let Actor::Run(run) = &mut node.actor {
        let has_run_commands = services
            .live_run(&run.run_id)
            .is_some_and(|it| it.has_run_commands.load(Ordering::Relaxed));
        run.memory_bytes = run.pid.and_then(|child| footprints.of(child, has_run_commands));
    }
    for child in &mut node.children {
        measure(child, services, footprints);
    }
}
