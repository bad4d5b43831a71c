//! What the host writes into the ledger. No I/O.

use jiff::{SignedDuration, Timestamp};

use super::handle::LedgerOp;
use crate::catalog::Catalog;
use crate::catalog::LoadedClass;
use crate::cluster::{KindName, host_name};
use crate::controller::HostInfo;
use crate::controller::health::HostHealth;
use crate::controller::in_force::{self, InForce, NO_ROOM};
use crate::ledger::ClassRecord;
use crate::ledger::{self, HEARTBEAT, HostRecord, Ledger, MOST_BYTES, RULES_BYTES, RuleRecord};
use crate::rule::names;
use crate::rule::{Claim, Match, Mode, SecretClaim, Standing};

/// How many problems of each sort the ledger gets: the first of these with which it fits in a ConfigMap.
const PROBLEM_LIMITS: [usize; 4] = [50, 10, 2, 0];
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
    // With the last good versions, or another rule could inherit from one whose file is only broken.
    let in_force = in_force::rules(catalog, ledger, info, &[]);
    let backed = in_force.iter().map(|one| &one.rule).filter(|rule| rule.standing != Standing::Orphaned);
    ledger.follow_renames(&backed.collect::<Vec<_>>());
    let mut stopped = false;
    let run = |op: &LedgerOp| match op {
        LedgerOp::Admit(loaded, applicant, _) => {
            let brake = ledger.brakes.entry(loaded.rule.name.clone()).or_default();
            brake.finalizer.clone_from(&loaded.rule.finalizer);
            brake.admit(applicant, loaded.rule.brake, now)
        }
        LedgerOp::Drop(claim, listed_under) => *listed_under == catalog.revision && ledger.claims.remove(claim),
        LedgerOp::DropSecrets(claim, listed_under) => {
            *listed_under == catalog.revision && ledger.secret_claims.remove(claim)
        }
        LedgerOp::DropClassClaim(claim, listed_under) => {
            *listed_under == catalog.revision && ledger.class_claims.remove(claim)
        }
        LedgerOp::Stop(_) => std::mem::replace(&mut stopped, true),
    };
    let answers = ops.iter().map(run).collect();

    record_classes(ledger, catalog);
    ledger.claims_rule_objects |= info.rule_objects.is_some();

    let last_beat =
        before.host.as_ref().map(|host| host.heartbeat).filter(|last| now.duration_since(*last).abs() < HEARTBEAT / 2);
    let mut host = HostRecord {
        name: host_name().to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        heartbeat: last_beat.unwrap_or(now),
        stopped,
        obeyed: health.obeyed,
        namespaces: info.site.namespaces.clone(),
        keeps_audit_log: info.audit_log.is_some(),
        reads_cluster_rules: info.rule_objects.is_some(),
        ..HostRecord::default()
    };
    // Without its problems for now, so that these never take a rule's room.
    ledger.host = Some(host.clone());
    let is_settled = |entry: &Match| match health.late_kinds.get(&KindName::of(&entry.bounds())) {
        Some(served) => served.is_some_and(|since| now.duration_since(since) > NEW_KIND_TIME),
        None => true,
    };
    let entries = |ledger: &Ledger, oversized: &[String]| {
        let rules = in_force::rules(catalog, ledger, info, oversized).into_iter();
        rules
            .filter(|one| one.rule.standing != Standing::Orphaned)
            .map(|one| Entry::new(&one, catalog, ledger, is_settled))
            .collect::<Vec<_>>()
    };
    host.oversized = oversized(ledger, &entries(ledger, &[]));
    let entries = entries(ledger, &host.oversized);
    ledger.rules.clear();
    entries.iter().for_each(|entry| entry.store(ledger));
    forget_what_is_over(ledger, catalog, now);

    let no_room = host.oversized.iter().map(|rule| format!("rule {rule} is refused: {NO_ROOM}"));
    host.faults = no_room.chain(catalog.faults.iter().map(ToString::to_string)).collect();
    (host.troubles, host.failures) = (health.troubles.into_values().collect(), health.failures);
    host.scans = health.scans;
    host.missed = health.missed.into_iter().filter(|(rule, _)| ledger.labels().any(|known| known == *rule)).collect();
    for most in PROBLEM_LIMITS {
        host.keep_problems(most);
        ledger.host = Some(host.clone());
        if size(ledger) <= MOST_BYTES {
            break;
        }
    }
    if *ledger != before {
        ledger.host = Some(HostRecord { heartbeat: now, ..host });
    }
    answers
}

