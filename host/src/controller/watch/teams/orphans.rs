//! An orphan rule for each team's finalizer that a lane meets, and that no rule would finish.
//!
//! The finalizer names its rule, so this needs no claim in the ledger.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalog::LoadedRule;
use crate::controller::rule_set::RuleSet;
use crate::object::Object;
use crate::rule::{Claim, Instance, Mode, Rule, names, orphan_rules};

/// A team can make up finalizers. `epilogue status` finds the rest.
const MOST: usize = 100;

#[derive(Default)]
pub struct Orphans {
    /// By name, each with whether an object has had it since the last list began.
    rules: BTreeMap<String, (Arc<LoadedRule>, bool)>,
}

impl Orphans {
    pub fn rules(&self) -> impl Iterator<Item = Arc<LoadedRule>> {
        self.rules.values().map(|(loaded, _)| loaded.clone())
    }

    /// Returns the rules that are new.
    pub fn see(&mut self, object: &Object, rule_set: &RuleSet, instance: &Instance) -> Vec<Arc<LoadedRule>> {
        let mut new = Vec::new();
        for name in instance.team_rules_on(object) {
            let has_room = self.rules.len() < MOST;
            if let Some((_, is_seen)) = self.rules.get_mut(&name) {
                *is_seen = true;
            } else if has_room && !is_covered(&name, object.api_version(), object.kind(), rule_set, instance) {
                for rule in orphan_rules([Claim::of_team(name.clone(), object, instance)], instance).unwrap_or_default()
                {
                    let loaded =
                        LoadedRule::new(Rule { mode: mode(&name, rule_set), ..rule }, Err("it is gone".to_owned()));
                    self.rules.insert(name.clone(), (loaded.clone(), true));
                    new.push(loaded);
                }
            }
        }
        new
    }

    pub fn apply_rule_set(&mut self, rule_set: &RuleSet, instance: &Instance) {
        self.rules.retain(|name, (loaded, _)| {
            if loaded.rule.mode != mode(name, rule_set) {
                *loaded = loaded.with_rule(Rule { mode: mode(name, rule_set), ..loaded.rule.clone() });
            }
            !loaded
                .rule
                .matches
                .iter()
                .any(|entry| is_covered(name, &entry.api_version, &entry.kind, rule_set, instance))
        });
    }

    pub fn begin_list(&mut self) {
        self.rules.values_mut().for_each(|(_, is_seen)| *is_seen = false);
    }

    pub fn end_list(&mut self) {
        self.rules.retain(|_, (_, is_seen)| *is_seen);
    }
}

/// By the rule itself, or by an administrator's rule that has taken its finalizer over.
fn is_covered(name: &str, api_version: &str, kind: &str, rule_set: &RuleSet, instance: &Instance) -> bool {
    let (finalizer, namespace) =
        (instance.default_finalizer(name), names::of_team(name).map(|(namespace, _)| namespace));
    let users = rule_set.around(namespace).filter(|rule| rule.finalizers().any(|theirs| theirs == finalizer));
    users.flat_map(|rule| &rule.matches).any(|entry| entry.covers(api_version, kind, namespace))
}

/// A team can let its objects go even if its rule does not load, as when its class is gone.
fn mode(name: &str, rule_set: &RuleSet) -> Mode {
    let member =
        names::of_team(name).and_then(|(namespace, _)| rule_set.teams.get(namespace)?.source.members.get(name));
    let written = member.and_then(|member| Some(member.object.as_ref()?.mode));
    written.filter(|mode| *mode == Mode::Release).unwrap_or_default()
}
