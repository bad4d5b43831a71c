//! The watch that a cleanup came from.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
use tracing::warn;

use crate::cluster::{Cluster, Kind};
use crate::controller::proof::Proof;

const ASK_AGAIN: Duration = Duration::from_secs(300);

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
    pub(super) async fn is_ordered(&self, cluster: &Cluster) -> bool {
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
