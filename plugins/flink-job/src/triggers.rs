//! The trigger ids under which one object's savepoints are taken.
//!
//! They are few and follow from the UID, so a host with no memory can ask Flink about them all.
//! Counting up to the first unknown id would not do: Flink forgets a failure after a few minutes,
//! perhaps while a later savepoint is still being written.

use epilogue_sdk::Result;

use crate::rest::{Job, Operation};

const SLOTS: usize = 8;

/// Every version of the plugin has to arrive at the same ids. The hash is 128-bit FNV-1a.
pub fn id(uid: &str, slot: usize) -> String {
    let hash = uid.bytes().fold(0x6c62272e07bb014262b821756295c58d_u128, |hash, byte| {
        (hash ^ u128::from(byte)).wrapping_mul(0x1000000000000000000013b)
    });
    format!("{:030x}{slot:02x}", hash >> 8)
}

pub enum TriggerState {
    InProgress(usize),
    Saved(String),
    /// No savepoint is under way, and none has succeeded.
    Idle(Failures),
}

/// For each slot, the failure that Flink remembers.
#[derive(Default)]
pub struct Failures([Option<String>; SLOTS]);

/// Starts at the `likely` slot, which makes one request enough while a savepoint is being written.
pub fn trigger_state(job: &Job<'_>, uid: &str, likely: Option<usize>) -> Result<TriggerState> {
    let mut failures = Failures::default();
    for slot in (0..SLOTS).cycle().skip(likely.unwrap_or(0) % SLOTS).take(SLOTS) {
        match job.operation(&id(uid, slot))? {
            Operation::Unknown => {}
            Operation::InProgress => return Ok(TriggerState::InProgress(slot)),
            Operation::Saved(location) => return Ok(TriggerState::Saved(location)),
            Operation::Failed(why) => failures.0[slot] = Some(why),
        }
    }
    Ok(TriggerState::Idle(failures))
}

impl Failures {
    pub fn count(&self) -> u32 {
        self.0.iter().flatten().count() as u32
    }

    pub fn of(&self, slot: usize) -> Option<&str> {
        self.0.get(slot)?.as_deref()
    }

    pub fn newest(&self) -> Option<&str> {
        self.of((self.free_slot().unwrap_or(0) + SLOTS - 1) % SLOTS)
    }

    /// The slot after the newest failure, so that the choice stays the same as older ones expire.
    pub fn free_slot(&self) -> Option<usize> {
        let follows_a_failure =
            |slot: &usize| self.of(*slot).is_none() && self.of((slot + SLOTS - 1) % SLOTS).is_some();
        if self.count() == 0 { Some(0) } else { (0..SLOTS).find(follows_a_failure) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_never_change() {
        // The published FNV-1a hash of "a" is d228cb696f1a8caf78912b704e4a8964.
        assert_eq!(id("a", 7), "d228cb696f1a8caf78912b704e4a8907");
    }

    #[test]
    fn slots_are_used_in_a_ring() {
        let free = |failed: &[usize]| {
            Failures(std::array::from_fn(|slot| failed.contains(&slot).then(String::new))).free_slot()
        };
        assert_eq!([free(&[]), free(&[0, 1]), free(&[1])], [Some(0), Some(2), Some(2)]);
        assert_eq!([free(&[6, 7]), free(&[7, 0])], [Some(0), Some(1)]);
        assert_eq!(free(&[0, 1, 2, 3, 4, 5, 6, 7]), None);
    }
}
