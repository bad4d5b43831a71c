//! The watch's copy of a deleting object, from which an attempt may start under `freshness: Watch`.

use std::sync::Arc;

use tokio::time::Instant;

use super::cleanup::Cleanup;
use crate::controller::proof::MARGIN;
use crate::object::{Extent, Object};

/// A larger object is read, so that memory does not follow the size of the objects.
const MOST_BYTES: usize = 16 << 10;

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
