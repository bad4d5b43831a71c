//! The ledger: what an installation has put on the cluster, and how it is doing. No I/O.
//!
//! The host and the commands speak to each other only through it.

mod brake;
mod class;
mod format;
mod host;
mod pause;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use brake::{Applicant, Backlog, BrakeRecord};
pub use class::ClassRecord;
pub use format::{KEY, MOST_BYTES, size};
pub use host::{Example, Failure, FailureCause, HostRecord, Scan, Trouble};
pub use pause::Pauses;

use crate::rule::Bounds;
use crate::rule::Class;
use crate::rule::{Claim, Controls, Instance, Mode, Rule, SecretClaim, Site, Standing, order, orphan_rules};

/// The most that rules and claims may take. The rest is for the host's problems and the brakes' counts.
pub const RULES_BYTES: usize = 900 << 10;
pub const HEARTBEAT: SignedDuration = SignedDuration::from_secs(10);
/// A host counts as dead after this long without a heartbeat.
pub const SILENCE: SignedDuration = SignedDuration::from_secs(30);

/// The fields of a rule that the lifecycle reads. `config`, `allow` and `resource.inventory` may hold credentials.
const PUBLIC_FIELDS: [&str; 12] = [
    "match",
    "plugin",
    "mode",
    "onUnmatch",
    "finalizer",
    "after",
    "retire",
    "deadline",
    "brake",
    "resource",
    "skipWhen",
    "allowSkip",
];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    pub claims: BTreeSet<Claim>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub secret_claims: BTreeSet<SecretClaim>,
    pub rules: BTreeMap<String, RuleRecord>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub classes: BTreeMap<String, ClassRecord>,
    /// The kinds that teams' finalizers may be on. The rules themselves are not here, so no team can fill the ledger.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub class_claims: BTreeSet<Bounds>,
    /// Rules, RuleClasses and NamespaceRules may have a finalizer of ours.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub claims_rule_objects: bool,
    pub brakes: BTreeMap<String, BrakeRecord>,
    pub requests: Requests,
    #[serde(skip_serializing_if = "Pauses::is_empty")]
    pub pauses: Pauses,
    pub host: Option<HostRecord>,
    /// What a later release added, kept so that running an older command loses nothing.
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleRecord {
    pub spec: Map<String, Value>,
    pub standing: Standing,
    pub adding: bool,
    /// Its cluster object is being deleted, which tells it from a rule that is halted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
    /// It waits for its plugin after a restart, and had worked before that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub worked_before: bool,
    /// The host knows of the pause. A release that has no pauses never says so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    /// Where the rule was last seen, which tells a rule that was removed from one whose file does not parse.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Which objects the admission policy may add the finalizer to.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub admits: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin_digest: Option<String>,
    /// Why it cannot run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

/// What the commands ask of the hosts. Each request has a serial number that is higher than all before it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Requests {
    pub serial: u64,
    pub halt_all: u64,
    /// Stop adding this rule's finalizer.
    pub halts: BTreeMap<String, u64>,
    /// Try this rule's objects now.
    pub nudges: BTreeMap<String, u64>,
}

impl Ledger {
    pub fn has_live_host(&self, now: Timestamp) -> bool {
        self.host.as_ref().is_some_and(|host| !host.stopped && now.duration_since(host.heartbeat) < SILENCE)
    }

    /// For a host that started when the requests stood at `baseline`.
    pub fn controls(&self, rule: &str, baseline: u64) -> Controls {
        let serial = |requests: &BTreeMap<String, u64>| requests.get(rule).copied().unwrap_or_default();
        Controls {
            halted: serial(&self.requests.halts).max(self.requests.halt_all) > baseline,
            braked: self.brakes.get(rule).is_some_and(|brake| brake.tripped.is_some()),
            paused: self.pauses.since(rule).is_some(),
            unrecorded: false,
            withdrawn: false,
            nudges: serial(&self.requests.nudges),
        }
    }

