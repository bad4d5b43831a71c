//! Cleans up with HTTP requests that the rule spells out.

mod check;
mod config;
mod progress;
mod request;
mod step;
mod verdict;

use epilogue_sdk::config::OneOrMany;
use epilogue_sdk::{ConfigError, Needs, Outcome, Plugin, Result, Target, log, plugin};

use config::Step;
use progress::Progress;
use step::Answer;

struct HttpCall;

impl Plugin for HttpCall {
    type Config = OneOrMany<Step>;

    fn needs() -> Needs {
        Needs::default().http()
    }

    fn check(steps: &Self::Config) -> Result<(), ConfigError> {
        check::check(steps)?;
        check::notices(steps).for_each(log::warn);
        Ok(())
    }

    fn cleanup(target: &Target, steps: Self::Config) -> Result<Outcome> {
        check::check(&steps)?;
        let mut progress = Progress::resume(target, &steps)?;
        let mut notes = Vec::new();
        while let Some(step) = steps.get(progress.step) {
            let Answer { hold, said, .. } = step::run(target, step, &mut progress)?;
            let place = format!("step {} of {}: ", progress.step + 1, steps.len());
            let said = if steps.len() > 1 { place + &said } else { said };
            if hold.is_none() {
                progress.next_step();
            }
            target.save_checkpoint(&progress)?;
            match hold {
                Some(hold) => return Ok(hold.outcome(said)),
                None => notes.push(said),
            }
        }
        Ok(Outcome::done_with(notes.join("; ")))
    }
}

plugin!(HttpCall);
