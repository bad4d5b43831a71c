//! What the host writes into the ledger. No I/O.

use jiff::{SignedDuration, Timestamp};

use super::handle::LedgerOp;
use crate::catalog::Catalog;
use crate::cluster::{KindName, host_name};
use crate::controller::HostInfo;
use crate::controller::health::HostHealth;
use crate::ledger::{HEARTBEAT, HostRecord, Ledger, RuleRecord};
use crate::rule::{Match, Mode, Rule};

/// Keeps the ledger within a ConfigMap's size, whatever goes wrong.
const MAX_PROBLEMS: usize = 50;
/// For some 5 s after a CRD is installed, the API server refuses a create that an admission policy would change.
const NEW_KIND_TIME: SignedDuration = SignedDuration::from_secs(10);

/// Returns an answer for each op.
pub fn update(
    ledger: &mut Ledger,
    info: &HostInfo,
    catalog: &Catalog,
    health: HostHealth,
    ops: &[LedgerOp],
    now: Timestamp,
) -> Vec<bool> {
    let before = ledger.clone();
    ledger.follow_renames(&catalog.written());
    let mut stopped = false;
    let run = |op: &LedgerOp| match op {
        LedgerOp::Admit(loaded, applicant, _) => {
            let brake = ledger.brakes.entry(loaded.rule.name.clone()).or_default();
            brake.finalizer.clone_from(&loaded.rule.finalizer);
            brake.admit(applicant, loaded.rule.brake, now)
        }
        LedgerOp::Drop(claim, listed_under) => *listed_under == catalog.revision && ledger.claims.remove(claim),
        LedgerOp::Stop(_) => std::mem::replace(&mut stopped, true),
    };
    let answers = ops.iter().map(run).collect();

    ledger.claims.extend(catalog.rules.values().flat_map(|loaded| loaded.rule.claims()));
    let is_settled = |entry: &Match| match health.late_kinds.get(&KindName::of(&entry.bounds())) {
        Some(served) => served.is_some_and(|since| now.duration_since(since) > NEW_KIND_TIME),
        None => true,
    };
    let records = catalog.rules.iter().map(|(name, loaded)| {
        let rule = Rule { controls: ledger.controls(name, info.baseline), ..loaded.rule.clone() };
        let record = RuleRecord::new(&rule, loaded.plugin_digest(), loaded.cleaner.as_ref().err().map(String::as_str));
        (name.clone(), RuleRecord { admits: rule.admission_terms(is_settled), ..record })
    });
    ledger.rules = records.collect();
    forget_what_is_over(ledger, catalog, now);

    let last_beat =
        before.host.as_ref().map(|host| host.heartbeat).filter(|last| now.duration_since(*last).abs() < HEARTBEAT / 2);
    let host = ledger.host.insert(HostRecord {
        name: host_name().to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        heartbeat: last_beat.unwrap_or(now),
        stopped,
        obeyed: health.obeyed,
        namespaces: info.site.namespaces.clone(),
        faults: catalog.faults.iter().map(ToString::to_string).collect(),
        troubles: health.troubles.into_values().collect(),
        failures: health.failures,
        missed: health.missed.into_iter().filter(|(rule, _)| catalog.rules.contains_key(rule)).collect(),
        oversized: Vec::new(),
        omitted: 0,
    });
    host.keep_problems(MAX_PROBLEMS);
    let renewed = HostRecord { heartbeat: now, ..host.clone() };
    if *ledger != before {
        ledger.host = Some(renewed);
    }
    answers
}

fn forget_what_is_over(ledger: &mut Ledger, catalog: &Catalog, now: Timestamp) {
    let Ledger { claims, brakes, requests, .. } = ledger;
    let is_known = |name: &String| catalog.rules.contains_key(name) || claims.iter().any(|claim| claim.rule == *name);
    requests.halts.retain(|name, _| is_known(name));
    requests.nudges.retain(|name, _| is_known(name));
    brakes.retain(|name, brake| {
        brake.expire(now);
        brake.admitted.retiring &= catalog.rules.get(name).is_none_or(|loaded| loaded.rule.mode == Mode::Retire);
        is_known(name) || brake.tripped.is_some() || !brake.counted.is_empty()
    });
}
