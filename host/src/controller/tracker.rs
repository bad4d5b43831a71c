//! Turns each sight of an object into work, and remembers the objects that have some.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tracing::warn;

use super::Shared;
use super::cleanup::{self, Order};
use super::protector::Protector;
use super::throttle::Throttle;
use crate::catalog::LoadedRule;
use crate::cluster::{Event, FinalizerPatch, Kind};
use crate::lifecycle::{self, Notice, Step};
use crate::object::Object;

pub struct Tracker {
    shared: Arc<Shared>,
    kind: Arc<Kind>,
    rules: Vec<Arc<LoadedRule>>,
    /// By UID.
    objects: HashMap<String, Tracked>,
    lists: u64,
    protector: Protector,
    /// A `when` with a mistake in it fails on every object.
    complaints: Throttle,
}

struct Tracked {
    seen_in_list: u64,
    /// By rule name.
    slots: Vec<(String, Slot)>,
}

enum Slot {
    /// Dropping the sender cancels the cleanup.
    Cleanup {
        orders: watch::Sender<Order>,
        finalizer: String,
    },
    /// The finalizer came off while we watched, so the object was not missed.
    Settled,
    Told(Notice),
}

impl Tracker {
    pub fn new(shared: Arc<Shared>, kind: Arc<Kind>, rules: Vec<Arc<LoadedRule>>) -> Self {
        let complaints = Throttle::new(20, Duration::from_secs(10), Instant::now());
        let protector = Protector::new(shared.clone(), kind.clone());
        Self { shared, kind, rules, objects: HashMap::new(), lists: 0, protector, complaints }
    }

    /// Cancel-safe. It has to be polled for finalizers to be added.
    pub async fn protect(&mut self) {
        self.protector.work().await;
    }

    pub fn is_idle(&self) -> bool {
        self.objects.is_empty()
    }

    /// Hands the new rules to the cleanups at once. Unless they select alike, a list must follow.
    pub fn set_rules(&mut self, rules: Vec<Arc<LoadedRule>>, selects_alike: bool) {
        self.rules = rules;
        if !selects_alike {
            self.protector.clear();
        }
        for (name, slot) in self.objects.values().flat_map(|tracked| &tracked.slots) {
            let Slot::Cleanup { orders, finalizer } = slot else { continue };
            let successor =
                self.rules.iter().find(|loaded| loaded.rule.name == *name && loaded.rule.finalizer == *finalizer);
            let order = match (&*orders.borrow(), successor.cloned()) {
                (Order::Clean(_), Some(rule)) => Order::Clean(rule),
                (Order::LetGo(_), Some(rule)) => Order::LetGo(rule),
                (Order::Orphaned, _) => Order::Orphaned,
                _ => Order::Pause,
            };
            give(orders, order);
        }
    }

    pub fn begin_list(&mut self, kind: Arc<Kind>) {
        self.lists += 1;
        self.protector = Protector::new(self.shared.clone(), kind.clone());
        self.kind = kind;
        // A cleanup that has ended may be needed again, as after a restore of etcd.
        for (_, slot) in self.objects.values_mut().flat_map(|tracked| &mut tracked.slots) {
            if matches!(slot, Slot::Cleanup { orders, .. } if orders.is_closed()) {
                *slot = Slot::Settled;
            }
        }
    }

    pub fn end_list(&mut self) {
        self.objects.retain(|_, tracked| tracked.seen_in_list == self.lists);
        self.objects.shrink_to_fit();
    }

    pub fn forget(&mut self, object: &Object) {
        self.objects.remove(object.uid());
        self.protector.forget(object.uid());
    }

