//! The Secrets on which the host keeps a finalizer, because objects log in with them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use super::entry::Reference;
use super::foreign::{Blocker, Blockers};
use super::installation::Installation;
use super::listing::{self, Reach};
use crate::cluster::{Depth, Kind, Query};
use crate::object::Object;

/// Each that has the finalizer within the ledger's claims, and what could not be listed.
pub async fn kept(installation: &Installation, only_namespace: Option<&str>) -> (Vec<Object>, Vec<String>) {
    let claims = &installation.ledger.secret_claims;
    let lists: BTreeSet<_> = (claims.iter())
        .flat_map(|claim| {
            claim.bounds.namespaces_to_list().into_iter().map(|namespace| (namespace, claim.name.as_deref()))
        })
        .filter(|(namespace, _)| namespace.zip(only_namespace).is_none_or(|(claimed, only)| claimed == only))
        .collect();
    let (mut found, mut errors) = (BTreeMap::new(), Vec::new());
    for (namespace, name) in lists {
        let see = |secret: Object| {
            if secret.has_finalizer(&installation.instance.secret_finalizer())
                && !rules_of(installation, &secret).is_empty()
            {
                found.insert(secret.uid().to_owned(), secret.outline());
            }
            ControlFlow::<()>::Continue(())
        };
        let query = Query::new(only_namespace.or(namespace), Depth::Metadata).only(name);
        if let Err(error) = installation.cluster.list(&Kind::secret(), &query, see).await {
            errors.push(format!("cannot list the targets' Secrets: {error}"));
        }
    }
    (found.into_values().collect(), errors)
}

/// The rules whose objects may log in with it.
pub fn rules_of(installation: &Installation, secret: &Object) -> Vec<String> {
    let claims = installation.ledger.secret_claims.iter();
    let covering = claims.filter(|claim| claim.covers(secret.namespace().unwrap_or_default(), secret.name()));
    BTreeSet::from_iter(covering.map(|claim| claim.rule.clone())).into_iter().collect()
}

/// The objects that those rules hold in its namespace. The ledger has no templates, so some may use another Secret.
pub async fn users(installation: &Installation, secret: &Object) -> Blockers {
    let names = rules_of(installation, secret);
    let rules: Vec<_> =
        installation.rules.iter().filter(|rule| names.iter().any(|name| name == rule.label())).collect();
    let mut waits_for = Vec::new();
    let gaps = listing::visit(&installation.cluster, &rules, secret.namespace(), Reach::Bounds, |_, object| {
        if object.uid() != secret.uid() && rules.iter().any(|rule| rule.holds(&object)) {
            waits_for.push(Blocker {
                object: Reference::to(&object),
                finalizers: object.finalizers().map(str::to_owned).collect(),
            });
        }
    })
    .await;
    Blockers { waits_for, gaps: gaps.unlisted }
}