    /// What is asked of a class holds for each of its rules.
    pub fn team_controls(&self, rule: &Rule, baseline: u64) -> Controls {
        let (own, class) = (self.controls(&rule.name, baseline), self.controls(rule.label(), baseline));
        let paused = self.pauses.stops(&[&rule.name, rule.label()]);
        Controls { halted: own.halted || class.halted, paused, nudges: own.nudges.max(class.nudges), ..own }
    }

    /// Hands the brake of a rule that has gone to a new one with its finalizer, since no edit resets a brake.
    pub fn follow_renames(&mut self, rules: &[&Rule]) {
        self.pauses.follow_renames(rules);
        for rule in rules {
            if let Some(brake) = self.former_name(rule, rules).cloned().and_then(|name| self.brakes.remove(&name)) {
                self.brakes.entry(rule.name.clone()).or_insert(brake);
            }
        }
    }

    /// For a rule that is new to the ledger, the name under which its finalizer has a brake that no rule claims.
    fn former_name(&self, rule: &Rule, rules: &[&Rule]) -> Option<&String> {
        let mut abandoned = self.brakes.iter().filter(|(name, _)| !rules.iter().any(|rule| rule.name == **name));
        let (name, _) = abandoned.find(|(_, brake)| rule.finalizers().any(|name| name == brake.finalizer))?;
        (!self.rules.contains_key(&rule.name)).then_some(name)
    }

    /// Tells the hosts now running to stop adding one rule's finalizer, or all. Returns the request's serial.
    pub fn halt(&mut self, rule: Option<&str>, now: Timestamp) -> u64 {
        let serial = self.requests.next_serial(now);
        match rule {
            Some(rule) => _ = self.requests.halts.insert(rule.to_owned(), serial),
            None => self.requests.halt_all = serial,
        }
        let halted = self.rules.iter_mut().filter(|(name, _)| rule.is_none_or(|rule| rule == *name));
        halted.for_each(|(_, record)| record.adding = false);
        serial
    }

    /// Pauses one rule, or all. Returns the request's serial.
    pub fn pause(&mut self, rule: Option<&Rule>, now: Timestamp) -> u64 {
        match rule {
            Some(rule) => self.pauses.pause(rule, now),
            None => self.pauses.pause_all(now),
        }
        self.requests.next_serial(now)
    }

    pub fn nudge(&mut self, rule: &str, now: Timestamp) {
        let serial = self.requests.next_serial(now);
        self.requests.nudges.insert(rule.to_owned(), serial);
    }

    /// The rules that count: `written` under this ledger's controls, and then an orphan rule for each claim that none
    /// of them makes. The host and the commands learn of halts in different ways, so each says which rule `is_halted`.
    pub fn rules_in_force(
        &self,
        written: &[&Rule],
        instance: &Instance,
        is_halted: impl Fn(&Rule) -> bool,
    ) -> Vec<Rule> {
        let mut pauses = self.pauses.clone();
        pauses.follow_renames(written);
        let controlled = |rule: &&Rule| {
            if rule.is_of_a_team() {
                return Rule {
                    controls: Controls { halted: is_halted(rule), ..self.team_controls(rule, 0) },
                    ..(*rule).clone()
                };
            }
            // A renamed rule is braked or paused at once, not only when the rename has been stored.
            let braked = self.controls(self.former_name(rule, written).unwrap_or(&rule.name), 0).braked;
            let (paused, withdrawn) = (pauses.since(&rule.name).is_some(), rule.controls.withdrawn);
            let controls = Controls { paused, withdrawn, ..self.controls(&rule.name, 0) };
            Rule {
                controls: Controls { halted: is_halted(rule), braked: braked || controls.braked, ..controls },
                ..(*rule).clone()
            }
        };
        let claims = self.unbacked_claims(written).into_iter().map(|claim| claim.in_version_of(written));
        // `parse` has refused claims that make no rule.
        written.iter().map(controlled).chain(orphan_rules(claims, instance).unwrap_or_default()).collect()
    }

