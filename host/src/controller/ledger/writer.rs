//! The one task that writes the ledger for the host.

use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tracing::{error, info, warn};

use super::handle::{LedgerHandle, LedgerOp};
use super::update::update;
use crate::catalog::Catalog;
use crate::catalog::Revision;
use crate::cluster::{Change, LedgerError, LedgerStore, Stored};
use crate::controller::HostInfo;
use crate::controller::health::HostHealth;
use crate::controller::in_force::{self, NO_ROOM};
use crate::controller::rule_set::LedgerSnapshot;
use crate::ledger::{HEARTBEAT, Ledger};
use crate::metrics::METRICS;
use crate::rule::Class;
use crate::rule::{Rule, Standing};

const RETRY: Duration = Duration::from_secs(1);
const REMINDER: Duration = Duration::from_secs(300);
const EVENT_TIME: Duration = Duration::from_secs(2);
/// Lets the objects of one mass deletion share a write.
const GATHER: Duration = Duration::from_millis(20);

pub struct LedgerWriter {
    store: LedgerStore,
    info: HostInfo,
    catalogs: watch::Receiver<Arc<Catalog>>,
    health: watch::Receiver<HostHealth>,
    ops: mpsc::UnboundedReceiver<LedgerOp>,
    snapshot: watch::Sender<LedgerSnapshot>,
    /// `None` calls for a read.
    stored: Option<Stored>,
    /// The catalog that the last try was for.
    synced: Revision,
}

impl LedgerWriter {
    /// Reads the ledger first, so that no cleanup starts before a tripped brake is known.
    pub async fn open(
        store: LedgerStore,
        info: HostInfo,
        catalogs: watch::Receiver<Arc<Catalog>>,
        health: watch::Receiver<HostHealth>,
    ) -> (Self, LedgerHandle) {
        let read = store.read_patiently().await;
        let (was_read, stored) = (read.is_ok(), read.ok().flatten());
        let ledger = stored.as_ref().map(|stored| stored.ledger.clone()).unwrap_or_default();
        let (snapshot, snapshots) =
            watch::channel(LedgerSnapshot { ledger, exists: stored.is_some(), was_read, is_in_order: None });
        let (sender, ops) = mpsc::unbounded_channel();
        (
            Self { store, info, catalogs, health, ops, snapshot, stored, synced: Revision::default() },
            LedgerHandle { ops: sender, snapshots },
        )
    }

    pub async fn run(mut self) {
        let mut watch = self.store.watch();
        let (mut due, mut ops, mut complaint) = (Instant::now(), Vec::new(), None);
        loop {
            tokio::select! {
                () = sleep_until(due) => {}
                // Nothing that a team does is in the ledger.
                Ok(()) = self.catalogs.wait_for(|catalog| catalog.revision != self.synced).map_ok(drop) => {}
                Ok(()) = self.health.changed() => {}
                Some(op) = self.ops.recv() => {
                    ops.push(op);
                    tokio::time::sleep(GATHER).await;
                    ops.extend(std::iter::from_fn(|| self.ops.try_recv().ok()));
                }
                Some(change) = watch.next() => if !self.calls_for_a_write(&change).await {
                    continue;
                },
            }
            let answers = self.sync(&ops).await;
            METRICS.ledger_up.set(answers.is_ok().into());
            self.snapshot
                .send_if_modified(|snapshot| snapshot.is_in_order.replace(answers.is_ok()) != Some(answers.is_ok()));
            due = Instant::now() + if answers.is_ok() { HEARTBEAT.unsigned_abs() } else { RETRY };
            self.complain(answers.as_ref().err(), &mut complaint).await;
            for (index, op) in ops.drain(..).enumerate() {
                match op {
                    LedgerOp::Admit(.., reply) => {
                        _ = reply.send(answers.as_ref().map(|all| all[index]).map_err(Clone::clone))
                    }
                    LedgerOp::Drop(..) | LedgerOp::DropSecrets(..) | LedgerOp::DropClassClaim(..) => {}
                    LedgerOp::Stop(reply) => {
                        _ = reply.send(());
                        return;
                    }
                }
            }
        }
    }

