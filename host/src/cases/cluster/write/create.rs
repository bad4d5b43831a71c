//! `create`

use http::StatusCode;
use serde_json::{Value, json};

use super::{check_namespace, faults, keep_status, unknown_fields};
use crate::cases::cluster::objects::{Collection, Key, Objects, now, uid};
use crate::cases::cluster::refusal::{already_exists, bad_request, forbidden, invalid, refused};
use crate::cases::cluster::{defaults, validation};
use crate::cluster::ApiError;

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
