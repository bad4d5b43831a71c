//! What the host remembers of one cleanup.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{Gate, Sharing, State, Status};
use crate::outcome::{Cause, Checkpoint, Outcome, Saved};
use crate::rule::{Deadline, Retry};

/// Bounds on the delays that a plugin, and so any backend, may ask for.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// The attempts at one object under one rule.
#[derive(Debug, Clone, Default)]
pub struct History {
    uid: String,
    attempts: u32,
    /// Failures in a row, which set the back-off.
    failures: u32,
    due: Option<Instant>,
    /// Kept in memory only: anyone can edit an annotation.
    cleaned: Option<Cause>,
    /// A moment, and how long before it the plugin first ran. That may be before this host started.
    first_try: Option<(Instant, Duration)>,
    /// How long the host has kept the cleanup waiting since then, and since when it does so now.
    queued: Duration,
    queued_since: Option<Instant>,
    /// This host has run the plugin as it is now.
    was_tried: bool,
    passed_retire_after: bool,
    passed_brake: bool,
    /// What the other owners were found to mean. It holds only for the attempt that follows at once.
    pub sharing: Option<Sharing>,
    /// What the attempts so far were for.
    resource_id: Option<String>,
    pub saved: Saved,
}

impl History {
    pub fn new(uid: impl Into<String>) -> Self {
        Self { uid: uid.into(), ..Self::default() }
    }

    /// Takes up what an earlier host left. None of it can release an object without an attempt.
    pub fn restore(&mut self, status: &Status, now: Instant, clock: Timestamp) {
        self.first_try = status.first_try.map(|time| (now, clock.duration_since(time).try_into().unwrap_or_default()));
        self.attempts = status.attempts;
        // A hold is written once, when it begins.
        let held = matches!(status.state, State::Paused | State::Orphaned)
            .then(|| clock.duration_since(status.reason_since.unwrap_or(status.since)).try_into().unwrap_or_default());
        let queued = Duration::from_secs(status.queued_seconds).saturating_add(held.unwrap_or_default());
        self.queued = queued.min(self.first_try.map_or(Duration::ZERO, |(_, time)| time));
        let value = status.checkpoint.clone().filter(|value| value.len() <= Checkpoint::MAX_BYTES);
        self.saved.checkpoint = value.map(|value| Checkpoint { value, restored: true });
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    pub fn cleaned(&self) -> Option<Cause> {
        self.cleaned
    }

    pub fn was_tried(&self) -> bool {
        self.was_tried
    }

    /// Without the time in the host's own queues and holds.
    pub fn time_since_first_try(&self, now: Instant) -> Option<Duration> {
        let (moment, before) = self.first_try?;
        Some((before + now.saturating_duration_since(moment)).saturating_sub(self.time_queued(now)))
    }

    pub fn time_queued(&self, now: Instant) -> Duration {
        self.queued + self.queued_since.map_or(Duration::ZERO, |since| now.saturating_duration_since(since))
    }

    /// The plugin could run, and the host does not let it. That must not bring the deadline nearer.
    pub fn stop_clock(&mut self, now: Instant) {
        self.queued_since = self.queued_since.or(self.first_try.map(|_| now));
    }

    pub fn start_clock(&mut self, now: Instant) {
        (self.queued, self.queued_since) = (self.time_queued(now), None);
    }

    pub fn is_overdue(&self, deadline: Deadline, now: Instant) -> bool {
        self.time_since_first_try(now).is_some_and(|time| time >= deadline.after)
    }

    pub fn has_passed(&self, gate: Gate) -> bool {
        match gate {
            Gate::RetireAfter => self.passed_retire_after,
            Gate::Owners => self.sharing.is_some(),
            // A brake stops only new cleanups.
            Gate::Brake => self.passed_brake || self.first_try.is_some(),
        }
    }

    pub fn pass(&mut self, gate: Gate) {
        match gate {
            Gate::RetireAfter => self.passed_retire_after = true,
            // The brake may have taken a while to answer.
            Gate::Brake => (self.passed_brake, self.sharing) = (true, None),
            Gate::Owners => self.sharing = Some(Sharing::Alone),
        }
    }

    /// Notes that the plugin has run. An attempt that a fault in the rule cuts short is no try.
    pub fn note_try(&mut self, started: Instant) {
        self.first_try.get_or_insert((started, Duration::ZERO));
        self.was_tried = true;
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Notes how an attempt ended. Unless it is done, returns the state and the reason to show.
    pub fn record(
        &mut self,
        outcome: &Outcome,
        cause: Cause,
        retry: Retry,
        now: Instant,
        seed: u64,
    ) -> Option<(State, String)> {
        self.attempts = self.attempts.saturating_add(1);
        let (state, reason, delay) = match outcome {
            Outcome::Done { .. } => {
                (self.cleaned, self.due, self.failures) = (Some(cause), None, 0);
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

    /// Makes the next attempt due now, with a fresh back-off: the rule or its plugin changed, or a person asked.
    pub fn hurry(&mut self) {
        (self.due, self.failures, self.was_tried, self.passed_retire_after) = (None, 0, false, false);
    }

    /// After an edit of the id, nothing that was done or saved for the earlier one counts.
    pub fn aim_at(&mut self, resource_id: String) {
        if self.resource_id.replace(resource_id.clone()).is_some_and(|earlier| earlier != resource_id) {
            (self.cleaned, self.saved) = (None, Saved::default());
            self.hurry();
        }
    }

    /// The rule's mode changed, so what was retired may be in use again.
    pub fn forget_retirement(&mut self) {
        self.cleaned.take_if(|cause| *cause == Cause::Retired);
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
