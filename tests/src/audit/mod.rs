//! Holds the backend's record against etcd's history, for the chaos test and the crash test.
//!
//! Of the hosts it knows only their records, and what `status` said. It never takes their word for why an object
//! could go without its cleanup: that has to show in the history, or in the [`Terms`].

mod findings;
mod history;
mod outside;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

pub use findings::{Findings, Violation};
pub use history::{History, Past};
use history::{Life, Version};
pub use outside::{Call, Mood, Outside};

use crate::HOLD;

/// Says what the test means its own finalizer to be: `keep`, or `going` just before it removes it.
pub const INTENT: &str = "test.example.com/hold";
/// The annotation that [`skip_when`] looks for.
pub const RETAIN: &str = "test.example.com/retain";
/// The annotation that [`resource`] reads. It never changes.
pub const RESOURCE: &str = "test.example.com/resource";
pub const SELECTOR: &str = "managed=yes";

pub fn skip_when() -> Value {
    json!(format!("object.metadata.?annotations[?'{RETAIN}'].hasValue()"))
}

pub fn resource() -> Value {
    json!({"id": format!("{{{{ object.metadata.annotations['{RESOURCE}'] }}}}")})
}

/// An object that [`SELECTOR`] selects. With an [`INTENT`], it has the test's own finalizer.
pub fn target(annotations: &[(&str, &str)]) -> Value {
    let finalizers = Vec::from_iter(annotations.iter().any(|(key, _)| *key == INTENT).then_some(HOLD));
    let annotations: Value = annotations.iter().copied().collect();
    json!({"metadata": {"labels": {"managed": "yes"}, "annotations": annotations, "finalizers": finalizers}})
}

/// What the test has asked of the rule. Times are revisions of etcd.
#[derive(Clone)]
pub struct Terms {
    /// How many calls make one cleanup.
    pub steps: usize,
    /// A call counts only if it logs in with this.
    pub token: Option<String>,
    pub retiring_since: Option<u64>,
    /// When `epilogue release` was first run.
    pub released_since: Option<u64>,
    /// How many objects the brake admits until it is resumed.
    pub brake: Option<usize>,
    pub resumed_at: Option<u64>,
}

impl Default for Terms {
    fn default() -> Self {
        Self { steps: 1, token: None, retiring_since: None, released_since: None, brake: None, resumed_at: None }
    }
}

/// All that is known about one namespace.
pub struct Evidence<'a> {
    pub terms: &'a Terms,
    pub past: &'a Past,
    pub calls: &'a [Call],
    /// The audit log.
    pub lines: &'a [Value],
    /// The spans of revisions by the end of which `epilogue status` should have noticed, and exited 0.
    pub quiet: &'a [RangeInclusive<u64>],
}

/// The evidence about one target.
struct Case<'a> {
    terms: &'a Terms,
    life: &'a Life,
    calls: &'a [&'a Call],
    lines: &'a [&'a Value],
    /// The other objects that name its resource.
    fellows: Vec<&'a Life>,
}

pub fn audit(Evidence { terms, past, calls, lines, quiet }: Evidence<'_>) -> Findings {
    let failed_calls = calls.iter().filter(|call| !call.has_worked).count();
    let mut found = Findings { objects: past.targets.len(), failed_calls, ..Findings::default() };
    let calls_by_uid = group(calls, |call| Some(&call.uid));
    let lines_by_uid = group(lines, |line| line["uid"].as_str());
    let owners = group(past.targets.values(), |life| life.resource.as_deref());
    let past_the_brake = past_the_brake(terms, calls);
    let losses: Vec<_> = past.supports.values().map(Life::last).filter(|last| last.is_gone).collect();
    let mut report = |violation, name: &str, uid: &str| {
        found.violations.entry(violation).or_default().insert(format!("{name} (UID {uid})"));
    };

    for (uid, life) in &past.targets {
        let owners = life.resource.iter().flat_map(|id| &owners[id.as_str()]);
        let case = Case {
            terms,
            life,
            calls: calls_by_uid.get(uid.as_str()).map_or(&[], Vec::as_slice),
            lines: lines_by_uid.get(uid.as_str()).map_or(&[], Vec::as_slice),
            fellows: owners.copied().filter(|owner| !std::ptr::eq(*owner, life)).collect(),
        };
        let cleanups = case.cleanups(u64::MAX);
        found.cleaned += usize::from(cleanups > 0);
        found.repeats += cleanups.saturating_sub(1);
        found.unprotected += usize::from(!life.versions.iter().any(|version| version.has_ours));
        found.overtaken += usize::from(life.was_overtaken());
        found.taken_for_bypassed += usize::from(case.logged("bypassed").next().is_some());
        if let Some(cause) = case.ways_out(u64::MAX).next().filter(|_| cleanups == 0 && case.releases().count() > 0) {
            *found.let_go.entry(cause).or_default() += 1;
        }
        for (violation, is_found) in [
            (Violation::Leaked, case.is_leaked()),
            (Violation::CleanedLive, case.was_cleaned_live()),
            (Violation::NotSpared, case.was_not_spared() || past_the_brake.contains(&uid)),
            (Violation::Foreign, case.has_foreign_changes()),
            (Violation::Misrecorded, case.lacks_a_record() || case.has_a_false_record()),
            (
                Violation::Unsupported,
                losses.iter().any(|loss| life.stayed(loss.revision, loss.revision, Version::carries_ours)),
            ),
            (Violation::Stuck, life.last().carries_ours()),
            (Violation::Unnoticed, quiet.iter().any(|span| case.went_unnoticed(span))),
        ] {
            if is_found {
                report(violation, &life.name, uid);
            }
        }
    }
    for (uid, life) in past.supports.iter().filter(|(_, life)| life.last().is_held()) {
        report(Violation::Stuck, &life.name, uid);
    }
    // A cleanup for an object that never existed is no better than one for a live object.
    for uid in calls_by_uid.keys().filter(|uid| !past.targets.contains_key(**uid)) {
        report(Violation::CleanedLive, "no object", uid);
    }
    found
}

