//! What is particular to Linux, apart from starting processes, which is the launcher's.

pub mod memory;
pub mod pipes;
mod shared_slots;
mod splice;
mod stamps;
pub mod transaction;
pub mod user_namespaces;

pub use self::shared_slots::{SharedSlot, SharedSlots};
pub use self::splice::splice;
pub use self::stamps::Stamps;
pub use brood_child_host::os::changed_at;
