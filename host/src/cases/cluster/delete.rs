//! `delete`. An object may outlast the call, as it does in a cluster.

use http::StatusCode;
use serde_json::{Value, json};

use super::objects::{Collection, Objects, now};
use super::refusal::{conflict, forbidden, not_found, refused};
use crate::cluster::ApiError;
use crate::object::Object;

const DEFAULT_GRACE_SECONDS: u64 = 30;

pub fn delete(objects: &mut Objects, at: &Collection, name: &str, options: &Value) -> Result<(), ApiError> {
    let for_dependents = match options["propagationPolicy"].as_str() {
        Some("Foreground") => Some("foregroundDeletion"),
        Some("Orphan") => Some("orphan"),
        Some("Background") | None => None,
        Some(_) => {
            return Err(refused(
                StatusCode::UNPROCESSABLE_ENTITY,
                "propagationPolicy must be Background, Foreground or Orphan",
            ));
        }
    };
    let key = at.key(name);
    let old = Object::new(objects.get(&key).cloned().ok_or_else(|| not_found(&at.kind, name))?);
    let (wanted, metadata) = (&options["preconditions"], &old.json()["metadata"]);
    let differs = |field: &&str| !wanted[field].is_null() && wanted[field] != metadata[field];
    if let Some(field) = ["uid", "resourceVersion"].into_iter().find(differs) {
        return Err(conflict(&at.kind, name, field));
    }
    let is_namespace = at.group_kind() == ("", "Namespace");
    if is_namespace && ["default", "kube-public", "kube-system"].contains(&name) {
        return Err(forbidden(&at.kind, name, "this namespace may not be deleted"));
    }

    let asked = options["gracePeriodSeconds"].as_u64();
    let grace = match metadata["deletionGracePeriodSeconds"].as_u64().filter(|_| old.is_deleting()) {
        // A second deletion can only shorten a grace period.
        Some(running @ 1..) if asked.is_none_or(|asked| asked >= running) => return Ok(()),
        Some(1..) => asked.unwrap_or_default(),
        _ if old.is_deleting() && is_namespace => return Ok(()),
        _ if old.is_deleting() || !is_running_pod(at, old.json()) => 0,
        _ => asked.or(old.json()["spec"]["terminationGracePeriodSeconds"].as_u64()).unwrap_or(DEFAULT_GRACE_SECONDS),
    };
    let is_crd = at.group_kind() == ("apiextensions.k8s.io", "CustomResourceDefinition");
    let added = match at.group_kind() {
        _ if is_crd => Some("customresourcecleanup.apiextensions.k8s.io"),
        ("" | "events.k8s.io", "Event") => None,
        _ => for_dependents,
    };
    let is_replaced = |name: &str| ["foregroundDeletion", "orphan"].contains(&name) && Some(name) != added;
    let mut finalizers: Vec<_> = old.finalizers().filter(|name| !is_replaced(name)).collect();
    finalizers.extend(added.filter(|name| !finalizers.contains(name)));
    if finalizers.is_empty() && grace == 0 && !is_namespace {
        // Having dropped the collector's finalizer, the API server compares the version with an empty one.
        let is_graceful = at.group_kind() == ("", "Pod") && metadata["deletionGracePeriodSeconds"] != 0;
        if old.finalizers().next().is_some() && !is_graceful && !wanted["resourceVersion"].is_null() {
            return Err(conflict(&at.kind, name, "resourceVersion"));
        }
        objects.remove(&key);
        return Ok(());
    }

    let mut changes = json!({"metadata": {"finalizers": (!finalizers.is_empty()).then_some(finalizers)}});
    if !old.is_deleting() {
        changes["metadata"]["deletionTimestamp"] = now();
        if let Some(generation) = metadata["generation"].as_u64().filter(|_| !is_crd) {
            changes["metadata"]["generation"] = generation.saturating_add(1).into();
        }
    }
    if is_namespace {
        changes["status"] = json!({"phase": "Terminating"});
    } else {
        changes["metadata"]["deletionGracePeriodSeconds"] = grace.into();
    }
    let mut new = old.json().clone();
    json_patch::merge(&mut new, &changes);
    if added.is_some() || grace > 0 || is_namespace {
        objects.terminating.insert(key.clone());
    }
    if new != *old.json() {
        objects.insert(key, new);
    }
    Ok(())
}

/// Its kubelet has to stop it first.
fn is_running_pod(at: &Collection, object: &Value) -> bool {
    at.group_kind() == ("", "Pod")
        && object["spec"]["nodeName"].as_str().is_some_and(|node| !node.is_empty())
        && !matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}
