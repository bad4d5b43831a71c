//! All that is known of one object's cleanup under one rule.

use std::pin::pin;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::Instant;

use super::Reconciler;
use super::fair_queue::Birth;
use super::source::Source;
use super::status::StatusReporter;
use super::trigger::Trigger;
use crate::audit::Line;
use crate::catalog::LoadedRule;
use crate::cluster::LetGo;
use crate::lifecycle::History;
use crate::object::{Identity, Object};

pub struct Cleanup {
    pub reconciler: Arc<Reconciler>,
    pub source: Arc<Source>,
    pub target: Identity,
    pub loaded: Arc<LoadedRule>,
    pub triggers: watch::Receiver<Trigger>,
    pub history: History,
    pub status: StatusReporter,
    pub let_go: Option<Box<LetGo>>,
    /// The audit log's line for a done or a let-go, until it is written.
    pub decided: Option<Box<Line>>,
    /// Its line in case someone else takes the finalizer off.
    pub bypass: Option<Box<Line>>,
    pub retry_mark: Option<String>,
    /// A person has asked for a retry, and no attempt has ended since.
    pub retry_requested: bool,
    pub last_read: Option<Instant>,
    pub birth: Birth,
}

impl Cleanup {
    pub fn new(
        reconciler: Arc<Reconciler>,
        source: Arc<Source>,
        object: &Object,
        loaded: Arc<LoadedRule>,
        triggers: watch::Receiver<Trigger>,
    ) -> Self {
        let birth = Birth(object.deleted_at().unwrap_or_else(Timestamp::now), Instant::now());
        let limits = reconciler.limits.of(&loaded.rule);
        let status =
            StatusReporter::new(reconciler.context.clone(), limits, birth, source.kind.clone(), object, &loaded.rule);
        let mut history = History::new(object.uid());
        if let Some(stored) = status.current() {
            history.restore(stored, Instant::now(), Timestamp::now());
        }
        let (target, retry_mark) = (object.identity(), triggers.borrow().retry_mark.clone());
        Self {
            reconciler,
            source,
            target,
            loaded,
            triggers,
            history,
            status,
            let_go: None,
            decided: None,
            bypass: None,
            retry_mark,
            retry_requested: false,
            last_read: None,
            birth,
        }
    }

    /// Whether only the finalizer is left: the plugin said done, or a let-go is on record.
    pub fn is_over(&self) -> bool {
        self.history.cleaned().is_some() || self.has_recorded_let_go()
    }

    pub fn has_recorded_let_go(&self) -> bool {
        self.let_go.as_ref().is_some_and(|let_go| let_go.is_recorded())
    }

    /// `None` if a new trigger or the drain comes first.
    pub async fn wait_for<T>(&mut self, until: impl Future<Output = T>) -> Option<T> {
        let mut until = pin!(until);
        loop {
            tokio::select! {
                biased;
                () = self.reconciler.context.draining.cancelled() => return None,
                _ = self.triggers.changed() => return None,
                ended = &mut until => return Some(ended),
                Some(permit) = self.status.write_permit() => Box::pin(self.status.write(permit)).await,
            }
        }
    }
}
