//! What the watch tells a cleanup.

use std::sync::Arc;

use super::reads::Snapshot;
use crate::catalog::LoadedRule;
use crate::lifecycle::Step;
use crate::rule::Mode;

/// Only a hint and a reason to wake: every action starts from a live read, or from a snapshot that is proven current.
#[derive(Clone)]
pub struct Trigger {
    /// `None` while the rule is gone, and a list has yet to show what becomes of the object.
    pub loaded: Option<Arc<LoadedRule>>,
    /// What the object, as last seen, calls for.
    pub step: Step,
    /// The value of the retry annotation. A new one cuts a back-off short.
    pub retry_mark: Option<String>,
    pub resource_id: Option<String>,
    /// A newer one is no news.
    pub snapshot: Option<Snapshot>,
}

impl Trigger {
    pub fn calls_for_the_plugin(&self) -> bool {
        matches!(self.step, Step::Attempt | Step::Ask(_))
    }

    /// Whether this stops an attempt that began in `mode`.
    pub fn cancels(&self, mode: Mode) -> bool {
        // A cleanup for a deleting object may outlast its rule. One for a live object may not.
        let mode_now = self.loaded.as_ref().map_or(Mode::Active, |loaded| loaded.rule.mode);
        let is_paused = self.loaded.as_ref().is_some_and(|loaded| loaded.rule.controls.paused);
        matches!(self.step, Step::LetGo(_)) || mode_now != mode || is_paused
    }
}

impl PartialEq for Trigger {
    fn eq(&self, other: &Self) -> bool {
        let revision = |trigger: &Self| trigger.loaded.as_ref().map(|loaded| loaded.revision);
        revision(self) == revision(other)
            && (&self.step, &self.retry_mark, &self.resource_id) == (&other.step, &other.retry_mark, &other.resource_id)
    }
}
