//! Limits how often a rule may do something that brings no object nearer to its release.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::task::AbortHandle;

use super::fair_queue::{Birth, FairQueue};

/// So many permits may be taken at once.
const BURST: u32 = 100;

pub struct RuleRateLimit {
    queue: FairQueue,
    /// How long a permit stays out, on average.
    absence: Duration,
}

/// It returns to its rate limit once it has been dropped and its time is up.
pub struct RatePermit {
    _permit: Arc<OwnedSemaphorePermit>,
    timer: AbortHandle,
}

impl RuleRateLimit {
    pub fn per_second(rate: u32) -> Self {
        Self { queue: FairQueue::new(BURST as usize), absence: Duration::from_secs(BURST.into()) / rate }
    }

    pub fn try_take(&self) -> Option<RatePermit> {
        self.queue.try_acquire().map(|permit| self.permit(permit))
    }

    pub async fn take(&self, birth: Birth) -> Option<RatePermit> {
        self.queue.acquire(birth).await.map(|permit| self.permit(permit))
    }

    fn permit(&self, permit: OwnedSemaphorePermit) -> RatePermit {
        // Without jitter, a burst would come back as a burst for ever.
        let back = tokio::time::sleep(self.absence.mul_f64(0.5 + fastrand::f64()));
        let permit = Arc::new(permit);
        let kept = permit.clone();
        let timer = tokio::spawn(async move {
            back.await;
            drop(kept);
        });
        RatePermit { _permit: permit, timer: timer.abort_handle() }
    }
}

impl RatePermit {
    /// Returns it now.
    pub fn refund(self) {
        self.timer.abort();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn after_a_burst_only_a_refund_makes_room_at_once() {
        let limit = RuleRateLimit::per_second(1);
        let mut permits: Vec<_> = std::iter::from_fn(|| limit.try_take()).collect();
        assert_eq!(permits.len(), BURST as usize);
        permits.pop().unwrap().refund();
        drop(permits);
        // The others stay out for 50 s at least.
        assert!(
            tokio::time::timeout(
                Duration::from_secs(20),
                limit.take(Birth(jiff::Timestamp::now(), tokio::time::Instant::now()))
            )
            .await
            .is_ok()
        );
        assert!(limit.try_take().is_none());
    }
}
