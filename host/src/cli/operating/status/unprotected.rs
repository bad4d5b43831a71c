//! Objects that match a rule and lack its finalizer. A host whose watch has gone quiet cannot report them itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use crate::cli::operating::entry::Reference;
use crate::cluster::{Cluster, Kind};
use crate::object::Object;
use crate::rule::Rule;
use crate::text;

/// The host is allowed this long to see a new object.
const YOUTH: SignedDuration = SignedDuration::from_secs(10);
/// An older object may have begun to match just now, or be next in a backlog, so the host gets this long too.
const PATIENCE: Duration = Duration::from_secs(6);
const POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Unprotected(BTreeMap<String, Sample>);

struct Sample {
    count: usize,
    finalizer: String,
    kind: Arc<Kind>,
    /// The first that was listed, which is the first that a host would get to.
    object: Object,
}

impl Unprotected {
    pub fn note(&mut self, rule: &Rule, kind: &Arc<Kind>, object: &Object) {
        if object.created_at().is_none_or(|time| Timestamp::now().duration_since(time) > YOUTH) {
            let first =
                || Sample { count: 0, finalizer: rule.finalizer.clone(), kind: kind.clone(), object: object.clone() };
            self.0.entry(rule.name.clone()).or_insert_with(first).count += 1;
        }
    }

    /// Waits a little for the host, and returns each rule for which it added nothing, with the problem.
    pub async fn confirm(self, cluster: &Cluster, is_explained: impl Fn(&str) -> bool) -> BTreeMap<String, String> {
        let (deadline, mut problems) = (Instant::now() + PATIENCE, BTreeMap::new());
        for (rule, Sample { count, finalizer, kind, object }) in
            self.0.into_iter().filter(|(rule, _)| !is_explained(rule))
        {
            let is_as_it_was =
                |live: Object| live.uid() == object.uid() && !live.is_deleting() && !live.has_finalizer(&finalizer);
            while cluster.read(&kind, &object.identity()).await.map_or(true, |live| live.is_some_and(is_as_it_was)) {
                if Instant::now() >= deadline {
                    let (count, example) = (text::count(count, "matching object"), Reference::to(&object).arguments());
                    let problem =
                        format!("rule {rule}: the host has not added {finalizer} to {count}, such as {example}");
                    problems.insert(rule, problem);
                    break;
                }
                tokio::time::sleep(POLL).await;
            }
        }
        problems
    }
}
