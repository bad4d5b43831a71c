//! Finds the finalizers under this instance's own domain that no claim covers, and makes orphan rules for them.

use std::sync::Arc;

use super::installation::Installation;
use super::inventory::{self, Gaps, Reach};
use crate::cluster::{ApiError, Kind, LedgerStore};
use crate::object::Object;
use crate::rule::{Claim, Match, Rule, orphan_rules, stray_claims};

/// Shows each object of the kinds that `listed` name, in all namespaces, with every rule that counts for it.
pub async fn visit(
    installation: &Installation,
    listed: &[&Rule],
    only_namespace: Option<&str>,
    mut see: impl FnMut(&Arc<Kind>, &Object, &[&Rule]),
) -> Gaps {
    let (rules, mut doubtful) = (installation.rules.iter().collect::<Vec<_>>(), Vec::new());
    let sort = |kind: &Arc<Kind>, object: Object| match claims(installation, &object).is_empty() {
        true => see(kind, &object, &rules),
        false => doubtful.push((kind.clone(), object)),
    };
    let mut gaps = inventory::visit(&installation.cluster, listed, only_namespace, Reach::WholeKind, sort).await;
    for (kind, object) in doubtful {
        let strays = rules_for(installation, &object).await.unwrap_or_else(|why| {
            if !gaps.unlisted.contains(&why) {
                gaps.unlisted.push(why);
            }
            Vec::new()
        });
        see(&kind, &object, &rules.iter().copied().chain(&strays).collect::<Vec<_>>());
    }
    gaps
}

pub async fn rules_for(installation: &Installation, object: &Object) -> Result<Vec<Rule>, String> {
    let mut strays = claims(installation, object);
    if !strays.is_empty() {
        let theirs = installation.neighbours.get_or_init(|| neighbours(installation)).await;
        let theirs = theirs.as_ref().map_err(|error| format!("cannot look for other installations: {error}"))?;
        strays.retain(|stray| !theirs.iter().any(|(name, entry)| *name == stray.finalizer && entry.is_around(object)));
    }
    orphan_rules(strays, &installation.instance).map_err(|problem| problem.to_string())
}

fn claims(installation: &Installation, object: &Object) -> Vec<Claim> {
    stray_claims(object, &installation.rules, &installation.instance)
}

/// The claims of other installations with the same instance name. They should not exist, and what they protect
/// must not be taken for ours. Someone who may not look for them has only the rule that instance names differ.
async fn neighbours(installation: &Installation) -> Result<Vec<(String, Match)>, ApiError> {
    let ledgers = match LedgerStore::read_all(&installation.cluster, &installation.instance).await {
        Err(error) if error.is_forbidden() => Vec::new(),
        ledgers => ledgers?,
    };
    let claims = ledgers.into_iter().flat_map(|ledger| ledger.claims);
    Ok(claims.filter_map(|claim| Some((claim.finalizer, Match::of_bounds(&claim.bounds).ok()?))).collect())
}