    pub fn see(&mut self, object: &Object) {
        let now = Instant::now();
        let steps: Vec<_> = self
            .rules
            .iter()
            .map(|loaded| (loaded.clone(), lifecycle::next(object, &loaded.rule, None, now)))
            .collect();
        let finalizers = |wanted: fn(&Step) -> bool| -> Vec<String> {
            steps.iter().filter(|(_, step)| wanted(step)).map(|(loaded, _)| loaded.rule.finalizer.clone()).collect()
        };
        let (add, remove) = (finalizers(|step| *step == Step::Protect), finalizers(|step| *step == Step::Unprotect));
        let in_hand = finalizers(|step| matches!(step, Step::Attempt | Step::LetGo(_)));
        let patch = (!add.is_empty() || !remove.is_empty()).then(|| FinalizerPatch::edit(object, add, remove));
        self.protector.want(object.uid(), patch);

        let is_orphaned = |finalizer: &String| object.has_finalizer(finalizer) && !in_hand.contains(finalizer);
        let mut before = self.objects.remove(object.uid()).map(|tracked| tracked.slots).unwrap_or_default();
        let mut slots = Vec::new();
        for (loaded, step) in steps {
            let name = &loaded.rule.name;
            let slot = before.iter().position(|(rule, _)| rule == name).map(|index| before.swap_remove(index).1);
            let slot = match (slot, step) {
                (slot, Step::Attempt) => Some(self.order(slot, Order::Clean(loaded.clone()), &loaded, object)),
                (slot, Step::LetGo(_)) => Some(self.order(slot, Order::LetGo(loaded.clone()), &loaded, object)),
                (Some(slot @ (Slot::Cleanup { .. } | Slot::Settled)), _) => {
                    Some(withdraw(slot, is_orphaned).unwrap_or(Slot::Settled))
                }
                (Some(Slot::Told(told)), Step::Report(notice)) if told == notice => Some(Slot::Told(told)),
                (_, Step::Report(notice)) => {
                    self.tell(&notice, &loaded, object);
                    Some(Slot::Told(notice))
                }
                _ => None,
            };
            slots.extend(slot.map(|slot| (name.clone(), slot)));
        }
        slots.extend(
            before.into_iter().filter_map(|(removed_rule, slot)| Some((removed_rule, withdraw(slot, is_orphaned)?))),
        );
        if !slots.is_empty() {
            self.objects.insert(object.uid().to_owned(), Tracked { seen_in_list: self.lists, slots });
        }
    }

    fn order(&self, slot: Option<Slot>, order: Order, loaded: &Arc<LoadedRule>, object: &Object) -> Slot {
        match slot {
            Some(Slot::Cleanup { orders, finalizer }) if finalizer == loaded.rule.finalizer => {
                give(&orders, order);
                Slot::Cleanup { orders, finalizer }
            }
            _ => {
                let (orders, receiver) = watch::channel(order);
                cleanup::spawn(&self.shared, self.kind.clone(), object, loaded.clone(), receiver);
                Slot::Cleanup { orders, finalizer: loaded.rule.finalizer.clone() }
            }
        }
    }

    fn tell(&mut self, notice: &Notice, LoadedRule { rule, .. }: &LoadedRule, object: &Object) {
        let finalizer = &rule.finalizer;
        let (reason, message) = match notice {
            Notice::Missed => (
                "CleanupMissed",
                format!(
                    "missed: deletion began without {finalizer}, so there is no cleanup, unless one finished before this host started"
                ),
            ),
            Notice::NotOurs => {
                ("NotMatched", format!("has {finalizer} but does not match the rule, so it is left alone"))
            }
            Notice::Undecided(_) if !self.complaints.admits(Instant::now()) => return,
            Notice::Undecided(why) => ("MatchFailed", format!("left as it is, because the rule's when {why}")),
        };
        let target = object.identity();
        warn!(rule = rule.name, kind = object.kind(), object = %target, "{message}");
        let note = format!("rule {}: {message}", rule.name);
        self.shared.announcer.announce(Event { kind: self.kind.clone(), target, warning: true, reason, note });
    }
}

/// Stops a cleanup that no rule asks for. It stays, to say why, while its finalizer is left on the object.
fn withdraw(slot: Slot, is_orphaned: impl Fn(&String) -> bool) -> Option<Slot> {
    match &slot {
        Slot::Cleanup { orders, finalizer } if is_orphaned(finalizer) => give(orders, Order::Orphaned),
        _ => return None,
    }
    Some(slot)
}

/// Wakes a cleanup only if its order is new, so that no event cuts a back-off short.
fn give(orders: &watch::Sender<Order>, order: Order) {
    orders.send_if_modified(|current| std::mem::replace(current, order) != *current);
}
