//! Keeps the status and the finalizer of each Rule, RuleClass and NamespaceRule.
//!
//! Each pass looks at all of them, and does at most one thing for each. The watch's event then brings the next pass.

mod departure;
mod job;
mod survey;
mod verdict;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use self::job::{Job, Worker};
use self::survey::{Facts, Survey};
use super::context::ControllerContext;
use super::in_flight::InFlight;
use super::rule_set::Guarding;
use crate::catalog::RuleObjects;
use crate::cluster::ApiError;
use crate::ledger::Trouble;
use crate::rule::{Instance, ObjectStatus, RuleObject};

const REQUESTS_AT_ONCE: usize = 8;
/// The least time between two passes, and the most while something is about to settle and while nothing is.
const GAP: Duration = Duration::from_millis(50);
const SOON: Duration = Duration::from_millis(200);
const LATER: Duration = Duration::from_secs(2);
/// Counts alone are written no more often than this.
const COUNT_GAP: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(2);
/// A lost reply mends itself within this many tries.
const TRIES: u32 = 2;

/// What has been done for one object.
struct Progress {
    /// The resource version that a write has gone to, so that it is not repeated before its event comes.
    written: Option<(String, Job)>,
    not_before: Instant,
    counts_not_before: Instant,
    /// Why it cannot go yet, and when to look again.
    awaits: Option<(String, Instant)>,
    /// How often in a row our finalizer would not come off. `awaits` then says why.
    failed_departures: u32,
    error: Option<(u32, String)>,
}

type Done = (Arc<RuleObject>, Job, Result<Option<String>, ApiError>);

struct Keeper {
    worker: Arc<Worker>,
    objects: RuleObjects,
    /// By UID.
    progress: HashMap<String, Progress>,
    /// Since when each of the host's troubles has lasted.
    troubles: HashMap<String, Instant>,
    /// A namespace's jobs run one after another, so that its many rules delay no other's.
    busy: HashSet<String>,
    jobs: JoinSet<(String, Vec<Done>)>,
}

pub async fn run(context: Arc<ControllerContext>, adds: InFlight, objects: RuleObjects, instance: Instance) {
    let (mut changes, mut rule_sets) = (objects.changes(), context.rule_sets.clone());
    let worker = Arc::new(Worker { context: context.clone(), adds, instance, turns: Semaphore::new(REQUESTS_AT_ONCE) });
    let (progress, troubles, busy, jobs) = Default::default();
    let mut keeper = Keeper { worker, objects, progress, troubles, busy, jobs };
    loop {
        let is_waiting = context.rule_set().is_settled && !context.draining.is_cancelled() && keeper.pass();
        let news = async {
            tokio::select! {
                Ok(()) = changes.changed() => None,
                Ok(()) = rule_sets.changed() => None,
                Some(Ok(ended)) = keeper.jobs.join_next() => Some(ended),
                else => std::future::pending().await,
            }
        };
        let ended = timeout(if is_waiting { SOON } else { LATER }, news).await.ok().flatten();
        sleep(GAP).await;
        let more: Vec<_> = std::iter::from_fn(|| keeper.jobs.try_join_next()).flatten().collect();
        ended.into_iter().chain(more).for_each(|(queue, done)| keeper.finish(&queue, done));
    }
}

impl Keeper {
    /// Returns whether some object's state is not known yet.
    fn pass(&mut self) -> bool {
        let survey = Survey::new(&self.worker.context, &self.objects, &mut self.troubles);
        let (mut before, mut queues) = (std::mem::take(&mut self.progress), BTreeMap::<_, Vec<_>>::new());
        let (now, mut is_waiting, mut errors) = (Instant::now(), false, Vec::new());
        for object in self.objects.all() {
            let identity = &object.input.identity;
            let mut progress = before.remove(&identity.uid).unwrap_or_else(|| Progress::new(now));
            errors.extend(progress.trouble(&object).map(|error| format!("{}: {error}", object.input.source())));
            let queue = identity.namespace.clone().unwrap_or_else(|| object.input.source());
            if !self.busy.contains(&queue) && now >= progress.not_before {
                match survey
                    .facts(&object.input)
                    .and_then(|facts| progress.next(&object, &facts, survey.rule_set.guarding))
                {
                    Some(Some(job)) => queues.entry(queue).or_default().push((object.clone(), job)),
                    Some(None) => progress.error = None,
                    None => is_waiting = true,
                }
            }
            self.progress.insert(identity.uid.clone(), progress);
        }
        let message =
            errors.first().map(|first| crate::text::line(format!("cannot update a rule object, such as {first}")));
        self.worker
            .context
            .health
            .set_trouble("rule objects".to_owned(), message.map(|message| Trouble { rules: Vec::new(), message }));
        queues.into_iter().for_each(|(queue, jobs)| self.start(queue, jobs));
        is_waiting
    }