    /// The rules in force for the host that wrote this ledger, as far as the lifecycle needs them.
    pub fn recorded_rules(&self, instance: &Instance) -> Result<Vec<Rule>, String> {
        let site = self.site(instance);
        let restore = |(name, record): (&String, &RuleRecord)| {
            let rule = Rule::from_spec(name, &record.spec.clone().into(), &site).map_err(|problem| {
                format!("cannot read rule {name} in the ledger ({problem}); use the host's release of epilogue")
            })?;
            let controls = Controls { withdrawn: record.withdrawn, ..rule.controls };
            Ok(Rule { standing: record.standing, controls, ..rule })
        };
        let unlinked = self.rules.iter().map(restore).collect::<Result<Vec<_>, String>>()?;
        let by_name = unlinked.iter().map(|rule| (rule.name.as_str(), rule)).collect();
        let linked: Vec<_> = unlinked.iter().map(|rule| order::link(rule, &by_name).into_owned()).collect();
        let is_halted =
            |rule: &Rule| rule.is_adding() && self.rules.get(&rule.name).is_some_and(|record| !record.adding);
        Ok(self.rules_in_force(&linked.iter().collect::<Vec<_>>(), instance, is_halted))
    }

    /// That of the host which wrote this ledger.
    pub fn site(&self, instance: &Instance) -> Site {
        let namespaces = self.host.as_ref().map(|host| host.namespaces.clone()).unwrap_or_default();
        Site { instance: instance.clone(), namespaces }
    }

    /// The names of the administrators' rules, and the labels of the classes.
    pub fn labels(&self) -> impl Iterator<Item = String> {
        self.rules.keys().cloned().chain(self.classes.keys().map(|name| Class::label(name)))
    }

    pub fn host_reads_cluster_rules(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.reads_cluster_rules)
    }

    /// The claims that none of these rules makes.
    pub fn unbacked_claims(&self, rules: &[&Rule]) -> Vec<Claim> {
        let backed: BTreeSet<_> = rules.iter().flat_map(|rule| rule.claims()).collect();
        self.claims.difference(&backed).cloned().collect()
    }
}

impl Requests {
    /// From the clock, so that a ledger which was made anew does not start below a running host's baseline.
    fn next_serial(&mut self, now: Timestamp) -> u64 {
        self.serial = self.serial.saturating_add(1).max(Self::serial_at(now));
        self.serial
    }

    pub fn serial_at(time: Timestamp) -> u64 {
        time.as_millisecond().try_into().unwrap_or_default()
    }
}

impl RuleRecord {
    /// The last good version of a rule that does not load now. It protects objects, and has no config to clean with.
    pub fn last_good(&self, name: &str, site: &Site) -> Option<Rule> {
        let mut rule = Rule::from_spec(name, &self.spec.clone().into(), site).ok()?;
        (rule.standing, rule.origin.file) = (Standing::Lapsed, self.file.clone().unwrap_or_default());
        // The edit that does not load may be meant to stop a release or a retirement.
        (self.has_worked() && matches!(rule.mode, Mode::Active | Mode::Paused)).then_some(rule)
    }

    pub fn has_worked(&self) -> bool {
        self.standing.has_worked() || self.worked_before
    }

    pub fn new(rule: &Rule, plugin_digest: Option<&str>, fault: Option<&str>) -> Self {
        let fields =
            PUBLIC_FIELDS.iter().filter_map(|field| Some(((*field).to_owned(), rule.source.get(field)?.clone())));
        let mut spec: Map<_, _> = fields.collect();
        if let Some(Value::Object(resource)) = spec.get_mut("resource") {
            resource.retain(|field, _| field == "id" || field == "scope");
        }
        Self {
            spec,
            standing: rule.standing,
            adding: rule.is_adding(),
            worked_before: false,
            withdrawn: rule.controls.withdrawn,
            paused: rule.controls.paused,
            file: Some(rule.origin.file.clone()).filter(|file| !file.is_empty()),
            admits: String::new(),
            plugin_digest: plugin_digest.map(str::to_owned),
            fault: fault.map(crate::text::line),
        }
    }
}
