//! Why an attempt runs, and what it hands back.

use std::time::Duration;

use crate::object::Object;

/// Why a cleanup runs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    Deleted,
    /// The object lives on, and its rule is in mode Retire.
    Retired,
}

impl Cause {
    pub fn of(object: &Object) -> Self {
        if object.is_deleting() { Self::Deleted } else { Self::Retired }
    }
}

/// How an attempt ended. Whatever goes wrong around a plugin is `Retry` or `Stalled`.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Done { note: Option<String> },
    Wait { delay: Duration, reason: String },
    Retry { not_before: Option<Duration>, reason: String },
    Stalled { reason: String },
}

impl Outcome {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Done { .. } => "done",
            Self::Wait { .. } => "wait",
            Self::Retry { .. } => "retry",
            Self::Stalled { .. } => "stalled",
        }
    }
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

/// All that one attempt leaves for the next.
#[derive(Debug, Clone, Default)]
pub struct Saved {
    pub checkpoint: Option<Checkpoint>,
    /// It never leaves the host's memory.
    pub memo: Option<String>,
}

impl Saved {
    pub const MAX_MEMO_BYTES: usize = 16 << 10;
}
