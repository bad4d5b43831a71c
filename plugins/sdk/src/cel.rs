//! Has the host evaluate the CEL in the rule's config, over values that the plugin supplies.
//!
//! The config's schema marks the fields, as in `#[schemars(extend("x-epilogue" = {"cel": ["body"]}))]`.
//! `wit/plugin.wit` lists the marks.

use serde::de::DeserializeOwned;

use crate::host::cel;
use crate::{CallError, ErrorKind, Value, glue};

/// The value of the expression at a JSON pointer into the config. `variables` is a JSON object.
pub fn evaluate(pointer: &str, variables: &Value) -> Result<Value, CallError> {
    serde_json::from_str(&cel::evaluate(pointer, &variables.to_string())?).map_err(CallError::json)
}

/// A part of the config, with the templates that name `item` or `captured` expanded too.
pub fn expand<T: DeserializeOwned>(pointer: &str, variables: &Value) -> Result<T, CallError> {
    // As the whole config is read, since a second way would double the code for its types.
    glue::parse(&cel::expand(pointer, &variables.to_string())?).map_err(|error| CallError {
        kind: ErrorKind::Invalid,
        status: None,
        message: format!("config{pointer}{}: {}", error.pointer, error.message),
    })
}
