//! The rules in force, each with its plugin.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::HostInfo;
use crate::catalog::{Catalog, LoadedRule, Revision};
use crate::ledger::Ledger;
use crate::rule::{Claim, Reserved, Rule, Standing};

#[derive(Default)]
pub struct RuleSet {
    pub revision: Revision,
    /// A rule keeps its revision from one rule set to the next unless something about it changed.
    pub rules: Vec<Arc<LoadedRule>>,
    pub reserved: Arc<Reserved>,
    /// The claims that the stored ledger lists.
    recorded: BTreeSet<Claim>,
    catalog: Arc<Catalog>,
}

/// The ledger as last read or written.
#[derive(Default, PartialEq)]
pub struct LedgerSnapshot {
    pub ledger: Ledger,
    /// False until it has been stored, and while someone has deleted it.
    pub exists: bool,
}

impl RuleSet {
    /// `None` if nothing that it depends on has changed, as after a heartbeat.
    pub fn next(&self, catalog: &Arc<Catalog>, snapshot: &LedgerSnapshot, info: &HostInfo) -> Option<Self> {
        let rules = info.rules_in_force(catalog, &snapshot.ledger);
        let rules: Vec<_> = rules.into_iter().map(|rule| self.with_plugin(rule, catalog)).collect();
        let recorded = if snapshot.exists { snapshot.ledger.claims.clone() } else { BTreeSet::new() };
        let revisions = |rules: &[Arc<LoadedRule>]| rules.iter().map(|loaded| loaded.revision).collect::<Vec<_>>();
        if catalog.revision == self.catalog.revision
            && recorded == self.recorded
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
            catalog: catalog.clone(),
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

    fn with_plugin(&self, rule: Rule, catalog: &Catalog) -> Arc<LoadedRule> {
        let Some(loaded) = catalog.rules.get(&rule.name).filter(|_| rule.standing != Standing::Orphaned) else {
            let before = self.rules.iter().find(|before| before.rule.selects_like(&rule)).cloned();
            return before.unwrap_or_else(|| LoadedRule::new(rule, Err("it is gone".to_owned())));
        };
        let is_unchanged = self.catalog.rules.get(&rule.name).is_some_and(|before| before.revision == loaded.revision);
        match self.get(&rule.name).filter(|before| is_unchanged && before.rule.controls == rule.controls) {
            Some(before) => before.clone(),
            None => loaded.with_rule(rule),
        }
    }
}
