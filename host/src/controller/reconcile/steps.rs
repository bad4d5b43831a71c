//! One reconcile: from a current copy of the object, the lifecycle's steps until there is reason to wait.

use std::sync::Arc;

use futures::FutureExt;
use tokio::time::Instant;
use tracing::Instrument;

use super::cleanup::Cleanup;
use super::requeue::Requeue;
use super::retire_after::Verdict;
use super::trigger::Trigger;
use crate::attempt::Attempt;
use crate::audit::Decision;
use crate::controller::if_present;
use crate::controller::owners::Inquiry;
use crate::ledger::Applicant;
use crate::lifecycle::{self, Gate, Hold, LetGoReason, State, Step};
use crate::metrics::METRICS;
use crate::object::Object;
use crate::outcome::{Cause, Outcome, Saved};
use crate::rule::WhenOverdue;

enum Ending {
    Ran(Outcome, Saved),
    /// By a trigger, or because the plugin asked for an object that cannot be read.
    Stopped(Result<Requeue, String>),
}

impl Cleanup {
    /// An error is the reason to show.
    pub async fn reconcile(&mut self, runs_plugin: bool) -> Result<Requeue, String> {
        let snapshot = if runs_plugin { self.snapshot().await } else { None };
        METRICS.read(self.loaded.rule.label(), snapshot.is_none());
        let mut copy = snapshot.map(|(object, good_until)| (object, Some(good_until)));
        self.history.sharing = None;
        let (mut refused, limits) = (None, self.reconciler.limits.of(&self.loaded.rule));
        loop {
            let (object, good_until) = match &copy {
                Some(copy) => copy.clone(),
                None => match self.read().await? {
                    Some(object) => copy.insert((object, None)).clone(),
                    None => return Ok(Requeue::Gone),
                },
            };
            let step = lifecycle::next(&object, &self.loaded.rule, Some(&self.history), Instant::now());
            let is_pausable = matches!(
                step,
                Step::Attempt | Step::LetGo(LetGoReason::Deadline(_) | LetGoReason::SkipWhen | LetGoReason::Shared(_))
            );
            let _acting = if is_pausable { Some(limits.acting.enter().await) } else { None };
            let requeue = match step {
                // The trigger that says so is on its way.
                _ if is_pausable && self.is_paused() => {
                    self.history.stop_clock(Instant::now());
                    Some(Requeue::At(Some(Instant::now() + self.loaded.rule.retry.max)))
                }
                Step::Attempt | Step::Ask(_) if !runs_plugin => Some(Requeue::NeedsPermit),
                // The watch's copy can grow too old on the way here, as while the brake writes its count.
                Step::Attempt if good_until.is_some_and(|time| Instant::now() > time) => {
                    copy = None;
                    None
                }
                Step::Attempt => self.attempt(&object, good_until.is_none()).await?,
                Step::Ask(Gate::RetireAfter) => self.ask_retire_after().await,
                Step::Ask(Gate::Brake) => self.ask_brake(&object).await?,
                Step::Ask(Gate::Owners) => self.ask_owners(&object).await?,
                Step::Hold(hold @ Hold::UnprotectedOwner(_)) => Some(self.hold_and_look_again(&hold, &object).await),
                Step::Hold(hold) => Some(self.hold(&hold, Some(&object)).await),
                Step::Wait => Some(self.wait().await),
                step @ (Step::Release | Step::LetGo(_)) => {
                    let skipped = if let Step::LetGo(reason) = step { Some(reason) } else { None };
                    if self.release(&object, skipped, &mut refused).await? {
                        return Ok(Requeue::Released);
                    }
                    copy = None;
                    None
                }
                // The watch is behind the live object, and will bring a new trigger.
                _ => Some(Requeue::At(Some(Instant::now() + self.loaded.rule.retry.max))),
            };
            if let Some(requeue) = requeue {
                return Ok(requeue);
            }
        }
    }

