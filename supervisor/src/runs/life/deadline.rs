//! When a run must stop working, if it is to report before its time is up.

use std::time::{Duration, Instant};

/// The least time that is kept for a report, unless that is over a tenth of the timeout.
const REPORT_TIME: Duration = Duration::from_secs(180);

#[derive(Debug, Clone, Copy)]
pub struct Deadline {
    pub at: Instant,
    /// The limit that ends then.
    pub timeout: Duration,
}

/// How long the two halves of a run's last turn took.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pace {
    pub reply: Duration,
    pub calls: Duration,
}

impl Deadline {
    /// Whether one more turn would leave too little time to report. The deadline is that of the
    /// run `levels_up` from this one, and each run up to there needs time for its own report.
    pub fn is_near(self, now: Instant, pace: Pace, levels_up: u32) -> bool {
        let tenth = self.timeout / 10;
        // One long command or child says little about the next.
        let turn = pace.reply + pace.calls.min(tenth);
        let report = (pace.reply * 2).max(REPORT_TIME.min(tenth));
        let needed = turn.saturating_add(report.saturating_mul(levels_up + 1));
        self.at.saturating_duration_since(now) <= needed.min(self.timeout / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slower_or_deeper_run_reports_sooner() {
        let (start, minutes) = (Instant::now(), |count: u64| Duration::from_secs(60 * count));
        let deadline = Deadline { at: start + minutes(60), timeout: minutes(60) };
        let reports_at = |reply, calls, levels_up| {
            let pace = Pace { reply: minutes(reply), calls: minutes(calls) };
            (0..=60).find(|&minute| deadline.is_near(start + minutes(minute), pace, levels_up))
        };
        assert_eq!(reports_at(0, 0, 0), Some(57));
        assert_eq!(reports_at(0, 0, 1), Some(54));
        assert_eq!(reports_at(2, 1, 0), Some(53));
        assert_eq!(reports_at(0, 40, 0), Some(51));
        assert_eq!(reports_at(20, 0, 0), Some(30));
    }
}
