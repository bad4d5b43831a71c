//! Follows each kind, adds finalizers to its objects, and hands their deletions to the reconciler.

mod dispatcher;
mod finalizer_queue;
mod kind;
mod needs;
mod notices;
mod slot;
mod startup;
mod teams;

use std::sync::Arc;
use std::time::Duration;

pub use kind::KindWatcher;
pub use startup::Startup;

use super::context::ControllerContext;
use super::in_flight::InFlight;
use super::reconcile::Reconciler;
use crate::rule::Site;
use tokio::sync::Semaphore;

/// What the watchers of all kinds share.
pub struct WatchContext {
    pub controller: Arc<ControllerContext>,
    pub reconciler: Arc<Reconciler>,
    /// The requests that may add a finalizer.
    pub adds: InFlight,
    pub startup: Startup,
    pub resync_interval: Duration,
    pub site: Site,
    /// Bounds the pages that are being fetched for teams, since all of them list when the host starts.
    pub team_lists: Semaphore,
}

impl WatchContext {
    pub fn team_lists() -> Semaphore {
        Semaphore::new(8)
    }
}
