//! When a provider may be asked again. Time goes in as an argument.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(30);
/// A provider that asks for more than this is out of quota, and its user should hear so now.
pub const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);

/// One for a provider, so that its requests do not each find out that it is overloaded.
#[derive(Default)]
pub struct Cooldown {
    until: Option<Instant>,
}

impl Cooldown {
    /// Notes that a request's `attempt`th try failed, and gives the time until the next.
    pub fn extend(&mut self, now: Instant, attempt: u32, asked: Option<Duration>) -> Duration {
        let backoff = FIRST_DELAY.saturating_mul(2_u32.saturating_pow(attempt - 1)).min(MAX_DELAY);
        let delay = asked.unwrap_or_else(|| backoff.mul_f64(0.5 + fastrand::f64() / 2.0));
        self.until = self.until.max(Some(now + delay));
        self.remaining(now).unwrap_or_default()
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
    fn delays_double_up_to_a_limit() {
        for (attempt, most) in [(1, 0.5), (2, 1.0), (5, 8.0), (7, 30.0), (u32::MAX, 30.0)] {
            let delay = Cooldown::default().extend(Instant::now(), attempt, None).as_secs_f64();
            assert!((most / 2.0..=most).contains(&delay), "{delay} at attempt {attempt}");
        }
    }

    #[test]
    fn the_longest_wait_binds_every_request() {
        let (mut cooldown, now, minute) =
            (Cooldown::default(), Instant::now(), Duration::from_secs(60));
        assert_eq!(cooldown.extend(now, 1, Some(minute)), minute);
        assert_eq!(cooldown.extend(now + minute / 2, 1, None), minute / 2);
        assert_eq!(cooldown.remaining(now + minute), None);
    }
}
