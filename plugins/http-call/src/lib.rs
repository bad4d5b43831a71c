//! Cleans up with HTTP requests that the rule spells out.

mod check;
mod config;
mod request;
mod verdict;

use std::hash::{DefaultHasher, Hash, Hasher};

use epilogue_sdk::config::OneOrMany;
use epilogue_sdk::http::Response;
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
        check::check(steps)
    }

    fn cleanup(target: &Target, steps: Self::Config) -> Result<Outcome> {
        check::check(&steps)?;
        let mut progress = Progress::resume(target, &steps);
        let mut notes = Vec::new();
        while let Some(step) = steps.get(progress.step) {
            let (hold, said) = advance(target, step, &mut progress)?;
            let place = format!("step {} of {}: ", progress.step + 1, steps.len());
            let said = if steps.len() > 1 { place + &said } else { said };
            match hold {
                Some(hold) => return Ok(hold.outcome(said)),
                None => notes.push(said),
            }
            progress = Progress { step: progress.step + 1, polling: false, ..progress };
            target.save_checkpoint(&progress)?;
        }
        Ok(Outcome::done_with(notes.join("; ")))
    }
}

plugin!(HttpCall);

/// Takes one step as far as it goes. Returns what holds it, if anything, and the reply that decided.
fn advance(target: &Target, step: &Step, progress: &mut Progress) -> Result<(Option<Hold>, String)> {
    let request = || {
        let call = Call::of_step(step);
        let reply = call.send(Some(&format!("{}-{}-{}", target.uid, target.rule(), progress.step + 1)))?;
        Result::<_>::Ok(told(verdict::of_request(step, &reply), &call, &reply))
    };
    let Some(poll) = &step.poll else { return request() };
    if !progress.polling {
        if let failed @ (Some(Hold::Retry(_) | Hold::Stall), _) = request()? {
            return Ok(failed);
        }
        progress.polling = true;
        target.save_checkpoint(progress)?;
    }
    let call = Call::of_poll(step, poll);
    let reply = call.send(None)?;
    Ok(told(verdict::of_poll(step, poll, &reply), &call, &reply))
}

/// Quotes the body only where someone may need it to find a fault.
fn told(hold: Option<Hold>, call: &Call<'_>, reply: &Response) -> (Option<Hold>, String) {
    let answer = if hold.is_some() { reply.summary() } else { reply.status.to_string() };
    (hold, format!("{call} answered {answer}"))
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
