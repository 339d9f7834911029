//! What a top-level run and all its descendants may spend together.

use brood_protocol::api::{Error, ErrorCode, StopReason, Usage};
use parking_lot::Mutex;

use super::outcome::Outcome;
use crate::config::Limits;

pub struct Budget {
    limits: Limits,
    spent: Mutex<Spent>,
}

#[derive(Default)]
struct Spent {
    runs: u32,
    tokens: u64,
    dollars: f64,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        Self { limits, spent: Mutex::default() }
    }

    /// Counts one more run, if there is room for it.
    pub fn enrol(&self) -> Result<(), Error> {
        let (mut spent, most) = (self.spent.lock(), self.limits.max_runs);
        if spent.runs >= most {
            let message =
                format!("this tree has reached max_runs = {most}; finish without delegating");
            return Err(ErrorCode::LimitExceeded.with(message));
        }
        spent.runs += 1;
        Ok(())
    }

    pub fn charge(&self, usage: &Usage) {
        let mut spent = self.spent.lock();
        spent.tokens = spent.tokens.saturating_add(usage.budgeted_tokens());
        spent.dollars += usage.cost.unwrap_or(0.0);
    }

    /// Whether one more request may be sent.
    pub fn check(&self) -> Result<(), Outcome> {
        let (spent, Limits { max_tokens, max_cost, .. }) = (self.spent.lock(), self.limits);
        if spent.tokens >= max_tokens {
            return Err(Outcome::limit(StopReason::MaxTokens, "max_tokens", max_tokens));
        }
        match max_cost {
            Some(most) if spent.dollars >= most => {
                Err(Outcome::limit(StopReason::MaxCost, "max_cost", most))
            }
            _ => Ok(()),
        }
    }
}
