//! Takes finalizers off an object. If that skips its cleanup, the record comes first.

use std::sync::Arc;

use super::{ApiError, Cluster, Event, FinalizerPatch, Kind, Patched};

/// The decision to release one deleting object without its cleanup.
#[derive(Clone)]
pub struct LetGo {
    rule: String,
    pub why: String,
    is_recorded: bool,
}

impl LetGo {
    pub fn new(rule: String, why: String) -> Self {
        Self { rule, why, is_recorded: false }
    }

    pub fn is_recorded(&self) -> bool {
        self.is_recorded
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReleaseError {
    /// The let-go could not be recorded, so the finalizer was not touched.
    #[error("{0}")]
    Record(ApiError),
    /// Nor was it if the audit log could not be written.
    #[error("{0}")]
    Audit(String),
    #[error("{0}")]
    Patch(ApiError),
}

impl Cluster {
    /// Returns `None` if the object had gone. A let-go is recorded once, however often the patch is tried with it.
    pub async fn release(
        &self,
        kind: &Arc<Kind>,
        patch: &FinalizerPatch,
        let_go: Option<&mut LetGo>,
        audit: impl Future<Output = Result<(), String>>,
    ) -> Result<Option<Patched>, ReleaseError> {
        if let Some(LetGo { rule, why, is_recorded: is_recorded @ false }) = let_go {
            let target = patch.target.clone();
            let note =
                format!("rule {rule}: let {} {target} (UID {}) go without cleanup: {why}", kind.name.kind, target.uid);
            let event = Event { kind: kind.clone(), target, warning: true, reason: "LetGo", note };
            self.record(&event).await.map_err(ReleaseError::Record)?;
            *is_recorded = true;
        }
        audit.await.map_err(ReleaseError::Audit)?;
        match self.patch_finalizers(kind, patch).await {
            Err(error) if error.is_gone() => Ok(None),
            patched => patched.map(Some).map_err(ReleaseError::Patch),
        }
    }
}