    fn is_paused(&self) -> bool {
        let rule_set = self.reconciler.context.rule_set();
        rule_set.get(&self.loaded.rule.name).is_some_and(|loaded| loaded.rule.controls.paused)
    }

    /// Runs the plugin. `None` if it said done.
    async fn attempt(&mut self, object: &Arc<Object>, is_live: bool) -> Result<Option<Requeue>, String> {
        // A skip that was withdrawn has to be recorded again if it comes back.
        (self.let_go, self.decided) = (None, None);
        self.status.clear_setback();
        let (loaded, cause) = (self.loaded.clone(), Cause::of(object));
        let number = self.history.attempts().saturating_add(1);
        let (live_read, failure) = (!is_live).then(|| self.read_on_demand()).unzip();
        let attempt = Attempt {
            rule: &loaded,
            object: object.clone(),
            live_read,
            cause,
            number,
            retry_requested: self.retry_requested,
            saved: self.history.saved.clone(),
        };
        let reserved = self.reconciler.context.rule_set().reserved.clone();
        let span = tracing::error_span!("attempt", number, plugin = loaded.plugin_digest().map(|digest| &digest[..19]));
        // A clone, so that a trigger which arrives meanwhile is still new afterwards.
        let mut triggers = self.triggers.clone();
        // The watch may be behind the live object, so the id that it has now is no news either.
        let known_ids = [None, loaded.rule.resource_id(object).ok().flatten(), triggers.borrow().resource_id.clone()];
        let cancels =
            |trigger: &Trigger| trigger.cancels(loaded.rule.mode) || !known_ids.contains(&trigger.resource_id);
        let (started, mut plugin_ran) = (Instant::now(), false);
        let ended = tokio::select! {
            biased;
            () = triggers.wait_for(cancels).map(drop) => Ending::Stopped(Ok(Requeue::Again)),
            Ok(stopped) = if_present(failure) => Ending::Stopped(stopped),
            (outcome, saved) = attempt.run_noting(self.reconciler.effects.clone(), reserved, &mut plugin_ran).instrument(span) => Ending::Ran(outcome, saved),
        };
        let count = |label| METRICS.attempt(loaded.rule.label(), label, started.elapsed());
        let (outcome, saved) = match ended {
            Ending::Ran(outcome, saved) => (outcome, saved),
            Ending::Stopped(requeue) => {
                count("cancelled");
                return requeue.map(Some);
            }
        };
        count(outcome.label());
        if plugin_ran {
            self.history.note_try(started);
            self.retry_requested = false;
        } else if loaded.cleaner.is_err() {
            self.history.stop_clock(started);
        }
        self.history.saved = saved;
        if let Outcome::Done { note } = &outcome {
            self.status.cleaned(note.as_deref());
            let said = note.as_deref().unwrap_or("the plugin said done");
            self.decided = self.reconciler.context.audit.line(Decision::Cleaned, object, &loaded, said).map(Box::new);
        }
        let held = self.history.record(&outcome, cause, loaded.rule.retry, Instant::now(), fastrand::u64(..));
        let Some((state, reason)) = held else { return Ok(None) };
        let reason = lifecycle::with_ignored_skip(reason, object, &loaded.rule);
        let state = if self.is_overdue() { State::Overdue } else { state };
        self.status.held(state, &reason, &self.history, &loaded).await;
        Ok(Some(self.until_due()))
    }

    /// `None` if the rules in `retire.after` have no object left.
    async fn ask_retire_after(&mut self) -> Option<Requeue> {
        let mut verdicts = self.reconciler.retire_after.verdicts(&self.reconciler.context, &self.loaded);
        let verdict = verdicts.borrow_and_update().clone();
        match verdict {
            Verdict::Clear => {
                self.history.pass(Gate::RetireAfter);
                return None;
            }
            Verdict::Blocked(reason) => self.status.held(State::Waiting, &reason, &self.history, &self.loaded).await,
            Verdict::Pending => {}
        }
        let is_abandoned = verdicts.has_changed().is_err() && *verdicts.borrow() != Verdict::Clear;
        Some(if is_abandoned { Requeue::At(None) } else { Requeue::Follow(verdicts) })
    }

