//! Runs a task for each object that is owed a cleanup.

mod cleanup;
mod fair_queue;
mod limits;
mod rate_limit;
mod reads;
mod release;
mod requeue;
mod retire_after;
mod source;
mod status;
mod steps;
mod task;
mod trigger;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::{Instrument, warn};

pub use reads::Snapshot;
pub use source::Source;
pub use trigger::Trigger;

use super::context::ControllerContext;
use super::ledger::LedgerHandle;
use super::rule_set::RuleSet;
use crate::capability::Effects;
use crate::catalog::LoadedRule;
use crate::ledger::Trouble;
use crate::object::Object;
use cleanup::Cleanup;
use limits::LimitsByRule;
use retire_after::RetireAfter;

/// What all cleanups share.
pub struct Reconciler {
    context: Arc<ControllerContext>,
    effects: Arc<dyn Effects>,
    ledger: LedgerHandle,
    limits: LimitsByRule,
    retire_after: RetireAfter,
    tasks: TaskTracker,
}

impl Reconciler {
    pub fn new(context: Arc<ControllerContext>, effects: Arc<dyn Effects>, ledger: LedgerHandle) -> Arc<Self> {
        let (limits, retire_after) = (LimitsByRule::default(), RetireAfter::default());
        Arc::new(Self { context, effects, ledger, limits, retire_after, tasks: TaskTracker::new() })
    }

    /// The task ends when the finalizer is off, when the sender is dropped, or when the host drains.
    /// `has_left_before` says that a list may be showing an object which was released a moment ago.
    pub fn spawn(
        self: &Arc<Self>,
        source: Arc<Source>,
        object: &Object,
        loaded: Arc<LoadedRule>,
        trigger: Trigger,
        has_left_before: bool,
        first_reconcile: Option<TaskTrackerToken>,
    ) -> watch::Sender<Trigger> {
        let target = object.identity();
        let span = tracing::error_span!("cleanup", rule = loaded.rule.name, kind = object.kind(), object = %target, uid = target.uid);
        let (sender, triggers) = watch::channel(trigger);
        let pace = loaded.rule.team.is_some().then(|| loaded.rule.pace.clone());
        let mut cleanup = Cleanup::new(self.clone(), source, object, loaded, triggers);
        if !has_left_before {
            cleanup.watch_for_bypass(object);
        }
        let task = cleanup.run(first_reconcile).instrument(span);
        match pace {
            Some(pace) => self.tasks.spawn(pace.in_turns(Box::pin(task))),
            None => self.tasks.spawn(task),
        };
        sender
    }

    pub fn fit_limits(&self, rule_set: &RuleSet, open_files: usize, watches: usize) {
        let sharers = limits::sharers(rule_set);
        let ceiling =
            limits::ceiling(sharers.values().map(|rule| rule.limits.concurrency).collect(), open_files, watches);
        self.limits.fit(&sharers, ceiling);
        let cut = sharers.values().filter(|rule| rule.limits.concurrency > ceiling).map(|rule| rule.label().to_owned());
        let rules = Vec::from_iter(cut.collect::<BTreeSet<_>>());
        let message = format!(
            "the host may open only {open_files} files, so it runs at most {ceiling} attempts at once; raise its hard \
             limit, or lower limits.concurrency"
        );
        self.context
            .health
            .set_trouble("open files".to_owned(), (!rules.is_empty()).then_some(Trouble { rules, message }));
    }

    /// Once this returns, no rule that is paused has an attempt under way, or will start one.
    pub async fn paused_rules_have_stopped(&self) {
        let rule_set = self.context.rule_set();
        for rule in rule_set.all().filter(|rule| rule.controls.paused) {
            self.limits.of(rule).acting.landed().await;
        }
    }

    /// Gives the running attempts `grace` to finish.
    pub async fn drain(&self, grace: Duration) {
        self.tasks.close();
        if tokio::time::timeout(grace, self.tasks.wait()).await.is_err() {
            warn!(attempts = self.tasks.len(), "stopping unfinished attempts; their objects stay held");
        }
    }
}