/// The UIDs whose cleanup began while the brake should have held them.
fn past_the_brake<'a>(terms: &Terms, calls: &'a [Call]) -> Vec<&'a String> {
    let Some(admitted) = terms.brake else { return Vec::new() };
    let mut begun = Vec::new();
    for call in calls.iter().filter(|call| terms.resumed_at.is_none_or(|resumed| call.revision <= resumed)) {
        if !begun.contains(&&call.uid) {
            begun.push(&call.uid);
        }
    }
    begun.into_iter().skip(admitted).collect()
}

impl Case<'_> {
    /// How often every step had been done before this revision.
    fn cleanups(&self, before: u64) -> usize {
        let counts = |call: &&&Call| call.has_worked && call.revision < before && call.token == self.terms.token;
        let times = |step| self.calls.iter().filter(counts).filter(|call| call.step == step).count();
        (1..=self.terms.steps).map(times).min().unwrap_or_default()
    }

    /// The causes, as the audit log spells them, for which it could go without its cleanup before this revision.
    fn ways_out(&self, before: u64) -> impl Iterator<Item = &'static str> {
        let deleted = self.life.deletion().map(|version| version.revision).filter(|deleted| *deleted < before);
        let last = self.life.last().revision.min(before - 1);
        let while_deleting = |life: &Life, is_so: fn(&Version) -> bool| {
            deleted.is_some_and(|deleted| life.between(deleted, last).iter().any(is_so))
        };
        let is_heir = |version: &Version| version.has_ours && version.is_live();
        [
            ("skip", while_deleting(self.life, |version| version.is_skipped)),
            ("skipWhen", while_deleting(self.life, |version| version.is_retained)),
            ("shared", self.fellows.iter().any(|fellow| while_deleting(fellow, is_heir))),
            ("release", self.terms.released_since.is_some_and(|since| since < before)),
        ]
        .into_iter()
        .filter_map(|(cause, is_open)| is_open.then_some(cause))
    }

    fn releases(&self) -> impl Iterator<Item = (&Version, u64)> {
        self.life.releases().filter(|_| !self.life.was_overtaken())
    }

    fn logged(&self, decision: &str) -> impl Iterator<Item = &&Value> {
        self.lines.iter().filter(move |line| line["decision"] == decision)
    }

    fn is_leaked(&self) -> bool {
        self.releases().any(|(_, at)| self.cleanups(at) == 0 && self.ways_out(at).next().is_none())
    }

    fn was_cleaned_live(&self) -> bool {
        let due = self.life.deletion().map(|version| version.revision).into_iter().chain(self.terms.retiring_since);
        let due = due.min().unwrap_or(u64::MAX);
        self.calls.iter().any(|call| call.revision < due)
    }

    /// A skip or an owner that comes after the deletion may be too late, and so does not count.
    fn was_not_spared(&self) -> bool {
        let Some(deletion) = self.life.deletion() else { return false };
        let is_owner = |version: &Version| version.is_live() && (version.is_selected || version.has_ours);
        let had_an_owner = |until| self.fellows.iter().any(|fellow| fellow.stayed(deletion.revision, until, is_owner));
        let mut calls = self.calls.iter().filter(|call| call.revision >= deletion.revision);
        calls.any(|call| deletion.is_skipped || deletion.is_retained || had_an_owner(call.revision))
    }

    fn has_foreign_changes(&self) -> bool {
        let versions = &self.life.versions;
        let has_come_back = versions.windows(2).any(|pair| pair[0].foreign.len() < pair[1].foreign.len());
        has_come_back || !versions.iter().all(Version::is_as_meant)
    }

    /// Each release needs a line, and to let go of a deleting object needs an Event first.
    fn lacks_a_record(&self) -> bool {
        let (cleaned, let_go) = (self.logged("cleaned").count(), self.logged("let-go").count());
        let is_recorded = |(before, at): (&Version, u64)| {
            let has_event = !before.is_deleting || self.life.let_go.is_some_and(|event| event < at);
            (cleaned > 0 && self.cleanups(at) > 0) || (let_go > 0 && has_event)
        };
        !self.releases().all(is_recorded)
    }

    fn has_a_false_record(&self) -> bool {
        (self.logged("cleaned").next().is_some() && self.cleanups(u64::MAX) == 0)
            || self.logged("let-go").any(|line| !self.ways_out(u64::MAX).any(|cause| line["cause"] == cause))
    }

    fn went_unnoticed(&self, span: &RangeInclusive<u64>) -> bool {
        let stayed = |is_so| self.life.stayed(*span.start(), *span.end(), is_so);
        // An object for which the backend keeps failing is not stuck: it says so, and is being worked on.
        let is_being_tried = || self.calls.iter().any(|call| !call.has_worked && span.contains(&call.revision));
        stayed(Version::is_unprotected as fn(&Version) -> bool) || (stayed(Version::is_held) && !is_being_tried())
    }
}

fn group<'a, T>(
    items: impl IntoIterator<Item = &'a T>,
    key: impl Fn(&'a T) -> Option<&'a str>,
) -> HashMap<&'a str, Vec<&'a T>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for (key, item) in items.into_iter().filter_map(|item| Some((key(item)?, item))) {
        groups.entry(key).or_default().push(item);
    }
    groups
}
