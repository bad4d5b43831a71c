//! A brake's count. It is stored before the cleanups that it admits begin, so no restart refills it.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::object::Object;
use crate::rule::Brake;

/// A name keeps an object from being counted again after a restart, until its own status says that it was tried.
const MOST_NAMED: usize = 32;
const MOST_BUCKETS: u64 = 60;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BrakeRecord {
    /// Lets the record follow its rule through a rename.
    pub finalizer: String,
    /// By UID, the Unix time until which each object counts.
    pub counted: BTreeMap<String, i64>,
    /// By that time, how many further objects count. They have no names, so that a write does not grow with the count.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    earlier: BTreeMap<i64, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tripped: Option<Timestamp>,
    pub admitted: Backlog,
}

/// The objects that `epilogue resume` showed, in a size that does not grow with their number.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Backlog {
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted_before: Option<Timestamp>,
    /// Those that were deleted in that very second.
    uids: BTreeSet<String>,
    /// Every live object of a retiring rule, which gains no new ones.
    pub retiring: bool,
}

/// An object that wants its first attempt.
#[derive(Debug, Clone)]
pub struct Applicant {
    uid: String,
    deleted_at: Option<Timestamp>,
}

impl Applicant {
    pub fn of(object: &Object) -> Self {
        Self { uid: object.uid().to_owned(), deleted_at: object.deleted_at() }
    }
}

impl BrakeRecord {
    /// Counts the object, or trips. A tripped brake holds even if its rule has no `limit` any more.
    pub fn admit(&mut self, applicant: &Applicant, limit: Option<Brake>, now: Timestamp) -> bool {
        self.expire(now);
        if self.has_admitted(applicant) {
            return true;
        }
        match limit {
            _ if self.tripped.is_some() => {}
            Some(limit) if self.count() >= limit.max => self.tripped = Some(now),
            Some(limit) => {
                self.make_room(limit);
                self.counted.insert(applicant.uid.clone(), now.as_second() + 1 + limit.per.as_secs() as i64);
            }
            None => {}
        }
        self.tripped.is_none()
    }

    pub fn count(&self) -> usize {
        self.earlier.values().fold(self.counted.len(), |sum, count| sum.saturating_add(*count))
    }

    /// Drops the oldest names. Their times are rounded up, so that a brake can only trip sooner for it.
    fn make_room(&mut self, limit: Brake) {
        let step = (limit.per.as_secs() / MOST_BUCKETS).max(1) as i64;
        let mut oldest_first: Vec<_> = std::mem::take(&mut self.counted).into_iter().collect();
        oldest_first.sort_by_key(|(_, until)| *until);
        let surplus = (oldest_first.len() + 1).saturating_sub(MOST_NAMED);
        for (_, until) in oldest_first.drain(..surplus) {
            *self.earlier.entry(until.saturating_add(step - 1) / step * step).or_default() += 1;
        }
        self.counted.extend(oldest_first);
    }

    pub fn has_admitted(&self, applicant: &Applicant) -> bool {
        self.counted.contains_key(&applicant.uid) || self.admitted.includes(applicant)
    }

    pub fn resume(&mut self, backlog: Backlog) {
        *self = Self { finalizer: std::mem::take(&mut self.finalizer), admitted: backlog, ..Self::default() };
    }

    pub fn expire(&mut self, now: Timestamp) {
        if self.tripped.is_none() {
            self.counted.retain(|_, until| *until > now.as_second());
            self.earlier.retain(|until, _| *until > now.as_second());
        }
    }
}

impl Backlog {
    pub fn add(&mut self, applicant: &Applicant) {
        match applicant.deleted_at.cmp(&self.deleted_before) {
            _ if applicant.deleted_at.is_none() => self.retiring = true,
            Ordering::Greater => {
                (self.deleted_before, self.uids) = (applicant.deleted_at, [applicant.uid.clone()].into())
            }
            Ordering::Equal => _ = self.uids.insert(applicant.uid.clone()),
            Ordering::Less => {}
        }
    }

    fn includes(&self, applicant: &Applicant) -> bool {
        match applicant.deleted_at {
            None => self.retiring,
            deleted_at => deleted_at < self.deleted_before || self.uids.contains(&applicant.uid),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const LIMIT: Option<Brake> = Some(Brake { max: 2, per: Duration::from_secs(60) });

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn deleted(uid: &str, second: i64) -> Applicant {
        Applicant { uid: uid.to_owned(), deleted_at: Some(at(second)) }
    }

    #[test]
    fn it_counts_distinct_objects_within_its_window_and_stays_tripped() {
        let mut brake = BrakeRecord::default();
        let asks = [("a", 0), ("a", 1), ("b", 30), ("a", 31), ("c", 62), ("d", 63), ("c", 64), ("e", 9999)];
        let answers = asks.map(|(uid, second)| brake.admit(&deleted(uid, 0), LIMIT, at(second)));
        assert_eq!(answers, [true, true, true, true, true, false, true, false]);
        assert!(!brake.admit(&deleted("e", 0), None, at(9999)));
    }

    #[test]
    fn a_large_count_stays_exact_in_little_room() {
        let (limit, mut brake) = (Some(Brake { max: 4000, per: Duration::from_secs(3600) }), BrakeRecord::default());
        let admit = |brake: &mut BrakeRecord, index: i64, second| {
            brake.admit(&deleted(&format!("{index:036}"), 0), limit, at(second))
        };
        assert!((0..4000).all(|index| admit(&mut brake, index, index / 2)));
        let stored = serde_json::to_string(&brake).unwrap();
        assert!(stored.len() < 2500 && admit(&mut brake, 3999, 2000), "{stored}");
        assert!(!admit(&mut serde_json::from_str(&stored).unwrap(), 4000, 3600));
        assert!(admit(&mut brake, 4000, 3660));
    }

    #[test]
    fn resume_admits_the_backlog_and_counts_whatever_came_after_it() {
        let mut backlog = Backlog::default();
        let shown = [deleted("a", 5), deleted("b", 7), deleted("c", 6), deleted("d", 7)];
        shown.iter().for_each(|applicant| backlog.add(applicant));
        let mut brake = BrakeRecord { tripped: Some(at(0)), ..BrakeRecord::default() };
        brake.resume(backlog);
        let later = [deleted("e", 7), deleted("f", 8), Applicant { uid: "live".to_owned(), deleted_at: None }];
        assert_eq!(later.map(|applicant| brake.admit(&applicant, LIMIT, at(10))), [true, true, false]);
        assert!(shown.iter().all(|applicant| brake.admit(applicant, LIMIT, at(10))));
    }
}
