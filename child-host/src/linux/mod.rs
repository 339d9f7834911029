//! Everything that is particular to Linux.
//!
//! ```text
//! supervisor                  a subreaper, for what a killed keeper leaves
//! └─ fork server              one thread, no environment
//!    └─ keeper                a subreaper in a session of its own
//!       ├─ payload            a child host, or a command
//!       └─ shell sandbox      made for a run's first command
//! ```

mod child;
pub(crate) mod files;
pub mod fork_server;
mod keeper;
pub mod processes;
mod reaper;
mod sandbox;
mod scratch;
pub(crate) mod shell;
mod sys;
