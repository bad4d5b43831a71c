//! Each rule's own limit on attempts at once, so that one slow backend delays no other rule.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::Semaphore;

use crate::catalog::Catalog;
use crate::rule::Rule;

const LET_GOS_AT_ONCE: usize = 16;

pub struct Lanes {
    by_rule: Mutex<HashMap<String, Lane>>,
    /// For work that runs no plugin, and so must not queue behind attempts that hang.
    pub express: Arc<Semaphore>,
}

/// It outlives reloads, so attempts under an old version of the rule count too.
struct Lane {
    places: Arc<Semaphore>,
    size: usize,
}

impl Default for Lanes {
    fn default() -> Self {
        Self { by_rule: Mutex::default(), express: Arc::new(Semaphore::new(LET_GOS_AT_ONCE)) }
    }
}

impl Lanes {
    pub fn of(&self, rule: &Rule) -> Arc<Semaphore> {
        let size = rule.limits.concurrency;
        let mut lanes = self.by_rule.lock().unwrap_or_else(PoisonError::into_inner);
        lanes
            .entry(rule.name.clone())
            .or_insert_with(|| Lane { places: Arc::new(Semaphore::new(size)), size })
            .places
            .clone()
    }

    pub fn fit(&self, catalog: &Catalog) {
        let mut lanes = self.by_rule.lock().unwrap_or_else(PoisonError::into_inner);
        lanes.retain(|name, lane| catalog.rules.contains_key(name) || Arc::strong_count(&lane.places) > 1);
        for (name, lane) in lanes.iter_mut() {
            if let Some(loaded) = catalog.rules.get(name) {
                lane.resize(loaded.rule.limits.concurrency);
            }
        }
    }
}

impl Lane {
    fn resize(&mut self, size: usize) {
        self.places.add_permits(size.saturating_sub(self.size));
        let surplus = self.size.saturating_sub(size);
        // Places that are in use are withdrawn as they come free.
        for _ in self.places.forget_permits(surplus)..surplus {
            let places = self.places.clone();
            tokio::spawn(async move { places.acquire_owned().await.map(|place| place.forget()) });
        }
        self.size = size;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_lane_shrinks_around_running_attempts_and_grows_again() {
        let mut lane = Lane { places: Arc::new(Semaphore::new(4)), size: 4 };
        let running = lane.places.clone().acquire_many_owned(3).await.unwrap();
        lane.resize(1);
        tokio::task::yield_now().await;
        drop(running);
        tokio::task::yield_now().await;
        assert_eq!(lane.places.available_permits(), 1);
        lane.resize(3);
        assert_eq!(lane.places.available_permits(), 3);
    }
}
