//! Brings one Secret's finalizer in line with the objects that log in with it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout};
use tracing::{debug, warn};

use super::needs::{SecretKey, User};
use crate::cluster::{ApiError, Depth, ExistenceCheck, FinalizerPatch, Kind};
use crate::controller::context::ControllerContext;
use crate::controller::failures::{Failing, Incident};
use crate::controller::in_flight::InFlight;
use crate::controller::rule_set::RuleSet;
use crate::ledger::FailureCause;
use crate::lifecycle::{self, Step, back_off};
use crate::object::{Identity, Object};
use crate::rule::grant::{CREDENTIAL_LABEL, is_offered_as_credential};
use crate::rule::{Bounds, Retry, Rule};
use crate::rule::{Class, Instance};

const RETRY: Retry = Retry { min: Duration::from_millis(250), max: Duration::from_secs(30) };
/// Where no event may come, and the Secret's deletion is waiting.
const SOON: Duration = Duration::from_secs(2);
const LATER: Duration = Duration::from_secs(60);

pub struct Keeper {
    pub context: Arc<ControllerContext>,
    pub adds: InFlight,
    pub instance: Instance,
    pub finalizer: String,
    pub permits: Semaphore,
}

enum Finding {
    Settled,
    LookAgain(Duration),
    /// For `status`.
    Wrong(String),
}

impl Keeper {
    /// Ends once the Secret is as it should be.
    pub async fn keep(&self, key: &SecretKey, changes: &mut watch::Receiver<()>) {
        let (mut failing, mut failures) = (Vec::new(), 0);
        let mut identity = Identity { namespace: Some(key.0.clone()), name: key.1.clone(), uid: String::new() };
        while !self.context.draining.is_cancelled() {
            let finding = {
                let _permit = self.permits.acquire().await;
                changes.mark_unchanged();
                self.reconcile(key, &mut identity).await
            };
            failures = if finding.is_ok() { 0 } else { failures + 1 };
            let (delay, wrong) = match finding {
                Ok(Finding::Settled) => return,
                Ok(Finding::LookAgain(delay)) => (delay, None),
                Ok(Finding::Wrong(why)) => (LATER, Some(why)),
                Err(error) => {
                    if failures == 2 {
                        warn!(secret = %identity, %error, "cannot update a Secret's finalizer; trying again");
                    }
                    (
                        back_off(RETRY, failures, fastrand::u64(..)),
                        Some(format!("cannot update its finalizer: {error}")),
                    )
                }
            };
            failing = wrong.map(|why| self.report(key, &identity, &why, failing)).unwrap_or_default();
            _ = timeout(delay, changes.changed()).await;
        }
    }

    async fn reconcile(&self, key: &SecretKey, identity: &mut Identity) -> Result<Finding, ApiError> {
        let secret = self.context.cluster.read_secret_metadata(&key.0, &key.1).await?;
        secret.iter().for_each(|secret| *identity = secret.identity());
        let users = self.context.secret_needs.users(key);
        match secret {
            None if users.is_empty() => Ok(Finding::Settled),
            None => Ok(Finding::Wrong("it does not exist, and objects need it for their cleanup".to_owned())),
            Some(secret) if users.is_empty() => self.release(key, &secret).await,
            Some(secret) => self.protect(&secret, &users).await,
        }
    }

    async fn protect(&self, secret: &Object, users: &[User]) -> Result<Finding, ApiError> {
        let lacks_label = |user: &User| user.needs_label && !is_offered_as_credential(secret.json());
        if secret.is_deleting() {
            let why = "it is being deleted, and live objects need it for their cleanup; it stays until they are gone";
            return Ok(if users.iter().any(|user| user.is_live) {
                Finding::Wrong(why.to_owned())
            } else {
                Finding::Settled
            });
        }
        if !secret.has_finalizer(&self.finalizer) && !users.iter().all(lacks_label) {
            let _adding = self.adds.enter().await;
            let rule_set = self.context.rule_set();
            let may_add = |rule: &Rule| {
                !rule.controls.halted && rule.secret_claims().all(|claim| rule_set.secret_claims.contains(&claim))
            };
            if !users.iter().any(|user| rule_set.get(&user.rule).is_some_and(|loaded| may_add(&loaded.rule))) {
                return Ok(Finding::LookAgain(LATER));
            }
            let patch = FinalizerPatch::edit(secret, vec![self.finalizer.clone()], Vec::new());
            self.context.cluster.patch_finalizers(&Kind::secret(), &patch).await?;
            debug!(secret = %secret.identity(), "keeping a Secret for the objects that log in with it");
        }
        Ok(match users.iter().any(lacks_label) {
            true => Finding::Wrong(format!("objects chose it, so it needs the label {CREDENTIAL_LABEL}=true")),
            false => Finding::Settled,
        })
    }

