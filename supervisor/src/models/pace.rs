//! When a provider may be asked again. Time goes in as an argument.

use std::time::Duration;

use tokio::time::Instant;

/// One for a provider, so that its requests do not each find out that it is overloaded.
#[derive(Default)]
pub struct Cooldown {
    until: Option<Instant>,
}

impl Cooldown {
    pub fn extend(&mut self, now: Instant, wait: Duration) {
        self.until = self.until.max(now.checked_add(wait));
    }

    pub fn remaining(&self, now: Instant) -> Option<Duration> {
        self.until.filter(|until| *until > now).map(|until| until - now)
    }
}

/// A little more than `wait`, so that those who waited together do not return together.
pub fn scattered(wait: Duration) -> Duration {
    wait + (wait / 4).min(Duration::from_secs(2)).mul_f64(fastrand::f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_wait_binds_every_request() {
        let (mut cooldown, now, minute) =
            (Cooldown::default(), Instant::now(), Duration::from_secs(60));
        cooldown.extend(now, minute);
        cooldown.extend(now + minute / 2, minute / 4);
        assert_eq!(cooldown.remaining(now + minute / 2), Some(minute / 2));
        assert_eq!(cooldown.remaining(now + minute), None);
    }
}
