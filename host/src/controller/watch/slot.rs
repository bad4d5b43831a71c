//! What one rule is doing about one object, and how each new sight of the object changes that.

use std::sync::Arc;

use tokio::sync::watch;

use super::WatchContext;
use super::notices::Notices;
use super::startup::StartupGate;
use crate::catalog::LoadedRule;
use crate::controller::failures::Failing;
use crate::controller::reconcile::{Snapshot, Source, Trigger};
use crate::lifecycle::{Hold, Notice, Step};
use crate::metrics::Counted;
use crate::object::{Extent, Object};
use crate::rule::{Mode, Rule};

const PUT_BACK: Step = Step::Hold(Hold::PutBack);

/// One rule's work on one object.
pub struct Slot {
    /// The rule, as it was when the object was last seen.
    pub loaded: Arc<LoadedRule>,
    pub work: Work,
    pub _orphan: Option<Counted>,
    pub undecided: Option<Failing>,
}

pub enum Work {
    /// Dropping the sender cancels the cleanup. `names` are the rule's finalizers that the object last had.
    Cleanup {
        triggers: watch::Sender<Trigger>,
        names: Vec<String>,
    },
    /// The finalizer queue is taking the finalizer off.
    Removing,
    /// The finalizer came off while we watched. The object was not missed, and we do not fight over it.
    Removed {
        put_back: bool,
    },
    Told(Notice),
}

/// What it takes to start a slot's work.
pub struct Assigner<'a> {
    pub context: &'a WatchContext,
    pub source: &'a Arc<Source>,
    pub extent: Extent,
    pub startup_gate: &'a mut StartupGate,
    pub notices: &'a mut Notices,
}

impl Assigner<'_> {
    pub fn assign(self, earlier: Option<Slot>, loaded: &Arc<LoadedRule>, step: &Step, object: &Object) -> Option<Work> {
        let rule = &loaded.rule;
        let is_removal =
            step.is_owed() || *step == Step::DropFormer || (*step == Step::Unprotect && rule.mode == Mode::Release);
        let same_mode = earlier.as_ref().is_some_and(|slot| slot.loaded.rule.mode == rule.mode);
        let retry_mark = object.annotation(&rule.retry_annotation()).map(str::to_owned);
        let is_put_back = is_removal
            && same_mode
            && !object.is_deleting()
            && earlier.as_ref().is_some_and(|slot| match &slot.work {
                Work::Removed { .. } => true,
                // Until a person asks for another cleanup.
                Work::Cleanup { triggers, .. } => {
                    triggers.borrow().step == PUT_BACK && triggers.borrow().retry_mark == retry_mark
                }
                Work::Removing | Work::Told(_) => false,
            });
        let earlier = earlier.map(|slot| slot.work);
        if is_put_back && matches!(earlier, Some(Work::Removed { put_back: false })) {
            self.notices.tell(
                "FinalizerPutBack",
                "someone put the finalizer back; it stays until the object is deleted",
                rule,
                object,
            );
        }
        let names_are_gone = match rule.mode {
            Mode::Release | Mode::Retire => rule.finalizers_on(object).next().is_none(),
            Mode::Active | Mode::Paused => !rule.former_finalizers.iter().any(|name| object.has_finalizer(name)),
        };
        match (earlier, step) {
            (earlier, _) if step.is_owed() => {
                let trigger = Trigger {
                    loaded: Some(loaded.clone()),
                    step: if is_put_back { PUT_BACK } else { step.clone() },
                    retry_mark,
                    resource_id: rule.resource_id(object).ok().flatten(),
                    snapshot: rule.trusts_the_watch().then(|| Snapshot::of(object, self.extent)).flatten(),
                };
                let names: Vec<_> = rule.finalizers_on(object).map(str::to_owned).collect();
                let triggers = match earlier {
                    // If one name came off and another is left, the task released under a rule that knew only the first.
                    Some(Work::Cleanup { triggers, names: before })
                        if before.iter().all(|name| names.contains(name)) =>
                    {
                        give(&triggers, trigger);
                        triggers
                    }
                    earlier => {
                        let first_reconcile = self.startup_gate.token(&self.context.startup);
                        self.context.reconciler.spawn(
                            self.source.clone(),
                            object,
                            loaded.clone(),
                            trigger,
                            matches!(earlier, Some(Work::Removed { .. })),
                            first_reconcile,
                        )
                    }
                };
                Some(Work::Cleanup { triggers, names })
            }
            _ if is_put_back => Some(Work::Removed { put_back: true }),
            _ if is_removal => Some(Work::Removing),
            (
                Some(Work::Cleanup { .. } | Work::Removing | Work::Removed { .. }),
                Step::Nothing | Step::Report(Notice::Missed),
            ) if object.is_deleting() || (same_mode && names_are_gone) => Some(Work::Removed { put_back: false }),
            (Some(Work::Told(told)), Step::Report(notice)) if told == *notice => Some(Work::Told(told)),
            (_, Step::Report(notice)) => {
                self.notices.report(notice, loaded, object);
                Some(Work::Told(notice.clone()))
            }
            _ => None,
        }
    }
}

/// Whether work that began under `earlier` goes on under `rule`.
pub fn continues(rule: &Rule, earlier: &Rule) -> bool {
    rule.name == earlier.name && rule.finalizers().any(|name| name == earlier.finalizer)
}

/// Wakes a cleanup only if its trigger is new, so that no event cuts a back-off short.
pub fn give(triggers: &watch::Sender<Trigger>, trigger: Trigger) {
    triggers.send_if_modified(|current| std::mem::replace(current, trigger) != *current);
}
