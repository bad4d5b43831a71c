//! The Secrets that a rule's targets log in with, and on which the host therefore keeps a finalizer.

use serde::{Deserialize, Serialize};

use super::{Bounds, Match, Rule, Standing};
use crate::document::Problem;
use crate::object::Object;

/// Where that finalizer may be. Like a [`Claim`](super::Claim), it outlives the rule that made it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SecretClaim {
    pub rule: String,
    /// `None` if a template gives the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(flatten)]
    pub bounds: Bounds,
}

/// A Secret that a target logs in with.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct NeededSecret {
    pub namespace: String,
    pub name: String,
    /// The target chose it, so it counts only if it is labelled as a credential.
    pub needs_label: bool,
}

impl SecretClaim {
    /// An entry for all Secrets in the claim's namespaces.
    pub fn entry(&self) -> Option<Match> {
        Match::of_bounds(&self.bounds).ok()
    }

    pub fn covers(&self, namespace: &str, name: &str) -> bool {
        self.name.as_deref().is_none_or(|own| own == name)
            && self.entry().is_some_and(|entry| entry.covers("v1", "Secret", Some(namespace)))
    }
}

impl Rule {
    /// A team's rule has those of its class.
    pub fn secret_claims(&self) -> impl Iterator<Item = SecretClaim> {
        let rule = self.team.as_ref().map_or(self, |team| &team.class.widest);
        rule.grants.target_secrets().iter().flat_map(|secret| {
            rule.matches.iter().map(|entry| SecretClaim {
                rule: rule.name.clone(),
                name: secret.fixed().map(str::to_owned),
                bounds: Bounds { api_version: "v1".to_owned(), kind: "Secret".to_owned(), ..entry.bounds() },
            })
        })
    }

    /// An error says why a name cannot be made out. A target never needs itself, since it would then wait for itself.
    pub fn secrets_for<'a>(&'a self, target: &'a Object) -> impl Iterator<Item = Result<NeededSecret, String>> {
        let needed = self.grants.target_secrets().iter().map(|secret| {
            let (namespace, name) = secret.of(target)?;
            Ok(NeededSecret { namespace, name, needs_label: secret.fixed().is_none() })
        });
        let is_secret = (target.api_version(), target.kind()) == ("v1", "Secret");
        needed.filter(move |needed| !(is_secret && needed.as_ref().is_ok_and(|needed| needed.name == target.name())))
    }

    /// For a match entry whose kind is cluster-scoped.
    pub fn check_without_namespace(&self) -> Result<(), Problem> {
        let message = "is cluster-scoped, so targetSecretKeyRef has no namespace to look in; use secretKeyRef";
        if self.grants.target_secrets().is_empty() { Ok(()) } else { Err(Problem::new("/kind", message)) }
    }

    /// False for a rule that stands in for one which is broken or gone, and whose grants are therefore in doubt.
    pub fn knows_its_secrets(&self) -> bool {
        matches!(self.standing, Standing::Working | Standing::Loading | Standing::Replacing)
    }
}
