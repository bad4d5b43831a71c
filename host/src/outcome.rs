//! What an attempt hands back.

use std::time::Duration;

/// How an attempt ended. Whatever goes wrong around a plugin is `Retry` or `Stalled`.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Done { note: Option<String> },
    Wait { delay: Duration, reason: String },
    Retry { not_before: Option<Duration>, reason: String },
    Stalled { reason: String },
}

/// What a plugin saved for its later attempts.
#[derive(Debug, Clone, PartialEq)]
pub struct Checkpoint {
    pub value: String,
    /// Read back from the object, where anyone could have written it.
    pub restored: bool,
}

impl Checkpoint {
    pub const MAX_BYTES: usize = 4096;
}
