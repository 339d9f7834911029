//! Why a tool call failed.

use std::{fmt, io};

use brood_protocol::refusal::Refusal;

/// Follows advice about a setting, which a model cannot take itself.
pub const ONLY_THE_USER: &str =
    "Only the user can change that. Work without it, or say in your report what you needed";

#[derive(Debug)]
pub struct Failure {
    /// In words that a model can act on.
    pub reason: String,
    /// Set if a setting would have allowed the call.
    pub refusal: Option<Refusal>,
}

impl Failure {
    pub fn new(reason: String) -> Self {
        Self { reason, refusal: None }
    }

    pub(crate) fn cannot<'a>(
        verb: &'a str,
        path: &'a str,
    ) -> impl Fn(io::Error) -> Self + Copy + 'a {
        move |error| Self {
            reason: format!("Cannot {verb} {path}: {error}."),
            refusal: error.get_ref().and_then(|it| it.downcast_ref()).map(|it: &OutOfReach| it.0),
        }
    }
}

/// The cause of an [`io::Error`] for a path that the run may not use.
#[derive(Debug)]
pub(crate) struct OutOfReach(pub Refusal);

impl fmt::Display for OutOfReach {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "it is outside this run's reach. {}. {ONLY_THE_USER}", self.0.advice())
    }
}

impl std::error::Error for OutOfReach {}
