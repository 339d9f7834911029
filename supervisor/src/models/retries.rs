//! Whether a request that failed is sent again, and when. Time goes in as an argument.

use std::time::Duration;

use tokio::time::Instant;

use super::failure::{Failure, Kind};
use crate::base::backoff::Backoff;
use crate::config::ProviderConfig;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
const DEFAULT_MAX_RETRIES: u32 = 5;
const DEFAULT_OUTAGE_TIMEOUT: Duration = Duration::from_secs(600);
/// An address that has never answered is more likely wrong than down.
const NEW_ADDRESS_TIMEOUT: Duration = Duration::from_secs(3);

/// The failures of one turn so far.
pub struct Retries {
    max_retries: u32,
    /// Whether `max_retries` counts the tries in an outage too.
    counts_outages: bool,
    outage_timeout: Duration,
    /// The failures that count towards `max_retries`.
    counted: u32,
    failures: u32,
    failing_since: Option<Instant>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    /// This one request failed.
    Retry(Duration),
    /// The provider is down, or limits the rate. `left` is how long that may yet take.
    WaitOut {
        delay: Duration,
        left: Duration,
    },
    GiveUp,
}

impl Retries {
    pub fn new(config: &ProviderConfig) -> Self {
        Self {
            max_retries: config.max_retries.unwrap_or(DEFAULT_MAX_RETRIES),
            // Whoever sets only a number of retries expects no more than those.
            counts_outages: config.max_retries.is_some() && config.outage_timeout.is_none(),
            outage_timeout: config.outage_timeout.unwrap_or(DEFAULT_OUTAGE_TIMEOUT),
            counted: 0,
            failures: 0,
            failing_since: None,
        }
    }

    /// The wait that a provider asks for, if it is short enough to hold other requests back for.
    pub fn bearable(&self, failure: &Failure) -> Option<Duration> {
        failure.retry_after.filter(|asked| *asked <= self.outage_timeout)
    }

    /// Starts the backoff and `outage_timeout` afresh.
    pub fn forget_outage(&mut self) {
        (self.failures, self.failing_since) = (0, None);
    }

    /// `has_answered` is whether the provider has ever been reached.
    pub fn decide(&mut self, failure: &Failure, has_answered: bool, now: Instant) -> Decision {
        let (is_outage, timeout) = match failure.kind {
            Kind::Unavailable => (true, self.outage_timeout),
            Kind::Unreachable if has_answered => (true, self.outage_timeout),
            Kind::Unreachable => (false, NEW_ADDRESS_TIMEOUT),
            Kind::Interrupted => {
                // A stream may take long to fail, and that time is no part of an outage.
                self.failing_since = None;
                (false, DEFAULT_OUTAGE_TIMEOUT.max(self.outage_timeout))
            }
            Kind::BadCall
            | Kind::Overflow { .. }
            | Kind::Unauthenticated
            | Kind::NotFound
            | Kind::Fatal => return Decision::GiveUp,
        };
        self.failures += 1;
        self.counted += u32::from(!is_outage || self.counts_outages);
        let left = timeout.saturating_sub(now - self.failing_since.unwrap_or(now));
        if failure.kind != Kind::Interrupted {
            self.failing_since.get_or_insert(now);
        }
        let asked = failure.retry_after.unwrap_or_default();
        if self.counted > self.max_retries || left.is_zero() || asked > left {
            return Decision::GiveUp;
        }
        // The backoff is a floor, or a server that asks for no wait would be flooded.
        let delay = BACKOFF.jittered(self.failures).max(asked).min(left);
        if is_outage { Decision::WaitOut { delay, left } } else { Decision::Retry(delay) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// How often a request that always fails like this is sent, and how long that takes.
    fn tries(config: &ProviderConfig, failure: &Failure, has_answered: bool) -> (u32, Duration) {
        let (mut retries, start) = (Retries::new(config), Instant::now());
        let (mut sent, mut now) = (1, start);
        while let Decision::Retry(delay) | Decision::WaitOut { delay, .. } =
            retries.decide(failure, has_answered, now)
        {
            assert!(Some(delay) >= failure.retry_after);
            (sent, now) = (sent + 1, now + delay);
        }
        (sent, now - start)
    }

    fn failure(kind: Kind, retry_after: Option<Duration>) -> Failure {
        Failure { retry_after, ..Failure::new(kind, "") }
    }

    #[test]
    fn an_outage_is_waited_out_for_ten_minutes_without_flooding_the_server() {
        for failure in [
            failure(Kind::Unavailable, None),
            failure(Kind::Unavailable, Some(Duration::ZERO)),
            failure(Kind::Unavailable, Some(MINUTE)),
            failure(Kind::Unreachable, None),
        ] {
            let (sent, took) = tries(&ProviderConfig::default(), &failure, true);
            assert!(took == 10 * MINUTE && sent < 50, "{sent} in {took:?} for {failure:?}");
        }
    }

    #[test]
    fn what_no_wait_will_cure_is_given_up_soon() {
        let config = ProviderConfig::default();
        assert_eq!(tries(&config, &failure(Kind::Interrupted, None), true).0, 6);
        assert_eq!(tries(&config, &failure(Kind::Unreachable, None), false).1, NEW_ADDRESS_TIMEOUT);
        assert_eq!(tries(&config, &failure(Kind::Unauthenticated, None), true).0, 1);
        assert_eq!(tries(&config, &failure(Kind::Unavailable, Some(11 * MINUTE)), true).0, 1);
    }

    #[test]
    fn max_retries_bounds_an_outage_unless_that_has_its_own_timeout() {
        let outage = failure(Kind::Unavailable, None);
        let config = ProviderConfig { max_retries: Some(2), ..ProviderConfig::default() };
        assert_eq!(tries(&config, &outage, true).0, 3);
        let config = ProviderConfig { outage_timeout: Some(60 * MINUTE), ..config };
        assert_eq!(tries(&config, &outage, true).1, 60 * MINUTE);
    }
}
