//! The status annotation: why an object is held.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::object::Object;
use crate::rule::Rule;

/// How stale the counters may get while a plugin keeps waiting for the same thing.
const REFRESH: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Waiting,
    Retrying,
    Stalled,
    Paused,
    Braked,
    /// Past its deadline. Attempts go on.
    Overdue,
    /// Nothing is left to clean, but the finalizer could not be taken off yet.
    Releasing,
    /// No rule that is loaded will finish this finalizer.
    Orphaned,
}

impl State {
    /// Whether the object will stay as it is until a person does something.
    pub fn needs_a_person(self) -> bool {
        matches!(self, Self::Stalled | Self::Braked | Self::Overdue | Self::Orphaned)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: u32,
    pub uid: String,
    pub state: State,
    pub reason: String,
    pub attempts: u32,
    /// When the object was first held.
    pub since: Timestamp,
    /// When the reason became what it is, if that was later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason_since: Option<Timestamp>,
    /// When the plugin first ran for it, which a deadline counts from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_try: Option<Timestamp>,
    /// How much of the time since then the host has kept the cleanup waiting, which a deadline does not count.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub queued_seconds: u64,
    /// The object was live when this was written.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retiring: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_try: Option<Timestamp>,
    /// The plugin's digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<String>,
}

impl Status {
    pub const VERSION: u32 = 1;

    /// The rule's status on this object, unless it is unreadable or was copied from another.
    pub fn read(object: &Object, rule: &Rule) -> Option<Self> {
        Self::read_at(object, &rule.status_annotation())
    }

    pub fn read_at(object: &Object, annotation: &str) -> Option<Self> {
        let status: Self = serde_json::from_str(object.annotation(annotation)?).ok()?;
        // One that an abandoned retirement left behind must not run down the deadline of a later deletion.
        let first_try = status.first_try.filter(|_| !(status.retiring && object.is_deleting()));
        (status.version == Self::VERSION && status.uid == object.uid()).then_some(Self { first_try, ..status })
    }

    /// Whether this says anything that is worth a write.
    pub fn supersedes(&self, stored: &Self) -> bool {
        let same_news = (self.state, &self.reason, &self.plugin, &self.checkpoint, self.first_try.is_some())
            == (stored.state, &stored.reason, &stored.plugin, &stored.checkpoint, stored.first_try.is_some());
        let drift = self.next_try.zip(stored.next_try).map(|(new, old)| new.duration_since(old).abs());
        // The back-off already spaces failures out, and people want to see them counted.
        let counted = self.state == State::Retrying && self.attempts != stored.attempts;
        !same_news || self.retiring != stored.retiring || counted || drift.is_some_and(|drift| drift >= REFRESH)
    }
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}