    /// `None` if the brake admits the object.
    async fn ask_brake(&mut self, object: &Object) -> Result<Option<Requeue>, String> {
        let answer = self.reconciler.ledger.admit(self.loaded.clone(), Applicant::of(object));
        let Some(Ok(answer)) = self.wait_for(answer).await else { return Ok(Some(Requeue::Again)) };
        if !answer.map_err(|error| format!("the brake cannot count this object: {error}"))? {
            return Ok(Some(self.hold(&Hold::Braked, Some(object)).await));
        }
        self.history.pass(Gate::Brake);
        Ok(None)
    }

    /// `None` once the history has the answer.
    async fn ask_owners(&mut self, target: &Object) -> Result<Option<Requeue>, String> {
        let (context, loaded, kind) = (self.reconciler.context.clone(), self.loaded.clone(), self.source.kind.clone());
        // The attempt stalls, and says why.
        let Ok(Some(id)) = &loaded.rule.resource_id(target) else {
            self.history.pass(Gate::Owners);
            return Ok(None);
        };
        let inquiry =
            Inquiry { cluster: &context.cluster, loaded: &loaded, kind: &kind, target, id, since: self.birth.1 };
        let Some(sharing) = self.wait_for(Box::pin(context.owners.sharing(inquiry))).await else {
            return Ok(Some(Requeue::Again));
        };
        self.history.sharing =
            Some(sharing.map_err(|error| format!("cannot look for the resource's other owners: {error}"))?);
        Ok(None)
    }

    pub async fn hold(&mut self, hold: &Hold, object: Option<&Object>) -> Requeue {
        self.history.hurry();
        self.tell_of(hold, object).await;
        Requeue::At(None)
    }

    /// For a hold whose end no trigger will announce.
    async fn hold_and_look_again(&mut self, hold: &Hold, object: &Object) -> Requeue {
        self.history.set_back(self.loaded.rule.retry, Instant::now(), fastrand::u64(..));
        self.tell_of(hold, Some(object)).await;
        Requeue::Repeat { due: self.history.due(), deadline: None }
    }

    async fn tell_of(&mut self, hold: &Hold, object: Option<&Object>) {
        self.history.stop_clock(Instant::now());
        let (rule, reason) = (&self.loaded.rule, hold.reason(&self.loaded.rule));
        let reason =
            object.into_iter().fold(reason, |reason, object| lifecycle::with_ignored_skip(reason, object, rule));
        self.status.held(hold.state(), &reason, &self.history, &self.loaded).await;
    }

    async fn wait(&mut self) -> Requeue {
        if let Some(reason) = self.status.current().filter(|_| self.is_overdue()).map(|status| status.reason.clone()) {
            self.status.held(State::Overdue, &reason, &self.history, &self.loaded).await;
        }
        self.until_due()
    }

    fn is_overdue(&self) -> bool {
        self.loaded.rule.deadline.is_some_and(|deadline| self.history.is_overdue(deadline, Instant::now()))
    }

    /// Until the next attempt, or the deadline if that has news sooner.
    fn until_due(&self) -> Requeue {
        let now = Instant::now();
        let rule = &self.loaded.rule;
        let releases =
            rule.deadline.is_some_and(|deadline| deadline.then == WhenOverdue::Release) && self.loaded.cleaner.is_ok();
        let left = rule
            .deadline
            .zip(self.history.time_since_first_try(now))
            .map(|(deadline, spent)| deadline.after.saturating_sub(spent));
        let deadline =
            left.filter(|left| !left.is_zero() || (releases && self.history.was_tried())).map(|left| now + left);
        if self.history.cleaned().is_some() {
            return Requeue::At(self.history.due().into_iter().chain(deadline).min());
        }
        Requeue::Repeat { due: self.history.due(), deadline }
    }
}
