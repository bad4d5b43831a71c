//! The task that sees one deleting object through one rule.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tracing::{Instrument, debug, warn};

use super::Shared;
use super::board::Board;
use crate::attempt::Attempt;
use crate::catalog::LoadedRule;
use crate::cluster::{ApiError, FinalizerPatch, Kind};
use crate::lifecycle::{self, History, State, Step};
use crate::object::{Identity, Object};
use crate::outcome::Outcome;
use crate::rule::names;

/// How long a queue may stand still before the objects in it say so.
const STANDSTILL: Duration = Duration::from_secs(10);

/// What the watch last showed to be needed. Every action still starts from a live read.
#[derive(Clone)]
pub enum Order {
    Clean(Arc<LoadedRule>),
    LetGo(Arc<LoadedRule>),
    /// The rule is gone, and a list will show what becomes of the object.
    Pause,
    /// The object keeps a finalizer that no rule will finish.
    Orphaned,
}

impl PartialEq for Order {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Clean(a), Self::Clean(b)) | (Self::LetGo(a), Self::LetGo(b)) => Arc::ptr_eq(a, b),
            (Self::Pause, Self::Pause) | (Self::Orphaned, Self::Orphaned) => true,
            _ => false,
        }
    }
}

/// What follows a turn.
enum Then {
    /// Wait until this time, or for a new order.
    Rest(Option<Instant>),
    Again,
    Released,
    Gone,
}

struct Cleanup {
    shared: Arc<Shared>,
    kind: Arc<Kind>,
    target: Identity,
    loaded: Arc<LoadedRule>,
    orders: watch::Receiver<Order>,
    history: History,
    board: Board,
    let_go_recorded: bool,
}

/// The task ends when the finalizer is off, when `orders` closes, or when the host drains.
pub fn spawn(
    shared: &Arc<Shared>,
    kind: Arc<Kind>,
    object: &Object,
    loaded: Arc<LoadedRule>,
    orders: watch::Receiver<Order>,
) {
    let target = object.identity();
    let span = tracing::error_span!("cleanup", rule = loaded.rule.name, kind = object.kind(), object = %target, uid = target.uid);
    let board = Board::new(shared.clone(), kind.clone(), object, &loaded.rule.name);
    let mut history = History::new(object.uid());
    if let Some(status) = board.stored() {
        history.restore(status);
    }
    let cleanup =
        Cleanup { shared: shared.clone(), kind, target, loaded, orders, history, board, let_go_recorded: false };
    shared.cleanups.spawn(cleanup.run().instrument(span));
}

impl Cleanup {
    async fn run(mut self) {
        while self.orders.has_changed().is_ok() && !self.shared.draining.is_cancelled() {
            let order = self.orders.borrow_and_update().clone();
            let then = match order {
                Order::Clean(loaded) => self.take_turn(loaded, true).await,
                Order::LetGo(loaded) => self.take_turn(loaded, false).await,
                Order::Pause => Then::Rest(None),
                Order::Orphaned => Box::pin(self.report_orphan()).await,
            };
            match then {
                Then::Rest(until) => tokio::select! {
                    () = tokio::time::sleep_until(until.unwrap_or_else(Instant::now).into()), if until.is_some() => {}
                    _ = self.orders.changed() => {}
                    () = self.shared.draining.cancelled() => {}
                },
                Then::Again => {}
                Then::Released => return,
                Then::Gone => break,
            }
        }
        if self.shared.draining.is_cancelled() {
            return;
        }
        if !self.history.is_cleaned() && !self.let_go_recorded {
            warn!(
                "cleanup did not finish: someone else removed the object or its finalizer, or another rule took it over"
            );
        }
        Box::pin(self.board.withdraw()).await;
    }

    async fn take_turn(&mut self, loaded: Arc<LoadedRule>, may_attempt: bool) -> Then {
        if !Arc::ptr_eq(&loaded, &self.loaded) {
            self.loaded = loaded;
            self.history.hurry();
        }
        let Some(_place) = self.queue(may_attempt).await else { return Then::Again };
        // Boxed, so that the many tasks which wait stay small.
        match AssertUnwindSafe(Box::pin(self.advance(may_attempt))).catch_unwind().await {
            Ok(Ok(then)) => then,
            Ok(Err(reason)) => Box::pin(self.set_back(&reason)).await,
            Err(_) => Box::pin(self.set_back("the host failed; its log has the details")).await,
        }
    }

    /// Waits for a place in a lane. `None` if a new order or the drain comes first.
    async fn queue(&mut self, may_attempt: bool) -> Option<OwnedSemaphorePermit> {
        let lanes = &self.shared.lanes;
        let lane = if may_attempt { lanes.of(&self.loaded.rule) } else { lanes.express.clone() };
        let mut place = pin!(lane.enter());
        loop {
            let releases = lane.releases();
            tokio::select! {
                biased;
                () = self.shared.draining.cancelled() => return None,
                _ = self.orders.changed() => return None,
                place = &mut place => return place,
                () = tokio::time::sleep(STANDSTILL), if may_attempt && self.board.stored().is_none() => {}
            }
            // In a queue that moves, a status would only add a write to each deletion.
            if lane.releases() == releases {
                let _writing = lanes.express.enter().await;
                let places = self.loaded.rule.limits.concurrency;
                let reason = format!(
                    "queued behind other attempts, none of which has finished lately; limits.concurrency is {places}"
                );
                Box::pin(self.board.held(State::Waiting, &reason, &self.history, &self.loaded)).await;
            }
        }
    }

