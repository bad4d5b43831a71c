//! Follows each kind, adds finalizers to its objects, and hands their deletions to the reconciler.

mod dispatcher;
mod finalizer_queue;
mod kind;
mod needs;
mod notices;
mod startup;

use std::sync::Arc;
use std::time::Duration;

pub use kind::KindWatcher;
pub use startup::Startup;

use super::context::ControllerContext;
use super::in_flight::InFlight;
use super::reconcile::Reconciler;

/// What the watchers of all kinds share.
pub struct WatchContext {
    pub controller: Arc<ControllerContext>,
    pub reconciler: Arc<Reconciler>,
    /// The requests that may add a finalizer.
    pub adds: InFlight,
    pub startup: Startup,
    pub resync_interval: Duration,
}
