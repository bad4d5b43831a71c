//! Scheduling: asks `lifecycle` what is next, then does it through `attempt` and `cluster`.
//!
//! `watch` follows each kind and adds finalizers, `reconcile` runs the cleanups, `secrets` keeps the targets' own
//! Secrets, `owners` finds who shares a resource, `objects` reports on rules that are cluster objects, and
//! `ledger` keeps the ledger. Nothing is kept for an object that
//! needs no work, unless its rule names its resource.

mod audit;
mod context;
mod events;
mod failures;
mod headcount;
mod health;
mod host_info;
mod in_flight;
mod in_force;
mod ledger;
mod objects;
mod owners;
mod permissions;
mod proof;
mod reconcile;
mod rule_set;
mod scans;
mod secrets;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::sync::watch::{Receiver, Sender};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub use host_info::HostInfo;

use crate::capability::Effects;
use crate::catalog::Catalog;
use crate::cluster::{Cluster, KindName, LedgerStore};
use crate::metrics::METRICS;
use crate::rule::Class;
use audit::Auditor;
use context::ControllerContext;
use events::EventRecorder;
use failures::Failures;
use health::HealthReporter;
use in_flight::InFlight;
use ledger::{LedgerHandle, LedgerWriter};
use reconcile::Reconciler;
use rule_set::{LedgerSnapshot, RuleSet};
use watch::{KindWatcher, Startup, WatchContext};

/// For the last Events and the last heartbeat. A standby is waiting for the lease.
const FAREWELL_TIME: Duration = Duration::from_millis(500);

/// Dropping it stops all its work.
pub struct Controller {
    context: Arc<ControllerContext>,
    watching: Arc<WatchContext>,
    ledger: LedgerHandle,
    info: HostInfo,
    catalogs: Receiver<Arc<Catalog>>,
    snapshots: Receiver<LedgerSnapshot>,
    rule_set: Sender<Arc<RuleSet>>,
    watched: HashSet<KindName>,
    tasks: JoinSet<()>,
    /// The last request in the ledger that a rule set was made under.
    heard: u64,
}

