//! What rules have made the host's own, and so put out of every plugin's reach.

use std::collections::BTreeSet;

use crate::rule::{Rule, names};

/// It only grows while the host runs: objects keep a removed rule's finalizer, and attempts
/// under a replaced rule still use its credentials.
#[derive(Debug, Clone, Default)]
pub struct Reserved {
    finalizers: BTreeSet<String>,
    /// Namespace, unless it is the host's, and name.
    secrets: BTreeSet<(Option<String>, String)>,
}

impl Reserved {
    pub fn add(&mut self, rule: &Rule) {
        self.finalizers.extend(rule.finalizers().map(str::to_owned));
        self.secrets.extend(rule.grants.secrets().map(|secret| (secret.namespace.clone(), secret.name.clone())));
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        names::is_ours(name) || self.finalizers.contains(name)
    }

    pub fn has_secret(&self, namespace: &str, name: &str, host_namespace: &str) -> bool {
        self.secrets.iter().any(|secret| secret.1 == name && secret.0.as_deref().unwrap_or(host_namespace) == namespace)
    }
}
