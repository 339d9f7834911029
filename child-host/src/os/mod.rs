//! All that depends on the operating system. The rest of brood uses only the names given here.

pub(crate) mod linux;

pub use linux::files::changed_at;
pub use linux::sandbox::{CACHE_VARIABLES, TOOLCHAIN_VARIABLES};
pub(crate) use linux::{files, replace, shell};
pub use linux::{fork_server, processes, proxy_socket, upper_layer};
