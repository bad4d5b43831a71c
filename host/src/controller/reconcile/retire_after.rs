//! `retire.after`: finds out, once for all of a rule's objects, when other rules have none left.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::catalog::{LoadedRule, Revision};
use crate::cluster::{ApiError, Cluster, Depth, ExistenceCheck};
use crate::controller::context::ControllerContext;
use crate::rule::{Bounds, Mode, Rule};

const POLL: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
pub enum Verdict {
    Pending,
    Blocked(String),
    Clear,
}

type Inquiry = (Revision, watch::Receiver<Verdict>);

#[derive(Default)]
pub struct RetireAfter(Mutex<HashMap<String, Inquiry>>);

impl RetireAfter {
    /// The channel closes once it is clear, or when this version of the rule is replaced.
    pub fn verdicts(&self, context: &Arc<ControllerContext>, loaded: &Arc<LoadedRule>) -> watch::Receiver<Verdict> {
        let mut inquiries = self.0.lock();
        let rule_set = context.rule_set();
        inquiries.retain(|name, (revision, _)| match *name == loaded.rule.name {
            true => *revision == loaded.revision,
            false => rule_set.get(name).is_some(),
        });
        let start = || {
            let (verdict, verdicts) = watch::channel(Verdict::Pending);
            let inquiry = inquire(context.clone(), loaded.clone(), verdict);
            crate::task::spawn("retire.after", context.draining.clone().run_until_cancelled_owned(inquiry));
            (loaded.revision, verdicts)
        };
        inquiries.entry(loaded.rule.name.clone()).or_insert_with(start).1.clone()
    }
}

async fn inquire(context: Arc<ControllerContext>, loaded: Arc<LoadedRule>, verdicts: watch::Sender<Verdict>) {
    for name in &loaded.rule.retire_after {
        let mut checks = BTreeMap::new();
        loop {
            let rule_set = context.rule_set();
            if !rule_set.rules.iter().any(|current| current.revision == loaded.revision) {
                return;
            }
            // With orphan rules, since removing a rule does not take its finalizer off anything.
            let rules: Vec<_> =
                rule_set.rules.iter().map(|other| &other.rule).filter(|other| other.name == *name).collect();
            let why = match has_objects(&context.cluster, &rules, &mut checks).await {
                Ok(false) => break,
                Ok(true) => {
                    let is_idle = rules.iter().all(|rule| !matches!(rule.mode, Mode::Retire | Mode::Release));
                    format!("which still has objects{}", if is_idle { " and is not retiring" } else { "" })
                }
                Err(error) => format!("whose objects cannot be listed: {error}"),
            };
            let blocked = Verdict::Blocked(format!("retires after rule {name}, {why}"));
            verdicts.send_if_modified(|verdict| std::mem::replace(verdict, blocked) != *verdict);
            tokio::time::sleep(POLL).await;
        }
    }
    verdicts.send_replace(Verdict::Clear);
}

async fn has_objects(
    cluster: &Cluster,
    rules: &[&Rule],
    checks: &mut BTreeMap<Bounds, ExistenceCheck>,
) -> Result<bool, ApiError> {
    for rule in rules {
        for entry in &rule.matches {
            let depth = if rule.adds_finalizer || entry.reads_only_metadata() { Depth::Metadata } else { Depth::Full };
            let check = checks.entry(entry.bounds()).or_default();
            if check.sees_any(cluster, &entry.bounds(), depth, |object| rule.holds(object)).await? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
