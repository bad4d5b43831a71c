//! Counts the objects that are held or orphaned, for the metrics and for the status of rule objects.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::lifecycle::State;
use crate::rule::{Counts, Rule};

pub(super) static CENSUS: LazyLock<Mutex<HashMap<u64, CensusEntry>>> = LazyLock::new(Mutex::default);

pub(super) struct CensusEntry {
    pub label: String,
    /// Only for a team's rule, where it differs from the label.
    rule: Option<Box<str>>,
    pub tally: Tally,
}

/// What one object counts as.
#[derive(Clone)]
pub enum Tally {
    Held { state: String, deleted_at: Option<Timestamp> },
    Orphan,
}

/// Counts an object for as long as it lives.
pub struct Counted(u64);

impl Tally {
    /// The state of an object whose first attempt is queued or running.
    pub const CLEANING: &str = "cleaning";
}

impl Counted {
    pub fn new(rule: &Rule, tally: Tally) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        CENSUS.lock().insert(
            id,
            CensusEntry {
                label: rule.label().to_owned(),
                rule: rule.is_of_a_team().then(|| rule.name.as_str().into()),
                tally,
            },
        );
        Self(id)
    }

    pub fn set(&self, tally: Tally) {
        CENSUS.lock().entry(self.0).and_modify(|known| known.tally = tally);
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        CENSUS.lock().remove(&self.0);
    }
}

/// Each rule's held objects and orphans.
pub fn counts_by_rule() -> HashMap<String, Counts> {
    let stuck = [State::Stalled, State::Braked, State::Overdue, State::Orphaned].map(|state| state.to_string());
    let mut all: HashMap<String, Counts> = HashMap::new();
    for CensusEntry { label, rule, tally } in CENSUS.lock().values() {
        *all.entry(rule.as_deref().unwrap_or(label).to_owned()).or_default() += match tally {
            Tally::Held { state, .. } => Counts { held: 1, stuck: stuck.contains(state).into(), ..Counts::default() },
            Tally::Orphan => Counts { orphans: 1, ..Counts::default() },
        };
    }
    all
}
