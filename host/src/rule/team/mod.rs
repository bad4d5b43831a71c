//! A team's rule is an ordinary rule, joined from its NamespaceRule and an administrator's RuleClass.

mod class;
mod namespace_rule;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::Value;

pub use class::{Class, MOST_RULES};
pub use namespace_rule::NamespaceRule;

use super::{Rule, names};
use crate::document::Problem;

#[derive(Debug)]
pub struct Membership {
    pub class: Arc<Class>,
    /// What the team wrote.
    pub spec: Value,
}

impl Membership {
    /// A rule with this fault still protects its objects, since the class may have changed under it.
    pub fn needless_config(&self) -> Option<Problem> {
        let message = || format!("class {} fixes the config, so remove this one", self.class.name);
        (self.class.fixes_config() && !self.spec["config"].is_null()).then(|| Problem::new("/spec/config", message()))
    }
}

impl Rule {
    /// Also true for the orphan rule of one.
    pub fn is_of_a_team(&self) -> bool {
        self.team_namespace().is_some()
    }

    pub fn team_namespace(&self) -> Option<&str> {
        names::of_team(&self.name).map(|(namespace, _)| namespace)
    }

    /// By its own name, or by its class's label.
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.label() == name
    }

    /// Its name in the metrics and the ledger. Teams choose none of these, so they cannot add any.
    pub fn label(&self) -> &str {
        match &self.team {
            Some(team) => &team.class.widest.name,
            None if self.is_of_a_team() => Class::NONE,
            None => &self.name,
        }
    }
}
