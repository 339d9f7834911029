//! What must hold of any status that a cluster gives.

use serde_json::Value;

use super::status::Phase;

/// A Pod that is being deleted has ended, and an ending has a cause.
pub fn pod_status(data: &[u8]) {
    let Ok(pod) = serde_json::from_slice::<Value>(data) else { return };
    match Phase::of(&pod) {
        Phase::Ended(cause) => assert!(!cause.message.is_empty()),
        _ => assert!(pod["metadata"]["deletionTimestamp"].is_null()),
    }
}
