//! Each rule's own limits, so that one slow or failing backend delays no other rule.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::fair_queue::{Birth, FairQueue};
use super::rate_limit::RuleRateLimit;
use crate::controller::in_flight::InFlight;
use crate::controller::rule_set::RuleSet;
use crate::rule::Rule;
use crate::rule::Standing;

const EXPRESS_PERMITS: usize = 16;
const TEAM_EXPRESS_PERMITS: usize = 4;
/// For the lease, the ledger, the probes, adds, express work, files and the compiler.
const RESERVED_FILES: usize = 256;
/// One to the API server, and one to a backend.
const SOCKETS_PER_ATTEMPT: usize = 2;
const REPEATS_PER_SECOND: u32 = 25;
/// A backend that is down fails at once, and its rule would then take all that the API server can do.
const FAILURES_PER_SECOND: u32 = 200;
/// More than the repeats, so that the objects which still lack a status catch up.
const STATUS_WRITES_PER_SECOND: u32 = 50;

pub struct LimitsByRule {
    by_rule: Mutex<HashMap<String, Arc<RuleLimits>>>,
    express: Arc<RuleLimits>,
}

/// It outlives reloads, so attempts under an old version of the rule count too.
pub struct RuleLimits {
    queue: FairQueue,
    /// The attempts, and the releases at a deadline, which a pause has to wait for.
    pub acting: InFlight,
    size: AtomicUsize,
    releases: AtomicU64,
    /// For attempts that a timer calls for, and that get no further than the last.
    pub repeats: RuleRateLimit,
    /// An attempt that has failed keeps its permit until this lets it pass.
    pub failures: RuleRateLimit,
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
        by_rule.entry(key(rule)).or_insert_with(|| RuleLimits::new(rule.limits.concurrency)).clone()
    }

    /// For work that runs no plugin, and so must not queue behind attempts that hang.
    pub fn express(&self, rule: &Rule) -> Arc<RuleLimits> {
        let Some(namespace) = rule.team_namespace() else { return self.express.clone() };
        self.by_rule
            .lock()
            .entry(format!("{namespace}/"))
            .or_insert_with(|| RuleLimits::new(TEAM_EXPRESS_PERMITS))
            .clone()
    }

    /// Gives each its `limits.concurrency`, but no more than `ceiling`.
    pub fn fit(&self, sharers: &HashMap<String, &Rule>, ceiling: usize) {
        let mut by_rule = self.by_rule.lock();
        by_rule.retain(|key, limits| sharers.contains_key(key) || Arc::strong_count(limits) > 1);
        for (key, rule) in sharers {
            let size = rule.limits.concurrency.min(ceiling);
            by_rule.entry(key.clone()).or_insert_with(|| RuleLimits::new(size)).resize(size);
        }
    }
}

/// One rule for each set of limits.
pub fn sharers(rule_set: &RuleSet) -> HashMap<String, &Rule> {
    rule_set.all().filter(|rule| rule.standing != Standing::Orphaned).map(|rule| (key(rule), rule)).collect()
}

/// A namespace's rules of one class share their limits, so more rules bring a team no more.
fn key(rule: &Rule) -> String {
    rule.team_namespace().map_or_else(|| rule.name.clone(), |namespace| format!("{namespace}/{}", rule.label()))
}

/// The most attempts that one rule may run at once, so that all together leave sockets for the rest of the host.
/// Only the largest of the `wanted` limits are cut.
pub fn ceiling(mut wanted: Vec<usize>, open_files: usize, watches: usize) -> usize {
    let mut left = open_files.saturating_sub(RESERVED_FILES + 2 * watches) / SOCKETS_PER_ATTEMPT;
    wanted.sort_unstable();
    for (index, limit) in wanted.iter().enumerate() {
        let share = left / (wanted.len() - index);
        if *limit > share {
            return share.max(1);
        }
        left -= limit;
    }
    usize::MAX
}

impl RuleLimits {
    fn new(size: usize) -> Arc<Self> {
        Arc::new(Self {
            queue: FairQueue::new(size),
            acting: InFlight::default(),
            size: size.into(),
            releases: AtomicU64::new(0),
            repeats: RuleRateLimit::per_second(REPEATS_PER_SECOND),
            failures: RuleRateLimit::per_second(FAILURES_PER_SECOND),
            status_writes: RuleRateLimit::per_second(STATUS_WRITES_PER_SECOND),
        })
    }

    pub async fn enter(&self, birth: Birth) -> Option<OwnedSemaphorePermit> {
        self.queue.acquire(birth).await
    }

    pub fn count_release(&self) {
        self.releases.fetch_add(1, Relaxed);
    }

    pub fn releases(&self) -> u64 {
        self.releases.load(Relaxed)
    }

    fn resize(&self, size: usize) {
        let before = self.size.swap(size, Relaxed);
        self.queue.permits.add_permits(size.saturating_sub(before));
        let surplus = before.saturating_sub(size);
        // Permits that are in use are withdrawn as they come free.
        for _ in self.queue.permits.forget_permits(surplus)..surplus {
            let permits = self.queue.permits.clone();
            crate::task::spawn("concurrency limit", async move {
                permits.acquire_owned().await.map(|permit| permit.forget())
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortage_of_sockets_cuts_only_the_largest_limits() {
        assert_eq!(ceiling(vec![1024, 32], 4096, 1), usize::MAX);
        assert_eq!(ceiling(vec![1024, 32], 1024, 1), 351);
        assert_eq!(ceiling(vec![1024, 32, 500], 1024, 1), 175);
        assert_eq!(ceiling(vec![32, 32], 64, 1), 1);
    }

    #[tokio::test]
    async fn the_limit_shrinks_around_running_attempts_and_grows_again() {
        let limits = RuleLimits::new(4);
        let running = limits.queue.permits.clone().acquire_many_owned(3).await.unwrap();
        limits.resize(1);
        tokio::task::yield_now().await;
        drop(running);
        tokio::task::yield_now().await;
        assert_eq!(limits.queue.permits.available_permits(), 1);
        limits.resize(3);
        assert_eq!(limits.queue.permits.available_permits(), 3);
    }
}
