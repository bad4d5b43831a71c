//! The task that sees one object through one rule: when it reconciles, and when it ends.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::cleanup::Cleanup;
use super::rate_limit::RatePermit;
use super::requeue::Requeue;
use super::trigger::Trigger;
use crate::controller::if_present;
use crate::ledger::FailureCause;
use crate::lifecycle::{Hold, State, Step};

/// How long a queue may stand still before the objects in it say so.
const STANDSTILL: Duration = Duration::from_secs(10);
/// Most predecessors and compilations finish within this, which spares the object a status.
const AFTER_GRACE: Duration = Duration::from_secs(2);

const PANIC: &str = "the host failed; its log has the details";
const PANIC_PAUSE: Duration = Duration::from_secs(10);

impl Cleanup {
    pub async fn run(mut self, mut first_reconcile: Option<TaskTrackerToken>) {
        // One object must not end the host, nor be forgotten. This handler logs nothing, as the log may be the cause.
        while AssertUnwindSafe(self.work(first_reconcile.take())).catch_unwind().await.is_err() {
            self.status.set_back(FailureCause::Reconcile, PANIC);
            if self.reconciler.context.draining.run_until_cancelled(tokio::time::sleep(PANIC_PAUSE)).await.is_none() {
                return;
            }
        }
    }

    async fn work(&mut self, mut first_reconcile: Option<TaskTrackerToken>) {
        let (mut repeat, context) = (None::<RatePermit>, self.reconciler.context.clone());
        if !context.rule_set().is_settled {
            let mut rule_sets = context.rule_sets.clone();
            context
                .draining
                .run_until_cancelled(async { _ = rule_sets.wait_for(|rule_set| rule_set.is_settled).await })
                .await;
        }
        while self.triggers.has_changed().is_ok() && !self.reconciler.context.draining.is_cancelled() {
            let trigger = self.triggers.borrow_and_update().clone();
            let waited_for = self.status.waiting_for();
            let is_loading = trigger.step == Step::Hold(Hold::Loading);
            let requeue = self.obey(trigger).await;
            first_reconcile.take_if(|_| !is_loading && !matches!(requeue, Requeue::Again));
            // Only attempts that get no further count, so a backlog clears at full speed once its backend is back.
            let got_further = matches!(requeue, Requeue::Released | Requeue::Gone)
                || self.status.waiting_for().is_some_and(|reason| Some(reason) != waited_for);
            repeat.take().filter(|_| got_further).into_iter().for_each(RatePermit::refund);
            match requeue {
                Requeue::At(until) => _ = self.wait_for(sleep_until(until)).await,
                Requeue::Repeat { due, deadline } => repeat = self.wait_to_repeat(due, deadline).await,
                Requeue::Follow(mut verdicts) => _ = self.wait_for(verdicts.changed()).await,
                Requeue::Again | Requeue::NeedsPermit => {}
                Requeue::Released => return,
                Requeue::Gone => break,
            }
        }
        if self.reconciler.context.draining.is_cancelled() {
            return;
        }
        Box::pin(self.record_other_end()).await;
        Box::pin(self.status.withdraw(&self.reconciler.limits.express(&self.loaded.rule))).await;
    }

    async fn wait_to_repeat(&mut self, due: Option<Instant>, deadline: Option<Instant>) -> Option<RatePermit> {
        let deadline_first = deadline.filter(|deadline| due.is_none_or(|due| *deadline <= due));
        self.wait_for(sleep_until(deadline_first.or(due))).await.filter(|()| deadline_first.is_none())?;
        self.history.stop_clock(Instant::now());
        let limits = self.reconciler.limits.of(&self.loaded.rule);
        self.wait_for(Box::pin(limits.repeats.take(self.birth))).await?
    }

