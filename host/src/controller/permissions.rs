//! Asks the API server whether the host may do what each rule needs, before a cleanup finds out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tracing::{debug, info, warn};

use super::health::HealthReporter;
use crate::catalog::Catalog;
use crate::cluster::{ApiError, Cluster, KindName, Request};
use crate::ledger::Trouble;
use crate::permission::{self, Need, Permission, Resource};
use crate::rule::Rule;
use crate::text;

/// How soon what is missing or unknown is asked again.
const MISSING_POLL: Duration = Duration::from_secs(10);
/// How long a yes is believed.
const GRANTED_POLL: Duration = Duration::from_secs(300);
/// The ledger has room for few lines.
const MAX_LINES_PER_RULE: usize = 4;

pub async fn run(cluster: Arc<Cluster>, health: HealthReporter, mut catalogs: watch::Receiver<Arc<Catalog>>) {
    let (mut granted, mut believed_since) = (BTreeSet::new(), Instant::now());
    let mut reported: BTreeMap<String, Vec<String>> = BTreeMap::new();
    loop {
        if believed_since.elapsed() >= GRANTED_POLL {
            (granted, believed_since) = (BTreeSet::new(), Instant::now());
        }
        let catalog = catalogs.borrow_and_update().clone();
        let mut round = Round { cluster: &cluster, granted: &mut granted, denied: BTreeSet::new(), in_doubt: false };
        let mut found = BTreeMap::new();
        for rule in catalog.written().into_iter().chain(catalog.classes.all().map(|class| &class.widest)) {
            let name = &rule.name;
            let lines = round.missing(rule).await.map(|missing| lines(&missing)).unwrap_or_else(|error| {
                debug!(rule = name, %error, "cannot check the host's permissions");
                round.in_doubt = true;
                reported.get(name).cloned().unwrap_or_default()
            });
            found.extend((!lines.is_empty()).then(|| (name.clone(), lines)));
        }
        publish(&health, &reported, &found);
        let poll = if round.in_doubt || !found.is_empty() { MISSING_POLL } else { GRANTED_POLL };
        reported = found;
        if let Ok(Err(_)) =
            timeout(poll, catalogs.wait_for(|next| next.revision != catalog.revision).map_ok(drop)).await
        {
            return std::future::pending().await;
        }
    }
}

fn publish(health: &HealthReporter, before: &BTreeMap<String, Vec<String>>, now: &BTreeMap<String, Vec<String>>) {
    let rules: BTreeSet<_> = before.keys().chain(now.keys()).collect();
    for rule in rules.into_iter().filter(|rule| before.get(*rule) != now.get(*rule)) {
        let lines = now.get(rule).map(Vec::as_slice).unwrap_or_default();
        lines.iter().for_each(|line| warn!(rule, "{line}"));
        if lines.is_empty() {
            info!(rule, "no permission is missing any more");
        }
        for index in 0..MAX_LINES_PER_RULE {
            let trouble = lines.get(index).map(|line| Trouble { rules: vec![rule.clone()], message: line.clone() });
            health.set_trouble(format!("permissions of {rule} {index}"), trouble);
        }
    }
}

/// Packs the permissions into lines that are short enough to be shown whole.
fn lines(missing: &BTreeSet<Permission>) -> Vec<String> {
    const START: &str = "the host lacks permission to ";
    let mut lines: Vec<String> = Vec::new();
    for permission in missing.iter().map(|permission| text::printable(&permission.to_string(), 500)) {
        match lines.last_mut().filter(|line| line.len() + permission.len() < text::LINE_LIMIT - 200) {
            Some(line) => *line = format!("{line}; {permission}"),
            None => lines.push(format!("{START}{permission}")),
        }
    }
    let is_cut = lines.len() > MAX_LINES_PER_RULE;
    lines.truncate(MAX_LINES_PER_RULE);
    if let Some(last) = lines.last_mut() {
        last.push_str(if is_cut { "; and more" } else { "" });
        last.push_str(" (see `epilogue manifests rbac`)");
    }
    lines
}

/// One pass over the rules, which asks no question twice.
struct Round<'a> {
    cluster: &'a Cluster,
    granted: &'a mut BTreeSet<Permission>,
    denied: BTreeSet<Permission>,
    in_doubt: bool,
}

impl Round<'_> {
    async fn missing(&mut self, rule: &Rule) -> Result<BTreeSet<Permission>, ApiError> {
        let mut resources = BTreeMap::new();
        for name in rule.matches.iter().map(KindName::matched_by) {
            match self.cluster.kind(&name).await {
                Ok(kind) => {
                    _ = resources.insert(name, Resource { plural: kind.plural.clone(), namespaced: kind.namespaced })
                }
                // The kind's watch reports that.
                Err(ApiError::NotServed(_)) => self.in_doubt = true,
                Err(error) => return Err(error),
            }
        }
        let own_account = match rule.grants.service_accounts().any(|named| named.is_none()) {
            true => self.cluster.own_service_account().await?,
            false => None,
        };
        let needs = permission::of_rule(rule, self.cluster.host_namespace(), own_account.as_deref(), |entry| {
            resources.get(&KindName::matched_by(entry)).cloned()
        });
        let mut missing = BTreeSet::new();
        // Under a wildcard grant it is wise to give the host less, and nobody can tell how much less.
        for need in needs.into_iter().filter(|need| !need.permission.has_wildcard()) {
            if !self.is_met(&need).await? {
                missing.insert(need.permission);
            }
        }
        Ok(missing)
    }

    async fn is_met(&mut self, need: &Need) -> Result<bool, ApiError> {
        if self.may(&need.permission).await? {
            return Ok(true);
        }
        for namespace in &need.or_in {
            if !self.may(&Permission { namespace: Some(namespace.clone()), ..need.permission.clone() }).await? {
                return Ok(false);
            }
        }
        Ok(!need.or_in.is_empty())
    }

    async fn may(&mut self, permission: &Permission) -> Result<bool, ApiError> {
        if !self.granted.contains(permission) && !self.denied.contains(permission) {
            let answers = if ask(self.cluster, permission).await? { &mut *self.granted } else { &mut self.denied };
            answers.insert(permission.clone());
        }
        Ok(self.granted.contains(permission))
    }
}

async fn ask(cluster: &Cluster, permission: &Permission) -> Result<bool, ApiError> {
    let Permission { namespace, group, resource, name, verb } = permission;
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let attributes = json!({
        "namespace": namespace, "group": group, "resource": resource, "subresource": subresource, "name": name, "verb": verb,
    });
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews".to_owned();
    let reply = cluster.send(Request::create(path, &json!({"spec": {"resourceAttributes": attributes}}))).await?;
    let review: SelfSubjectAccessReview = serde_json::from_slice(&reply)?;
    Ok(review.status.is_some_and(|status| status.allowed))
}
