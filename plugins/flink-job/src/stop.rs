//! Stopping a job with a savepoint.

use std::time::Duration;

use epilogue_sdk::{Error, Outcome, Result, Target, log};
use serde::{Deserialize, Serialize};

use crate::config::Savepoint;
use crate::rest::{Job, State};
use crate::triggers::{self, Failures, TriggerState};

const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// What Flink may forget. Whether a savepoint is under way is never taken from here.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    job: String,
    /// The slot of the last stop, until its failure has been counted.
    pending: Option<usize>,
    failures: u32,
    location: Option<String>,
}

pub struct Stop<'a> {
    target: &'a Target,
    job: &'a Job<'a>,
    savepoint: &'a Savepoint,
    interval: Duration,
    memory: Memory,
}

impl<'a> Stop<'a> {
    pub fn new(target: &'a Target, job: &'a Job<'a>, savepoint: &'a Savepoint, interval: Duration) -> Self {
        let id = job.id.to_string();
        let memory = match target.checkpoint::<Memory>() {
            // A forged count would have the job cancelled, and a forged location would be reported as ours.
            Some(saved) if !saved.restored && saved.value.job == id => saved.value,
            _ => Memory { job: id, ..Memory::default() },
        };
        Self { target, job, savepoint, interval, memory }
    }

    pub fn run(mut self) -> Result<Outcome> {
        // The state comes first: a cluster in application mode exits once the result has been read.
        let state = self.job.state().map_err(|error| match &self.memory.location {
            Some(location) => Error::retry(format!("the savepoint is at {location}, but {error}")),
            None => error,
        })?;
        let outcome = match state {
            State::Over(how) => self.finish(&how),
            State::Alive(state) => self.press_on(&state),
        };
        self.target.save_checkpoint(&self.memory)?;
        outcome
    }

    fn finish(&self, how: &str) -> Result<Outcome> {
        let location = match self.memory.location.clone() {
            Some(location) => Some(location),
            None => match self.trigger_state()? {
                TriggerState::InProgress(slot) => return Ok(self.in_progress(slot)),
                TriggerState::Saved(location) => Some(location),
                TriggerState::Idle(_) => self.job.final_savepoint()?,
            },
        };
        Ok(Outcome::done_with(match location {
            Some(location) => format!("{how}; its savepoint is at {location}"),
            None => format!("{how}; no final savepoint is on record"),
        }))
    }

    fn press_on(&mut self, state: &str) -> Result<Outcome> {
        match self.trigger_state()? {
            TriggerState::InProgress(slot) => {
                self.memory.pending = Some(slot);
                Ok(self.in_progress(slot))
            }
            TriggerState::Saved(location) => {
                if self.memory.location.as_ref() != Some(&location) {
                    log::info(format!("the savepoint of job {} is at {location}", self.job.id));
                }
                let reason = format!("the savepoint is at {location}, and job {} is still {state}", self.job.id);
                self.memory.location = Some(location);
                Ok(Outcome::wait(self.interval, reason))
            }
            TriggerState::Idle(failures) => self.try_again(state, &failures),
        }
    }

    fn try_again(&mut self, state: &str, failures: &Failures) -> Result<Outcome> {
        let just_failed = self.memory.pending.take().and_then(|slot| failures.of(slot));
        let count = failures.count().max(self.memory.failures.saturating_add(just_failed.is_some().into()));
        self.memory.failures = count;
        let failed = |why: Option<&str>| {
            let noun = if count == 1 { "savepoint" } else { "savepoints" };
            format!("{count} {noun} failed{}", why.map(|why| format!(": {why}")).unwrap_or_default())
        };

        if self.savepoint.cancel_after_failures.is_some_and(|most| count >= most.get()) {
            let reason = format!("cancelling job {}, since {}", self.job.id, failed(failures.newest()));
            log::warn(&reason);
            self.job.cancel()?;
            return Ok(Outcome::wait(self.interval, reason));
        }
        if just_failed.is_some() {
            // Each wait for a savepoint resets the host's own back-off.
            let pause = self.interval.saturating_mul(2_u32.saturating_pow(count - 1)).min(LONGEST_PAUSE);
            return Ok(Outcome::retry_after(Some(pause), failed(just_failed)));
        }
        // A job can stay RESTARTING or CREATED for ever. Trying gets Flink's reason, and counts as a failure.
        if !["RUNNING", "RESTARTING", "CREATED"].contains(&state) {
            return Ok(Outcome::wait(self.interval, format!("job {} is {state}", self.job.id)));
        }
        let Some(slot) = failures.free_slot() else {
            let failed = failed(failures.newest());
            return Ok(Outcome::retry(format!("no trigger id is free until Flink forgets one; {failed}")));
        };
        // Before the request, whose reply may be lost.
        (self.memory.pending, self.memory.location) = (Some(slot), None);
        self.job.stop(&triggers::id(&self.target.uid, slot), self.savepoint)?;
        Ok(self.in_progress(slot))
    }

    fn trigger_state(&self) -> Result<TriggerState> {
        triggers::trigger_state(self.job, &self.target.uid, self.memory.pending)
    }

    fn in_progress(&self, slot: usize) -> Outcome {
        let trigger = triggers::id(&self.target.uid, slot);
        Outcome::wait(self.interval, format!("stopping job {} with a savepoint, trigger id {trigger}", self.job.id))
    }
}
