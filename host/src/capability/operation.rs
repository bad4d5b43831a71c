//! A Kubernetes call that the grants and the guard have let pass.

use std::sync::Arc;

use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::{Depth, Kind};
use crate::sandbox::CallError;

pub struct Operation {
    pub kind: Arc<Kind>,
    pub namespace: Option<String>,
    pub action: Action,
}

pub enum Action {
    Get { name: String, subresource: Option<String>, depth: Depth },
    List(Listing),
    Create { object: Value },
    Patch { name: String, subresource: Option<String>, patch: Value },
    Delete { name: String, options: Value },
}

pub struct Listing {
    pub labels: String,
    pub fields: String,
    /// The `continue` token.
    pub from: String,
    pub limit: u32,
    pub depth: Depth,
}

/// Patches as the API server would: an array is a JSON patch, and anything else a merge patch.
pub fn apply_patch(mut object: Value, patch: &Value) -> Result<Value, CallError> {
    if patch.is_array() {
        json_patch::patch(&mut object, &operations(patch)?).map_err(|error| CallError::api(422, error.to_string()))?;
    } else {
        json_patch::merge(&mut object, patch);
    }
    Ok(object)
}

pub(super) fn operations(patch: &Value) -> Result<Vec<PatchOperation>, CallError> {
    Vec::deserialize(patch).map_err(|error| CallError::invalid(format!("bad patch: {error}")))
}
