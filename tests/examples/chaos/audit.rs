//! Holds the backend's record against the API server's history. Of the hosts it knows only what `status` said,
//! and their audit log.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use epilogue_tests::{ControlPlane, HOLD, OURS, Scene, finalizers};
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::outside::Call;
use crate::workload::INTENT;

/// One stored version of an object.
pub struct Version {
    revision: u64,
    is_deleting: bool,
    /// It left the cluster at this revision. The other fields are as they were just before.
    is_gone: bool,
    has_ours: bool,
    is_selected: bool,
    foreign: Vec<String>,
    intent: String,
}

#[derive(Default)]
pub struct Findings {
    pub objects: usize,
    pub cleaned: usize,
    unprotected: usize,
    overtaken: usize,
    repeats: usize,
    failed_calls: usize,
    leaked: BTreeSet<String>,
    live: BTreeSet<String>,
    foreign: BTreeSet<String>,
    stuck: BTreeSet<String>,
    unnoticed: BTreeSet<String>,
    misrecorded: BTreeSet<String>,
    taken_for_bypassed: usize,
}

/// Every version of every object, by UID. Without its cache, the API server replays them from etcd.
pub async fn history(plane: &mut ControlPlane, scene: &Scene, from: u64) -> Result<BTreeMap<String, Vec<Version>>> {
    const END: &str = "end-of-history";
    plane.restart_api_server(&["--watch-cache=false"]).await?;
    scene.create(END, json!({})).await;
    let path = format!("{}?watch=true&resourceVersion={from}", scene.kind.path(&scene.namespace));
    let mut events = std::pin::pin!(scene.api.watch(&path).await?);
    let mut history = BTreeMap::<_, Vec<_>>::new();
    loop {
        let event = events.try_next().await?.unwrap_or_default();
        let metadata = &event["object"]["metadata"];
        ensure!(metadata["uid"].is_string(), "the history is not whole: {event}");
        if metadata["name"] == END {
            return Ok(history);
        }
        let (ours, foreign): (Vec<_>, Vec<_>) =
            finalizers(&event["object"]).into_iter().map(str::to_owned).partition(|name| name == OURS);
        history.entry(metadata["uid"].as_str().unwrap().to_owned()).or_default().push(Version {
            revision: metadata["resourceVersion"].as_str().unwrap().parse()?,
            is_deleting: metadata["deletionTimestamp"].is_string(),
            is_gone: event["type"] == "DELETED",
            has_ours: !ours.is_empty(),
            is_selected: metadata["labels"]["managed"] == "yes",
            intent: metadata["annotations"][INTENT].as_str().unwrap_or_default().to_owned(),
            foreign,
        });
    }
}

