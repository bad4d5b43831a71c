//! The names that one installation puts on objects.

use std::fmt;
use std::str::FromStr;

use super::names;
use super::names::{DOMAIN, is_dns_label};
use crate::object::Object;

const TEAM: &str = "namespacerule.";

/// Tells apart the installations that share a cluster.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Instance(Option<String>);

impl Instance {
    pub fn default_finalizer(&self, rule: &str) -> String {
        self.key("", rule)
    }

    /// For a finalizer under this instance's own domain, the rest of its name.
    pub fn own_finalizer<'a>(&self, finalizer: &'a str) -> Option<&'a str> {
        finalizer.strip_prefix(&self.default_finalizer(""))
    }

    /// For the finalizer of a NamespaceRule on an object in this namespace, the rule's name.
    pub fn team_rule(&self, finalizer: &str, namespace: &str) -> Option<String> {
        // Most finalizers are not, and this is asked of each one that a watch shows.
        let name = finalizer.starts_with(TEAM).then(|| finalizer.strip_prefix(&self.key(TEAM, "")))??;
        names::check_rule(name).is_ok().then(|| format!("{namespace}/{name}"))
    }

    /// The NamespaceRules whose finalizers the object has.
    pub fn team_rules_on<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = String> {
        object.finalizers().filter_map(|finalizer| self.team_rule(finalizer, object.namespace()?))
    }

    /// On a Rule, RuleClass or NamespaceRule, until nothing depends on it.
    pub fn rule_object_finalizer(&self) -> String {
        self.key("rule.", "in-use")
    }

    /// On a Secret, while objects log in with it.
    pub fn secret_finalizer(&self) -> String {
        self.key("credential.", "in-use")
    }

    pub fn status_annotation(&self, rule: &str) -> String {
        self.key("status.", rule)
    }

    pub fn skip_annotation(&self, rule: &str) -> String {
        self.key("skip.", rule)
    }

    pub fn retry_annotation(&self, rule: &str) -> String {
        self.key("retry.", rule)
    }

    /// The rules that have left a status on the object.
    pub fn rules_with_status(&self, object: &Object) -> Vec<String> {
        let annotations = object.json()["metadata"]["annotations"].as_object();
        let finalizers = annotations.into_iter().flatten().filter_map(|(key, _)| key.strip_prefix("status."));
        let rule = |finalizer| {
            self.own_finalizer(finalizer).map(str::to_owned).or_else(|| self.team_rule(finalizer, object.namespace()?))
        };
        finalizers.filter_map(rule).collect()
    }

    /// The name of one of the host's own objects, such as its `ledger`.
    pub fn object_name(&self, role: &str) -> String {
        self.0.as_ref().map_or_else(|| format!("epilogue-{role}"), |name| format!("epilogue-{role}-{name}"))
    }

    fn key(&self, prefix: &str, rule: &str) -> String {
        // A team's rule touches only its own namespace, so the key needs none, and a restore into another one works.
        let (team, rule) = names::of_team(rule).map_or(("", rule), |(_, name)| (TEAM, name));
        match &self.0 {
            Some(name) => format!("{prefix}{team}{name}.{DOMAIN}/{rule}"),
            None => format!("{prefix}{team}{DOMAIN}/{rule}"),
        }
    }
}

impl FromStr for Instance {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if !is_dns_label(name) {
            return Err("use at most 63 lower-case letters, digits and '-', with no '-' at either end".to_owned());
        }
        Ok(Self((name != "default").then(|| name.to_owned())))
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_deref().unwrap_or("default"))
    }
}
