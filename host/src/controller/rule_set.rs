//! The rules in force, each with its plugin.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::HostInfo;
use super::in_flight::InFlight;
use super::in_force::{self, InForce};
use crate::catalog::{Catalog, LoadedRule, Revision, Team};
use crate::cluster::KindName;
use crate::ledger::Ledger;
use crate::rule::{Claim, Controls, Reserved, Rule, SecretClaim, Standing, names};

#[derive(Default)]
pub struct RuleSet {
    pub revision: Revision,
    /// The administrators'. A rule keeps its revision from one rule set to the next unless something about it changed.
    pub rules: Vec<Arc<LoadedRule>>,
    pub reserved: Arc<Reserved>,
    /// The claims that the stored ledger lists.
    recorded: BTreeSet<Claim>,
    /// Where the stored ledger says that Secrets may have our finalizer.
    pub secret_claims: BTreeSet<SecretClaim>,
    pub catalog: Arc<Catalog>,
    /// False until this host has tried to write the ledger. A pause may have come since it first read it.
    pub is_settled: bool,
    /// By namespace.
    pub teams: BTreeMap<String, Arc<TeamRules>>,
    /// The kinds that teams' finalizers may be on.
    pub team_kinds: BTreeSet<KindName>,
    pub guarding: Guarding,
}

pub struct TeamRules {
    pub source: Arc<Team>,
    pub rules: Vec<Arc<LoadedRule>>,
    /// Its own finalizer patches. Waiting for these holds up nobody else.
    pub adds: InFlight,
}

/// Whether rule objects get our finalizer.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Guarding {
    /// The ledger has yet to say that they may have it.
    #[default]
    Unrecorded,
    LedgerFails,
    Halted,
    On,
}

/// The ledger as last read or written.
#[derive(Default, PartialEq)]
pub struct LedgerSnapshot {
    pub ledger: Ledger,
    /// False until it has been stored, and while someone has deleted it.
    pub exists: bool,
    /// Until it has been read once, a pause may be in it.
    pub was_read: bool,
    /// Whether this host's last try to bring it up to date succeeded.
    pub is_in_order: Option<bool>,
}

impl RuleSet {
    /// `None` if nothing that it depends on has changed, as after a heartbeat.
    pub fn next(&self, catalog: &Arc<Catalog>, snapshot: &LedgerSnapshot, info: &HostInfo) -> Option<Self> {
        let recorded = if snapshot.exists { snapshot.ledger.claims.clone() } else { BTreeSet::new() };
        let secret_claims = if snapshot.exists { snapshot.ledger.secret_claims.clone() } else { BTreeSet::new() };
        let oversized = snapshot.ledger.host.as_ref().map_or(&[][..], |host| &host.oversized);
        let with_plugin = |InForce { mut rule, source }| {
            // Waiting for the claim would hold up the other rules of the kind too, whose patches are the same ones.
            rule.controls.unrecorded =
                snapshot.is_in_order == Some(false) && rule.claims().any(|claim| !recorded.contains(&claim));
            match source {
                Ok(loaded) => self.with_plugin(rule, loaded),
                Err(fault) => self.without_plugin(rule, fault),
            }
        };
        let rules: Vec<_> =
            in_force::rules(catalog, &snapshot.ledger, info, oversized).into_iter().map(with_plugin).collect();
        let team =
            |(namespace, team): (&String, _)| (namespace.clone(), self.next_team(namespace, team, snapshot, info));
        let teams: BTreeMap<_, _> = catalog.teams.iter().map(team).collect();
        let (team_kinds, guarding) = (team_kinds(catalog, &snapshot.ledger), guarding(snapshot, info));
        let is_settled = snapshot.was_read && snapshot.is_in_order.is_some();
        let revisions = |rules: &[Arc<LoadedRule>]| rules.iter().map(|loaded| loaded.revision).collect::<Vec<_>>();
        if catalog.revision == self.catalog.revision
            && (&recorded, &secret_claims) == (&self.recorded, &self.secret_claims)
            && (is_settled, guarding, &team_kinds) == (self.is_settled, self.guarding, &self.team_kinds)
            && teams.values().map(Arc::as_ptr).eq(self.teams.values().map(Arc::as_ptr))
            && revisions(&rules) == revisions(&self.rules)
        {
            return None;
        }
        let mut reserved = catalog.reserved.as_ref().clone();
        rules.iter().for_each(|loaded| reserved.add(&loaded.rule));
        Some(Self {
            revision: Revision::next(),
            rules,
            reserved: Arc::new(reserved),
            recorded,
            secret_claims,
            catalog: catalog.clone(),
            is_settled,
            teams,
            team_kinds,
            guarding,
        })
    }

    /// Whether the ledger knows of every finalizer that the rule would add.
    pub fn has_recorded(&self, rule: &Rule) -> bool {
        !rule.is_adding() || rule.claims().all(|claim| self.recorded.contains(&claim))
    }

    /// The rule of this name, unless only orphan rules have it.
    pub fn get(&self, name: &str) -> Option<&Arc<LoadedRule>> {
        let rules = names::of_team(name).map_or(&self.rules[..], |(namespace, _)| self.of_team(namespace));
        rules.iter().find(|loaded| loaded.rule.name == name && loaded.rule.standing != Standing::Orphaned)
    }

    pub fn of_team(&self, namespace: &str) -> &[Arc<LoadedRule>] {
        self.teams.get(namespace).map_or(&[], |team| &team.rules)
    }

