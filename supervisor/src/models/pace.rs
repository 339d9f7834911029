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

/// How many requests a provider may have open. A rate limit halves that, and successes raise it.
#[derive(Default)]
pub struct Concurrency {
    open: usize,
    /// With the time of the cut. There is none before the first rate limit, and long after the last.
    allowed: Option<(usize, Instant)>,
    cuts: u64,
    successes: u64,
}

impl Concurrency {
    /// One more request is allowed after this many successes.
    const SUCCESSES_PER_STEP: u64 = 4;

    /// After this long with no rate limit, all are allowed again.
    const RECOVERY_TIME: Duration = Duration::from_secs(60);

    pub fn allowed(&self) -> Option<usize> {
        self.allowed.map(|(allowed, _)| allowed)
    }

    /// Opens a request if there is room. It gives the number of cuts so far.
    pub fn enter(&mut self) -> Option<u64> {
        self.allowed().is_none_or(|allowed| self.open < allowed).then(|| {
            self.open += 1;
            self.cuts
        })
    }

    pub fn leave(&mut self) {
        self.open -= 1;
    }

    /// An open request, which entered after so many `cuts`, met a rate limit. A burst of them makes
    /// one cut. It gives the number of successes so far.
    pub fn note_rate_limit(&mut self, cuts: u64, now: Instant) -> u64 {
        if cuts == self.cuts {
            self.cuts += 1;
            self.allowed = Some(((self.open / 2).max(1), now));
        }
        self.successes
    }

    pub fn note_success(&mut self, now: Instant) {
        self.successes += 1;
        let step = usize::from(self.successes.is_multiple_of(Self::SUCCESSES_PER_STEP));
        let recent = self.allowed.filter(|(_, cut_at)| now - *cut_at < Self::RECOVERY_TIME);
        self.allowed = recent.map(|(allowed, cut_at)| (allowed + step, cut_at));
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
    fn a_burst_of_rate_limits_halves_the_requests_once_and_successes_bring_them_back() {
        let (mut requests, now) = (Concurrency::default(), Instant::now());
        let burst: Vec<_> = (0..16).filter_map(|_| requests.enter()).collect();
        for cuts in burst {
            requests.note_rate_limit(cuts, now);
            requests.leave();
        }
        assert_eq!((0..16).filter_map(|_| requests.enter()).count(), 8);
        (0..8).for_each(|_| requests.note_success(now));
        assert_eq!(requests.allowed(), Some(10));
        requests.note_success(now + Concurrency::RECOVERY_TIME);
        assert_eq!(requests.allowed(), None);
    }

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
