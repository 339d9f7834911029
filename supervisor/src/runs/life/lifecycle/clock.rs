//! The time that counts against a run's timeout. It stands still while a person is waited for.

use std::time::{Duration, Instant};

#[derive(Debug, Default)]
pub struct Clock {
    /// When the run was first launched, moved on by the length of each stop.
    zero: Option<Instant>,
    stopped_at: Option<Instant>,
}

impl Clock {
    pub fn begin(&mut self, now: Instant) {
        self.zero = Some(now);
        self.stopped_at = self.stopped_at.and(Some(now));
    }

    pub fn stop(&mut self, now: Instant) {
        self.stopped_at.get_or_insert(now);
    }

    pub fn go_on(&mut self, now: Instant) {
        if let Some(since) = self.stopped_at.take() {
            self.zero = self.zero.map(|zero| zero + (now - since));
        }
    }

    pub fn elapsed(&self, now: Instant) -> Duration {
        self.zero.map_or(Duration::ZERO, |zero| self.stopped_at.unwrap_or(now) - zero)
    }

    /// When it will show `time`, if it is running.
    pub fn reaches(&self, time: Duration) -> Option<Instant> {
        self.zero.filter(|_| self.stopped_at.is_none())?.checked_add(time)
    }
}
