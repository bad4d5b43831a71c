//! Turns each sight of an object into work, and remembers the objects that have some.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::WatchContext;
use super::finalizer_queue::{FinalizerQueue, Urgency};
use super::needs::Needs;
use super::notices::Notices;
use super::slot::{Assigner, Slot, Work, continues, give};
use super::startup::StartupGate;
use crate::audit::{Decision, Line};
use crate::catalog::{LoadedRule, Revision};
use crate::cluster::{FinalizerPatch, Kind};
use crate::controller::failures::{Failing, Incident};
use crate::controller::headcount::Headcount;
use crate::controller::owners::View;
use crate::controller::proof::Proof;
use crate::controller::reconcile::{Source, Trigger};
use crate::ledger::FailureCause;
use crate::lifecycle::{self, Hold, LetGoReason, Notice, Step};
use crate::metrics::{Counted, Tally};
use crate::object::{Extent, Object};
use crate::rule::{Fit, Mode, Rule, Standing};

pub struct Dispatcher {
    context: Arc<WatchContext>,
    source: Arc<Source>,
    /// How much of each object the watch delivers.
    extent: Extent,
    rules: Vec<Arc<LoadedRule>>,
    /// By UID.
    objects: HashMap<String, Tracked>,
    lists: u64,
    is_listing: bool,
    startup_gate: StartupGate,
    finalizers: FinalizerQueue,
    notices: Notices,
    owners: Arc<View>,
    headcount: Headcount,
}

#[derive(Default)]
struct Tracked {
    seen_in_list: u64,
    slots: Vec<Slot>,
    needs: Needs,
}

impl Dispatcher {
    pub fn new(
        context: Arc<WatchContext>,
        kind: Arc<Kind>,
        namespace: Option<&str>,
        rules: Vec<Arc<LoadedRule>>,
    ) -> Self {
        let owners = context.controller.owners.new_view(&kind, namespace);
        let mut dispatcher = Self::empty(context, kind, owners, false);
        dispatcher.set_rules(rules, true);
        dispatcher
    }

    /// For one namespace's own rules. No other team's cleanups hold back its adds.
    pub fn for_team(context: Arc<WatchContext>, kind: Arc<Kind>) -> Self {
        Self { startup_gate: StartupGate::Over, ..Self::empty(context, kind, Arc::default(), true) }
    }

    fn empty(context: Arc<WatchContext>, kind: Arc<Kind>, owners: Arc<View>, is_for_a_team: bool) -> Self {
        Self {
            notices: Notices::new(context.controller.clone(), kind.clone()),
            finalizers: FinalizerQueue::new(
                context.controller.clone(),
                context.adds.clone(),
                kind.clone(),
                is_for_a_team,
            ),
            headcount: context.controller.headcounts.of_watch(kind.name.clone()),
            context,
            source: Source::new(kind, owners.proof.clone()),
            extent: Extent::Outline,
            rules: Vec::new(),
            objects: HashMap::new(),
            lists: 0,
            is_listing: true,
            startup_gate: StartupGate::Listing,
            owners,
        }
    }

    pub fn proof(&self) -> &Proof {
        &self.source.proof
    }

    /// For an orphan rule, before the first object that it speaks for is seen.
    pub fn add_rule(&mut self, loaded: Arc<LoadedRule>) {
        self.rules.push(loaded);
    }

    /// Cancel-safe. It has to be polled for finalizers to be added.
    pub async fn protect(&mut self, recorded_revision: Option<Revision>) {
        if matches!(self.startup_gate, StartupGate::Over) {
            return self.finalizers.work(recorded_revision, Urgency::Backlog).await;
        }
        tokio::select! {
            () = self.startup_gate.end(&self.context.startup) => {}
            () = self.finalizers.work(recorded_revision, Urgency::News) => {}
        }
    }

    /// Hands the new rules to the cleanups at once. Unless they select alike, a list must follow.
    pub fn set_rules(&mut self, rules: Vec<Arc<LoadedRule>>, selects_alike: bool) {
        self.rules = rules;
        self.headcount.set_rules(&self.rules);
        if !selects_alike {
            self.finalizers.start_over(self.source.kind.clone());
            self.source.proof.withdraw();
            self.owners.set_whole_for(&[]);
        }
        for slot in self.objects.values_mut().flat_map(|tracked| &mut tracked.slots) {
            let successor = self.rules.iter().find(|loaded| continues(&loaded.rule, &slot.loaded.rule));
            if let Work::Cleanup { triggers, .. } = &slot.work {
                // Only a list can tell whether an orphan rule speaks for this object.
                let is_next = |next: &&Arc<LoadedRule>| {
                    next.rule.standing != Standing::Orphaned || slot.loaded.rule.standing == Standing::Orphaned
                };
                let trigger = Trigger { loaded: successor.filter(is_next).cloned(), ..triggers.borrow().clone() };
                give(triggers, trigger);
            }
            if let Some(successor) = successor.filter(|_| selects_alike) {
                slot.loaded = successor.clone();
            }
        }
    }

    pub fn begin_list(&mut self, kind: Arc<Kind>, extent: Extent) {
        if self.lists > 0 {
            self.startup_gate.stop_listing();
        }
        self.is_listing = true;
        self.finalizers.start_over(kind.clone());
        (self.source, self.extent) = (Source::new(kind.clone(), self.source.proof.clone()), extent);
        self.notices.kind = kind;
        self.begin_resync();
    }

    /// Every object is about to be seen again. Pending patches go on meanwhile.
    pub fn begin_resync(&mut self) {
        self.lists += 1;
        self.headcount.begin_list();
        self.owners.set_whole_for(&[]);
        // A cleanup that has ended may be needed again, as after a restore of etcd.
        for slot in self.objects.values_mut().flat_map(|tracked| &mut tracked.slots) {
            if matches!(&slot.work, Work::Cleanup { triggers, .. } if triggers.is_closed()) {
                slot.work = Work::Removed { put_back: false };
            }
        }
    }

