//! Lets the deletions that a starting host finds go ahead of the finalizers that the same lists call for.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// From the end of a kind's list. A backend that hangs must not keep objects unprotected.
const LONGEST: Duration = Duration::from_secs(5);

/// The progress of all kinds' first lists, and of the cleanups that those call for.
#[derive(Clone, Default)]
pub struct Startup {
    lists: TaskTracker,
    first_reconciles: TaskTracker,
}

impl Startup {
    /// For a kind to hold until the API server has first answered its list.
    pub fn list_token(&self) -> TaskTrackerToken {
        self.lists.token()
    }

    /// Every kind that the host starts with has taken its token.
    pub fn close(&self) {
        self.lists.close();
        self.first_reconciles.close();
    }

    pub async fn listed(&self) {
        self.lists.wait().await;
    }
}

/// Holds back one kind's backlog of adds.
pub enum StartupGate {
    /// In the kind's first list, any page may still hold a deletion.
    Listing,
    /// Other kinds' lists and the cleanups' first reconciles have until then.
    Until(Instant),
    Over,
}

impl StartupGate {
    /// For a cleanup to hold until it has been reconciled once.
    pub fn token(&self, startup: &Startup) -> Option<TaskTrackerToken> {
        matches!(self, Self::Listing).then(|| startup.first_reconciles.token())
    }

    /// The list is complete, or has failed.
    pub fn stop_listing(&mut self) {
        if matches!(self, Self::Listing) {
            *self = Self::Until(Instant::now() + LONGEST);
        }
    }

    /// Cancel-safe.
    pub async fn end(&mut self, startup: &Startup) {
        match self {
            Self::Listing => std::future::pending().await,
            Self::Until(deadline) => {
                let all_were_reconciled = async {
                    startup.listed().await;
                    startup.first_reconciles.wait().await;
                };
                _ = timeout_at(*deadline, all_were_reconciled).await;
                *self = Self::Over;
            }
            Self::Over => {}
        }
    }
}