impl Controller {
    pub async fn start(
        cluster: Arc<Cluster>,
        effects: Arc<dyn Effects>,
        info: HostInfo,
        catalogs: Receiver<Arc<Catalog>>,
        draining: &CancellationToken,
    ) -> Self {
        let (health, adds, rule_set) = (HealthReporter::default(), InFlight::default(), Sender::default());
        let store = LedgerStore::new(cluster.clone(), info.site.instance.clone());
        let (writer, ledger) = LedgerWriter::open(store, info.clone(), catalogs.clone(), health.subscribe()).await;
        let context = Arc::new(ControllerContext {
            events: EventRecorder::new(cluster.clone()),
            cluster: cluster.clone(),
            rule_sets: rule_set.subscribe(),
            health: health.clone(),
            failures: Failures::default(),
            audit: Auditor::new(info.audit_log.clone()),
            owners: Default::default(),
            headcounts: headcount::Headcounts::new(info.rule_objects.is_some()),
            secret_needs: Default::default(),
            draining: draining.child_token(),
        });
        let reconciler = Reconciler::new(context.clone(), effects.clone(), ledger.clone());
        let watching = Arc::new(WatchContext {
            controller: context.clone(),
            reconciler,
            adds: adds.clone(),
            startup: Startup::default(),
            resync_interval: info.resync_interval,
            site: info.site.clone(),
            team_lists: WatchContext::team_lists(),
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(writer.run());
        tasks.spawn(context.audit.clone().run(health.clone()));
        tasks.spawn(scans::run(context.clone(), effects));
        tasks.spawn(secrets::run(context.clone(), adds.clone(), info.clone()));
        if let Some(objects) = info.rule_objects.clone() {
            tasks.spawn(objects::run(context.clone(), adds.clone(), objects, info.site.instance.clone()));
        }
        tasks.spawn(ledger::prune(
            cluster.clone(),
            info.site.instance.clone(),
            ledger.clone(),
            adds,
            rule_set.subscribe(),
        ));
        tasks.spawn(context.failures.clone().publish(health.clone(), rule_set.subscribe()));
        tasks.spawn(permissions::run(cluster, health, catalogs.clone()));
        let (snapshots, watched) = (ledger.snapshots(), HashSet::new());
        let mut controller =
            Self { context, watching, ledger, info, catalogs, snapshots, rule_set, watched, tasks, heard: 0 };
        controller.update_rule_set();
        controller.watching.startup.close();
        controller
    }

    /// Ends once this host has written the ledger, and every kind has been listed or was refused with a reason.
    pub fn started(&self) -> impl Future<Output = ()> + use<> {
        let (startup, mut snapshots) = (self.watching.startup.clone(), self.snapshots.clone());
        async move {
            startup.listed().await;
            let is_ours = |snapshot: &LedgerSnapshot| {
                snapshot.ledger.host.as_ref().is_some_and(|host| host.name == crate::cluster::host_name())
            };
            if snapshots.wait_for(is_ours).await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    /// Runs until draining begins, then gives running attempts `grace` to finish.
    pub async fn run(mut self, grace: Duration) -> Result<()> {
        let (context, reconciler) = (self.context.clone(), self.watching.reconciler.clone());
        tokio::select! {
            followed = self.follow() => followed?,
            () = async {
                context.draining.cancelled().await;
                info!("draining: running attempts may finish, and no new ones start");
                reconciler.drain(grace).await;
            } => {}
        }
        let farewell = async { tokio::join!(context.events.flush(), context.audit.flush(), self.ledger.record_stop()) };
        _ = tokio::time::timeout(FAREWELL_TIME, farewell).await;
        Ok(())
    }

    /// It goes on during a drain, to cancel attempts whose objects or rules go away.
    async fn follow(&mut self) -> Result<()> {
        loop {
            tokio::select! {
                changed = self.catalogs.changed() => if changed.is_err() {
                    bail!("the plugin directory is no longer followed");
                },
                Ok(()) = self.snapshots.changed() => {}
                // A restart is better than a kind that nobody watches.
                Some(ended) = self.tasks.join_next() => bail!("a task ended unexpectedly: {ended:?}"),
            }
            self.update_rule_set();
        }
    }

    fn update_rule_set(&mut self) {
        let catalog = self.catalogs.borrow_and_update().clone();
        let (rule_set, serial) = {
            let snapshot = self.snapshots.borrow_and_update();
            (self.rule_set.borrow().next(&catalog, &snapshot, &self.info), snapshot.ledger.requests.serial)
        };
        if let Some(rule_set) = rule_set.map(Arc::new) {
            let kinds = rule_set.kinds();
            let watches = kinds.len() * self.info.site.namespaces.len().max(1);
            self.watching.reconciler.fit_limits(&rule_set, self.info.open_files, watches);
            self.set_metrics(&rule_set);
            self.log_halts(&rule_set);
            self.rule_set.send_replace(rule_set.clone());
            kinds.into_iter().for_each(|kind| self.watch(kind));
        }
        if std::mem::replace(&mut self.heard, serial) != serial {
            let (adds, health) = (self.watching.adds.clone(), self.context.health.clone());
            let reconciler = self.watching.reconciler.clone();
            crate::task::spawn("confirmation", async move {
                adds.landed().await;
                reconciler.paused_rules_have_stopped().await;
                health.set_obeyed(serial);
            });
        }
    }

    fn set_metrics(&self, rule_set: &RuleSet) {
        let snapshot = self.snapshots.borrow();
        let classes = rule_set.catalog.classes.all().map(|class| class.widest.name.as_str());
        let classes = classes.chain((!rule_set.team_kinds.is_empty()).then_some(Class::NONE));
        let classes = classes.map(|label| (label, snapshot.ledger.controls(label, self.info.baseline)));
        METRICS.set_rules(
            rule_set.rules.iter().map(|loaded| (loaded.rule.name.as_str(), loaded.rule.controls)).chain(classes),
        );
    }

    fn log_halts(&self, rule_set: &RuleSet) {
        let before = self.rule_set.borrow();
        for rule in rule_set.rules.iter().map(|loaded| &loaded.rule).filter(|rule| rule.controls.halted) {
            if before.get(&rule.name).is_some_and(|old| !old.rule.controls.halted) {
                warn!(rule = rule.name, "`epilogue release` has stopped this host from adding the finalizer");
            }
        }
    }

    fn watch(&mut self, name: KindName) {
        if !self.watched.insert(name.clone()) {
            return;
        }
        let named = self.info.site.namespaces.iter().cloned().map(Some);
        let namespaces: Vec<_> = if named.len() == 0 { vec![None] } else { named.collect() };
        for (index, namespace) in namespaces.into_iter().enumerate() {
            self.tasks.spawn(KindWatcher::new(self.watching.clone(), name.clone(), namespace, index == 0).run());
        }
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.context.draining.cancel();
        METRICS.set_rules(std::iter::empty());
        METRICS.set_failures(std::iter::empty());
        METRICS.ledger_up.set(0);
        METRICS.oversized_rules.set(0);
    }
}

async fn if_present<T>(work: Option<impl Future<Output = T>>) -> T {
    match work {
        Some(work) => work.await,
        None => std::future::pending().await,
    }
}
