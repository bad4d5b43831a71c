//! Tells people about one cleanup: on the object, in the log and by Events.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use tracing::{debug, info, warn};

use super::fair_queue::Birth;
use super::limits::RuleLimits;
use super::rate_limit::RatePermit;
use crate::catalog::LoadedRule;
use crate::cluster::{ApiError, Event, Kind};
use crate::controller::context::ControllerContext;
use crate::controller::failures::{Failing, Incident};
use crate::ledger::FailureCause;
use crate::lifecycle::{History, State, Status};
use crate::metrics::{Counted, Tally};
use crate::object::{Identity, Object};
use crate::rule::Rule;
use crate::rule::names;
use crate::text;

/// The least time between two Events that differ only in their wording.
const NEW_REASON_GAP: Duration = Duration::from_secs(60);
/// Events expire after an hour by default.
const REMINDER_GAP: Duration = Duration::from_secs(1800);
const REWRITE_GAP: Duration = Duration::from_secs(10);

pub struct StatusReporter {
    context: Arc<ControllerContext>,
    limits: Arc<RuleLimits>,
    birth: Birth,
    kind: Arc<Kind>,
    target: Identity,
    rule: String,
    annotation: String,
    /// The annotation, as last read or written.
    stored: Option<Status>,
    unwritten: Option<Box<Unwritten>>,
    /// What the cleanup last waited for, and since when. A failure in between does not end that.
    wait: Option<(String, Timestamp)>,
    logged: Option<(State, String)>,
    announced: Option<(State, String, Instant)>,
    write_failure: Option<Failing>,
    /// The host's own work for the object, as opposed to the plugin's, failed last time.
    setback: Option<Failing>,
    deleted_at: Option<Timestamp>,
    last_write: Option<Instant>,
    counted: Counted,
}

/// A newer status than the stored one, which waits for the rule's rate limit or could not be written.
struct Unwritten {
    status: Status,
    not_before: Instant,
}

impl StatusReporter {
    pub fn new(
        context: Arc<ControllerContext>,
        limits: Arc<RuleLimits>,
        birth: Birth,
        kind: Arc<Kind>,
        object: &Object,
        rule: &Rule,
    ) -> Self {
        let (target, stored) = (object.identity(), Status::read(object, rule));
        let deleted_at = object.deleted_at();
        let state = stored.as_ref().map_or(Tally::CLEANING.to_owned(), |status| status.state.to_string());
        let counted = Counted::new(rule, Tally::Held { state, deleted_at });
        let waiting = stored.as_ref().filter(|status| status.state == State::Waiting);
        let wait = waiting.map(|status| (gist(&status.reason), status.reason_since.unwrap_or(status.since)));
        Self {
            wait,
            context,
            limits,
            birth,
            kind,
            target,
            rule: rule.name.clone(),
            annotation: rule.status_annotation(),
            stored,
            unwritten: None,
            logged: None,
            announced: None,
            write_failure: None,
            setback: None,
            deleted_at,
            last_write: None,
            counted,
        }
    }

    /// What the object says, or is about to.
    pub fn current(&self) -> Option<&Status> {
        self.unwritten.as_ref().map(|unwritten| &unwritten.status).or(self.stored.as_ref())
    }

    /// The reason, while the cleanup is waiting and not failing.
    pub fn waiting_for(&self) -> Option<String> {
        self.current().filter(|status| status.state == State::Waiting).map(|status| status.reason.clone())
    }

    /// Cancel-safe. Ends when a status that had to wait may be written.
    pub async fn write_permit(&self) -> Option<RatePermit> {
        let unwritten = self.unwritten.as_ref()?;
        tokio::time::sleep_until(unwritten.not_before).await;
        self.limits.status_writes.take(self.birth).await
    }

    pub async fn write(&mut self, _permit: RatePermit) {
        let Some(mut unwritten) = self.unwritten.take() else { return };
        let write = async { self.annotate(Some(&serde_json::to_string(&unwritten.status)?)).await };
        let written = write.await;
        self.last_write = Some(Instant::now());
        let earlier = self.write_failure.take();
        let Err(error) = written else {
            self.stored = Some(unwritten.status);
            return;
        };
        if !error.is_gone() && earlier.is_none() {
            warn!(%error, "cannot write the status annotation");
        }
        self.write_failure =
            Some(self.note(earlier, FailureCause::Status, &error.to_string(), Some(&unwritten.status)));
        unwritten.not_before = Instant::now() + REWRITE_GAP;
        self.unwritten = Some(unwritten);
    }

    /// Reports a failure of the host's own to `epilogue status`, whether or not the object can be told.
    pub fn set_back(&mut self, cause: FailureCause, error: &str) {
        let earlier = self.setback.take();
        self.setback = Some(self.note(earlier, cause, error, None));
    }

    pub fn clear_setback(&mut self) {
        self.setback = None;
    }

    fn note(&self, earlier: Option<Failing>, cause: FailureCause, error: &str, status: Option<&Status>) -> Failing {
        let incident =
            Incident { rule: &self.rule, cause, kind: &self.kind.name.kind, target: &self.target, error, status };
        self.context.failures.note(earlier, &incident)
    }

    /// Notes what the object shows now, so that an annotation which someone removed comes back.
    pub fn refresh(&mut self, object: &Object, rule: &Rule) {
        (self.stored, self.deleted_at) = (Status::read(object, rule), object.deleted_at());
    }

