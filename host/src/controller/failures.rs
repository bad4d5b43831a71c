//! The host's own view of the objects that its work fails for: counts for each rule and cause, with a few examples.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::health::HealthReporter;
use super::rule_set::RuleSet;
use crate::ledger::{Example, Failure, FailureCause};
use crate::lifecycle::Status;
use crate::metrics::METRICS;
use crate::object::Identity;
use crate::rule::{Class, Rule, names};
use crate::text;

/// A lost race or a lost reply mends itself within this time.
const GRACE: Duration = Duration::from_secs(4);
/// However many objects fail, the ledger is written for them no more often than this.
const PUBLISH_GAP: Duration = Duration::from_secs(3);
const MOST_EXAMPLES: usize = 5;
const MOST_ERROR_BYTES: usize = 700;

type Key = (String, FailureCause);

#[derive(Clone, Default)]
pub struct Failures(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    last_id: u64,
    groups: BTreeMap<Key, Group>,
    missed: BTreeMap<String, u64>,
}

#[derive(Default)]
struct Group {
    since: HashMap<u64, Instant>,
    examples: BTreeMap<u64, Example>,
    /// The first error, for when the examples have all recovered.
    error: String,
}

/// One object's failure. It counts until it is dropped.
pub struct Failing {
    failures: Failures,
    key: Key,
    id: u64,
}

/// What failed for which object.
pub struct Incident<'a> {
    pub rule: &'a str,
    pub cause: FailureCause,
    pub kind: &'a str,
    pub target: &'a Identity,
    pub error: &'a str,
    pub status: Option<&'a Status>,
}

impl Failures {
    /// `earlier` is the object's last failure. It goes on, and keeps its age, if the rule and the cause are the same.
    pub fn note(&self, earlier: Option<Failing>, incident: &Incident<'_>) -> Failing {
        let key = (incident.rule.to_owned(), incident.cause);
        let failing = earlier.filter(|earlier| earlier.key == key).unwrap_or_else(|| {
            let mut registry = self.0.lock();
            registry.last_id += 1;
            Failing { failures: self.clone(), key, id: registry.last_id }
        });
        let error = text::printable(incident.error, MOST_ERROR_BYTES);
        let mut registry = self.0.lock();
        let group = registry
            .groups
            .entry(failing.key.clone())
            .or_insert_with(|| Group { error: error.clone(), ..Group::default() });
        group.since.entry(failing.id).or_insert_with(Instant::now);
        if group.examples.len() < MOST_EXAMPLES || group.examples.contains_key(&failing.id) {
            let example = Example {
                object: format!("{} {}", incident.kind, incident.target),
                uid: incident.target.uid.clone(),
                status: incident.status.map(|status| Status { checkpoint: None, ..status.clone() }),
                error,
            };
            group.examples.insert(failing.id, example);
        }
        drop(registry);
        failing
    }

    /// An object was deleted before it had the rule's finalizer.
    pub fn note_missed(&self, rule: &Rule) {
        let rule = rule.label();
        METRICS.missed(rule);
        *self.0.lock().missed.entry(rule.to_owned()).or_default() += 1;
    }

    /// Those that have lasted.
    pub fn all(&self) -> Vec<Failure> {
        self.0.lock().groups.iter().filter_map(summarize).collect()
    }

    pub async fn publish(self, health: HealthReporter, rule_sets: watch::Receiver<Arc<RuleSet>>) {
        loop {
            tokio::time::sleep(PUBLISH_GAP).await;
            let (failures, rule_set) = (self.all(), rule_sets.borrow().clone());
            let mut by_label: BTreeMap<_, Failure> = BTreeMap::new();
            for failure in failures {
                let label = match rule_set.get(&failure.rule) {
                    Some(loaded) => loaded.rule.label(),
                    None if names::of_team(&failure.rule).is_some() => Class::NONE,
                    None => &failure.rule,
                };
                let first = || Failure { rule: label.to_owned(), count: 0, ..failure.clone() };
                by_label.entry((label.to_owned(), failure.cause.clone())).or_insert_with(first).count += failure.count;
            }
            METRICS.set_failures(by_label.values().map(|failure| (&*failure.rule, &*failure.cause, failure.count)));
            // What a team has to mend itself is only in the status of its rule.
            let is_the_teams = |failure: &Failure| {
                Class::is_label(&failure.rule)
                    && [FailureCause::Match, FailureCause::Credential]
                        .iter()
                        .any(|cause| cause.label() == failure.cause)
            };
            let failures = by_label.into_values().filter(|failure| !is_the_teams(failure)).collect();
            let missed = self.0.lock().missed.clone();
            health.set_failures(failures, missed);
        }
    }
}

fn summarize(((rule, cause), group): (&Key, &Group)) -> Option<Failure> {
    let now = Instant::now();
    let has_lasted = |since: &Instant| now - *since >= GRACE;
    let count = group.since.values().filter(|since| has_lasted(since)).count();
    let examples = group.examples.iter().filter(|(id, _)| group.since.get(id).is_some_and(has_lasted));
    let examples: Vec<_> = examples.map(|(_, example)| example.clone()).collect();
    let error = examples.first().map_or(&group.error, |example| &example.error).clone();
    (count > 0).then(|| Failure { rule: rule.clone(), cause: cause.label().to_owned(), count, error, examples })
}

impl Drop for Failing {
    fn drop(&mut self) {
        let groups = &mut self.failures.0.lock().groups;
        let Some(group) = groups.get_mut(&self.key) else { return };
        group.since.remove(&self.id);
        group.examples.remove(&self.id);
        if group.since.is_empty() {
            groups.remove(&self.key);
        }
    }
}
