//! What rules have made the host's own, and so put out of every plugin's reach.

use std::collections::{BTreeMap, BTreeSet};

use crate::rule::{Match, Rule, SecretClaim, names};

/// It only grows while the host runs: objects keep a removed rule's finalizer, and attempts
/// under a replaced rule still use its credentials.
#[derive(Debug, Clone, Default)]
pub struct Reserved {
    finalizers: BTreeSet<String>,
    /// Namespace, unless it is the host's, and name.
    secrets: BTreeSet<(Option<String>, String)>,
    target_secrets: BTreeMap<SecretClaim, Match>,
}

impl Reserved {
    pub fn add(&mut self, rule: &Rule) {
        self.finalizers.extend(rule.finalizers().map(str::to_owned));
        self.secrets.extend(rule.grants.secrets().map(|secret| (secret.namespace.clone(), secret.name.clone())));
        self.target_secrets.extend(rule.secret_claims().filter_map(|claim| Some((claim.clone(), claim.entry()?))));
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        names::is_ours(name) || self.finalizers.contains(name)
    }

    pub fn has_secret(&self, namespace: &str, name: &str, host_namespace: &str) -> bool {
        self.secrets.iter().any(|secret| secret.1 == name && secret.0.as_deref().unwrap_or(host_namespace) == namespace)
            || self.claims_in(namespace).any(|claim| claim.name.as_deref() == Some(name))
    }

    /// Whether a rule lets the objects here choose among the Secrets that are labelled as credentials.
    pub fn has_labelled_secrets(&self, namespace: &str) -> bool {
        self.claims_in(namespace).any(|claim| claim.name.is_none())
    }

    fn claims_in(&self, namespace: &str) -> impl Iterator<Item = &SecretClaim> {
        let covering =
            self.target_secrets.iter().filter(move |(_, entry)| entry.covers("v1", "Secret", Some(namespace)));
        covering.map(|(claim, _)| claim)
    }
}
