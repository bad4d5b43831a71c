//! Drops a claim that no rule backs, once a live list shows that no object needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tracing::{debug, info};

use super::handle::{LedgerHandle, LedgerOp};
use crate::catalog::Revision;
use crate::cluster::{Cluster, Depth, ExistenceCheck};
use crate::controller::in_flight::InFlight;
use crate::controller::rule_set::RuleSet;
use crate::object::Object;
use crate::rule::{Bounds, Class};
use crate::rule::{Claim, Instance, Match, SecretClaim};

/// Also the time that an admission policy gets to learn that a rule has gone.
const POLL: Duration = Duration::from_secs(5);

pub async fn prune(
    cluster: Arc<Cluster>,
    instance: Instance,
    ledger: LedgerHandle,
    adds: InFlight,
    rule_sets: watch::Receiver<Arc<RuleSet>>,
) {
    let mut checks: BTreeMap<Claim, ExistenceCheck> = BTreeMap::new();
    let mut secret_checks: BTreeMap<SecretClaim, ExistenceCheck> = BTreeMap::new();
    let mut kind_checks: BTreeMap<Bounds, ExistenceCheck> = BTreeMap::new();
    let mut settled = Revision::default();
    loop {
        let rule_set = rule_sets.borrow().clone();
        let rules = rule_set.backed().collect::<Vec<_>>();
        let unbacked = ledger.snapshots.borrow().ledger.unbacked_claims(&rules);
        let classes = || rule_set.catalog.classes.all();
        let backed_kinds = classes().flat_map(Class::claims).collect();
        let unbacked_kinds: Vec<_> =
            ledger.snapshots.borrow().ledger.class_claims.difference(&backed_kinds).cloned().collect();
        let with_secrets = rules.iter().copied().chain(classes().map(|class| &class.widest));
        let backed_secrets: BTreeSet<_> = with_secrets.flat_map(|rule| rule.secret_claims()).collect();
        let unbacked_secrets: Vec<_> = rule_set.secret_claims.difference(&backed_secrets).collect();
        tokio::time::sleep(POLL).await;
        // A namespace that is still under the earlier classes may add what they allowed.
        if !rule_set.is_settled || !rule_set.catalog.teams_are_current() {
            continue;
        }
        checks.retain(|claim, _| unbacked.contains(claim));
        kind_checks.retain(|claim, _| unbacked_kinds.contains(claim));
        secret_checks.retain(|claim, _| unbacked_secrets.contains(&claim));
        // Only when there is news, since other adds queue behind this.
        if !(unbacked.is_empty() && unbacked_secrets.is_empty() && unbacked_kinds.is_empty())
            && rule_set.revision != settled
        {
            adds.landed().await;
            settled = rule_set.revision;
        }
        for claim in unbacked_kinds {
            let heirs: Vec<_> = backed_kinds.iter().filter_map(|heir| Match::of_bounds(heir).ok()).collect();
            let needs_it = |object: &Object| {
                instance.team_rules_on(object).next().is_some() && !heirs.iter().any(|heir| heir.is_around(object))
            };
            let check = kind_checks.entry(claim.clone()).or_default();
            if let Ok(false) = check.sees_any(&cluster, &claim, Depth::Metadata, needs_it).await {
                _ = ledger.ops.send(LedgerOp::DropClassClaim(claim, rule_set.catalog.revision));
            }
        }
        for claim in unbacked_secrets {
            let needs_it = |secret: &Object| {
                let covers = |claim: &SecretClaim| claim.covers(secret.namespace().unwrap_or_default(), secret.name());
                secret.has_finalizer(&instance.secret_finalizer())
                    && covers(claim)
                    && !backed_secrets.iter().any(covers)
            };
            let check =
                secret_checks.entry(claim.clone()).or_insert_with(|| ExistenceCheck::named(claim.name.as_deref()));
            if let Ok(false) = check.sees_any(&cluster, &claim.bounds, Depth::Metadata, needs_it).await {
                _ = ledger.ops.send(LedgerOp::DropSecrets(claim.clone(), rule_set.catalog.revision));
            }
        }
        for claim in unbacked {
            let Ok(bounds) = Match::of_bounds(&claim.bounds) else { continue };
            let heirs: Vec<_> =
                rules.iter().filter(|rule| rule.adds_finalizer && rule.finalizer == claim.finalizer).collect();
            let needs_it = |object: &Object| {
                object.has_finalizer(&claim.finalizer)
                    && bounds.is_around(object)
                    && !heirs.iter().any(|rule| rule.holds(object))
            };
            let check = checks.entry(claim.clone()).or_default();
            match check.sees_any(&cluster, &claim.bounds, Depth::Metadata, needs_it).await {
                Ok(true) => {}
                Ok(false) => {
                    info!(
                        rule = claim.rule,
                        kind = claim.bounds.kind,
                        finalizer = claim.finalizer,
                        "no object is left under a former claim"
                    );
                    _ = ledger.ops.send(LedgerOp::Drop(claim, rule_set.catalog.revision));
                }
                Err(error) => debug!(rule = claim.rule, %error, "cannot tell whether a former claim is still needed"),
            }
        }
    }
}
