//! Each rule's own limits, so that one slow or failing backend delays no other rule.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::rate_limit::RuleRateLimit;
use crate::catalog::Catalog;
use crate::rule::Rule;

const EXPRESS_PERMITS: usize = 16;
const REPEATS_PER_SECOND: u32 = 25;
/// More than the repeats, so that the objects which still lack a status catch up.
const STATUS_WRITES_PER_SECOND: u32 = 50;

pub struct LimitsByRule {
    by_rule: Mutex<HashMap<String, Arc<RuleLimits>>>,
    /// For work that runs no plugin, and so must not queue behind attempts that hang.
    pub express: Arc<RuleLimits>,
}

/// It outlives reloads, so attempts under an old version of the rule count too.
pub struct RuleLimits {
    permits: Arc<Semaphore>,
    size: AtomicUsize,
    releases: AtomicU64,
    /// For attempts that a timer calls for, and that get no further than the last.
    pub repeats: RuleRateLimit,
    pub status_writes: RuleRateLimit,
}

impl Default for LimitsByRule {
    fn default() -> Self {
        Self { by_rule: Mutex::default(), express: RuleLimits::new(EXPRESS_PERMITS) }
    }
}

impl LimitsByRule {
    pub fn of(&self, rule: &Rule) -> Arc<RuleLimits> {
        let mut by_rule = self.by_rule.lock();
        by_rule.entry(rule.name.clone()).or_insert_with(|| RuleLimits::new(rule.limits.concurrency)).clone()
    }

    pub fn fit(&self, catalog: &Catalog) {
        let mut by_rule = self.by_rule.lock();
        by_rule.retain(|name, limits| catalog.rules.contains_key(name) || Arc::strong_count(limits) > 1);
        for (name, loaded) in &catalog.rules {
            let size = loaded.rule.limits.concurrency;
            by_rule.entry(name.clone()).or_insert_with(|| RuleLimits::new(size)).resize(size);
        }
    }
}

impl RuleLimits {
    fn new(size: usize) -> Arc<Self> {
        Arc::new(Self {
            permits: Arc::new(Semaphore::new(size)),
            size: size.into(),
            releases: AtomicU64::new(0),
            repeats: RuleRateLimit::per_second(REPEATS_PER_SECOND),
            status_writes: RuleRateLimit::per_second(STATUS_WRITES_PER_SECOND),
        })
    }

    pub async fn enter(&self) -> Option<OwnedSemaphorePermit> {
        self.permits.clone().acquire_owned().await.ok()
    }

    pub fn count_release(&self) {
        self.releases.fetch_add(1, Relaxed);
    }

    pub fn releases(&self) -> u64 {
        self.releases.load(Relaxed)
    }

    fn resize(&self, size: usize) {
        let before = self.size.swap(size, Relaxed);
        self.permits.add_permits(size.saturating_sub(before));
        let surplus = before.saturating_sub(size);
        // Permits that are in use are withdrawn as they come free.
        for _ in self.permits.forget_permits(surplus)..surplus {
            let permits = self.permits.clone();
            crate::task::spawn("concurrency limit", async move {
                permits.acquire_owned().await.map(|permit| permit.forget())
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_limit_shrinks_around_running_attempts_and_grows_again() {
        let limits = RuleLimits::new(4);
        let running = limits.permits.clone().acquire_many_owned(3).await.unwrap();
        limits.resize(1);
        tokio::task::yield_now().await;
        drop(running);
        tokio::task::yield_now().await;
        assert_eq!(limits.permits.available_permits(), 1);
        limits.resize(3);
        assert_eq!(limits.permits.available_permits(), 3);
    }
}
