//! The rules in force, each with its plugin.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::HostInfo;
use super::in_force::{self, InForce};
use crate::catalog::{Catalog, LoadedRule, Revision};
use crate::ledger::Ledger;
use crate::rule::{Claim, Reserved, Rule, SecretClaim, Standing};

#[derive(Default)]
pub struct RuleSet {
    pub revision: Revision,
    /// A rule keeps its revision from one rule set to the next unless something about it changed.
    pub rules: Vec<Arc<LoadedRule>>,
    pub reserved: Arc<Reserved>,
    /// The claims that the stored ledger lists.
    recorded: BTreeSet<Claim>,
    /// Where the stored ledger says that Secrets may have our finalizer.
    pub secret_claims: BTreeSet<SecretClaim>,
    pub catalog: Arc<Catalog>,
    /// False until this host has tried to write the ledger. A pause may have come since it first read it.
    pub is_settled: bool,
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
        let is_settled = snapshot.was_read && snapshot.is_in_order.is_some();
        let revisions = |rules: &[Arc<LoadedRule>]| rules.iter().map(|loaded| loaded.revision).collect::<Vec<_>>();
        if catalog.revision == self.catalog.revision
            && (&recorded, &secret_claims) == (&self.recorded, &self.secret_claims)
            && is_settled == self.is_settled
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
        })
    }

    /// Whether the ledger knows of every finalizer that the rule would add.
    pub fn has_recorded(&self, rule: &Rule) -> bool {
        !rule.is_adding() || rule.claims().all(|claim| self.recorded.contains(&claim))
    }

    /// The rule of this name, unless only orphan rules have it.
    pub fn get(&self, name: &str) -> Option<&Arc<LoadedRule>> {
        self.rules.iter().find(|loaded| loaded.rule.name == name && loaded.rule.standing != Standing::Orphaned)
    }

    /// The rules other than orphan rules.
    pub fn backed(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(|loaded| &loaded.rule).filter(|rule| rule.standing != Standing::Orphaned)
    }

    fn with_plugin(&self, rule: Rule, loaded: &LoadedRule) -> Arc<LoadedRule> {
        let is_unchanged = self.catalog.rules.get(&rule.name).is_some_and(|before| before.revision == loaded.revision);
        let is_alike = |before: &&Arc<LoadedRule>| {
            (before.rule.controls, before.rule.standing) == (rule.controls, rule.standing)
                && before.rule.source == rule.source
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
