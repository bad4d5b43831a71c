//! What the leader says about itself in the ledger.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::lifecycle::Status;
use crate::text;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HostRecord {
    pub name: String,
    pub version: String,
    pub heartbeat: Timestamp,
    #[serde(default)]
    pub stopped: bool,
    /// The last request that has taken effect.
    #[serde(default)]
    pub obeyed: u64,
    /// Its `--namespace` flags.
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// What did not load.
    #[serde(default)]
    pub faults: Vec<String>,
    #[serde(default)]
    pub troubles: Vec<Trouble>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,
    /// By rule, how many objects were deleted without its finalizer while this host led.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub missed: BTreeMap<String, u64>,
    /// By rule, the last scan for leaks, unless it failed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scans: BTreeMap<String, Scan>,
    /// It was started with `--audit-log`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_audit_log: bool,
    /// It was started with `--cluster-rules`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reads_cluster_rules: bool,
    /// The rules that the ledger has no room for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub oversized: Vec<String>,
    /// How many faults, troubles and failures were left out for lack of room.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub omitted: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    pub time: Timestamp,
    /// How many ids the inventory has, and how many of them no object has.
    pub resources: usize,
    pub leaks: usize,
    pub examples: Vec<String>,
}

/// Something in the cluster that keeps rules from working, such as a watch that is down.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub rules: Vec<String>,
    pub message: String,
}

/// The objects of one rule that the host's own work fails for, in one way. The objects cannot be relied on to say
/// so, since what fails is often a write to them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub rule: String,
    /// A [`FailureCause`], or one that a later release knows.
    pub cause: String,
    pub count: usize,
    /// What went wrong for one of them.
    pub error: String,
    pub examples: Vec<Example>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Example {
    /// Its kind, namespace and name.
    pub object: String,
    pub uid: String,
    pub error: String,
    /// The status that could not be written to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailureCause {
    /// `when` does not evaluate.
    Match,
    /// The finalizers of a live object cannot be changed.
    Protect,
    /// The host cannot get as far as the plugin, or a let-go.
    Reconcile,
    Release,
    /// The status annotation cannot be written.
    Status,
    /// A target's own Secret is missing or being deleted, or its finalizer cannot be changed.
    Credential,
}

impl FailureCause {
    pub const ALL: [Self; 6] =
        [Self::Match, Self::Protect, Self::Reconcile, Self::Release, Self::Status, Self::Credential];

    pub fn label(self) -> &'static str {
        match self {
            Self::Match => "match",
            Self::Protect => "protect",
            Self::Reconcile => "reconcile",
            Self::Release => "release",
            Self::Status => "status",
            Self::Credential => "credential",
        }
    }

    fn effect(self) -> &'static str {
        match self {
            Self::Match => "cannot be matched",
            Self::Protect => "cannot be protected or unprotected",
            Self::Reconcile => "cannot be cleaned up",
            Self::Release => "cannot be released",
            Self::Status => "cannot be given a status",
            Self::Credential => "cannot serve a targetSecretKeyRef",
        }
    }
}

impl Failure {
    pub fn effect(&self) -> &'static str {
        FailureCause::ALL.into_iter().find(|cause| cause.label() == self.cause).map_or("failed", FailureCause::effect)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rule {}: {} {}", self.rule, text::count(self.count, "object"), self.effect())?;
        match self.examples.first() {
            Some(Example { object, error, .. }) => write!(f, ", such as {object}: {error}"),
            None => write!(f, ": {}", self.error),
        }
    }
}

impl HostRecord {
    /// Keeps at most so many of each sort of problem, and counts the rest.
    pub fn keep_problems(&mut self, most: usize) {
        let lengths = [self.faults.len(), self.troubles.len(), self.failures.len()];
        self.omitted += lengths.iter().map(|length| length.saturating_sub(most)).sum::<usize>();
        self.scans.values_mut().skip(most).for_each(|scan| scan.examples.clear());
        self.faults.truncate(most);
        self.troubles.truncate(most);
        self.failures.truncate(most);
    }

    /// What fails for one object, if it is among the examples.
    pub fn failures_of<'a>(&'a self, uid: &'a str) -> impl Iterator<Item = (&'a Failure, &'a Example)> {
        let all =
            self.failures.iter().flat_map(|failure| failure.examples.iter().map(move |example| (failure, example)));
        all.filter(move |(_, example)| example.uid == uid)
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}