    /// `last` is the last complaint, and when an Event last told of it.
    async fn complain(&self, error: Option<&LedgerError>, last: &mut Option<(String, Option<Instant>)>) {
        let Some(message) = error.map(LedgerError::to_string) else {
            if last.take().is_some() {
                info!("the ledger is in order again");
            }
            return;
        };
        let (before, mut told) = last.take().unwrap_or_default();
        if before != message {
            let cleanups = if self.snapshot.borrow().was_read { "brakes admit nothing" } else { "no cleanup starts" };
            error!("{message}; new rules add no finalizers and {cleanups} until that is mended");
        }
        if told.is_none_or(|at| at.elapsed() >= if before == message { REMINDER } else { HEARTBEAT.unsigned_abs() }) {
            let recorded = tokio::time::timeout(EVENT_TIME, self.store.record_failure(&message)).await;
            told = matches!(recorded, Ok(Ok(()))).then(Instant::now).or(told);
        }
        *last = Some((message, told));
    }

    /// Takes in someone else's change. Two hosts that were wrongly given one ledger must not answer each other's writes.
    async fn calls_for_a_write(&mut self, change: &Change) -> bool {
        let is_known = |version| self.stored.as_ref().is_some_and(|stored| stored.resource_version == version);
        match change {
            Change::Seen(object) if !is_known(object.resource_version()) => {}
            Change::Gone(_) => {}
            _ => return false,
        }
        if self.read().await.is_err() {
            return true;
        }
        let Some(Stored { ledger, .. }) = &self.stored else { return true };
        let catalog = self.catalogs.borrow().clone();
        let oversized = ledger.host.as_ref().map_or(&[][..], |host| &host.oversized);
        let rules = in_force::rules(&catalog, ledger, &self.info, oversized);
        let mut claims =
            rules.iter().map(|one| &one.rule).filter(|rule| rule.standing != Standing::Orphaned).flat_map(Rule::claims);
        claims.any(|claim| !ledger.claims.contains(&claim))
            || catalog.classes.all().flat_map(Class::claims).any(|claim| !ledger.class_claims.contains(&claim))
    }

    /// Returns each op's answer.
    async fn sync(&mut self, ops: &[LedgerOp]) -> Result<Vec<bool>, LedgerError> {
        let mut races = 0;
        self.synced = self.catalogs.borrow().revision;
        loop {
            if self.stored.is_none() {
                self.read().await?;
            }
            let (catalog, health) =
                (self.catalogs.borrow_and_update().clone(), self.health.borrow_and_update().clone());
            // If it was deleted, it is made again from memory.
            let mut ledger = self.snapshot.borrow().ledger.clone();
            let answers = update(&mut ledger, &self.info, &catalog, health, ops, Timestamp::now());
            let before = self.stored.take();
            if before.as_ref().is_some_and(|before| before.ledger == ledger) {
                self.stored = before;
                return Ok(answers);
            }
            match self.store.write(before.as_ref(), &ledger).await {
                Err(error) if error.is_a_race() && races < 5 => races += 1,
                written => {
                    self.publish(Some(written?));
                    return Ok(answers);
                }
            }
        }
    }

    async fn read(&mut self) -> Result<(), LedgerError> {
        self.stored = None;
        let stored = self.store.read().await?;
        self.publish(stored);
        Ok(())
    }

    fn publish(&mut self, stored: Option<Stored>) {
        self.snapshot.send_modify(|snapshot| {
            if snapshot.exists && stored.is_none() {
                warn!(ledger = self.store.place(), "the ledger was deleted; writing it again");
            }
            (snapshot.exists, snapshot.was_read) = (stored.is_some(), true);
            let Some(Stored { ledger, .. }) = &stored else { return };
            for (rule, _) in ledger.brakes.iter().filter(|(_, brake)| brake.tripped.is_some()) {
                if !snapshot.ledger.controls(rule, 0).braked {
                    error!(rule, "the brake has tripped; no new cleanup starts until `epilogue resume {rule}`");
                }
            }
            let oversized =
                |ledger: &Ledger| ledger.host.as_ref().map(|host| host.oversized.clone()).unwrap_or_default();
            let (before, now) = (oversized(&snapshot.ledger), oversized(ledger));
            now.iter()
                .filter(|rule| !before.contains(rule))
                .for_each(|rule| error!(rule, "this rule is refused: {NO_ROOM}"));
            METRICS.oversized_rules.set(now.len().try_into().unwrap_or(i64::MAX));
            snapshot.ledger = ledger.clone();
        });
        self.stored = stored;
    }
}
