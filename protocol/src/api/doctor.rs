//! A check of the machine and of the user's set-up.

use std::path::PathBuf;

use super::methods::params;
use super::wire;

params! {
    /// Checks the kernel, config, roles, state and providers, as a run in `cwd` would meet them.
    pub struct Doctor {
        pub cwd: PathBuf,
    }
}

wire! {
    pub struct Diagnosis {
        /// Whether no check found a problem.
        pub ok: bool,
        pub checks: Vec<Check>,
    }

    pub struct Check {
        pub area: String,
        pub name: String,
        pub status: CheckStatus,
        pub detail: String,
        pub fix: Option<String>,
    }

    #[derive(Copy, Eq)]
    pub enum CheckStatus {
        Ok,
        /// Runs work, but something is weaker or other than the user may think.
        Warning,
        /// Some run would be refused or fail.
        Problem,
    }
}
