use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host::attempt;
use crate::{CallError, Error};

pub use attempt::CleanupCause as Cause;

/// The object to clean up after, and the attempt at it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Target {
    /// Such as `v1` or `batch/v1`.
    pub api_version: String,
    /// Such as `Service`.
    pub kind: String,
    /// `None` for a cluster-scoped object.
    pub namespace: Option<String>,
    /// Another object may take this name later.
    pub name: String,
    /// No other object will ever have this UID.
    pub uid: String,
}

/// What an earlier attempt saved.
#[derive(Debug, Clone)]
pub struct Checkpoint<T> {
    /// The saved value.
    pub value: T,
    /// It was read back from the object, so anyone who may edit the object could have written it.
    pub restored: bool,
}

impl Target {
    pub(crate) fn current() -> Self {
        let attempt::ObjectReference { api_version, kind, namespace, name, uid } = attempt::target();
        Self { api_version, kind, namespace, name, uid }
    }

    /// The whole object, as read at the start of this attempt.
    pub fn object<T: DeserializeOwned>(&self) -> Result<T, CallError> {
        serde_json::from_str(&attempt::object()).map_err(CallError::json)
    }

    /// Stalls unless the target is of this kind, so that a rule which matches too much releases nothing.
    pub fn expect_kind(&self, api_version: &str, kind: &str) -> Result<(), Error> {
        if self.api_version == api_version && self.kind == kind {
            return Ok(());
        }
        Err(Error::stalled(format!(
            "this cleanup is for {api_version} {kind}, and the rule matched {} {}",
            self.api_version, self.kind
        )))
    }

    /// The name of the rule that runs the plugin.
    pub fn rule(&self) -> String {
        attempt::rule()
    }

    /// Why cleanup runs.
    pub fn cause(&self) -> Cause {
        attempt::cause()
    }

    /// The attempt's number, from 1. A number can come twice if the host restarts.
    pub fn attempt(&self) -> u32 {
        attempt::number()
    }

    /// Whether a person has run `epilogue retry` since the last attempt.
    pub fn retry_requested(&self) -> bool {
        attempt::retry_requested()
    }

    /// The last checkpoint, unless it does not parse as `T`. It is never proof that work was done.
    pub fn checkpoint<T: DeserializeOwned>(&self) -> Option<Checkpoint<T>> {
        let saved = attempt::checkpoint()?;
        let value = serde_json::from_str(&saved.value).ok()?;
        Some(Checkpoint { value, restored: saved.restored })
    }

    /// Keeps up to 4 KiB of JSON for later attempts. It is stored when this attempt ends.
    pub fn save_checkpoint(&self, value: &impl Serialize) -> Result<(), CallError> {
        let text = serde_json::to_string(value).map_err(CallError::json)?;
        Ok(attempt::save_checkpoint(&text)?)
    }

    /// The last memo since the host started, unless it does not parse as `T`.
    pub fn memo<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&attempt::memo()?).ok()
    }

    /// Keeps up to 16 KiB of JSON for later attempts, in the host's memory alone, where nobody can read or forge it.
    pub fn save_memo(&self, value: &impl Serialize) -> Result<(), CallError> {
        Ok(attempt::save_memo(&serde_json::to_string(value).map_err(CallError::json)?)?)
    }
}
