//! The tries of one request: each one's slot and credentials, and the waits between them.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::draft::Draft;
use super::failure::{AccountLimit, Failure, Kind};
use super::provider::RequestSlot;
use super::retries::{Decision, Retries};
use super::sign_in::Credentials;
use super::{Model, Progress, TurnError};

pub struct Attempts<'a> {
    model: &'a Model,
    retries: Retries,
    count: u32,
    has_renewed_key: bool,
    is_in_outage: bool,
    successes_seen: Option<u64>,
}

impl<'a> Attempts<'a> {
    pub fn new(model: &'a Model) -> Self {
        let retries = Retries::new(&model.provider.endpoint.config);
        Self {
            model,
            retries,
            count: 0,
            has_renewed_key: false,
            is_in_outage: false,
            successes_seen: None,
        }
    }

    /// Waits until the next may be sent.
    pub async fn begin(
        &mut self,
        draft: &mut Draft<'_>,
    ) -> Result<(RequestSlot<'a>, Arc<Credentials>), TurnError> {
        let provider = &self.model.provider;
        self.count += 1;
        let waiting = || if provider.is_cooling() { Progress::Cooling } else { Progress::Queued };
        let slot = provider.admit(|| draft.tell(waiting())).await;
        let unauthenticated =
            |error| TurnError { kind: Kind::Unauthenticated, is_over_quota: false, error };
        Ok((slot, provider.authenticate().await.map_err(unauthenticated)?))
    }

    /// Gives the slot back, and tells the provider's pace how it went.
    pub fn end(&mut self, slot: RequestSlot<'_>, failure: Option<&Failure>) {
        match failure {
            None => slot.note_success(),
            Some(Failure { limit: Some(AccountLimit::Rate), .. }) => {
                // While others get through, this request only has to wait for its turn.
                let successes = slot.note_rate_limit();
                if self
                    .successes_seen
                    .replace(successes)
                    .is_some_and(|earlier| earlier != successes)
                {
                    self.retries.forget_outage();
                }
            }
            Some(_) => {}
        }
    }

    /// Waits before the next, or gives up.
    pub async fn recover(
        &mut self,
        failure: Failure,
        credentials: &Arc<Credentials>,
        draft: &mut Draft<'_>,
    ) -> Result<(), TurnError> {
        let Self { model, .. } = *self;
        let provider = &model.provider;
        if failure.kind == Kind::Unauthenticated
            && !self.has_renewed_key
            && provider.expire(credentials).await
        {
            self.has_renewed_key = true;
            self.announce(&failure, Duration::ZERO, draft);
            return Ok(());
        }
        let asked = self.retries.bearable(&failure).filter(|_| failure.kind == Kind::Unavailable);
        provider.cool_down(asked.unwrap_or_default());
        let (delay, outage_left) =
            match self.retries.decide(&failure, provider.has_answered(), Instant::now()) {
                Decision::Retry(delay) => (delay, None),
                Decision::WaitOut { delay, left } => (delay, Some(left)),
                Decision::GiveUp if self.count == 1 => return Err(model.error(&failure)),
                Decision::GiveUp => {
                    let message = format!("{failure} (on try {})", self.count);
                    return Err(model.error(&Failure { message, ..failure }));
                }
            };
        self.announce(&failure, delay, draft);
        if let Some(left) = outage_left {
            provider.cool_down(asked.unwrap_or(delay));
            if !mem::replace(&mut self.is_in_outage, true) {
                draft.tell(Progress::Outage { left });
            }
            draft.tell(Progress::Cooling);
        }
        sleep(delay).await;
        Ok(())
    }

    /// Says that another follows, and forgets what this one brought.
    pub fn announce(&self, failure: &Failure, delay: Duration, draft: &mut Draft<'_>) {
        draft.tell(Progress::Retry { attempt: self.count, delay, reason: &failure.message });
        draft.discard();
    }
}