    pub fn stop_listing(&mut self) {
        self.is_listing = false;
        self.startup_gate.stop_listing();
    }

    pub fn end_list(&mut self) {
        self.stop_listing();
        self.objects.retain(|_, tracked| tracked.seen_in_list == self.lists);
        self.objects.shrink_to_fit();
        self.headcount.end_list(&self.rules);
        self.owners.set_whole_for(&self.rules);
    }

    pub fn forget(&mut self, object: &Object) {
        self.objects.remove(object.uid());
        self.headcount.forget(object);
        // A deletion that read the object just before the finalizer was added removes it all the same.
        for loaded in self.rules.clone().iter().filter(|loaded| loaded.rule.is_adding() && !object.is_deleting()) {
            if loaded.rule.holds(object) {
                self.notices.report(&Notice::Missed, loaded, object);
            } else if self.context.controller.audit.is_on() && loaded.rule.fit(object) == Fit::Selected {
                self.notices.record_missed("it was deleted before it had the finalizer", loaded, object);
            }
        }
        self.finalizers.forget(object.uid());
    }

    pub fn see(&mut self, object: &Object) {
        let rules = self.rules.clone();
        let steps =
            lifecycle::steps(object, &rules.iter().map(|loaded| &loaded.rule).collect::<Vec<_>>(), Instant::now());
        let Tracked { slots: mut before, mut needs, .. } = self.objects.remove(object.uid()).unwrap_or_default();
        needs.note_secrets(&self.context.controller, &rules, &steps, object);
        needs.note_ids(&self.owners, &self.notices, &rules, object);
        let let_gos = self.let_gos(&steps, object);
        let (mut slots, mut add, mut remove) = (Vec::new(), Vec::new(), Vec::new());
        for (loaded, step) in rules.into_iter().zip(steps) {
            let rule = &loaded.rule;
            self.headcount.see(rule, object);
            // A narrowed rule and its orphan rule pass the slot to whichever has the object.
            let is_concerned = step != Step::Nothing
                || (rule.standing != Standing::Orphaned && rule.matches.iter().any(|entry| entry.is_around(object)));
            let earlier = before.iter().position(|slot| is_concerned && continues(rule, &slot.loaded.rule));
            let mut earlier = earlier.map(|index| before.swap_remove(index));
            let undecided =
                self.note_undecided(earlier.as_mut().and_then(|slot| slot.undecided.take()), rule, &step, object);
            let Self { context, source, startup_gate, notices, extent, .. } = self;
            let work = Assigner { context, source, startup_gate, notices, extent: *extent }
                .assign(earlier, &loaded, &step, object);
            if !matches!(work, Some(Work::Removed { .. })) {
                add.extend((step == Step::Protect).then(|| rule.finalizer.clone()));
                remove.extend(step.takes_off(rule, object).map(str::to_owned));
            }
            let is_orphan = matches!(step, Step::Report(Notice::Orphaned) | Step::Hold(Hold::Orphaned));
            let _orphan = is_orphan.then(|| Counted::new(rule, Tally::Orphan));
            slots.extend(work.map(|work| Slot { loaded, work, _orphan, undecided }));
        }
        let patch = (!add.is_empty() || !remove.is_empty()).then(|| FinalizerPatch::edit(object, add, remove));
        self.finalizers.want(
            object.uid(),
            patch,
            let_gos,
            if self.is_listing { Urgency::Backlog } else { Urgency::News },
        );
        if !slots.is_empty() || !needs.is_empty() {
            self.objects.insert(object.uid().to_owned(), Tracked { seen_in_list: self.lists, slots, needs });
        }
    }

    fn note_undecided(&self, earlier: Option<Failing>, rule: &Rule, step: &Step, object: &Object) -> Option<Failing> {
        let Step::Report(Notice::Undecided(why)) = step else { return None };
        let (target, error) = (&object.identity(), &format!("the rule's when {why}"));
        let incident =
            Incident { rule: &rule.name, cause: FailureCause::Match, kind: object.kind(), target, error, status: None };
        Some(self.context.controller.failures.note(earlier, &incident))
    }

    /// The audit log's lines for the rules that let a live object go.
    fn let_gos(&self, steps: &[Step], object: &Object) -> Vec<Line> {
        let leaving = self.rules.iter().zip(steps).filter(|(_, step)| **step == Step::Unprotect);
        let line = |(loaded, _): (&Arc<LoadedRule>, _)| {
            let (cause, why) = match loaded.rule.mode {
                Mode::Release => (LetGoReason::Mode.label(), LetGoReason::Mode.to_string()),
                _ => ("unmatched", "it no longer matches, and the rule has onUnmatch: Release".to_owned()),
            };
            Some(self.context.controller.audit.line(Decision::LetGo, object, loaded, &why)?.because(cause))
        };
        leaving.filter_map(line).collect()
    }
}

/// Whether the objects that have work are the same after a change of rules, so that no list is needed.
pub fn selects_alike(before: &[Arc<LoadedRule>], after: &[Arc<LoadedRule>]) -> bool {
    let is_among = |rule: &Rule, all: &[Arc<LoadedRule>]| all.iter().any(|other| other.rule.selects_like(rule));
    // An orphan rule goes only when it has no objects, or when a rule comes that needs a list anyway.
    after.iter().all(|new| is_among(&new.rule, before))
        && before.iter().all(|old| old.rule.standing == Standing::Orphaned || is_among(&old.rule, after))
}