    /// Follows the lifecycle from a live read until there is reason to rest. An error is the reason to show.
    async fn advance(&mut self, may_attempt: bool) -> Result<Then, String> {
        let Some(mut object) = self.read().await? else { return Ok(Then::Gone) };
        let mut refused = None;
        loop {
            match lifecycle::next(&object, &self.loaded.rule, Some(&self.history), Instant::now()) {
                Step::Attempt if may_attempt => match self.attempt(&object).await {
                    Some(then) => return Ok(then),
                    None => continue,
                },
                Step::LetGo(why) if !self.let_go_recorded => {
                    self.board
                        .record_let_go(&why)
                        .await
                        .map_err(|error| format!("cannot record the let-go as an Event: {error}"))?;
                    self.let_go_recorded = true;
                }
                Step::Release | Step::LetGo(_) => {}
                Step::Wait => return Ok(Then::Rest(self.history.due())),
                // The watch is behind the live object, and will bring a new order.
                _ => return Ok(Then::Rest(Some(Instant::now() + self.loaded.rule.retry.max))),
            }

            let rule = &self.loaded.rule;
            let patch = FinalizerPatch::release(&object, &rule.finalizer, names::status_annotation(&rule.name));
            let failed = |error: ApiError| format!("cannot remove the finalizer: {error}");
            // If a fresh read leads to the same patch, it was no race.
            if let Some((_, error)) = refused.take().filter(|(earlier, _)| *earlier == patch) {
                return Err(failed(error));
            }
            match self.shared.cluster.patch_finalizers(&self.kind, &patch).await {
                Err(error) if error.may_be_a_race() => refused = Some((patch, error)),
                Err(error) if !error.is_gone() => return Err(failed(error)),
                _ => {
                    debug!("released");
                    self.shared.lanes.of(rule).count_release();
                    return Ok(Then::Released);
                }
            }
            let Some(fresh) = self.read().await? else { return Ok(Then::Gone) };
            object = fresh;
        }
    }

    /// `None` if the object is gone or has been replaced.
    async fn read(&mut self) -> Result<Option<Arc<Object>>, String> {
        let object = self
            .shared
            .cluster
            .read(&self.kind, &self.target)
            .await
            .map_err(|error| format!("cannot read the object: {error}"))?;
        let object = object.filter(|object| object.uid() == self.target.uid);
        Ok(object.inspect(|object| self.board.refresh(object)).map(Arc::new))
    }

    /// Runs the plugin. `None` if it said done.
    async fn attempt(&mut self, object: &Arc<Object>) -> Option<Then> {
        let number = self.history.attempts().saturating_add(1);
        let attempt =
            Attempt { rule: &self.loaded, object: object.clone(), number, checkpoint: self.history.checkpoint.clone() };
        let reserved = self.shared.catalogs.borrow().reserved.clone();
        let span =
            tracing::error_span!("attempt", number, plugin = self.loaded.plugin_digest().map(|digest| &digest[..19]));
        // A clone, so that an order which arrives meanwhile is still new afterwards.
        let mut orders = self.orders.clone();
        let (outcome, checkpoint) = tokio::select! {
            biased;
            _ = orders.wait_for(|order| matches!(order, Order::LetGo(_))).map(drop) => return Some(Then::Again),
            ended = attempt.run(&self.shared.backends, reserved).instrument(span) => ended,
        };
        self.history.checkpoint = checkpoint;
        if let Outcome::Done { note } = &outcome {
            self.board.cleaned(note.as_deref());
        }
        let (state, mut reason) =
            self.history.record(&outcome, self.loaded.rule.retry, Instant::now(), fastrand::u64(..))?;
        let skip = names::skip_annotation(&self.loaded.rule.name);
        if object.annotation(&skip).is_some() {
            reason = format!("{skip} is ignored until it gives a reason; {reason}");
        }
        self.board.held(state, &reason, &self.history, &self.loaded).await;
        Some(Then::Rest(self.history.due()))
    }

    async fn set_back(&mut self, reason: &str) -> Then {
        self.history.set_back(self.loaded.rule.retry, Instant::now(), fastrand::u64(..));
        let state = if self.history.is_cleaned() || self.let_go_recorded { State::Releasing } else { State::Retrying };
        self.board.held(state, reason, &self.history, &self.loaded).await;
        Then::Rest(self.history.due())
    }

    async fn report_orphan(&mut self) -> Then {
        let rule = &self.loaded.rule;
        // Someone else's finalizer is not ours to comment on, except to correct what we said.
        if rule.adds_finalizer || self.board.stored().is_some() {
            let _writing = self.shared.lanes.express.enter().await;
            let reason = format!(
                "rule {} is gone or no longer covers this object; restore it, or remove {} by hand",
                rule.name, rule.finalizer
            );
            self.board.held(State::Orphaned, &reason, &self.history, &self.loaded).await;
        }
        self.history.hurry();
        Then::Rest(self.board.is_behind().then(|| Instant::now() + rule.retry.max))
    }
}
