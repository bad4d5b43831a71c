//! The checkpoint: where to resume, and which `Idempotency-Key` each step has.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use epilogue_sdk::kubernetes::Metadata;
use epilogue_sdk::{Cause, Result, Target};
use serde::{Deserialize, Serialize};

use crate::config::Step;
use crate::request::{Call, hash_of};

/// A request is first sent again after this many polls, and this much time. Both then double.
const FIRST_RESEND: (u32, Duration) = (6, Duration::from_secs(5));
const LONGEST_RESEND: Duration = Duration::from_secs(3600);

/// It counts in attempts and stays the same from one poll to the next, so that polling writes nothing to the object.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    /// Identifies the requests that `step` counts; an edited rule starts over.
    plan: String,
    pub step: usize,
    pub polling: bool,
    /// While the backend works on it, the attempt that sends the request with a new key.
    resend_at: u32,
    resends: u32,
    /// Why the request failed when it was last sent again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resend_failure: Option<String>,
    /// By step: 0 for the first key, else the attempt that made the key. `None` once a key is used up.
    keys: Vec<Option<u32>>,
    /// A gateway has said once that it does not know what became of the request with this step's key.
    in_doubt: bool,
    /// The object's version when its retirement began. An object can be retired many times, and deleted once.
    #[serde(skip_serializing_if = "Option::is_none")]
    retired_at: Option<u64>,
}

impl Progress {
    pub fn resume(target: &Target, steps: &[Step]) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        for step in steps {
            Call::of_step(step).hash(&mut hasher);
            step.capture.iter().for_each(|capture| capture.hash(&mut hasher));
            step.for_each.iter().for_each(|all| (&all.url, &all.items, &all.r#where, &all.next).hash(&mut hasher));
        }
        let plan = format!("{:016x}", hasher.finish());
        let is_retired = target.cause() == Cause::Retired;
        // A restored retirement may be an earlier one, whose keys would bring back its successes.
        let saved = target
            .checkpoint::<Self>()
            .filter(|saved| saved.value.retired_at.is_some() == is_retired && !(is_retired && saved.restored));
        let mut progress = match saved {
            Some(saved) if saved.value.plan != plan => {
                Self { plan, keys: vec![None; steps.len()], retired_at: saved.value.retired_at, ..Self::default() }
            }
            // A restored checkpoint may be forged, and skipping a step on its word would leak.
            Some(saved) if saved.restored => Self { plan, keys: saved.value.keys, ..Self::default() },
            Some(saved) => saved.value,
            None => Self { plan, retired_at: is_retired.then(|| version(target)).transpose()?, ..Self::default() },
        };
        progress.keys.resize(steps.len(), Some(0));
        Ok(progress)
    }

    pub fn is_at_the_start(&self) -> bool {
        self.step == 0 && !self.polling
    }

    pub fn next_step(&mut self) {
        self.step += 1;
        (self.polling, self.resend_at, self.resends, self.resend_failure, self.in_doubt) = (false, 0, 0, None, false);
    }

    /// The current step's key, which is a new one if the last is used up.
    pub fn key(&mut self, target: &Target) -> String {
        let retirement = self.retired_at.map(|version| format!("-retired-{version:x}")).unwrap_or_default();
        let serial = match *self.keys[self.step].get_or_insert(target.attempt()) {
            0 => String::new(),
            attempt => format!("-{attempt}"),
        };
        format!("{}-{}-{}{retirement}{serial}", target.uid, target.rule(), self.step + 1)
    }

    /// The request did not finish its step. A backend that replays by key would answer the same for ever.
    pub fn note_unfinished(&mut self, target: &Target, step: &Step, status: u16) {
        self.in_doubt = matches!(status, 502 | 504) && !self.in_doubt;
        if status != 202 {
            self.resend_at = 0;
        } else if self.resend_at == 0 {
            self.schedule_resend(target, step);
        }
        // The result of accepted work is unknown too, and a new key would start it a second time.
        if !self.in_doubt && status != 202 {
            self.keys[self.step] = None;
        }
    }

    /// Work that the backend accepted can fail in the background, and only a new request starts it again.
    pub fn begin_resend_if_due(&mut self, target: &Target) -> bool {
        let is_due = self.resend_at != 0 && (target.retry_requested() || target.attempt() >= self.resend_at);
        if is_due {
            (self.resends, self.resend_at) = (self.resends + 1, 0);
            // The result of a repeat that got no reply is unknown, so its key stays.
            if !self.in_doubt {
                self.keys[self.step] = None;
            }
        }
        is_due
    }

    pub fn begin_polling(&mut self, target: &Target, step: &Step, was_answered: bool) {
        (self.polling, self.in_doubt) = (true, !was_answered);
        self.schedule_resend(target, step);
    }

    fn schedule_resend(&mut self, target: &Target, step: &Step) {
        self.resend_at = target.attempt().saturating_add(polls_before_resend(self.resends, step.interval()));
    }
}

fn polls_before_resend(resends: u32, interval: Duration) -> u32 {
    let polls_in = |time: Duration| time.as_millis().div_ceil(interval.as_millis().max(100)) as u32;
    let first = FIRST_RESEND.0.max(polls_in(FIRST_RESEND.1));
    first.saturating_mul(1 << resends.min(16)).min(polls_in(LONGEST_RESEND).max(first))
}

fn version(target: &Target) -> Result<u64> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    Ok(hash_of(&target.object::<Object>()?.metadata.resource_version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_between_repeats_doubles_up_to_an_hour() {
        let polls =
            |interval| [0, 1, 2, 7, 99].map(|resends| polls_before_resend(resends, Duration::from_millis(interval)));
        assert_eq!(polls(5000), [6, 12, 24, 720, 720]);
        assert_eq!(polls(100), [50, 100, 200, 6400, 36000]);
        assert_eq!(polls(3_600_000), [6; 5]);
    }
}