    fn start(&mut self, queue: String, jobs: Vec<(Arc<RuleObject>, Job)>) {
        self.busy.insert(queue.clone());
        let worker = self.worker.clone();
        self.jobs.spawn(crate::task::vital("keeper of rule objects", async move {
            let mut done = Vec::new();
            for (object, job) in jobs {
                let result = worker.run(&object, &job).await;
                done.push((object, job, result));
            }
            (queue, done)
        }));
    }

    fn finish(&mut self, queue: &str, done: Vec<Done>) {
        self.busy.remove(queue);
        let now = Instant::now();
        for (object, job, result) in done {
            let Some(progress) = self.progress.get_mut(&object.input.identity.uid) else { continue };
            match result {
                Ok(Some(why)) if matches!(job, Job::Depart(_)) => {
                    (progress.awaits, progress.failed_departures) = (Some((why, now + RETRY)), 0)
                }
                Ok(Some(_)) => {}
                Err(error) if matches!(job, Job::Depart(_)) && !error.is_gone() && !error.is_conflict() => {
                    progress.awaits = Some((format!("cannot remove the host's finalizer: {error}"), now + RETRY));
                    progress.failed_departures += 1;
                }
                Err(error) if !error.is_gone() && !error.is_conflict() => {
                    // A team can make its own rule unwritable, as by its size. That is no fault of the host's.
                    let counts = error.is_forbidden() || !object.input.kind.is_namespaced();
                    let tries = progress.error.take().map_or(0, |(tries, _)| tries) + u32::from(counts);
                    progress.error = Some((tries, error.to_string()));
                    progress.not_before = now + RETRY;
                }
                // After a conflict, too, a newer version is on its way.
                Ok(None) | Err(_) => {
                    (progress.written, progress.error) = (Some((object.resource_version.clone(), job)), None);
                    progress.counts_not_before = now + COUNT_GAP;
                }
            }
        }
    }
}

impl Progress {
    fn new(now: Instant) -> Self {
        // A host that has just started has not counted everything yet.
        Self {
            written: None,
            not_before: now,
            counts_not_before: now + COUNT_GAP,
            awaits: None,
            failed_departures: 0,
            error: None,
        }
    }

    /// A failure that has lasted, and that an administrator has to know of.
    fn trouble(&self, object: &RuleObject) -> Option<&str> {
        let is_stuck = self.failed_departures > TRIES && object.input.is_leaving && object.input.has_finalizer;
        let error = self.error.as_ref().filter(|(tries, _)| *tries > TRIES).map(|(_, error)| error.as_str());
        self.awaits.as_ref().filter(|_| is_stuck).map(|(why, _)| why.as_str()).or(error)
    }

    /// `None` while that cannot be told yet.
    fn next(&self, object: &RuleObject, facts: &Facts<'_>, guarding: Guarding) -> Option<Option<Job>> {
        let input = &object.input;
        let is_due = self.awaits.as_ref().is_none_or(|(_, time)| Instant::now() >= *time);
        let job = match (input.is_leaving, input.has_finalizer) {
            (true, true) if is_due => Job::Depart(departure::Departure::of(facts)?),
            (true, false) => return Some(None),
            (false, false) if guarding == Guarding::On && self.error.is_none() => Job::Guard,
            _ if !input.is_ours => return Some(None),
            _ => {
                let awaits = self.awaits.as_ref().filter(|_| input.is_leaving).map(|(why, _)| why.as_str());
                let refusal = self.error.as_ref().filter(|_| !input.has_finalizer).map(|(_, error)| error.as_str());
                let status = verdict::status(object, facts, guarding, awaits, refusal)?;
                let has_other_news = ObjectStatus { counts: object.status.counts, ..status.clone() } != object.status;
                match has_other_news || (status != object.status && Instant::now() >= self.counts_not_before) {
                    true => Job::Report(Box::new(status)),
                    false if refusal.is_some() && guarding == Guarding::On => Job::Guard,
                    false => return Some(None),
                }
            }
        };
        let is_repeat = self
            .written
            .as_ref()
            .is_some_and(|(version, done)| *version == object.resource_version && done.is_like(&job));
        Some(Some(job).filter(|_| !is_repeat))
    }
}
