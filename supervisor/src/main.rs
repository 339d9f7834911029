use std::process::ExitCode;

use brood_child_host::os::fork_server;

fn main() -> ExitCode {
    // Before anything else, since every child inherits what the fork server has allocated.
    if std::env::args_os().nth(1).is_some_and(|first| first == fork_server::ARGUMENT) {
        return fork_server::serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    brood_supervisor::pod_main().unwrap_or_else(brood_supervisor::main)
}