fn record_classes(ledger: &mut Ledger, catalog: &Catalog) {
    ledger.classes.clear();
    for (name, loaded @ LoadedClass { class, fault, .. }) in &catalog.classes.by_name {
        let (file, plugin_digest) = (class.widest.origin.file.clone(), loaded.plugin_digest().map(str::to_owned));
        ledger
            .classes
            .insert(name.clone(), ClassRecord { spec: class.outline(), file, plugin_digest, fault: fault.clone() });
        ledger.class_claims.extend(class.claims());
        ledger.secret_claims.extend(class.widest.secret_claims());
    }
}

/// All that the ledger holds for one rule in force.
struct Entry {
    name: String,
    record: RuleRecord,
    claims: Vec<Claim>,
    secret_claims: Vec<SecretClaim>,
}

impl Entry {
    fn new(
        InForce { rule, source }: &InForce<'_>,
        catalog: &Catalog,
        ledger: &Ledger,
        is_settled: impl Fn(&Match) -> bool,
    ) -> Self {
        let digest = source.as_ref().ok().and_then(|loaded| loaded.plugin_digest());
        let fault = source.as_ref().map_or_else(Some, |loaded| loaded.cleaner.as_ref().err());
        let mut record = RuleRecord::new(rule, digest, fault.map(String::as_str));
        record.admits = rule.admission_terms(is_settled);
        record.file = catalog.files.get(&rule.name).cloned().or(record.file);
        record.worked_before =
            rule.standing == Standing::Loading && ledger.rules.get(&rule.name).is_some_and(RuleRecord::has_worked);
        Self {
            name: rule.name.clone(),
            record,
            claims: rule.claims().collect(),
            secret_claims: rule.secret_claims().collect(),
        }
    }

    fn is_in(&self, ledger: &Ledger) -> bool {
        ledger.rules.get(&self.name).is_some_and(|stored| stored.spec == self.record.spec)
            && self.claims.iter().all(|claim| ledger.claims.contains(claim))
            && self.secret_claims.iter().all(|claim| ledger.secret_claims.contains(claim))
    }

    fn store(&self, ledger: &mut Ledger) {
        ledger.rules.insert(self.name.clone(), self.record.clone());
        ledger.claims.extend(self.claims.iter().cloned());
        ledger.secret_claims.extend(self.secret_claims.iter().cloned());
    }
}

/// The new and changed rules that do not fit. A rule that the ledger has already keeps its room.
fn oversized(ledger: &Ledger, entries: &[Entry]) -> Vec<String> {
    let (known, mut changed): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.is_in(ledger));
    if changed.is_empty() {
        return Vec::new();
    }
    let with = |ledger: &Ledger, more: &[&Entry]| {
        let mut ledger = ledger.clone();
        more.iter().for_each(|entry| entry.store(&mut ledger));
        ledger
    };
    let mut fitted = with(ledger, &known);
    fitted.rules.retain(|name, _| entries.iter().any(|entry| entry.name == *name));
    let room = RULES_BYTES.max(size(&fitted));
    if size(&with(&fitted, &changed)) <= room {
        return Vec::new();
    }
    // The smallest first, so that as few as possible are refused.
    changed.sort_by_cached_key(|entry| size(&with(&Ledger::default(), &[entry])));
    let fitting = (1..=changed.len())
        .collect::<Vec<_>>()
        .partition_point(|count| size(&with(&fitted, &changed[..*count])) <= room);
    changed[fitting..].iter().map(|entry| entry.name.clone()).collect()
}

fn size(ledger: &Ledger) -> usize {
    ledger.to_data().map_or(0, |data| ledger::size(&data))
}

fn forget_what_is_over(ledger: &mut Ledger, catalog: &Catalog, now: Timestamp) {
    let Ledger { rules, claims, brakes, requests, .. } = ledger;
    let is_of_teams = |name: &String| match names::of_team(name) {
        Some((namespace, _)) => catalog.teams.get(namespace).is_some_and(|team| team.members.contains_key(name)),
        None => catalog.classes.all().any(|class| class.widest.name == *name),
    };
    let is_known =
        |name: &String| rules.contains_key(name) || is_of_teams(name) || claims.iter().any(|claim| claim.rule == *name);
    requests.halts.retain(|name, _| is_known(name));
    requests.nudges.retain(|name, _| is_known(name));
    brakes.retain(|name, brake| {
        brake.expire(now);
        brake.admitted.retiring &= catalog.rules.get(name).is_none_or(|loaded| loaded.rule.mode == Mode::Retire);
        is_known(name) || brake.tripped.is_some() || brake.count() > 0
    });
}
