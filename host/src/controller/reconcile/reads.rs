//! Gets a current copy of a deleting object: by a live read, or under `freshness: Watch` from the watch.

use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::cleanup::Cleanup;
use super::requeue::Requeue;
use crate::cluster::{Cluster, Kind};
use crate::controller::proof::MARGIN;
use crate::object::{Extent, Identity, Object};
use crate::sandbox::LiveRead;

/// A larger object is read, so that memory does not follow the size of the objects.
const MOST_BYTES: usize = 16 << 10;

/// The watch's copy as text, which is a fraction of the parsed size.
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
    /// An attempt may start from it until the time that comes with it.
    pub async fn snapshot(&mut self) -> Option<(Arc<Object>, Instant)> {
        if !self.loaded.rule.trusts_the_watch() || !self.source.is_ordered(&self.reconciler.context.cluster).await {
            return None;
        }
        // The copy must not lack what this cleanup has itself read or written.
        let time = Instant::now().checked_sub(MARGIN).max(self.last_read).max(self.status.last_write())?;
        // The proof first: the trigger is then at least as new. One that has changed or ended calls for a read.
        let proven = self.source.proof.current_as_of().filter(|proven| *proven >= time)?;
        let snapshot = {
            let trigger = self.triggers.borrow();
            trigger.snapshot.clone().filter(|_| trigger.calls_for_the_plugin())?
        };
        if self.triggers.has_changed().unwrap_or(true) || snapshot.extent < self.loaded.cleaner.as_ref().ok()?.extent {
            return None;
        }
        let object = Object::new(serde_json::from_slice(&snapshot.json).ok()?);
        Some((self.take_note_of(object), proven + MARGIN))
    }

    /// `None` if the object is gone or has been replaced.
    pub async fn read(&mut self) -> Result<Option<Arc<Object>>, String> {
        let object = read_live(&self.reconciler.context.cluster, &self.source.kind, &self.target).await?;
        self.last_read = Some(Instant::now());
        Ok(object.map(|object| self.take_note_of(object)))
    }

    fn take_note_of(&mut self, object: Object) -> Arc<Object> {
        self.status.refresh(&object, &self.loaded.rule);
        if self.loaded.rule.finalizers_on(&object).next().is_some() {
            self.loaded.rule.resource_id(&object).ok().flatten().into_iter().for_each(|id| self.history.aim_at(id));
            self.watch_for_bypass(&object);
        }
        Arc::new(object)
    }

    /// A read for a plugin that asks for the whole object. If there is none, the receiver learns why, and the read hangs.
    pub fn read_on_demand(&self) -> (LiveRead, oneshot::Receiver<Result<Requeue, String>>) {
        let (cluster, kind, target) =
            (self.reconciler.context.cluster.clone(), self.source.kind.clone(), self.target.clone());
        let (failed, failure) = oneshot::channel();
        let read = async move {
            match Box::pin(read_live(&cluster, &kind, &target)).await {
                Ok(Some(object)) => return Arc::new(object),
                ended => _ = failed.send(ended.map(|_| Requeue::Gone)),
            }
            std::future::pending().await
        };
        (read.boxed(), failure)
    }
}

/// `None` if the object is gone or has been replaced.
async fn read_live(cluster: &Cluster, kind: &Kind, target: &Identity) -> Result<Option<Object>, String> {
    let object = cluster.read(kind, target).await.map_err(|error| format!("cannot read the object: {error}"))?;
    Ok(object.filter(|object| object.uid() == target.uid))
}
