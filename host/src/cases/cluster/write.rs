//! `create` and `patch`.

use http::StatusCode;
use serde_json::{Value, json};

use super::objects::{Collection, Key, Objects, now, uid};
use super::refusal::{already_exists, bad_request, conflict, forbidden, invalid, refused};
use super::{defaults, read, schema, validation};
use crate::capability::apply_patch;
use crate::cluster::{ApiError, Depth};
use crate::object::Object;

/// With five more characters, a generated name fits in a label.
const MAX_NAME_PREFIX: usize = 58;

pub fn create(objects: &mut Objects, at: &Collection, mut object: Value) -> Result<Value, ApiError> {
    if object["apiVersion"] != at.kind.name.api_version {
        return Err(bad_request(format!("the object's apiVersion is not {}", at.kind.name.api_version)));
    }
    if object["kind"] != at.kind.name.kind {
        let why = format!("the object's kind is not {}", at.kind.name.kind);
        return Err(if at.traits.is_built_in { bad_request(why) } else { invalid(&at.kind, "", &why) });
    }
    defaults::resolve_nulls(&mut object);
    // The host asks for strict decoding here, and not for a patch.
    if let Some(pointer) = unknown_fields(at, &object).map_err(bad_request)?.first() {
        return Err(bad_request(format!("strict decoding error: unknown field {:?}", validation::path(pointer))));
    }
    check_namespace(at, &object)?;
    if !object["metadata"].is_object() {
        return Err(invalid(&at.kind, "", "metadata.name: name or generateName is required"));
    }
    let text = |field| object["metadata"][field].as_str().filter(|text| !text.is_empty());
    let generated = text("generateName")
        .map(|prefix| format!("{}{:05}", &prefix[..prefix.floor_char_boundary(MAX_NAME_PREFIX)], objects.writes));
    let name = text("name").map(str::to_owned).or(generated).unwrap_or_default();
    let has_version = text("resourceVersion").is_some();
    admit(objects, at, &name)?;
    if name.is_empty() {
        return Err(invalid(&at.kind, "", "metadata.name: name or generateName is required"));
    }

    let assigned = json!({
        "name": name,
        "uid": uid(&objects.writes.to_string()),
        "creationTimestamp": now(),
        "deletionTimestamp": null,
        "deletionGracePeriodSeconds": null,
    });
    json_patch::merge(&mut object["metadata"], &assigned);
    if at.traits.has_generation {
        object["metadata"]["generation"] = 1.into();
    }
    // A kubelet registers its Node with a status.
    if at.traits.has_status && at.group_kind() != ("", "Node") {
        let status = defaults::first_status(&object);
        keep_status(objects, at, &mut object, status.as_ref());
    }
    if at.group_kind() == ("batch", "Job") && object["spec"]["manualSelector"] != true {
        defaults::label_pods(&mut object);
    }
    defaults::apply(&mut object);
    if let Some(fault) = faults(at, &object).first() {
        return Err(invalid(&at.kind, &name, fault));
    }
    if has_version {
        return Err(refused(StatusCode::INTERNAL_SERVER_ERROR, "a new object may not have a resourceVersion"));
    }
    if objects.get(&at.key(&name)).is_some() {
        return Err(already_exists(&at.kind, &name));
    }
    Ok(objects.insert(at.key(&name), object))
}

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

/// Only the subresource can change a status.
fn keep_status(objects: &mut Objects, at: &Collection, object: &mut Value, status: Option<&Value>) {
    let sent = object.get("status").filter(|sent| sent.as_object().is_some_and(|fields| !fields.is_empty()));
    if sent.is_some() && sent != status {
        let unless =
            if at.traits.is_guess { "; if its CRD has none, give it `subresources: []` under `kinds`" } else { "" };
        let kind = &at.kind.name.kind;
        objects
            .warnings
            .insert(format!("the status of a {kind} is ignored unless it is written to the subresource{unless}"));
    }
    set(object, "status", status);
}

fn faults(at: &Collection, object: &Value) -> Vec<String> {
    if at.traits.is_validated { validation::faults(object, at.traits.is_built_in) } else { Vec::new() }
}

fn unknown_fields(at: &Collection, object: &Value) -> Result<Vec<String>, String> {
    let unknown = if at.traits.is_validated { schema::unknown_fields(object) } else { Ok(Vec::new()) };
    unknown.map_err(|why| format!("cannot read the {}: {why}", at.kind.name.kind))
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

fn check_namespace(at: &Collection, object: &Value) -> Result<(), ApiError> {
    match (at.namespace.as_deref(), object["metadata"]["namespace"].as_str()) {
        (Some(wanted), Some(sent)) if !sent.is_empty() && sent != wanted => {
            Err(bad_request("the namespace of the object does not match that of the request"))
        }
        _ => Ok(()),
    }
}

/// Nothing new goes into a namespace that is being deleted, or has gone.
fn admit(objects: &Objects, at: &Collection, name: &str) -> Result<(), ApiError> {
    let Some(namespace) = &at.namespace else { return Ok(()) };
    if objects.removed_namespaces.contains(namespace) {
        return Err(refused(StatusCode::NOT_FOUND, format!("namespaces {namespace:?} not found")));
    }
    match objects.get(&Key::of_namespace(namespace)) {
        Some(found)
            if !found["metadata"]["deletionTimestamp"].is_null() || found["status"]["phase"] == "Terminating" =>
        {
            Err(forbidden(
                &at.kind,
                name,
                &format!("nothing can be created in namespace {namespace} because it is being terminated"),
            ))
        }
        _ => Ok(()),
    }
}

fn set(parent: &mut Value, field: &str, value: Option<&Value>) {
    match (parent.as_object_mut(), value) {
        (Some(fields), Some(value)) => _ = fields.insert(field.to_owned(), value.clone()),
        (Some(fields), None) => _ = fields.remove(field),
        (None, _) => {}
    }
}
