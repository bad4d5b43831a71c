//! Adds finalizers to live objects, and takes them off those that stop matching.
//!
//! It works from watch events alone. When a patch loses a race, the event that beat it brings
//! the next patch.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::OptionFuture;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::time::{DelayQueue, delay_queue};
use tracing::{debug, warn};

use crate::audit::Line;
use crate::catalog::Revision;
use crate::cluster::{Edits, Event, FinalizerPatch, Kind, ReleaseError};
use crate::controller::context::ControllerContext;
use crate::controller::failures::{Failing, Incident};
use crate::controller::in_flight::InFlight;
use crate::ledger::FailureCause;
use crate::lifecycle::back_off;
use crate::rule::{Retry, Rule, Standing};
use crate::throttle::Throttle;

const PATCHES_AT_ONCE: usize = 32;
const TEAM_PATCHES_AT_ONCE: usize = 4;
const RETRY: Retry = Retry { min: Duration::from_millis(500), max: Duration::from_secs(60) };

pub struct FinalizerQueue {
    context: Arc<ControllerContext>,
    adds: InFlight,
    kind: Arc<Kind>,
    is_for_a_team: bool,
    /// By UID. Boxed, since a map keeps up to half its room empty.
    pending: HashMap<Arc<str>, Box<Pending>>,
    /// By [`Urgency`].
    queues: [VecDeque<Arc<str>>; 2],
    delayed: DelayQueue<Arc<str>>,
    edits: Edits,
    /// With no result, the patch was not sent.
    sending: JoinSet<(FinalizerPatch, Option<Result<(), ReleaseError>>)>,
    complaints: Throttle,
}

/// A new object may be short-lived, so it must not wait behind all that a list has found.
#[derive(Clone, Copy)]
pub enum Urgency {
    News,
    Backlog,
}

struct Pending {
    patch: FinalizerPatch,
    failures: u32,
    urgency: Urgency,
    phase: Phase,
    /// One for each rule that the patch serves.
    failing: Vec<Failing>,
    let_gos: Option<Arc<LetGos>>,
}

/// The audit log's lines that have to come before a patch. They are written once, however often that is tried.
struct LetGos {
    lines: Vec<Line>,
    written: OnceCell<()>,
}

#[derive(PartialEq)]
enum Phase {
    Queued,
    Sending,
    Delayed(delay_queue::Key),
}

impl FinalizerQueue {
    pub fn new(context: Arc<ControllerContext>, adds: InFlight, kind: Arc<Kind>, is_for_a_team: bool) -> Self {
        Self {
            context,
            adds,
            kind,
            is_for_a_team,
            pending: HashMap::new(),
            queues: Default::default(),
            edits: Edits::default(),
            delayed: DelayQueue::new(),
            sending: JoinSet::new(),
            complaints: Throttle::new(20, Duration::from_secs(10), Instant::now()),
        }
    }

    /// Says what an object needs now, in place of whatever it needed before.
    pub fn want(&mut self, uid: &str, patch: Option<FinalizerPatch>, let_gos: Vec<Line>, urgency: Urgency) {
        let let_gos = (!let_gos.is_empty()).then(|| Arc::new(LetGos { lines: let_gos, written: OnceCell::new() }));
        match (self.pending.get_mut(uid), patch.map(|patch| self.edits.share(patch))) {
            (Some(pending), Some(patch)) if pending.patch == patch => {}
            (Some(pending), Some(patch)) if pending.phase == Phase::Queued => {
                (pending.patch, pending.let_gos) = (patch, let_gos)
            }
            (_, patch) => {
                self.remove(uid);
                if let Some(patch) = patch {
                    let uid = Arc::<str>::from(uid);
                    self.pending.insert(
                        uid.clone(),
                        Box::new(Pending {
                            patch,
                            failures: 0,
                            urgency,
                            phase: Phase::Queued,
                            failing: Vec::new(),
                            let_gos,
                        }),
                    );
                    self.queues[urgency as usize].push_back(uid);
                }
            }
        }
    }

    /// The object is gone.
    pub fn forget(&mut self, uid: &str) {
        if let Some(Pending { patch, .. }) = self.remove(uid).filter(|pending| !pending.patch.adds().is_empty()) {
            let rule_set = self.context.rule_set();
            let rules = rule_set.around(patch.target.namespace.as_deref()).filter(|rule| rule.is_adding());
            rules
                .filter(|rule| patch.adds().contains(&rule.finalizer))
                .for_each(|rule| self.context.failures.note_missed(rule));
            let finalizers = patch.adds().join(",");
            warn!(kind = self.kind.name.kind, object = %patch.target, finalizers, "missed: deleted before its finalizer could be added");
        }
    }

    pub fn start_over(&mut self, kind: Arc<Kind>) {
        *self = Self::new(self.context.clone(), self.adds.clone(), kind, self.is_for_a_team);
    }

    /// Sends what it can, and waits for one thing to happen. Cancel-safe.
    ///
    /// `recorded_revision` is that of the rule set that the patches follow, if the ledger has its claims.
    /// Those that are less urgent than `down_to` stay in their queue.
    pub async fn work(&mut self, recorded_revision: Option<Revision>, down_to: Urgency) {
        if let Some(revision) = recorded_revision {
            self.send_queued(revision, down_to);
        }
        tokio::select! {
            Some(Ok((patch, result))) = self.sending.join_next() => self.finish(&patch, result),
            Some(expired) = self.delayed.next() => {
                let uid = expired.into_inner();
                if let Some(pending) = self.pending.get_mut(&uid) {
                    pending.phase = Phase::Queued;
                    self.queues[pending.urgency as usize].push_back(uid);
                }
            }
            else => std::future::pending().await,
        }
    }

