//! Cleans up with HTTP requests that the rule spells out.

mod config;
mod request;
mod verdict;

use std::hash::{DefaultHasher, Hash, Hasher};

use epilogue_sdk::config::OneOrMany;
use epilogue_sdk::{ConfigError, Needs, Outcome, Plugin, Result, Target, plugin};
use serde::{Deserialize, Serialize};

use config::Step;
use request::Call;
use verdict::Hold;

struct HttpCall;

impl Plugin for HttpCall {
    type Config = OneOrMany<Step>;

    fn needs() -> Needs {
        Needs::default().http()
    }

    fn check(steps: &Self::Config) -> Result<(), ConfigError> {
        config::check(steps)
    }

    fn cleanup(target: &Target, steps: Self::Config) -> Result<Outcome> {
        config::check(&steps)?;
        let mut progress = Progress::resume(target, &steps);
        while let Some(step) = steps.get(progress.step) {
            if let Some((held, reason)) = advance(target, step, &mut progress)? {
                let place = if steps.len() > 1 {
                    format!("step {} of {}: ", progress.step + 1, steps.len())
                } else {
                    String::new()
                };
                return Ok(held.outcome(format!("{place}{reason}")));
            }
            progress = Progress { step: progress.step + 1, polling: false, ..progress };
            target.save_checkpoint(&progress)?;
        }
        Ok(Outcome::done())
    }
}

plugin!(HttpCall);

/// Takes one step as far as it goes. Unless it is finished, says what holds it and why.
fn advance(target: &Target, step: &Step, progress: &mut Progress) -> Result<Option<(Hold, String)>> {
    if !progress.polling {
        let call = Call::of_step(step);
        let key = format!("{}-{}-{}", target.uid, target.rule(), progress.step + 1);
        let reply = call.send(Some(&key))?;
        match verdict::of_request(step, &reply) {
            None => {}
            Some(Hold::Wait(_)) if step.poll.is_some() => {}
            Some(hold) => return Ok(Some((hold, format!("{call} answered {}", reply.summary())))),
        }
    }
    let Some(poll) = &step.poll else { return Ok(None) };
    progress.polling = true;
    target.save_checkpoint(progress)?;
    let call = Call::of_poll(step, poll);
    let reply = call.send(None)?;
    Ok(verdict::of_poll(step, poll, &reply)
        .map(|hold| (hold, format!("not confirmed yet: {call} answered {}", reply.summary()))))
}

/// Where to resume, so that finished steps are not sent again while a later one waits.
#[derive(Serialize, Deserialize)]
struct Progress {
    /// Identifies the requests that `step` counts; an edited rule starts over.
    plan: String,
    step: usize,
    polling: bool,
}

impl Progress {
    fn resume(target: &Target, steps: &[Step]) -> Self {
        let mut hasher = DefaultHasher::new();
        for step in steps {
            Call::of_step(step).hash(&mut hasher);
        }
        let plan = format!("{:016x}", hasher.finish());
        match target.checkpoint::<Self>() {
            // A restored checkpoint may be forged, and skipping a step on its word would leak.
            Some(saved) if !saved.restored && saved.value.plan == plan => saved.value,
            _ => Self { plan, step: 0, polling: false },
        }
    }
}
