//! What `epilogue pause` has stopped. Unlike a halt, a pause outlasts the hosts that were running.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::rule::Rule;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pauses {
    /// Since when all rules are paused, those that are added later too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all: Option<Timestamp>,
    /// The rules that have been resumed since.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    except: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rules: BTreeMap<String, Pause>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    since: Timestamp,
    /// Lets the pause follow its rule through a rename.
    finalizer: String,
}

impl Pauses {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn pause_all(&mut self, now: Timestamp) {
        self.all.get_or_insert(now);
        self.except.clear();
    }

    pub fn pause(&mut self, rule: &Rule, now: Timestamp) {
        self.rules.entry(rule.name.clone()).or_insert_with(|| Pause { since: now, finalizer: rule.finalizer.clone() });
    }

    /// A pause of all rules ends when the last of the `known` ones is resumed.
    pub fn resume<'a>(&mut self, rule: &str, mut known: impl Iterator<Item = &'a String>) {
        self.rules.remove(rule);
        self.except.insert(rule.to_owned());
        if self.all.is_none() || known.all(|name| self.except.contains(name)) {
            (self.all, self.except) = (None, BTreeSet::new());
        }
    }

    pub fn since(&self, rule: &str) -> Option<Timestamp> {
        self.rules.get(rule).map(|pause| pause.since).or(self.all.filter(|_| !self.except.contains(rule)))
    }

    /// For a rule that goes by several names. Pausing one pauses it, and resuming one exempts it from a pause of all.
    pub fn stops(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.rules.contains_key(*name)) || names.iter().all(|name| self.since(name).is_some())
    }

    /// Hands the pause of a rule that has gone to the rules that have its finalizer.
    pub fn follow_renames(&mut self, rules: &[&Rule]) {
        // Teams in different namespaces use the same finalizer names.
        let is_heir =
            |rule: &Rule, pause: &Pause| !rule.is_of_a_team() && rule.finalizers().any(|name| name == pause.finalizer);
        let is_inherited = |name: &String, pause: &mut Pause| {
            rules.iter().all(|rule| rule.name != *name) && rules.iter().any(|rule| is_heir(rule, pause))
        };
        for (_, pause) in self.rules.extract_if(.., is_inherited).collect::<Vec<_>>() {
            rules.iter().filter(|rule| is_heir(rule, &pause)).for_each(|rule| self.pause(rule, pause.since));
        }
    }
}
