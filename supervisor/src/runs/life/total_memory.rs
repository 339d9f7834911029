//! `max_total_memory`: adds up what each run's commands hold, and picks the run to stop.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// The memory of all one supervisor's runs.
#[derive(Default)]
pub struct TotalMemory(Mutex<Accounts>);

#[derive(Default)]
struct Accounts {
    by_number: HashMap<u64, Account>,
    opened: u64,
    total: u64,
    /// No account's limit is below this, so a lower total needs no search.
    lowest_limit: Option<u64>,
}

struct Account {
    bytes: u64,
    limit: u64,
    stop: CancellationToken,
}

/// One run's part of the total. It is given back on drop.
pub struct MemoryShare<'a> {
    total: &'a TotalMemory,
    number: u64,
    limit: Option<u64>,
    stop: CancellationToken,
}

impl TotalMemory {
    /// A share for a run whose config has this `max_total_memory`.
    pub fn share(&self, limit: Option<u64>) -> MemoryShare<'_> {
        let mut accounts = self.0.lock();
        accounts.opened += 1;
        MemoryShare { total: self, number: accounts.opened, limit, stop: CancellationToken::new() }
    }
}

impl MemoryShare<'_> {
    pub fn limit(&self) -> u64 {
        self.limit.unwrap_or_else(crate::config::default_total_memory)
    }

    /// The run's commands now hold this much. That may stop this run, or another.
    pub fn set(&self, bytes: u64) {
        if !self.stop.is_cancelled() {
            let account = Account { bytes, limit: self.limit(), stop: self.stop.clone() };
            self.total.0.lock().set(self.number, account);
        }
    }

    /// Returns when this run has to stop.
    pub async fn exceeded(&self) {
        self.stop.cancelled().await;
    }
}

impl Drop for MemoryShare<'_> {
    fn drop(&mut self) {
        self.total.0.lock().remove(self.number);
    }
}

impl Accounts {
    fn set(&mut self, number: u64, account: Account) {
        self.remove(number);
        self.total += account.bytes;
        self.lowest_limit = Some(account.limit.min(self.lowest_limit.unwrap_or(u64::MAX)));
        self.by_number.insert(number, account);
        // A stopped run leaves the total at once, so that no other is stopped for its memory.
        while let Some(stopped) = self.largest_over_limit().and_then(|it| self.remove(it)) {
            stopped.stop.cancel();
        }
    }

    /// A run is stopped only for its own limit, so one project's config cannot stop another's runs.
    fn largest_over_limit(&self) -> Option<u64> {
        self.lowest_limit.filter(|lowest| self.total > *lowest)?;
        let over = self.by_number.iter().filter(|(_, it)| it.bytes > 0 && self.total > it.limit);
        over.max_by_key(|(number, it)| (it.bytes, **number)).map(|(number, _)| *number)
    }

    fn remove(&mut self, number: u64) -> Option<Account> {
        let account = self.by_number.remove(&number)?;
        self.total -= account.bytes;
        Some(account)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stopped<const N: usize>(shares: &[MemoryShare<'_>; N]) -> [bool; N] {
        shares.each_ref().map(|share| share.stop.is_cancelled())
    }

    #[test]
    fn only_the_largest_run_is_stopped_whoever_grew_last() {
        let total = TotalMemory::default();
        let shares = [(); 3].map(|()| total.share(Some(100)));
        for (share, bytes) in shares.iter().zip([30, 60, 10]) {
            share.set(bytes);
        }
        assert_eq!(stopped(&shares), [false; 3]);
        shares[2].set(11);
        shares[1].set(90);
        shares[0].set(89);
        assert_eq!(stopped(&shares), [false, true, false]);
    }

    #[test]
    fn a_run_that_has_ended_counts_no_more_and_a_limit_binds_only_its_own_runs() {
        let total = TotalMemory::default();
        total.share(Some(100)).set(100);
        let shares = [total.share(Some(100)), total.share(Some(10))];
        shares[0].set(90);
        shares[1].set(1);
        assert_eq!(stopped(&shares), [false, true]);
    }
}
