//! What a top-level run and all its descendants may spend together.

use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, StopReason, Usage};
use parking_lot::Mutex;

use super::outcome::Outcome;
use crate::config::{Limits, Price};

/// About how long a report is.
const REPORT_TOKENS: u64 = 1000;
/// However many runs a tree has, no more than this share of its budget is kept for their reports.
const MAX_RESERVED_SHARE: f64 = 0.25;

pub struct Budget {
    limits: Limits,
    spent: Mutex<Spent>,
}

#[derive(Default)]
struct Spent {
    runs: u32,
    /// In place of the default of `max_runs`, once the tree has a workflow.
    most_runs: Option<u32>,
    tokens: u64,
    dollars: f64,
    /// What the reports of the live runs would take.
    reserved: Amount,
}

#[derive(Debug, Clone, Copy, Default)]
struct Amount {
    tokens: f64,
    dollars: f64,
}

/// What a run's next request would take, as a turn and as its report.
#[derive(Debug, Clone, Copy)]
pub struct Forecast {
    turn: Amount,
    report: Amount,
}

/// What is kept back for one run's report, until this is dropped.
pub struct Reserve {
    budget: Arc<Budget>,
    held: Amount,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        Self { limits, spent: Mutex::default() }
    }

    /// Counts one more run, if there is room for it.
    pub fn enrol(&self) -> Result<(), Error> {
        let mut spent = self.spent.lock();
        let most = spent.most_runs.unwrap_or(self.limits.max_runs);
        if spent.runs >= most {
            let message =
                format!("this tree has reached max_runs = {most}; finish without delegating");
            return Err(ErrorCode::LimitExceeded.with(message));
        }
        spent.runs += 1;
        Ok(())
    }

    /// Leaves room for a workflow of so many `agents`, unless `max_runs` is set.
    pub fn make_room(&self, agents: u32) {
        let mut spent = self.spent.lock();
        spent.most_runs = self.limits.chosen_max_runs.or(Some(spent.runs.saturating_add(agents)));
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

impl Forecast {
    /// For a prompt of `tokens`, after a request that used `last`.
    pub fn new(tokens: u64, last: Usage, price: Option<&Price>) -> Self {
        let amount = |cache_read_tokens: u64, output_tokens| {
            let input_tokens = tokens.saturating_sub(cache_read_tokens);
            let usage =
                Usage { input_tokens, cache_read_tokens, output_tokens, ..Usage::default() };
            let dollars = price.map_or(0.0, |price| price.of(&usage));
            Amount { tokens: usage.budgeted_tokens() as f64, dollars }
        };
        let cached = last.cache_read_tokens.saturating_add(last.cache_write_tokens);
        // Forbidding tools changes the request enough to miss some providers' caches.
        Self { turn: amount(cached, last.output_tokens), report: amount(0, REPORT_TOKENS) }
    }
}

impl Reserve {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { budget, held: Amount::default() }
    }

    /// Keeps back the run's report. Gives the limit, if one more turn would eat into the reports.
    pub fn renew(&mut self, Forecast { turn, report }: Forecast) -> Result<(), Outcome> {
        self.hold(report);
        let (spent, Limits { max_tokens, max_cost, .. }) =
            (self.budget.spent.lock(), self.budget.limits);
        let is_near = |spent: f64, turn: f64, reserved: f64, most: f64| {
            spent + turn + reserved.min(most * MAX_RESERVED_SHARE).max(turn) > most
        };
        if is_near(spent.tokens as f64, turn.tokens, spent.reserved.tokens, max_tokens as f64) {
            return Err(Outcome::limit(StopReason::MaxTokens, "max_tokens", max_tokens));
        }
        match max_cost {
            Some(most) if is_near(spent.dollars, turn.dollars, spent.reserved.dollars, most) => {
                Err(Outcome::limit(StopReason::MaxCost, "max_cost", most))
            }
            _ => Ok(()),
        }
    }

    fn hold(&mut self, amount: Amount) {
        let reserved = &mut self.budget.spent.lock().reserved;
        reserved.tokens += amount.tokens - self.held.tokens;
        reserved.dollars += amount.dollars - self.held.dollars;
        self.held = amount;
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        self.hold(Amount::default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_stops_while_its_parent_can_still_report() {
        let budget = Arc::new(Budget::new(Limits { max_tokens: 100_000, ..Limits::default() }));
        let forecast = |tokens| Forecast::new(tokens, Usage::default(), None);
        let [mut parent, mut child] = [(); 2].map(|()| Reserve::new(Arc::clone(&budget)));
        parent.renew(forecast(19_000)).unwrap();
        while child.renew(forecast(1000)).is_ok() {
            budget.charge(&Usage { input_tokens: 1000, ..Usage::default() });
        }
        assert_eq!(budget.spent.lock().tokens, 100_000 - 20_000 - 2000);
        drop(parent);
        assert_eq!(child.renew(forecast(1000)), Ok(()));
    }
}