    /// Whether all that differs is other namespaces' rules.
    pub fn is_alike_in(&self, namespace: &str, other: &Self) -> bool {
        let revisions = |set: &Self| {
            set.rules.iter().chain(set.of_team(namespace)).map(|loaded| loaded.revision).collect::<Vec<_>>()
        };
        (self.is_settled, &self.secret_claims) == (other.is_settled, &other.secret_claims)
            && revisions(self) == revisions(other)
    }

    /// The rules that can concern an object in this namespace.
    pub fn around(&self, namespace: Option<&str>) -> impl Iterator<Item = &Rule> {
        self.rules.iter().chain(self.of_team(namespace.unwrap_or_default())).map(|loaded| &loaded.rule)
    }

    /// The administrators' rules and all teams'.
    pub fn all(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().chain(self.teams.values().flat_map(|team| &team.rules)).map(|loaded| &loaded.rule)
    }

    pub fn kinds(&self) -> BTreeSet<KindName> {
        let entries = self.rules.iter().flat_map(|loaded| &loaded.rule.matches);
        entries.map(KindName::matched_by).chain(self.team_kinds.iter().cloned()).collect()
    }

    /// The administrators' rules, other than orphan rules.
    pub fn backed(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(|loaded| &loaded.rule).filter(|rule| rule.standing != Standing::Orphaned)
    }

    /// The same as before, unless something about it changed.
    fn next_team(
        &self,
        namespace: &str,
        team: &Arc<Team>,
        snapshot: &LedgerSnapshot,
        info: &HostInfo,
    ) -> Arc<TeamRules> {
        let (before, ledger) = (self.teams.get(namespace), &snapshot.ledger);
        let is_claimed =
            |entry| ledger.class_claims.iter().any(|claim| KindName::of(claim) == KindName::matched_by(entry));
        let mut rules = Vec::new();
        for (name, member) in &team.members {
            let Some(loaded) = &member.loaded else { continue };
            let controls = Controls {
                unrecorded: !snapshot.exists || !loaded.rule.matches.iter().all(is_claimed),
                // Without our finalizer, it could go with its namespace before the objects do.
                withdrawn: member.object.as_ref().is_some_and(|object| object.is_leaving || !object.has_finalizer),
                ..ledger.team_controls(&loaded.rule, info.baseline)
            };
            let was = before.and_then(|before| before.source.members.get(name)?.loaded.as_ref());
            let same = self
                .get(name)
                .filter(|old| old.rule.controls == controls && was.is_some_and(|was| was.revision == loaded.revision));
            rules.push(same.cloned().unwrap_or_else(|| loaded.with_rule(Rule { controls, ..loaded.rule.clone() })));
        }
        let is_same = |before: &&Arc<TeamRules>| {
            Arc::ptr_eq(&before.source, team) && before.rules.iter().map(Arc::as_ptr).eq(rules.iter().map(Arc::as_ptr))
        };
        before.filter(is_same).cloned().unwrap_or_else(|| {
            Arc::new(TeamRules {
                source: team.clone(),
                rules,
                adds: before.map(|before| before.adds.clone()).unwrap_or_default(),
            })
        })
    }

    fn with_plugin(&self, rule: Rule, loaded: &LoadedRule) -> Arc<LoadedRule> {
        let is_unchanged = self.catalog.rules.get(&rule.name).is_some_and(|before| before.revision == loaded.revision);
        let is_alike = |before: &&Arc<LoadedRule>| {
            (before.rule.controls, before.rule.standing) == (rule.controls, rule.standing)
                && (&before.rule.source, &before.rule.former_names) == (&rule.source, &rule.former_names)
        };
        self.get(&rule.name)
            .filter(|before| is_unchanged && is_alike(before))
            .cloned()
            .unwrap_or_else(|| loaded.with_rule(rule))
    }

    fn without_plugin(&self, rule: Rule, fault: String) -> Arc<LoadedRule> {
        let is_alike = |before: &&Arc<LoadedRule>| {
            before.rule.selects_like(&rule)
                && (&before.rule.source, before.rule.controls) == (&rule.source, rule.controls)
                && before.cleaner.as_ref().err() == Some(&fault)
        };
        self.rules.iter().find(is_alike).cloned().unwrap_or_else(|| LoadedRule::new(rule, Err(fault)))
    }
}

/// A claim counts only where no class has its kind, perhaps in another version.
fn team_kinds(catalog: &Catalog, ledger: &Ledger) -> BTreeSet<KindName> {
    let listed: Vec<_> = catalog.classes.all().flat_map(|class| &class.widest.matches).collect();
    let former = ledger
        .class_claims
        .iter()
        .filter(|claim| !listed.iter().any(|entry| entry.is_for_kind(&claim.api_version, &claim.kind)));
    former.map(KindName::of).chain(listed.iter().map(|entry| KindName::matched_by(entry))).collect()
}

fn guarding(snapshot: &LedgerSnapshot, info: &HostInfo) -> Guarding {
    match snapshot.exists && snapshot.ledger.claims_rule_objects {
        _ if snapshot.ledger.requests.halt_all > info.baseline => Guarding::Halted,
        _ if snapshot.is_in_order == Some(false) => Guarding::LedgerFails,
        true => Guarding::On,
        false => Guarding::Unrecorded,
    }
}
