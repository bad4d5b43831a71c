//! Which version of each rule the host runs: the catalog's, or where that is broken, the ledger's last good one.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::HostInfo;
use crate::catalog::{Catalog, LoadedRule};
use crate::ledger::Ledger;
use crate::rule::{Rule, Standing, order};

pub const NO_ROOM: &str = "the ledger has no room for it; name fewer namespaces, or move rules to another --instance";

pub struct InForce<'a> {
    pub rule: Rule,
    /// The catalog's entry, or why this version has no plugin.
    pub source: Result<&'a Arc<LoadedRule>, String>,
}

/// `oversized` names the rules that count as broken because the ledger cannot take them.
pub fn rules<'a>(catalog: &'a Catalog, ledger: &Ledger, info: &HostInfo, oversized: &[String]) -> Vec<InForce<'a>> {
    let fitting = catalog.rules.iter().filter(|(name, _)| !oversized.contains(name));
    let mut sources: BTreeMap<_, _> = fitting.map(|(name, loaded)| (name, Ok(loaded))).collect();
    let mut fallbacks = Vec::new();
    for (name, record) in &ledger.rules {
        let written = catalog.rules.get(name).map(|loaded| &loaded.rule);
        let fault = match written {
            Some(_) if oversized.contains(name) => Some(NO_ROOM),
            Some(rule) if rule.standing != Standing::Refused => None,
            _ => catalog.fault_of(name, record.file.as_deref()).map(String::as_str),
        };
        let Some((fault, last_good)) = fault.and_then(|fault| Some((fault, record.last_good(name, &info.site)?)))
        else {
            continue;
        };
        fallbacks.push(match written {
            // A new mode takes effect even if nothing else in the edit can.
            Some(rule) if rule.mode != last_good.mode && sources.contains_key(name) => {
                Rule { standing: Standing::Lapsed, ..rule.clone() }
            }
            _ => last_good,
        });
        sources.insert(name, Err(fault.to_owned()));
    }
    let written: Vec<_> = sources.values().flatten().map(|loaded| &loaded.rule).chain(&fallbacks).collect();
    let is_halted = |rule: &Rule| ledger.controls(&rule.name, info.baseline).halted;
    let by_name = written.iter().map(|rule| (rule.name.as_str(), *rule)).collect();
    let with_source = |mut rule: Rule| {
        // The catalog does not know of the rules that run from the ledger.
        if rule.standing != Standing::Orphaned {
            rule.former_names = order::former_names(&rule, &by_name);
        }
        rule.controls.withdrawn = catalog.object_of(&rule.name).is_some_and(|object| object.is_leaving);
        let source = sources.get(&rule.name).filter(|_| rule.standing != Standing::Orphaned).cloned();
        InForce { rule, source: source.unwrap_or_else(|| Err("it is gone".to_owned())) }
    };
    ledger.rules_in_force(&written, &info.site.instance, is_halted).into_iter().map(with_source).collect()
}
