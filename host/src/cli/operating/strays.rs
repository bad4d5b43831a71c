//! Finds the finalizers under this instance's own domain that no claim covers, and makes orphan rules for them.

use std::sync::Arc;

use super::installation::Installation;
use super::listing::{self, Gaps, Reach};
use crate::cluster::{ApiError, Kind, LedgerStore};
use crate::object::Object;
use crate::rule::{Claim, MOST_RULES, Match, Rule, orphan_rules, stray_claims};

/// On one object. A team can make up any number.
const MOST_OF_TEAMS: usize = 2 * MOST_RULES;

/// Shows each object of the kinds that `listed` name, in all namespaces, with every rule that counts for it.
pub async fn visit(
    installation: &Installation,
    listed: &[&Rule],
    only_namespace: Option<&str>,
    mut see: impl FnMut(&Arc<Kind>, &Object, &[&Rule]),
) -> Gaps {
    let (team_kinds, mut doubtful) = (installation.team_kinds(), Vec::new());
    let listed = &listed.iter().copied().chain(&team_kinds).collect::<Vec<_>>();
    let sort = |kind: &Arc<Kind>, object: Object| match claims(installation, &object).is_empty() {
        true => see(kind, &object, &installation.rules_around(&object)),
        false => doubtful.push((kind.clone(), object)),
    };
    let mut gaps = listing::visit(&installation.cluster, listed, only_namespace, Reach::WholeKind, sort).await;
    gaps.unlisted.extend(installation.teams.clone().and_then(Result::err));
    for (kind, object) in doubtful {
        let strays = rules_for(installation, &object).await.unwrap_or_else(|why| {
            if !gaps.unlisted.contains(&why) {
                gaps.unlisted.push(why);
            }
            Vec::new()
        });
        see(&kind, &object, &installation.rules_around(&object).into_iter().chain(&strays).collect::<Vec<_>>());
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
    let Installation { rules, instance, teams, .. } = installation;
    let is_covered = |claim: &Claim| {
        let users = rules.iter().filter(|rule| rule.finalizers().any(|name| name == claim.finalizer));
        users.flat_map(|rule| &rule.matches).any(|entry| entry.is_around(object))
    };
    // Without the NamespaceRules, every team's finalizer would look like an orphan.
    let of_teams = instance.team_rules_on(object).filter(|_| matches!(teams, Some(Ok(_)))).take(MOST_OF_TEAMS);
    let of_teams = of_teams.map(|rule| Claim::of_team(rule, object, instance)).filter(|claim| !is_covered(claim));
    of_teams.chain(stray_claims(object, rules, instance)).collect()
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
