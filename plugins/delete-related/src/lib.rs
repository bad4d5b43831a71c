//! Deletes objects of any kind, in stages, and waits until they are gone.

mod config;
mod owners;
mod related;
mod selector;
mod templates;

use std::time::Duration;

use epilogue_sdk::{ConfigError, Outcome, Plugin, Result, Target, name_some, plugin};

use crate::config::{Config, Selection};
use crate::related::Related;
use crate::templates::Templates;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(2);
/// Keeps an attempt well within its time limit, however much there is.
const DELETES_PER_ATTEMPT: usize = 200;

struct DeleteRelated;

impl Plugin for DeleteRelated {
    type Config = Config;

    fn check(config: &Config) -> Result<(), ConfigError> {
        config.check(Templates::Pending)
    }

    fn cleanup(target: &Target, config: Config) -> Result<Outcome> {
        config.check(Templates::Expanded)?;
        let interval = config.interval.map_or(DEFAULT_INTERVAL, |interval| interval.0);
        // Every attempt starts at the first stage, so that what came back there goes before anything later.
        for (index, stage) in config.stages.iter().enumerate() {
            let place = format!("stage {} of {}", index + 1, config.stages.len());
            let left = clear(target, stage).map_err(|error| error.context(&place))?;
            if !left.is_empty() {
                let more_to_delete = left.len() > DELETES_PER_ATTEMPT && !left.iter().all(Related::is_deleting);
                let delay = if more_to_delete { Duration::ZERO } else { interval };
                let names: Vec<_> = left.iter().map(Related::with_finalizers).collect();
                return Ok(Outcome::wait(delay, format!("{place}: waiting for {}", name_some(&names))));
            }
        }
        Ok(Outcome::done())
    }
}

plugin!(DeleteRelated);

/// Deletes what a stage selects, and returns what a fresh look still finds.
fn clear<'a>(target: &Target, stage: &'a [Selection]) -> Result<Vec<Related<'a>>> {
    let found = related::find(target, stage)?;
    if found.iter().all(Related::is_deleting) {
        return Ok(found);
    }
    let mut first_failure = Ok(());
    let mut live: Vec<_> = found.iter().filter(|object| !object.is_deleting()).collect();
    if live.len() > DELETES_PER_ATTEMPT {
        // Each attempt starts further on, so that objects which are refused do not starve the rest.
        let start = u64::from(target.attempt().saturating_sub(1)) * DELETES_PER_ATTEMPT as u64 % live.len() as u64;
        live.rotate_left(start as usize);
    }
    for object in live.into_iter().take(DELETES_PER_ATTEMPT) {
        // One object that cannot be deleted does not keep the others.
        first_failure = first_failure.and(object.delete());
    }
    first_failure?;
    related::find(target, stage)
}
