//! Cleans up with HTTP requests that the rule spells out.

mod captured;
mod check;
mod config;
mod for_each;
mod inventory;
mod link;
mod listing;
mod progress;
mod request;
mod step;
mod verdict;

use epilogue_sdk::config::OneOrMany;
use epilogue_sdk::{ConfigError, Needs, Outcome, Plugin, Result, Target, cel, log, plugin};

use captured::Captured;
use config::Step;
use epilogue_sdk::inventory::{Inventory, Page};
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
        check::variables(steps)?;
        check::notices(steps).for_each(log::warn);
        Ok(())
    }

    fn cleanup(target: &Target, steps: Self::Config) -> Result<Outcome> {
        check::check(&steps)?;
        let mut progress = Progress::resume(target, &steps)?;
        let mut captured =
            if progress.is_at_the_start() { Captured::default() } else { target.memo().unwrap_or_default() };
        let mut notes = Vec::new();
        while let Some(step) = steps.get(progress.step) {
            let Answer { hold, said, .. } =
                run(target, step, &steps.pointer_to(progress.step), &mut progress, &mut captured)?;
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

impl Inventory for HttpCall {
    type Config = inventory::Config;

    fn list(config: Self::Config, cursor: &str) -> Result<Page> {
        inventory::list(config, cursor)
    }
}

epilogue_sdk::inventory!(HttpCall);

/// `written` still has the templates that name `item` or `captured`, and `at` is its JSON pointer.
fn run(target: &Target, written: &Step, at: &str, progress: &mut Progress, captured: &mut Captured) -> Result<Answer> {
    if let Some(name) = captured.gone_for(written) {
        let answer = Answer::done(format!("left out, since what captured.{name} stands for is gone"));
        return captured.skip(target, written).map(|()| answer);
    }
    match written.for_each {
        Some(_) => for_each::run(target, written, at, progress, captured),
        None => step::run(target, &cel::expand(at, &captured.variables())?, at, progress, captured),
    }
}