    async fn release(&self, key: &SecretKey, secret: &Object) -> Result<Finding, ApiError> {
        if !secret.has_finalizer(&self.finalizer) {
            return Ok(Finding::Settled);
        }
        if !self.context.rule_set().is_settled || self.is_needed(key).await? {
            return Ok(Finding::LookAgain(if secret.is_deleting() { SOON } else { LATER }));
        }
        let patch = FinalizerPatch::edit(secret, Vec::new(), vec![self.finalizer.clone()]);
        match self.context.cluster.patch_finalizers(&Kind::secret(), &patch).await {
            Err(error) if !error.is_gone() => Err(error),
            _ => Ok(Finding::Settled),
        }
    }

    /// From live lists, since a watch may be behind, or not have listed yet.
    async fn is_needed(&self, key @ (namespace, name): &SecretKey) -> Result<bool, ApiError> {
        let rule_set = self.context.rule_set();
        for rule in rule_set.rules.iter().map(|loaded| &loaded.rule) {
            let mut claims = rule_set.secret_claims.iter();
            let is_in_doubt = !rule.knows_its_secrets()
                && claims.any(|claim| claim.rule == rule.name && claim.covers(namespace, name));
            let needs_it = |object: &Object| {
                let is_protected =
                    rule.holds(object) || lifecycle::next(object, rule, None, Instant::now()) == Step::Protect;
                is_protected && (is_in_doubt || rule.secrets_for(object).flatten().any(|needed| needed.name == *name))
            };
            if !is_in_doubt && !rule.secret_claims().any(|claim| claim.covers(namespace, name)) {
                continue;
            }
            for entry in
                rule.matches.iter().filter(|entry| entry.covers(&entry.api_version, &entry.kind, Some(namespace)))
            {
                let bounds = Bounds { within: vec![namespace.clone()], ..entry.bounds() };
                let depth = if rule.reads_only_metadata(entry) { Depth::Metadata } else { Depth::Full };
                if ExistenceCheck::default().sees_any(&self.context.cluster, &bounds, depth, &needs_it).await? {
                    return Ok(true);
                }
            }
        }
        self.is_needed_by_a_team(key, &rule_set).await
    }

    /// It evaluates none of a team's conditions, which could keep other Secrets waiting.
    async fn is_needed_by_a_team(&self, (namespace, name): &SecretKey, rule_set: &RuleSet) -> Result<bool, ApiError> {
        if !rule_set.secret_claims.iter().any(|claim| Class::is_label(&claim.rule) && claim.covers(namespace, name)) {
            return Ok(false);
        }
        let needs_it = |object: &Object| {
            self.instance.team_rules_on(object).any(|rule| {
                let known = rule_set
                    .get(&rule)
                    .map(|loaded| &loaded.rule)
                    .filter(|rule| rule.knows_its_secrets() && rule.holds(object));
                known.is_none_or(|rule| rule.secrets_for(object).flatten().any(|needed| needed.name == *name))
            })
        };
        for kind in &rule_set.team_kinds {
            let bounds = Bounds { within: vec![namespace.clone()], ..Bounds::of_kind(&kind.api_version, &kind.kind) };
            if ExistenceCheck::default().sees_any(&self.context.cluster, &bounds, Depth::Full, &needs_it).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn report(&self, key: &SecretKey, target: &Identity, error: &str, earlier: Vec<Failing>) -> Vec<Failing> {
        let mut rules: BTreeSet<_> = self.context.secret_needs.users(key).into_iter().map(|user| user.rule).collect();
        if rules.is_empty() {
            let rule_set = self.context.rule_set();
            rules.extend(
                rule_set
                    .secret_claims
                    .iter()
                    .filter(|claim| claim.covers(&key.0, &key.1))
                    .map(|claim| claim.rule.clone()),
            );
        }
        let mut earlier = earlier.into_iter();
        let note = |rule: &String| {
            let incident =
                Incident { rule, cause: FailureCause::Credential, kind: "Secret", target, error, status: None };
            self.context.failures.note(earlier.next(), &incident)
        };
        rules.iter().map(note).collect()
    }
}