    fn send_queued(&mut self, revision: Revision, down_to: Urgency) {
        let most = if self.is_for_a_team { TEAM_PATCHES_AT_ONCE } else { PATCHES_AT_ONCE };
        while self.sending.len() < most && !self.context.draining.is_cancelled() {
            let Some(uid) = self.queues[..=down_to as usize].iter_mut().find_map(VecDeque::pop_front) else { return };
            let Some(pending) = self.pending.get_mut(&uid).filter(|pending| pending.phase == Phase::Queued) else {
                continue;
            };
            pending.phase = Phase::Sending;
            let (context, kind, patch) = (self.context.clone(), self.kind.clone(), pending.patch.clone());
            let (adds, let_gos) = (self.adds.clone(), pending.let_gos.clone());
            let team = patch.target.namespace.as_ref().filter(|_| self.is_for_a_team);
            let teams_adds = team.and_then(|namespace| Some(context.rule_set().teams.get(namespace)?.adds.clone()));
            self.sending.spawn(crate::task::vital("finalizer patch", async move {
                let _for_the_team = OptionFuture::from(teams_adds.as_ref().map(InFlight::enter)).await;
                let _adding = adds.enter().await;
                let is_current = context.rule_sets.borrow().revision == revision;
                let send = async {
                    if let Some(LetGos { lines, written }) = let_gos.as_deref() {
                        written.get_or_try_init(|| context.audit.write(lines)).await.map_err(ReleaseError::Audit)?;
                    }
                    context.cluster.patch_finalizers(&kind, &patch).await.map(drop).map_err(ReleaseError::Patch)
                };
                let result = OptionFuture::from(is_current.then_some(send)).await;
                (patch, result)
            }));
        }
    }

    fn finish(&mut self, patch: &FinalizerPatch, result: Option<Result<(), ReleaseError>>) {
        let uid = patch.target.uid.as_str();
        let is_current = |pending: &&mut Box<Pending>| pending.phase == Phase::Sending && pending.patch == *patch;
        let Some(pending) = self.pending.get_mut(uid).filter(is_current) else { return };
        match result {
            None => {
                pending.phase = Phase::Queued;
                self.queues[pending.urgency as usize].push_back(uid.into());
            }
            Some(Ok(())) => {
                debug!(kind = self.kind.name.kind, object = %patch.target, "updated the finalizers");
                self.remove(uid);
            }
            Some(Err(ReleaseError::Patch(error))) if error.is_gone() => self.forget(uid),
            Some(Err(error)) => {
                let delay = back_off(RETRY, pending.failures, fastrand::u64(..));
                pending.phase = Phase::Delayed(self.delayed.insert(uid.into(), delay));
                pending.failures += 1;
                let (rule_set, message) = (self.context.rule_set(), error.to_string());
                let mut earlier = std::mem::take(&mut pending.failing).into_iter();
                let serves = |rule: &&Rule| {
                    rule.standing != Standing::Orphaned
                        && rule.finalizers().any(|name| patch.changes(name))
                        && rule.matches.iter().any(|entry| {
                            entry.covers(
                                &self.kind.name.api_version,
                                &self.kind.name.kind,
                                patch.target.namespace.as_deref(),
                            )
                        })
                };
                for rule in rule_set.around(patch.target.namespace.as_deref()).filter(serves) {
                    let (kind, target) = (self.kind.name.kind.as_str(), &patch.target);
                    let incident = Incident {
                        rule: &rule.name,
                        cause: FailureCause::Protect,
                        kind,
                        target,
                        error: &message,
                        status: None,
                    };
                    pending.failing.push(self.context.failures.note(earlier.next(), &incident));
                }
                // A lost race is news only if no newer version follows it.
                let may_be_a_race = matches!(&error, ReleaseError::Patch(error) if error.may_be_a_race());
                if pending.failures > u32::from(may_be_a_race) && self.complaints.admits(Instant::now()) {
                    self.complain(patch, &error);
                }
            }
        }
    }

    fn complain(&self, patch: &FinalizerPatch, error: &ReleaseError) {
        warn!(kind = self.kind.name.kind, object = %patch.target, %error, "cannot update the finalizers; trying again");
        let note = format!("cannot update the finalizers: {error}");
        let event = Event {
            kind: self.kind.clone(),
            target: patch.target.clone(),
            warning: true,
            reason: "ProtectFailed",
            note,
        };
        self.context.events.record(self.is_for_a_team, event);
    }

    fn remove(&mut self, uid: &str) -> Option<Pending> {
        let pending = self.pending.remove(uid)?;
        if let Phase::Delayed(key) = &pending.phase {
            self.delayed.try_remove(key);
        }
        Some(*pending)
    }
}

impl Drop for FinalizerQueue {
    fn drop(&mut self) {
        // A request cannot be recalled, so `InFlight::landed` has to see it through.
        self.sending.detach_all();
    }
}
