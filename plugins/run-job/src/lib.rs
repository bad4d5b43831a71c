//! Runs a Job, and waits until it succeeds.

mod config;
mod job;
mod memory;
mod name;
mod pending;
mod refusal;

use std::time::Duration;

use epilogue_sdk::kubernetes::Api;
use epilogue_sdk::{Cause, ConfigError, Error, Needs, Outcome, Plugin, Result, Target, json, plugin};

use crate::config::Config;
use crate::job::{Job, Progress};
use crate::memory::{Memory, Pods};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(5);
/// A template that reads the target's annotations or version changes with each status that the host writes.
const MOST_RERUNS: u32 = 3;

struct RunJob;

impl Plugin for RunJob {
    type Config = Config;

    fn needs() -> Needs {
        Needs::default().kubernetes("batch", "jobs", &["get", "create", "patch", "delete"]).kubernetes(
            "",
            "events",
            &["list"],
        )
    }

    fn check(config: &Config) -> Result<(), ConfigError> {
        config.check()
    }

    fn cleanup(target: &Target, config: Config) -> Result<Outcome> {
        config.check()?;
        let name = name::of_job(&target.rule(), target.cause(), &target.uid);
        let saved = target.checkpoint::<Memory>().map(|saved| saved.value);
        let is_first_look = saved.is_none();
        let mut run = Run {
            memory: saved.unwrap_or_default(),
            jobs: Api::new("batch/v1", "Job").in_namespace(&config.namespace),
            title: format!("Job {}/{name}", config.namespace),
            target,
            config,
            name,
        };
        match run.jobs.get::<Job>(&run.name)? {
            Some(job) if !job.is_for(target) => {
                Ok(Outcome::stalled(format!("{} was not made by this rule for this object; delete it", run.title)))
            }
            Some(job) if is_first_look && target.cause() == Cause::Retired && job.progress().has_ended() => {
                run.jobs.delete(&run.name, &job.metadata.uid)?;
                Ok(Outcome::wait(
                    Duration::ZERO,
                    format!("{} may be from an earlier retirement, and will run again", run.title),
                ))
            }
            Some(job) => run.follow(&job),
            None => run.start(),
        }
    }
}

plugin!(RunJob);

struct Run<'a> {
    target: &'a Target,
    config: Config,
    jobs: Api,
    name: String,
    title: String,
    memory: Memory,
}

impl Run<'_> {
    fn start(&mut self) -> Result<Outcome> {
        if self.memory.under_way {
            self.note_under_way(false)?;
            return Ok(Outcome::retry(format!(
                "{} vanished before its result was seen, and will run again",
                self.title
            )));
        }
        if let Some(other) = self.unfinished_retirement()? {
            return Ok(self.wait(&format!("starts when Job {other} has ended")));
        }
        match self.jobs.create(&job::manifest(&self.config, &self.name, self.target)) {
            Ok(_) => {
                self.memory.pods = Pods::default();
                self.note_under_way(true)?;
                Ok(self.wait("was created"))
            }
            // A missing or terminating namespace, a quota, RBAC, admission or validation.
            Err(error) if matches!(error.status, Some(400 | 403 | 404 | 422)) => {
                Ok(Outcome::stalled(format!("{} was refused: {error}", self.title)))
            }
            Err(error) => Err(Error::from(error).context(format!("cannot create {}", self.title))),
        }
    }

    fn follow(&mut self, job: &Job) -> Result<Outcome> {
        let progress = job.progress();
        self.memory.pods.was_running |= matches!(progress, Progress::Running { .. });
        self.note_under_way(!progress.has_ended())?;
        match progress {
            Progress::Succeeded if self.target.cause() != Cause::Retired => self.finish(job),
            _ if job.metadata.deletion_timestamp.is_some() => Ok(self.wait("is being deleted, and will run again")),
            Progress::Succeeded => self.finish_retirement(job),
            Progress::Failed(_) if !job.is_made_from(&self.config) && self.memory.reruns < MOST_RERUNS => {
                self.jobs.delete(&self.name, &job.metadata.uid)?;
                self.memory.reruns += 1;
                self.target.save_checkpoint(&self.memory)?;
                Ok(Outcome::wait(Duration::ZERO, format!("{} failed, and will run with its new template", self.title)))
            }
            Progress::Failed(why) => {
                Ok(Outcome::stalled(format!("{} failed: {why}; delete it to run it again", self.title)))
            }
            Progress::Suspended => Ok(self.wait("is suspended")),
            Progress::Running { .. }
                if job.has_unready_pod()
                    && let Some(obstacle) = pending::obstacle(job, &self.config.namespace)? =>
            {
                Ok(Outcome::stalled(format!("{} cannot start: {obstacle}", self.title)))
            }
            Progress::Running { failures: 0 } => Ok(self.wait("is running")),
            Progress::Running { failures } => Ok(self.wait(&format!("is running; failed pods so far: {failures}"))),
            Progress::Idle => {
                let refusal = refusal::current(job, &self.config.namespace, &mut self.memory.pods)?;
                self.target.save_checkpoint(&self.memory)?;
                Ok(match refusal {
                    Some(why) => Outcome::stalled(format!("{} cannot create its pod: {why}", self.title)),
                    None => self.wait("has no running pod"),
                })
            }
        }
    }

    /// The object lives on and may be retired again, so this success must not be found a second time.
    fn finish_retirement(&self, job: &Job) -> Result<Outcome> {
        self.jobs
            .delete(&self.name, &job.metadata.uid)
            .map_err(|error| Error::from(error).context(format!("{} succeeded, but cannot be deleted", self.title)))?;
        Ok(Outcome::done_with(format!("{} succeeded", self.title)))
    }

    /// Only now does the Job get its time to live, so that it cannot expire with its result unseen.
    fn finish(&self, job: &Job) -> Result<Outcome> {
        let patch = json!({
            "metadata": {"uid": job.metadata.uid},
            "spec": {"ttlSecondsAfterFinished": self.config.seconds_to_live()},
        });
        match self.jobs.patch(&self.name, &patch) {
            Err(error) if error.status != Some(404) => {
                Err(Error::from(error).context(format!("{} succeeded, but cannot be set to expire", self.title)))
            }
            _ => Ok(Outcome::done_with(format!("{} succeeded", self.title))),
        }
    }

    /// An object that is deleted while it is being retired must not have two Jobs at work.
    fn unfinished_retirement(&self) -> Result<Option<String>> {
        if self.target.cause() == Cause::Retired {
            return Ok(None);
        }
        let name = name::of_job(&self.target.rule(), Cause::Retired, &self.target.uid);
        let job = self.jobs.get::<Job>(&name)?;
        Ok(job.filter(|job| job.is_for(self.target) && !job.progress().has_ended()).map(|_| name))
    }

    fn note_under_way(&mut self, is_under_way: bool) -> Result<()> {
        self.memory.under_way = is_under_way;
        Ok(self.target.save_checkpoint(&self.memory)?)
    }

    fn wait(&self, what: &str) -> Outcome {
        let interval = self.config.interval.map_or(DEFAULT_INTERVAL, |interval| interval.0);
        Outcome::wait(interval, format!("{} {what}", self.title))
    }
}
