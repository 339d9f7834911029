//! Everything that is particular to Linux.
//!
//! ```text
//! supervisor                  a subreaper, for what a killed keeper leaves
//! └─ fork server              one thread, no environment, a session of its own
//!    └─ keeper                a subreaper in a process group of its own
//!       ├─ payload            a child host, or a command
//!       └─ warden             made for a run's first command
//!          └─ shell           confined, as is all below it
//!             └─ watcher ─ command
//! ```
//!
//! Linux may share the CPU equally between sessions, and weigh niceness only within each. So runs stay
//! in the fork server's session, or many busy ones would starve their supervisor and the user's programs.

mod agent_home;
mod child;
pub(crate) mod files;
pub mod fork_server;
mod keeper;
mod landlock;
pub mod processes;
pub mod proxy_socket;
mod reaper;
pub(crate) mod replace;
pub mod sandbox;
mod scratch;
pub(crate) mod shell;
mod sys;
pub mod upper_layer;
