//! What follows a reconcile.

use tokio::sync::watch;
use tokio::time::Instant;

use super::retire_after::Verdict;

/// A new trigger ends every wait.
pub enum Requeue {
    /// Wait until this time, or without one for ever.
    At(Option<Instant>),
    /// Wait until the plugin is due and the rule's rate limit allows it, or until the deadline.
    Repeat {
        due: Option<Instant>,
        deadline: Option<Instant>,
    },
    /// Wait for another verdict on `retire.after`.
    Follow(watch::Receiver<Verdict>),
    /// The plugin has to run, which takes one of the rule's permits.
    NeedsPermit,
    Again,
    Released,
    Gone,
}