/// `quiet` has the spans of revisions by the end of which `epilogue status` should have noticed, and exited 0.
pub fn audit(
    history: BTreeMap<String, Vec<Version>>,
    calls: &[Call],
    lines: &[Value],
    quiet: &[RangeInclusive<u64>],
) -> Findings {
    let mut found = Findings {
        objects: history.len(),
        failed_calls: calls.iter().filter(|call| !call.cleaned).count(),
        ..Findings::default()
    };
    let mut calls_by_uid = BTreeMap::<_, Vec<_>>::new();
    calls.iter().for_each(|call| calls_by_uid.entry(&call.uid).or_default().push(call));
    let recorded_as = |decision: &str| -> BTreeSet<_> {
        lines.iter().filter(|line| line["decision"] == decision).filter_map(|line| line["uid"].as_str()).collect()
    };
    let recorded = recorded_as("cleaned");
    found.taken_for_bypassed = recorded_as("bypassed").len();
    for (uid, versions) in &history {
        let calls = calls_by_uid.remove(uid).unwrap_or_default();
        let cleanups: Vec<_> = calls.iter().filter(|call| call.cleaned).map(|call| call.revision).collect();
        found.cleaned += usize::from(!cleanups.is_empty());
        found.repeats += cleanups.len().saturating_sub(1);
        found.unprotected += usize::from(!versions.iter().any(|version| version.has_ours));

        let deleted = versions.iter().find(|version| version.is_deleting).map_or(u64::MAX, |version| version.revision);
        let mut releases =
            versions.windows(2).filter(|pair| pair[0].has_ours && (pair[1].is_gone || !pair[1].has_ours));
        let is_released = releases.clone().next().is_some();
        let is_leaked = releases.any(|pair| !cleanups.iter().any(|revision| *revision < pair[1].revision));
        // The API server reads an object, sees no finalizer, and removes it whatever has been stored since.
        let lost_the_race = matches!(versions.as_slice(), [.., before, added, gone]
            if !before.has_ours && added.has_ours && !added.is_deleting && gone.is_gone && !gone.is_deleting);
        found.overtaken += usize::from(lost_the_race);
        let has_come_back = versions.windows(2).any(|pair| pair[0].foreign.len() < pair[1].foreign.len());
        let went_unnoticed = |span: &RangeInclusive<u64>| {
            let Some(first) = versions.iter().rposition(|version| version.revision <= *span.start()) else {
                return false;
            };
            let during = || versions[first..].iter().take_while(|version| version.revision <= *span.end());
            // An object for which the backend keeps failing is not stuck: it says so, and is being worked on.
            let is_being_tried = calls.iter().any(|call| !call.cleaned && span.contains(&call.revision));
            during().all(Version::is_unprotected) || (during().all(Version::is_held) && !is_being_tried)
        };
        for (violations, is_violated) in [
            (&mut found.unnoticed, quiet.iter().any(went_unnoticed)),
            (&mut found.leaked, is_leaked && !lost_the_race),
            // Nothing here is let go, so each release needs a line that says cleaned, and each such line a cleanup.
            (
                &mut found.misrecorded,
                if recorded.contains(uid.as_str()) { cleanups.is_empty() } else { is_released && !lost_the_race },
            ),
            (&mut found.live, calls.iter().any(|call| call.revision < deleted)),
            (&mut found.foreign, has_come_back || !versions.iter().all(Version::is_as_meant)),
            (&mut found.stuck, !versions.iter().any(|version| version.is_gone)),
        ] {
            violations.extend(is_violated.then(|| uid.clone()));
        }
    }
    // A cleanup for an object that never existed is no better than one for a live object.
    found.live.extend(calls_by_uid.into_keys().cloned());
    found
}

impl Version {
    fn is_unprotected(&self) -> bool {
        self.is_selected && !self.has_ours && !self.is_deleting && !self.is_gone
    }

    fn is_held(&self) -> bool {
        self.has_ours && self.is_deleting && !self.is_gone
    }

    fn is_as_meant(&self) -> bool {
        match self.intent.as_str() {
            "keep" => self.foreign == [HOLD] && !self.is_gone,
            "going" => self.foreign == [HOLD] || self.foreign.is_empty(),
            _ => self.foreign.is_empty(),
        }
    }
}

impl Findings {
    pub fn violations(&self) -> [(&str, &BTreeSet<String>); 6] {
        [
            ("released without cleanup", &self.leaked),
            ("cleaned while live", &self.live),
            ("with foreign finalizers changed", &self.foreign),
            ("released with no line in the audit log, or with a false one", &self.misrecorded),
            ("stuck at the end", &self.stuck),
            ("unprotected or stuck for 30 s while status exited 0", &self.unnoticed),
        ]
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:>6} objects\n{:>6} cleaned", self.objects, self.cleaned)?;
        writeln!(
            f,
            "{:>6} never had the finalizer: not selected, or deleted before a host saw them",
            self.unprotected
        )?;
        writeln!(f, "{:>6} removed outright by a deletion that began before the finalizer was added", self.overtaken)?;
        writeln!(
            f,
            "{:>6} also logged as bypassed, by a host that did not know of the release",
            self.taken_for_bypassed
        )?;
        write!(f, "{:>6} repeated cleanups\n{:>6} calls that the backend failed", self.repeats, self.failed_calls)?;
        for (what, uids) in self.violations() {
            let example = uids.first().map(|uid| format!(", such as UID {uid}")).unwrap_or_default();
            write!(f, "\n{:>6} {what}{example}", uids.len())?;
        }
        Ok(())
    }
}