    async fn obey(&mut self, trigger: Trigger) -> Requeue {
        let Some(loaded) = &trigger.loaded else { return Requeue::At(None) };
        if loaded.rule.mode != self.loaded.rule.mode {
            self.history.forget_retirement();
        }
        if loaded.revision != self.loaded.revision || trigger.retry_mark != self.retry_mark {
            self.retry_requested |=
                trigger.retry_mark != self.retry_mark || loaded.rule.controls.nudges > self.loaded.rule.controls.nudges;
            (self.loaded, self.retry_mark) = (loaded.clone(), trigger.retry_mark.clone());
            self.history.hurry();
        }
        if trigger.step == Step::Hold(Hold::PutBack) {
            let Some(_permit) = self.queue(false).await else { return Requeue::Again };
            return Box::pin(self.hold(&Hold::PutBack, None)).await;
        }
        let is_newly_behind =
            matches!(trigger.step, Step::Hold(Hold::After { .. } | Hold::Loading)) && self.status.current().is_none();
        if is_newly_behind && self.wait_for(tokio::time::sleep(AFTER_GRACE)).await.is_none() {
            return Requeue::Again;
        }
        match self.reconcile_with_permit(trigger.calls_for_the_plugin()).await {
            // The skip was withdrawn, and the watch will say so.
            Requeue::NeedsPermit if matches!(trigger.step, Step::LetGo(_)) => {
                Requeue::At(Some(Instant::now() + self.loaded.rule.retry.max))
            }
            Requeue::NeedsPermit => self.reconcile_with_permit(true).await,
            requeue => requeue,
        }
    }

    async fn reconcile_with_permit(&mut self, runs_plugin: bool) -> Requeue {
        self.history.stop_clock(Instant::now());
        let Some(_permit) = self.queue(runs_plugin).await else { return Requeue::Again };
        self.history.start_clock(Instant::now());
        // Boxed, so that the many tasks which wait stay small.
        let requeue = match AssertUnwindSafe(Box::pin(self.reconcile(runs_plugin))).catch_unwind().await {
            Ok(Ok(requeue)) => {
                if !matches!(requeue, Requeue::NeedsPermit) {
                    self.status.clear_setback();
                }
                requeue
            }
            Ok(Err(reason)) => Box::pin(self.set_back(&reason, runs_plugin)).await,
            Err(_) => Box::pin(self.set_back(PANIC, runs_plugin)).await,
        };
        if matches!(requeue, Requeue::Repeat { .. }) && self.status.waiting_for().is_none() {
            let limits = self.reconciler.limits.of(&self.loaded.rule);
            if self.wait_for(Box::pin(limits.failures.take(self.birth))).await.is_none() {
                return Requeue::Again;
            }
        }
        requeue
    }

    /// Waits for one of the rule's permits, or else for an express permit. `None` if interrupted.
    async fn queue(&mut self, runs_plugin: bool) -> Option<OwnedSemaphorePermit> {
        let express = self.reconciler.limits.express(&self.loaded.rule);
        let limits = if runs_plugin { self.reconciler.limits.of(&self.loaded.rule) } else { express.clone() };
        let mut permit = pin!(limits.enter(self.birth));
        while runs_plugin && self.status.current().is_none() {
            let releases = limits.releases();
            if let Ok(permit) = self.wait_for(tokio::time::timeout(STANDSTILL, &mut permit)).await? {
                return permit;
            }
            // In a queue that moves, a status would only add a write to each deletion.
            if limits.releases() == releases {
                let _writing = express.enter(self.birth).await;
                let permits = self.loaded.rule.limits.concurrency;
                let reason = format!(
                    "queued behind other attempts, none of which has finished lately; limits.concurrency is {permits}"
                );
                Box::pin(self.status.held(State::Waiting, &reason, &self.history, &self.loaded)).await;
            }
        }
        self.wait_for(permit).await?
    }

    async fn set_back(&mut self, reason: &str, runs_plugin: bool) -> Requeue {
        self.history.stop_clock(Instant::now());
        self.history.set_back(self.loaded.rule.retry, Instant::now(), fastrand::u64(..));
        let is_over = self.is_over();
        self.status.set_back(if is_over { FailureCause::Release } else { FailureCause::Reconcile }, reason);
        self.status
            .held(if is_over { State::Releasing } else { State::Retrying }, reason, &self.history, &self.loaded)
            .await;
        // A release or a let-go must not queue behind the attempts of other objects.
        if runs_plugin && !is_over {
            Requeue::Repeat { due: self.history.due(), deadline: None }
        } else {
            Requeue::At(self.history.due())
        }
    }
}

/// For ever, without a time.
async fn sleep_until(time: Option<Instant>) {
    if_present(time.map(tokio::time::sleep_until)).await;
}
