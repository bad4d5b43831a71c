//! Keeps what is costly to fetch, and fetches it once for all who ask at the same time.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::sandbox::CallError;

/// Keeps a mass deletion from repeating a bad login for every object.
const FAILURE_TIME: Duration = Duration::from_secs(1);

type Slot<V> = Arc<tokio::sync::Mutex<Option<Fetched<V>>>>;

struct Fetched<V> {
    began: Instant,
    good_until: Instant,
    result: Result<V, CallError>,
}

pub struct Cache<K, V>(Mutex<HashMap<K, Slot<V>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    /// `fetch` also says how long its value is good for. One that was fetched before `not_before` does not count.
    pub async fn get(
        &self,
        key: K,
        not_before: Option<Instant>,
        fetch: impl Future<Output = Result<(V, Duration), CallError>>,
    ) -> Result<V, CallError> {
        let slot = self.slot(key);
        // Held across the fetch. If that is cancelled, the next in line takes over.
        let mut slot = slot.lock().await;
        let began = Instant::now();
        let is_good = |known: &&Fetched<V>| {
            began < known.good_until && (known.result.is_err() || not_before.is_none_or(|time| known.began >= time))
        };
        if let Some(known) = slot.as_ref().filter(is_good) {
            return known.result.clone();
        }
        let fetched = fetch.await;
        let good_until = fetched.as_ref().map_or_else(|_| Instant::now() + FAILURE_TIME, |(_, time)| began + *time);
        slot.insert(Fetched { began, good_until, result: fetched.map(|(value, _)| value) }).result.clone()
    }

    fn slot(&self, key: K) -> Slot<V> {
        let mut slots = self.0.lock();
        // Only when the map is about to grow, so that the cost is spread.
        if slots.len() == slots.capacity() {
            let is_good =
                |known: &Option<Fetched<V>>| known.as_ref().is_some_and(|known| Instant::now() < known.good_until);
            slots.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|known| is_good(&known)));
        }
        slots.entry(key).or_default().clone()
    }
}

/// How long to use a token that lasts so long.
pub fn until_shortly_before(lifetime: Duration) -> Duration {
    let lifetime = lifetime.min(Duration::from_secs(24 * 3600));
    lifetime - (lifetime / 5).min(Duration::from_secs(60))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn a_crowd_shares_one_fetch_whether_it_succeeds_or_fails() {
        let (cache, fetches) = (Cache::default(), AtomicU32::new(0));
        let crowd = async |not_before| {
            let fetch = async || {
                tokio::time::sleep(Duration::from_secs(3)).await;
                match fetches.fetch_add(1, Relaxed) {
                    0 => Err(CallError::unavailable("down")),
                    serial => Ok((serial, MINUTE)),
                }
            };
            let all = futures::future::join_all((0..100).map(|_| cache.get("key", not_before, fetch()))).await;
            all.into_iter().map(Result::ok).collect::<Vec<_>>()
        };
        assert_eq!(crowd(None).await, [None; 100]);
        tokio::time::advance(FAILURE_TIME).await;
        assert_eq!(crowd(None).await, [Some(1); 100]);
        assert_eq!(crowd(None).await, [Some(1); 100]);
        assert_eq!(crowd(Some(Instant::now())).await, [Some(2); 100]);
        tokio::time::advance(MINUTE).await;
        assert_eq!(crowd(None).await, [Some(3); 100]);
    }

    #[tokio::test(start_paused = true)]
    async fn what_has_expired_makes_room() {
        let cache = Cache::default();
        for key in 0..10_000 {
            cache.get(key, None, async { Ok(((), MINUTE)) }).await.unwrap();
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        assert!((59..500).contains(&cache.0.lock().len()));
    }
}
