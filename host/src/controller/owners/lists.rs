//! Live lists of a rule's owners, each shared by all the cleanups that wait for one.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::index::{Entry, Index};
use crate::catalog::{LoadedRule, Revision};
use crate::cluster::{ApiError, Cluster, Kind};
use crate::controller::proof::MARGIN;
use crate::resources::Place;

type Slot = tokio::sync::Mutex<Option<Listed>>;

/// `None` if the kind does not exist.
pub type Found = Option<(Arc<Kind>, Arc<Index>)>;

struct Listed {
    began: Instant,
    /// As long again after its end, so that objects which are held do not keep the API server listing.
    next_not_before: Instant,
    found: Result<Found, ApiError>,
}

#[derive(Default)]
pub struct Lists(Mutex<HashMap<(Revision, Place), Weak<Slot>>>);

impl Lists {
    /// From a list that began at `time` or later.
    pub async fn owners(
        &self,
        cluster: &Cluster,
        loaded: &LoadedRule,
        place: &Place,
        time: Instant,
    ) -> Result<Found, ApiError> {
        let slot = self.slot((loaded.revision, place.clone()));
        // Held across the list. If that is cancelled, the next in line takes over.
        let mut last = slot.lock().await;
        match last.as_ref() {
            Some(listed) if listed.began >= time => return listed.found.clone(),
            Some(listed) => tokio::time::sleep_until(listed.next_not_before).await,
            None => {}
        }
        let (began, rule, mut index) = (Instant::now(), &loaded.rule, Index::default());
        let kind = place.visit(cluster, rule, |object| {
            let id = rule.owned_id(&object).filter(|_| !object.is_deleting());
            index.0.extend(id.map(|id| Arc::new(Entry::new(&rule.name, id, &object))));
        });
        let found = kind.await.map(|kind| kind.map(|kind| (kind, Arc::new(index))));
        let (next_not_before, kept) = (Instant::now() + began.elapsed(), slot.clone());
        // Nobody else may be waiting, and the slot has to last for as long as it has a say.
        tokio::spawn(tokio::time::sleep_until(next_not_before.max(began + MARGIN)).map(|()| drop(kept)));
        last.insert(Listed { began, next_not_before, found }).found.clone()
    }

    fn slot(&self, key: (Revision, Place)) -> Arc<Slot> {
        let mut slots = self.0.lock();
        slots.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            slots.retain(|_, slot| slot.strong_count() > 0);
            let slot = Arc::default();
            slots.insert(key, Arc::downgrade(&slot));
            slot
        })
    }
}
