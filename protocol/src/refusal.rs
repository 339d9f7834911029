//! What a run can be refused that a setting would allow. The model and the user read the same advice.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    Read,
    Write,
    Network,
    /// The network, for a role that `[sandbox]` and `--network` do not reach.
    RoleNetwork,
    Socket,
}

impl Refusal {
    pub fn advice(self) -> &'static str {
        match self {
            Self::Read => {
                "To let runs read a path, add it to `read` under [sandbox] in brood's global \
                 config.toml"
            }
            Self::Write => {
                "To let runs change a path, add it to `write` under [sandbox] in brood's global \
                 config.toml"
            }
            Self::Network => {
                "To give the shell a host, start brood with --allow-host HOST. For the whole \
                 network use --network, or set `network = true` under [sandbox] in brood's global config.toml"
            }
            Self::RoleNetwork => {
                "To give this shell the network, its role needs `network: true`, and no role above \
                 it may say `network: false`; --network is only for roles that write and do not say. \
                 --allow-host HOST gives one host to any role that is not under `network: false`"
            }
            Self::Socket => {
                "To let the shell use a Unix socket, add it to `sockets` under [sandbox] in brood's \
                 global config.toml"
            }
        }
    }
}
