//! Counts the objects that have each rule's finalizer, for the status of rule objects.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::catalog::LoadedRule;
use crate::cluster::KindName;
use crate::object::Object;
use crate::rule::{Rule, Standing};

#[derive(Clone, Default)]
struct Total {
    count: usize,
    /// The version of the rule that the last whole list was judged by.
    listed_for: Option<Arc<LoadedRule>>,
}

/// All watches' counts. Without `--cluster-rules` nothing is counted, and objects cost no memory.
#[derive(Clone, Default)]
pub struct Headcounts(Option<Arc<Mutex<Vec<Weak<Share>>>>>);

/// One watch's part of one rule's count.
struct Share {
    rule: String,
    kind: KindName,
    total: Mutex<Total>,
}

/// One watch's counts.
pub struct Headcount {
    all: Headcounts,
    kind: KindName,
    /// By rule: a hash of each UID, with the last list that has shown it.
    by_rule: HashMap<String, (Arc<Share>, HashMap<u64, u8>)>,
    hasher: RandomState,
    list: u8,
}

/// By rule, each kind's count.
pub struct Totals(HashMap<String, Vec<(KindName, Total)>>);

impl Headcounts {
    pub fn new(is_wanted: bool) -> Self {
        Self(is_wanted.then(Arc::default))
    }

    pub fn of_watch(&self, kind: KindName) -> Headcount {
        Headcount { all: self.clone(), kind, by_rule: HashMap::new(), hasher: RandomState::new(), list: 0 }
    }

    pub fn totals(&self) -> Totals {
        let mut totals: HashMap<_, Vec<_>> = HashMap::new();
        self.0.iter().for_each(|shares| {
            shares.lock().retain(|share| {
                let add = |share: Arc<Share>| {
                    totals.entry(share.rule.clone()).or_default().push((share.kind.clone(), share.total.lock().clone()))
                };
                share.upgrade().map(add).is_some()
            })
        });
        Totals(totals)
    }
}

impl Totals {
    pub fn of(&self, rule: &Rule) -> usize {
        self.0.get(&rule.name).into_iter().flatten().map(|(_, total)| total.count).sum()
    }

    /// Whether each of its kinds has been listed for what it selects now.
    pub fn is_current(&self, rule: &Rule) -> bool {
        let shares = self.0.get(&rule.name).map_or(&[][..], Vec::as_slice);
        rule.matches.iter().all(|entry| shares.iter().any(|(kind, _)| entry.is_for_kind(&kind.api_version, &kind.kind)))
            && shares
                .iter()
                .all(|(_, total)| total.listed_for.as_ref().is_some_and(|listed| listed.rule.selects_like(rule)))
    }
}

impl Headcount {
    pub fn set_rules(&mut self, rules: &[Arc<LoadedRule>]) {
        let Some(shares) = &self.all.0 else { return };
        let rules: Vec<_> =
            rules.iter().map(|loaded| &loaded.rule).filter(|rule| rule.standing != Standing::Orphaned).collect();
        self.by_rule.retain(|name, _| rules.iter().any(|rule| rule.name == *name));
        for rule in rules {
            self.by_rule.entry(rule.name.clone()).or_insert_with(|| {
                let share =
                    Arc::new(Share { rule: rule.name.clone(), kind: self.kind.clone(), total: Mutex::default() });
                shares.lock().push(Arc::downgrade(&share));
                (share, HashMap::new())
            });
        }
    }

    pub fn see(&mut self, rule: &Rule, object: &Object) {
        let Some((share, uids)) = self.by_rule.get_mut(&rule.name).filter(|_| rule.standing != Standing::Orphaned)
        else {
            return;
        };
        let uid = self.hasher.hash_one(object.uid());
        _ = if rule.holds(object) { uids.insert(uid, self.list) } else { uids.remove(&uid) };
        share.total.lock().count = uids.len();
    }

    pub fn forget(&mut self, object: &Object) {
        for (share, uids) in self.by_rule.values_mut() {
            uids.remove(&self.hasher.hash_one(object.uid()));
            share.total.lock().count = uids.len();
        }
    }

    pub fn begin_list(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    pub fn end_list(&mut self, rules: &[Arc<LoadedRule>]) {
        for (share, uids) in self.by_rule.values_mut() {
            uids.retain(|_, list| *list == self.list);
            let listed_for = rules
                .iter()
                .find(|loaded| loaded.rule.name == share.rule && loaded.rule.standing != Standing::Orphaned)
                .cloned();
            *share.total.lock() = Total { count: uids.len(), listed_for };
        }
    }
}