    pub fn last_write(&self) -> Option<Instant> {
        self.last_write
    }

    pub async fn held(&mut self, state: State, reason: &str, history: &History, loaded: &LoadedRule) {
        let reason = text::line(reason);
        self.counted.set(Tally::Held { state: state.to_string(), deleted_at: self.deleted_at });
        self.log(state, &reason, history.attempts());
        self.announce(state, &reason);

        let now = Timestamp::now();
        let whole_seconds = |time: Timestamp| Timestamp::from_second(time.as_second()).unwrap_or(time);
        let next_try =
            history.due().and_then(|due| now.checked_add(due.saturating_duration_since(Instant::now())).ok());
        let first_try = history
            .time_since_first_try(Instant::now())
            .and_then(|time| now.checked_sub(time + history.time_queued(Instant::now())).ok());
        let since = self.current().map_or(whole_seconds(now), |known| known.since);
        let unchanged = self.current().filter(|known| known.reason == reason);
        let mut reason_since = unchanged.map_or(whole_seconds(now), |known| known.reason_since.unwrap_or(known.since));
        if state == State::Waiting {
            let gist = gist(&reason);
            reason_since =
                self.wait.take().filter(|(before, _)| *before == gist).map_or(reason_since, |(_, time)| time);
            self.wait = Some((gist, reason_since));
        } else if state != State::Retrying {
            self.wait = None;
        }
        let status = Status {
            version: Status::VERSION,
            uid: self.target.uid.clone(),
            state,
            reason,
            attempts: history.attempts(),
            since,
            reason_since: Some(reason_since).filter(|time| *time != since),
            first_try: first_try
                .map(|time| self.current().and_then(|known| known.first_try).unwrap_or(whole_seconds(time))),
            queued_seconds: history.time_queued(Instant::now()).as_secs(),
            retiring: self.deleted_at.is_none(),
            next_try: next_try.map(whole_seconds),
            plugin: loaded.plugin_digest().map(str::to_owned),
            checkpoint: history.saved.checkpoint.as_ref().map(|checkpoint| checkpoint.value.clone()),
        };
        self.unwritten = None;
        if self.stored.as_ref().is_none_or(|stored| status.supersedes(stored)) {
            let permit = self.limits.status_writes.try_take();
            self.unwritten = Some(Box::new(Unwritten { status, not_before: Instant::now() }));
            if let Some(permit) = permit {
                self.write(permit).await;
            }
        } else {
            self.write_failure = None;
        }
    }

    /// A cleanup that finishes at once gets no Event, which would double its writes.
    pub fn cleaned(&self, note: Option<&str>) {
        info!(note, "cleaned up");
        if self.stored.is_some() || self.logged.is_some() {
            self.context
                .events
                .record(self.is_of_a_team(), self.event(false, "CleanedUp", note.unwrap_or("cleaned up")));
        }
    }

    /// Takes the status off an object that we no longer hold, and that others may.
    pub async fn withdraw(&self, express: &RuleLimits) {
        // A write that failed may have lost only its reply.
        if self.stored.is_some() || self.write_failure.is_some() {
            let _permit = express.enter(self.birth).await;
            if let Err(error) = self.annotate(None).await {
                debug!(%error, "cannot remove the status annotation");
            }
        }
    }

    fn log(&mut self, state: State, reason: &str, attempts: u32) {
        let news = Some((state, reason.to_owned()));
        match state {
            _ if self.logged == news => debug!(%state, reason, attempts, "still held"),
            State::Waiting | State::Paused => info!(%state, reason, attempts, "held"),
            _ => warn!(%state, reason, attempts, "held"),
        }
        self.logged = news;
    }

    fn announce(&mut self, state: State, reason: &str) {
        let is_due = self.announced.as_ref().is_none_or(|(last_state, last_reason, at)| {
            *last_state != state || at.elapsed() >= if last_reason == reason { REMINDER_GAP } else { NEW_REASON_GAP }
        });
        if is_due {
            let event_reason = match state {
                State::Waiting => "CleanupWaiting",
                State::Retrying => "CleanupFailed",
                State::Stalled => "CleanupStalled",
                State::Paused => "CleanupPaused",
                State::Braked => "CleanupBraked",
                State::Overdue => "CleanupOverdue",
                State::Releasing => "ReleaseFailed",
                State::Orphaned => "Orphaned",
            };
            self.context.events.record(
                self.is_of_a_team(),
                self.event(!matches!(state, State::Waiting | State::Paused), event_reason, reason),
            );
            self.announced = Some((state, reason.to_owned(), Instant::now()));
        }
    }

    fn is_of_a_team(&self) -> bool {
        names::of_team(&self.rule).is_some()
    }

    async fn annotate(&self, value: Option<&str>) -> Result<(), ApiError> {
        self.context.cluster.annotate(&self.kind, &self.target, &self.annotation, value).await
    }

    fn event(&self, warning: bool, reason: &'static str, message: &str) -> Event {
        Event {
            kind: self.kind.clone(),
            target: self.target.clone(),
            warning,
            reason,
            note: format!("rule {}: {message}", self.rule),
        }
    }
}

/// A reason without the words that have a digit, since a quoted reply may have a new time or request ID each time.
fn gist(reason: &str) -> String {
    let words = reason.split(|letter: char| !letter.is_alphanumeric() && letter != '-');
    words.filter(|word| !word.contains(char::is_numeric)).collect()
}
