//! The watch's copy of a deleting object, from which an attempt may start under `freshness: Watch`.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
use tracing::warn;

use super::cleanup::Cleanup;
use crate::cluster::{Cluster, Kind};
use crate::controller::proof::{MARGIN, Proof};
use crate::object::{Extent, Object};

/// A larger object is read, so that memory does not follow the size of the objects.
const MOST_BYTES: usize = 16 << 10;
const ASK_AGAIN: Duration = Duration::from_secs(300);

/// As text, which is a fraction of the parsed size.
#[derive(Clone)]
pub struct Snapshot {
    json: Arc<[u8]>,
    extent: Extent,
}

impl Snapshot {
    pub fn of(object: &Object, extent: Extent) -> Option<Self> {
        let json = serde_json::to_vec(object.json()).ok().filter(|json| json.len() <= MOST_BYTES)?;
        Some(Self { json: json.into(), extent })
    }
}

/// The watch that a cleanup came from.
pub struct Source {
    pub kind: Arc<Kind>,
    pub proof: Arc<Proof>,
    /// Whether its events are known to be in order, and since when.
    is_ordered: Mutex<Option<(bool, Instant)>>,
}

impl Source {
    pub fn new(kind: Arc<Kind>, proof: Arc<Proof>) -> Arc<Self> {
        Arc::new(Self { kind, proof, is_ordered: Mutex::default() })
    }

    /// An aggregated API can be any program, and its watch need not keep the order of changes.
    async fn is_ordered(&self, cluster: &Cluster) -> bool {
        let mut known = self.is_ordered.lock().await;
        if let Some((answer, _)) = known.filter(|(_, since)| since.elapsed() < ASK_AGAIN) {
            return answer;
        }
        let is_aggregated = Box::pin(cluster.is_aggregated(&self.kind)).await.unwrap_or_else(|error| {
            warn!(kind = %self.kind.name, %error, "cannot read the kind's CRD, so freshness: Watch reads each object");
            true
        });
        known.insert((!is_aggregated, Instant::now())).0
    }
}

impl Cleanup {
    /// `None` unless the rule allows it, the copy has all that the attempt needs, and it is proven current.
    pub async fn snapshot(&self) -> Option<Object> {
        if !self.loaded.rule.trusts_the_watch() || !self.source.is_ordered(&self.reconciler.context.cluster).await {
            return None;
        }
        // The copy must not lack what this cleanup has itself read or written.
        let time = Instant::now().checked_sub(MARGIN).max(self.last_read).max(self.status.last_write())?;
        // The proof first: the trigger is then at least as new. One that has changed or ended calls for a read.
        if !self.source.proof.covers(time) {
            return None;
        }
        let snapshot = {
            let trigger = self.triggers.borrow();
            trigger.snapshot.clone().filter(|_| trigger.calls_for_the_plugin())?
        };
        if self.triggers.has_changed().unwrap_or(true) || snapshot.extent < self.loaded.cleaner.as_ref().ok()?.extent {
            return None;
        }
        serde_json::from_slice(&snapshot.json).ok().map(Object::new)
    }
}
