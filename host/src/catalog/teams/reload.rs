//! Adds the teams' rules to each catalog, and loads a namespace again when its rules or the classes change.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval_at, sleep_until};
use tokio_util::time::DelayQueue;

use super::load::{Written, load};
use super::{Shares, Team};
use crate::catalog::{Catalog, RuleObjects};
use crate::pace::Pace;

const LOADS_AT_ONCE: usize = 4;
/// After a load, a namespace rests this many times as long as that took.
const REST: u32 = 4;
/// The least time between two catalogs, since every watch has a look at each.
const PUBLISH_GAP: Duration = Duration::from_millis(50);
/// A fault can pass with no edit, as when a plugin timed out on a busy node.
const RETRY: Duration = Duration::from_secs(60);

pub struct TeamReloader {
    objects: RuleObjects,
    base: Arc<Catalog>,
    teams: BTreeMap<String, Arc<Team>>,
    queue: VecDeque<String>,
    /// The namespaces that are being loaded, or rest.
    busy: HashSet<String>,
    loading: JoinSet<(String, Team, Duration)>,
    resting: DelayQueue<String>,
}

impl TeamReloader {
    /// Loads every namespace, since the objects of a rule that is missing would count as orphans.
    pub async fn start(objects: RuleObjects, base: Arc<Catalog>) -> (Self, Arc<Catalog>) {
        let queue = objects.take_changed_namespaces().into_iter().collect();
        let (teams, busy, loading, resting) = Default::default();
        let mut reloader = Self { objects, base, teams, queue, busy, loading, resting };
        reloader.start_loads();
        while let Some(loaded) = reloader.loading.join_next().await {
            loaded.into_iter().for_each(|loaded| reloader.finish(loaded));
            reloader.start_loads();
        }
        let catalog = reloader.catalog();
        (reloader, catalog)
    }

    pub async fn run(mut self, mut bases: watch::Receiver<Arc<Catalog>>, catalogs: watch::Sender<Arc<Catalog>>) {
        let (mut changes, mut retries) = (self.objects.changes(), interval_at(Instant::now() + RETRY, RETRY));
        let (mut has_news, mut published) = (false, Instant::now());
        changes.mark_changed();
        loop {
            tokio::select! {
                changed = bases.changed() => {
                    let Ok(()) = changed else { return };
                    self.base = bases.borrow_and_update().clone();
                    let classes = self.base.classes.clone();
                    self.enqueue_where(|team| !Arc::ptr_eq(&team.classes, &classes));
                    has_news = true;
                }
                Ok(()) = changes.changed() => self.objects.take_changed_namespaces().into_iter().for_each(|name| self.enqueue(name)),
                Some(Ok(loaded)) = self.loading.join_next() => {
                    self.finish(loaded);
                    has_news = true;
                }
                Some(rested) = self.resting.next() => {
                    self.busy.remove(rested.get_ref());
                }
                _ = retries.tick() => self.enqueue_where(|team| team.members.values().any(|member| !member.faults.is_empty())),
                () = sleep_until(published + PUBLISH_GAP), if has_news => {
                    catalogs.send_replace(self.catalog());
                    (has_news, published) = (false, Instant::now());
                }
            }
            self.start_loads();
        }
    }

    fn catalog(&self) -> Arc<Catalog> {
        Arc::new(Catalog { teams: self.teams.clone(), ..Catalog::clone(&self.base) })
    }

    fn enqueue(&mut self, namespace: String) {
        if !self.queue.contains(&namespace) {
            self.queue.push_back(namespace);
        }
    }

    fn enqueue_where(&mut self, is_due: impl Fn(&Team) -> bool) {
        let due: Vec<_> = self.teams.iter().filter(|(_, team)| is_due(team)).map(|(name, _)| name.clone()).collect();
        due.into_iter().for_each(|namespace| self.enqueue(namespace));
    }

    fn start_loads(&mut self) {
        while self.loading.len() < LOADS_AT_ONCE {
            let next = self.queue.iter().position(|namespace| !self.busy.contains(namespace));
            let Some(namespace) = next.and_then(|index| self.queue.remove(index)) else { return };
            self.busy.insert(namespace.clone());
            let (objects, classes) = (self.objects.in_namespace(&namespace), self.base.classes.clone());
            let previous = self.teams.get(&namespace).cloned();
            self.loading.spawn(crate::task::vital("loader of a team's rules", async move {
                let new_shares = || Shares { pace: Pace::limited(), ..Shares::default() };
                let shares = previous.as_ref().map_or_else(new_shares, |team| team.shares.clone());
                let (started, written) = (Instant::now(), objects.iter().map(Written::of).collect());
                let team = load(&namespace, written, &classes, previous.as_deref(), shares).await;
                (namespace, team, started.elapsed())
            }));
        }
    }

    fn finish(&mut self, (namespace, team, time): (String, Team, Duration)) {
        self.resting.insert(namespace.clone(), time * REST);
        if !Arc::ptr_eq(&team.classes, &self.base.classes) {
            self.enqueue(namespace.clone());
        }
        if team.members.is_empty() {
            self.teams.remove(&namespace);
        } else {
            self.teams.insert(namespace, Arc::new(team));
        }
    }
}
