//! Lets one task wait for requests that others have under way, since a request cannot be recalled.

use std::sync::Arc;

use tokio::sync::{OwnedRwLockReadGuard, RwLock};

#[derive(Clone, Default)]
pub struct InFlight(Arc<RwLock<()>>);

impl InFlight {
    /// Hold this from before looking at the rule set until the work that it allowed has ended.
    pub async fn enter(&self) -> OwnedRwLockReadGuard<()> {
        self.0.clone().read_owned().await
    }

    /// Once this returns, no work is under way that an earlier rule set allowed.
    pub async fn landed(&self) {
        drop(self.0.write().await);
    }
}
