//! Cancels a Flink job, or stops it with a savepoint.

mod config;
mod rest;
mod stop;
mod triggers;

use std::time::Duration;

use epilogue_sdk::{ConfigError, Needs, Outcome, Plugin, Result, Target, plugin};

use config::{Config, JobId};
use rest::{Job, State};
use stop::Stop;

struct FlinkJob;

impl Plugin for FlinkJob {
    type Config = Config;

    fn needs() -> Needs {
        Needs::default().http()
    }

    fn check(config: &Config) -> Result<(), ConfigError> {
        config.check()
    }

    fn cleanup(target: &Target, config: Config) -> Result<Outcome> {
        if config.job_id.is_empty() {
            return Ok(Outcome::done_with("the object names no job"));
        }
        let job = Job { base: &config.url, id: JobId::parse(&config.job_id)? };
        match &config.savepoint {
            Some(savepoint) => Stop::new(target, &job, savepoint, config.interval()).run(),
            None => cancel(&job, config.interval()),
        }
    }
}

plugin!(FlinkJob);

fn cancel(job: &Job<'_>, interval: Duration) -> Result<Outcome> {
    match job.state()? {
        State::Over(how) => Ok(Outcome::done_with(how)),
        State::Alive(state) => {
            job.cancel()?;
            Ok(Outcome::wait(interval, format!("cancelling job {}, which is {state}", job.id)))
        }
    }
}
