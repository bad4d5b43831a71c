//! `resource.scanEvery`: looks for leaks now and then, and tells `status` and the metrics.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::context::ControllerContext;
use crate::capability::Effects;
use crate::catalog::LoadedRule;
use crate::ledger::{Scan, Trouble};
use crate::lifecycle::back_off;
use crate::metrics::METRICS;
use crate::resources::Search;
use crate::rule::Retry;
use crate::{task, text};

const RETRY: Retry = Retry { min: Duration::from_secs(10), max: Duration::from_secs(900) };
const MOST_EXAMPLES: usize = 5;

/// Each version of a rule begins with a scan, so `epilogue retry --rule` brings one too.
pub async fn run(context: Arc<ControllerContext>, effects: Arc<dyn Effects>) {
    let (mut scanners, mut rule_sets) =
        (HashMap::<String, (_, AbortOnDropHandle<()>)>::new(), context.rule_sets.clone());
    loop {
        let rule_set = rule_sets.borrow_and_update().clone();
        let every = |loaded: &LoadedRule| loaded.rule.resource.as_ref()?.scan_every.filter(|_| loaded.cleaner.is_ok());
        let is_over =
            |name: &String, (revision, _): &mut (_, _)| rule_set.get(name).is_none_or(|now| now.revision != *revision);
        for (name, (_, scanner)) in scanners.extract_if(is_over).collect::<Vec<_>>() {
            scanner.abort();
            _ = scanner.await;
            report(&context, &name, None);
        }
        for (loaded, every) in rule_set.rules.iter().filter_map(|loaded| Some((loaded, every(loaded)?))) {
            scanners.entry(loaded.rule.name.clone()).or_insert_with(|| {
                let scanner = scan(context.clone(), effects.clone(), loaded.clone(), every);
                (loaded.revision, AbortOnDropHandle::new(task::spawn("scan for leaks", scanner)))
            });
        }
        if rule_sets.changed().await.is_err() {
            return;
        }
    }
}

async fn scan(context: Arc<ControllerContext>, effects: Arc<dyn Effects>, loaded: Arc<LoadedRule>, every: Duration) {
    let mut failures = 0;
    loop {
        let found = scan_once(&context, effects.clone(), &loaded).await;
        let (rule, sooner) = (&loaded.rule.name, back_off(RETRY, failures, fastrand::u64(..)).min(every));
        match &found {
            Ok(Scan { resources, leaks, .. }) => info!(rule, resources, leaks, "scanned for leaks"),
            Err(error) => warn!(rule, error, "cannot scan for leaks"),
        }
        failures = if found.is_ok() { 0 } else { failures + 1 };
        report(&context, rule, Some(found));
        tokio::time::sleep(if failures == 0 { every } else { sooner }).await;
    }
}

async fn scan_once(
    context: &ControllerContext,
    effects: Arc<dyn Effects>,
    loaded: &LoadedRule,
) -> Result<Scan, String> {
    let rule_set = context.rule_set();
    if let Some(fault) = rule_set.catalog.faults.first() {
        return Err(format!("a rule that does not load may have owners: {fault}"));
    }
    let (rules, reserved) = (rule_set.catalog.written(), rule_set.reserved.clone());
    let found = Search { cluster: &context.cluster, effects, reserved, loaded, rules: &rules }.run(&|_| {}).await?;
    Ok(Scan {
        time: Timestamp::now(),
        resources: found.resources,
        leaks: found.leaks.len(),
        examples: found.leaks.iter().take(MOST_EXAMPLES).map(|id| text::printable(id, 200)).collect(),
    })
}

/// After a failure, no earlier leak is named any more.
fn report(context: &ControllerContext, rule: &str, found: Option<Result<Scan, String>>) {
    METRICS.set_scan(rule, found.as_ref().map(|found| found.as_ref().ok().map(|scan| scan.leaks)));
    let trouble = found.clone().and_then(Result::err).map(|why| Trouble {
        rules: vec![rule.to_owned()],
        message: text::line(format!("the scan for leaks fails: {why}")),
    });
    context.health.set_trouble(format!("scan of {rule}"), trouble);
    context.health.set_scan(rule, found.and_then(Result::ok));
}
