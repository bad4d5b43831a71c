//! Finds out whether another object owns a target's resource.
//!
//! An owner counts only after a live read. "There is none" needs a list, or a watch that is proven current.

mod index;
mod lists;
mod view;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::time::Instant;

pub use view::{Ownership, View};

use super::proof::MARGIN;
use crate::catalog::LoadedRule;
use crate::cluster::{ApiError, Cluster, Kind, KindName};
use crate::lifecycle::{Owner, OwnerState, Sharing};
use crate::object::{Identity, Object};
use crate::resources::{self, Place};
use crate::rule::Rule;
use index::Wanted;
use lists::Lists;

#[derive(Default)]
pub struct Owners {
    /// By what each watch covers.
    views: Mutex<HashMap<Place, Weak<View>>>,
    lists: Lists,
}

pub struct Inquiry<'a> {
    pub cluster: &'a Cluster,
    pub loaded: &'a LoadedRule,
    pub kind: &'a Kind,
    pub target: &'a Object,
    pub id: &'a str,
    /// When the host learnt of the deletion.
    pub since: Instant,
}

/// The candidates that have been read, and those of them that are owners.
struct Readings {
    known: BTreeSet<String>,
    owners: Vec<Owner>,
}

impl Owners {
    /// For a watch of the kind in one namespace, or in all.
    pub fn new_view(&self, kind: &Kind, namespace: Option<&str>) -> Arc<View> {
        let view = Arc::default();
        self.views.lock().insert(Place::new(kind, namespace), Arc::downgrade(&view));
        view
    }

    /// A team's rule has none, since its objects are judged some time after the watch has shown them.
    fn view_of(&self, rule: &Rule, kind: &KindName, namespace: Option<&str>) -> Option<Arc<View>> {
        if rule.is_of_a_team() {
            return None;
        }
        let views = self.views.lock();
        let find = |namespace: Option<&str>| {
            views.get(&Place { kind: kind.clone(), namespace: namespace.map(str::to_owned) })?.upgrade()
        };
        find(namespace).or_else(|| find(None))
    }

    pub async fn sharing(&self, inquiry: Inquiry<'_>) -> Result<Sharing, ApiError> {
        let Inquiry { cluster, loaded, kind: own_kind, target, id, since } = inquiry;
        let (rule, asked) = (&loaded.rule, Instant::now());
        let namespace = rule.resource.as_ref().and_then(|resource| resource.namespace_of_owners(target));
        let wanted = Wanted { rule: &rule.name, id, namespace };
        let mut readings = Readings { known: BTreeSet::from([target.uid().to_owned()]), owners: Vec::new() };
        let own_view = self.view_of(rule, &own_kind.name, target.namespace());

        for place in resources::places_of_owners(cluster, rule, target).await {
            let view = self.view_of(rule, &place.kind, place.namespace.as_deref());
            let watched = view.as_ref().zip(cluster.kind(&place.kind).await.ok());
            // Whatever its age, the watch can name a candidate.
            if let Some((view, kind)) = &watched
                && readings.finds_heir(&inquiry, kind, |known| view.find(&wanted, known)).await?
            {
                break;
            }
            // The target's own watch has shown its deletion, and so all that came before.
            let is_own = view.as_ref().zip(own_view.as_ref()).is_some_and(|(view, own)| Arc::ptr_eq(view, own));
            let recently = asked.checked_sub(MARGIN).unwrap_or(asked);
            let time = if is_own { recently } else { recently.max(since) };
            let list = self.lists.owners(cluster, loaded, &place, if is_own { asked } else { time });
            let listed = match &watched {
                Some((view, _)) => tokio::select! {
                    biased;
                    () = view.proven(rule, time) => None,
                    found = async { view.proof.out_of_patches(time).await; list.await } => Some(found?),
                },
                None => Some(list.await?),
            };
            let has_heir = match (listed, &watched) {
                (Some(Some((kind, index))), _) => {
                    readings.finds_heir(&inquiry, &kind, |known| index.find(&wanted, known)).await?
                }
                (None, Some((view, kind))) => {
                    readings.finds_heir(&inquiry, kind, |known| view.find(&wanted, known)).await?
                }
                _ => false,
            };
            if has_heir {
                break;
            }
        }
        Ok(Sharing::among(&readings.owners))
    }
}

impl Readings {
    /// Reads candidates until one can take the resource over.
    async fn finds_heir(
        &mut self,
        Inquiry { cluster, loaded, target, id, .. }: &Inquiry<'_>,
        kind: &Kind,
        next: impl Fn(&BTreeSet<String>) -> Option<Identity>,
    ) -> Result<bool, ApiError> {
        while let Some(candidate) = next(&self.known) {
            let live = cluster.read(kind, &candidate).await?;
            self.known.insert(candidate.uid);
            let live = live.filter(|object| loaded.rule.is_fellow_owner(target, id, object));
            self.owners.extend(live.map(|object| Owner::new(&object, &loaded.rule)));
            if self.owners.last().is_some_and(|owner| owner.state == OwnerState::Protected) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
