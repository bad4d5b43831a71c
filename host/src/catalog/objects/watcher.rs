//! Follows the three kinds.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Coverage, RuleObjects, served_kind};
use crate::cluster::{ApiError, Change, Cluster, Depth, Query, Watch};
use crate::object::Object;
use crate::rule::{Instance, RuleKind, RuleObject, Site};
use crate::task;

/// How long the directory's rules wait for a first list that fails for no lasting reason.
const PATIENCE: Duration = Duration::from_secs(20);

impl RuleObjects {
    /// Returns once each kind has been listed, or cannot be.
    pub async fn follow(cluster: &Arc<Cluster>, site: &Site, resync_interval: Duration) -> Self {
        let (objects, first_lists) = (Self::default(), TaskTracker::new());
        for kind in RuleKind::ALL {
            let confined = site.namespaces.iter().filter(|_| kind.is_namespaced()).cloned().map(Some);
            for namespace in Some(confined.collect::<Vec<_>>()).filter(|all| !all.is_empty()).unwrap_or(vec![None]) {
                let query = Query::new(namespace.as_deref(), Depth::Full);
                let watch = Watch::start(cluster.clone(), served_kind(kind).name, query, Some(resync_interval));
                let watcher =
                    Watcher { objects: objects.clone(), coverage: (kind, namespace), instance: site.instance.clone() };
                watcher.set_trouble(Some("the first list has not been answered yet".to_owned()));
                task::spawn("watch of rules", watcher.run(watch, first_lists.token()));
            }
        }
        first_lists.close();
        _ = tokio::time::timeout(PATIENCE, first_lists.wait()).await;
        objects
    }
}

struct Watcher {
    objects: RuleObjects,
    coverage: Coverage,
    instance: Instance,
}

impl Watcher {
    async fn run(self, mut watch: Watch, first_list: TaskTrackerToken) {
        let (mut first_list, mut listed) = (Some(first_list), None::<HashSet<String>>);
        while let Some(change) = watch.next().await {
            match change {
                Change::Listing(_) | Change::Resyncing => listed = Some(HashSet::new()),
                Change::Seen(object) | Change::Found(object) => {
                    listed.iter_mut().for_each(|uids| _ = uids.insert(object.uid().to_owned()));
                    match RuleObject::new(self.coverage.0, &object, &self.instance) {
                        Some(object) => self.objects.change(|store| store.put(object)),
                        None => self.remove(&object),
                    }
                }
                Change::Gone(object) => self.remove(&object),
                Change::Listed | Change::Resynced(Ok(())) => {
                    self.keep_only(&listed.take().unwrap_or_default());
                    // A list can go on working while the watch is refused.
                    if first_list.take().is_some() {
                        self.set_trouble(None);
                    }
                }
                Change::Following => self.set_trouble(None),
                // The rules stay as they were. A CRD that is deleted takes its objects along first, one by one.
                Change::Trouble(error) => {
                    let is_missing = matches!(error, ApiError::NotServed(_));
                    let advice = if is_missing { "; `epilogue manifests crds` prints it" } else { "" };
                    self.set_trouble(Some(format!("{error}{advice}")));
                    first_list.take_if(|_| is_missing || error.is_forbidden());
                }
                Change::Resynced(Err(_)) => listed = None,
            }
        }
    }

    fn remove(&self, object: &Object) {
        let namespace = object.namespace().unwrap_or_default();
        self.objects.change(|store| store.remove(namespace, |known| known.identity.uid == object.uid()));
    }

    fn keep_only(&self, uids: &HashSet<String>) {
        let (kind, only) = &self.coverage;
        self.objects.change(|store| {
            for namespace in only.clone().map_or_else(|| store.objects.keys().cloned().collect(), |only| vec![only]) {
                store.remove(&namespace, |known| known.kind == *kind && !uids.contains(&known.identity.uid));
            }
            store.listed.insert(self.coverage.clone());
        });
    }

    fn set_trouble(&self, why: Option<String>) {
        let (kind, namespace) = &self.coverage;
        let place = namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        let why = why.map(|why| format!("cannot watch {}{place}: {why}", kind.name()));
        self.objects.change(|store| store.set_trouble(&self.coverage, why));
    }
}
