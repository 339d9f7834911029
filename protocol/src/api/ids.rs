//! Identifiers. They are random, so that supervisors which share a database need not agree on them.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident = $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn random() -> Self {
                Self(format!("{}_{}", $prefix, random_suffix()).into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }
    )*};
}

ids! {
    /// One subagent.
    RunId = "run";
    /// One request to a person.
    ApprovalId = "apr";
    /// One call of a tool that a host carries out.
    HostCallId = "call";
    /// One parent outside brood.
    SessionId = "ses";
    /// One `brood` process that runs an actor tree.
    SupervisorId = "sup";
}

/// Sixty bits, in letters and digits that are hard to misread.
fn random_suffix() -> String {
    const ALPHABET: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
    (0..12).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())])).collect()
}
