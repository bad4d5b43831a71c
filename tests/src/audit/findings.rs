//! What an audit has counted.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    Leaked,
    CleanedLive,
    NotSpared,
    Foreign,
    Misrecorded,
    Unsupported,
    Stuck,
    Unnoticed,
}

impl Violation {
    pub const ALL: [Self; 8] = [
        Self::Leaked,
        Self::CleanedLive,
        Self::NotSpared,
        Self::Foreign,
        Self::Misrecorded,
        Self::Unsupported,
        Self::Stuck,
        Self::Unnoticed,
    ];

    pub fn text(self) -> &'static str {
        match self {
            Self::Leaked => "released without cleanup",
            Self::CleanedLive => "cleaned while live",
            Self::NotSpared => "cleaned despite a skip, a live owner or the brake",
            Self::Foreign => "with foreign finalizers changed",
            Self::Misrecorded => "released with no record, or with a false one",
            Self::Unsupported => "outlived their Secret or their rule",
            Self::Stuck => "stuck at the end",
            Self::Unnoticed => "unprotected or stuck for 30 s while status exited 0",
        }
    }
}

#[derive(Default)]
pub struct Findings {
    pub objects: usize,
    pub cleaned: usize,
    /// The objects that were rightly released without cleanup, by the cause.
    pub let_go: BTreeMap<&'static str, usize>,
    pub unprotected: usize,
    pub overtaken: usize,
    pub taken_for_bypassed: usize,
    pub repeats: usize,
    pub failed_calls: usize,
    /// Each with the names and UIDs of its objects.
    pub violations: BTreeMap<Violation, BTreeSet<String>>,
}

impl Findings {
    /// A line for each kind of violation that was found.
    pub fn complaints(&self) -> impl Iterator<Item = String> {
        self.violations.iter().map(|(violation, objects)| {
            format!("{} {}, such as {}", objects.len(), violation.text(), objects.first().unwrap())
        })
    }
}
