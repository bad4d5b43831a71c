//! `patch`

use http::StatusCode;
use serde_json::{Value, json};

use super::{check_namespace, faults, keep_status, set, unknown_fields};
use crate::capability::apply_patch;
use crate::cases::cluster::objects::{Collection, Objects};
use crate::cases::cluster::refusal::{bad_request, conflict, invalid, refused};
use crate::cases::cluster::{defaults, read, validation};
use crate::cluster::{ApiError, Depth};
use crate::object::Object;

pub fn patch(
    objects: &mut Objects,
    at: &Collection,
    name: &str,
    subresource: Option<&str>,
    patch: &Value,
) -> Result<Value, ApiError> {
    let shown = read::get(objects, at, name, subresource, Depth::Full)?;
    let old = read::get(objects, at, name, None, Depth::Full)?;
    let mut sent = patched(shown.clone(), patch)?;
    let changed_type = ["apiVersion", "kind"].into_iter().find(|field| sent[field] != shown[field]);
    if let Some(field) = changed_type.filter(|_| at.traits.is_built_in || subresource != Some("status")) {
        let why = format!("a patch cannot change the {field}");
        let is_malformed = field == "apiVersion" && !at.traits.is_built_in;
        return Err(if is_malformed { bad_request(why) } else { invalid(&at.kind, name, &why) });
    }
    if sent["metadata"]["name"] != name {
        return Err(bad_request("the name of the object does not match that of the request"));
    }
    // What is wrong with an object as the case wrote it is not held against the plugin.
    if let Ok(tolerated) = unknown_fields(at, &shown) {
        drop_unknown_fields(objects, at, &mut sent, &tolerated).map_err(|why| invalid(&at.kind, name, &why))?;
    }
    check_namespace(at, &sent)?;
    let expect = |field: &str| match sent["metadata"][field].as_str() {
        Some(wanted) if !wanted.is_empty() && old["metadata"][field] != wanted => Err(conflict(&at.kind, name, field)),
        _ => Ok(()),
    };

    if subresource == Some("scale") {
        let replicas = sent["spec"].get("replicas").map_or(Some(0), Value::as_u64);
        let replicas = replicas.ok_or_else(|| invalid(&at.kind, name, "spec.replicas: must be a number from 0 up"));
        if at.traits.is_built_in {
            replicas.clone().and_then(|_| expect("uid"))?;
        }
        expect("resourceVersion")?;
        let mut new = old.clone();
        json_patch::merge(&mut new, &json!({"spec": {"replicas": replicas?}}));
        return update(objects, at, subresource, &old, new).map(|object| read::scale(&object));
    }
    expect("resourceVersion")?;
    if subresource.is_some() {
        sent = with_status_of(at, &old, &sent);
    } else if at.traits.has_status {
        keep_status(objects, at, &mut sent, old.get("status"));
    }
    update(objects, at, subresource, &old, sent)
}

/// Even a patch that changes nothing gives a new resourceVersion. It may in a cluster, through `managedFields`.
fn update(
    objects: &mut Objects,
    at: &Collection,
    subresource: Option<&str>,
    old: &Value,
    mut new: Value,
) -> Result<Value, ApiError> {
    let name = old["metadata"]["name"].as_str().unwrap_or_default();
    let metadata = (&old["metadata"], &mut new["metadata"]);
    for field in ["creationTimestamp", "generation", "namespace", "resourceVersion"] {
        set(metadata.1, field, metadata.0.get(field));
    }
    for field in ["uid", "deletionGracePeriodSeconds"] {
        if metadata.1[field].is_null() {
            set(metadata.1, field, metadata.0.get(field));
        }
    }
    if let Some(deleted) = metadata.0.get("deletionTimestamp") {
        metadata.1["deletionTimestamp"] = deleted.clone();
    }
    defaults::apply(&mut new);
    let tolerated = faults(at, old);
    let fault = faults(at, &new).into_iter().find(|fault| !tolerated.contains(fault));
    if let Some(fault) = fault.or_else(|| validation::forbidden_change(old, &new).filter(|_| at.traits.is_validated)) {
        return Err(invalid(&at.kind, name, &fault));
    }
    let is_new_generation = subresource != Some("status") && desired(at, old) != desired(at, &new);
    if let Some(generation) = old["metadata"]["generation"].as_u64().filter(|_| is_new_generation) {
        new["metadata"]["generation"] = generation.saturating_add(1).into();
    }

    let (key, updated) = (at.key(name), Object::new(new.clone()));
    if updated.is_deleting() && updated.finalizers().next().is_none() {
        let is_in_grace = new["metadata"]["deletionGracePeriodSeconds"].as_u64().is_some_and(|seconds| seconds > 0);
        if !is_in_grace && at.group_kind() != ("", "Namespace") {
            objects.remove(&key);
            return Ok(new);
        }
        objects.terminating.insert(key.clone());
    }
    Ok(objects.insert(key, new))
}

