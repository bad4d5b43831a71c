//! What the host remembers of one cleanup.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};

use super::status::{State, Status};
use crate::outcome::{Checkpoint, Outcome};
use crate::rule::Retry;

/// Bounds on the delays that a plugin, and so any backend, may ask for.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// The attempts at one object under one rule.
#[derive(Debug, Clone)]
pub struct History {
    uid: String,
    attempts: u32,
    /// Failures in a row, which set the back-off.
    failures: u32,
    due: Option<Instant>,
    /// Kept in memory only: anyone can edit an annotation.
    cleaned: bool,
    pub checkpoint: Option<Checkpoint>,
}

impl History {
    pub fn new(uid: impl Into<String>) -> Self {
        Self { uid: uid.into(), attempts: 0, failures: 0, due: None, cleaned: false, checkpoint: None }
    }

    /// Takes up the count and the checkpoint that an earlier host left. Neither can release an object.
    pub fn restore(&mut self, status: &Status) {
        self.attempts = status.attempts;
        let value = status.checkpoint.clone().filter(|value| value.len() <= Checkpoint::MAX_BYTES);
        self.checkpoint = value.map(|value| Checkpoint { value, restored: true });
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    pub fn is_cleaned(&self) -> bool {
        self.cleaned
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Notes how an attempt ended. Unless it is done, returns the state and the reason to show.
    pub fn record(&mut self, outcome: &Outcome, retry: Retry, now: Instant, seed: u64) -> Option<(State, String)> {
        self.attempts = self.attempts.saturating_add(1);
        let (state, reason, delay) = match outcome {
            Outcome::Done { .. } => {
                self.cleaned = true;
                self.hurry();
                return None;
            }
            Outcome::Wait { delay, reason } => {
                self.failures = 0;
                (State::Waiting, reason, (*delay).clamp(SHORTEST_WAIT, LONGEST_WAIT))
            }
            Outcome::Retry { not_before, reason } => {
                let asked = not_before.unwrap_or_default().min(LONGEST_WAIT);
                (State::Retrying, reason, self.fail(retry, seed).max(asked))
            }
            Outcome::Stalled { reason } => (State::Stalled, reason, retry.max),
        };
        self.due = Some(now + delay);
        Some((state, reason.clone()))
    }

    /// Notes that one of the host's own requests failed.
    pub fn set_back(&mut self, retry: Retry, now: Instant, seed: u64) {
        self.due = Some(now + self.fail(retry, seed));
    }

    /// Makes the next attempt due now, with a fresh back-off: the rule or its plugin changed.
    pub fn hurry(&mut self) {
        (self.due, self.failures) = (None, 0);
    }

    fn fail(&mut self, retry: Retry, seed: u64) -> Duration {
        let delay = back_off(retry, self.failures, seed);
        self.failures = self.failures.saturating_add(1);
        delay
    }
}

/// The delay after `earlier_failures` failures in a row: doubling, with jitter, from `min` to `max`.
pub fn back_off(retry: Retry, earlier_failures: u32, seed: u64) -> Duration {
    // Jitter adds up to the delay again. Stopping at half keeps the longest delays spread out too.
    let mut delays = ExponentialBuilder::new()
        .with_min_delay(retry.min)
        .with_max_delay((retry.max / 2).max(retry.min))
        .without_max_times()
        .with_jitter()
        .with_jitter_seed(seed)
        .build();
    delays.nth(earlier_failures.min(32) as usize).unwrap_or(retry.max).clamp(retry.min, retry.max)
}
