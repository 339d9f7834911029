//! `status`.

use std::sync::Arc;

use brood_protocol::api::{Actor, Error, ErrorCode, Node, Status};

use super::{Caller, Serve};
use crate::launcher::Footprints;
use crate::root::RootMessage;

impl Serve for Status {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Node, Error> {
        let mut tree = caller.supervisor.root.call(RootMessage::Describe).await?;
        let measured = tokio::task::spawn_blocking(move || {
            measure(&mut tree, &Footprints::default());
            tree
        });
        measured.await.map_err(|error| ErrorCode::Internal.with(error))
    }
}

fn measure(node: &mut Node, footprints: &Footprints) {
    if let Actor::Run(run) = &mut node.actor {
        run.memory_bytes = run.pid.and_then(|child| footprints.of(child));
    }
    node.children.iter_mut().for_each(|child| measure(child, footprints));
}