/// The part of an object whose changes count as a new generation.
fn desired(at: &Collection, object: &Value) -> Value {
    let mut desired = object.clone();
    // A Deployment copies its annotations to its ReplicaSets.
    let annotations = object["metadata"].get("annotations").filter(|_| at.group_kind() == ("apps", "Deployment"));
    set(&mut desired, "metadata", annotations);
    if at.traits.has_status {
        set(&mut desired, "status", None);
    }
    desired
}

/// The API server's JSON patches differ from the standard in that a missing field passes for null.
fn patched(mut object: Value, patch: &Value) -> Result<Value, ApiError> {
    let failed = |why: String| refused(StatusCode::UNPROCESSABLE_ENTITY, why);
    let Some(operations) = patch.as_array() else {
        return apply_patch(object, patch).map_err(|error| failed(error.message));
    };
    if !operations.iter().all(Value::is_object) {
        return Err(bad_request("a JSON patch is a list of operations"));
    }
    for mut operation in operations.iter().cloned() {
        let path = operation["path"].as_str().unwrap_or_default();
        let has_parent =
            path.rsplit_once('/').and_then(|(parent, _)| object.pointer(parent)).is_some_and(Value::is_object);
        if has_parent && object.pointer(path).is_none() {
            match operation["op"].as_str() {
                Some("test") if operation["value"].is_null() => continue,
                Some("replace") => operation["op"] = "add".into(),
                _ => {}
            }
        }
        object = apply_patch(object, &json!([operation])).map_err(|error| failed(error.message))?;
    }
    Ok(object)
}

/// What a write to the subresource `status` changes. On Kubernetes' own kinds, that includes most metadata.
fn with_status_of(at: &Collection, old: &Value, sent: &Value) -> Value {
    let mut new = old.clone();
    set(&mut new, "status", sent.get("status"));
    if at.traits.is_built_in {
        new["metadata"] = sent["metadata"].clone();
        let kept: &[_] = match at.group_kind() {
            ("apps", "Deployment") => &["labels"],
            ("", "Pod") => &["ownerReferences", "deletionTimestamp"],
            _ => &[],
        };
        kept.iter().for_each(|field| set(&mut new["metadata"], field, old["metadata"].get(field)));
    }
    new
}

fn drop_unknown_fields(
    objects: &mut Objects,
    at: &Collection,
    object: &mut Value,
    tolerated: &[String],
) -> Result<(), String> {
    let unknown = unknown_fields(at, object)?;
    for pointer in unknown.into_iter().filter(|pointer| !tolerated.contains(pointer)) {
        let (kind, field) = (&at.kind.name.kind, validation::path(&pointer));
        objects.warnings.insert(format!("a {kind} has no field {field}, so the API server drops it"));
        if let Ok(without) = apply_patch(object.clone(), &json!([{"op": "remove", "path": pointer}])) {
            *object = without;
        }
    }
    Ok(())
}
