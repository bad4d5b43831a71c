//! The defaults that selectors, subresources and JSON patches depend on. The API server fills in many more.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::object::api_group;

/// The group and the kind that an object names.
pub fn group_kind(object: &Value) -> (&str, &str) {
    (api_group(object["apiVersion"].as_str().unwrap_or_default()), object["kind"].as_str().unwrap_or_default())
}

/// For every write.
pub fn apply(object: &mut Value) {
    drop_empty(&mut object["metadata"], &["annotations", "finalizers", "labels", "ownerReferences"]);
    let defaults = match group_kind(object) {
        ("", "ConfigMap") => return drop_empty(object, &["binaryData", "data"]),
        ("", "Secret") => {
            encode_string_data(object);
            drop_empty(object, &["data"]);
            json!({"type": "Opaque"})
        }
        ("", "Namespace") => {
            json!({"metadata": {"labels": {"kubernetes.io/metadata.name": object["metadata"]["name"]}}})
        }
        ("", "Pod") => json!({"spec": {"restartPolicy": "Always", "schedulerName": "default-scheduler"}}),
        ("batch", "Job") if object["metadata"]["labels"].is_null() => {
            let Some(labels) = object.pointer("/spec/template/metadata/labels") else { return };
            json!({"metadata": {"labels": labels}})
        }
        ("", "Service") => json!({"spec": {"type": "ClusterIP"}}),
        ("", "ReplicationController") | ("apps", "Deployment" | "ReplicaSet" | "StatefulSet") => {
            json!({"spec": {"replicas": 1}})
        }
        _ => return,
    };
    fill(object, &defaults);
}

/// In a new object, a null in a map of text is empty text. Any other is dropped, as most schemas would have it.
pub fn resolve_nulls(object: &mut Value) {
    let data = matches!(group_kind(object), ("", "ConfigMap" | "Secret")).then_some(["/data", "/stringData"]);
    for pointer in ["/metadata/labels", "/metadata/annotations"].into_iter().chain(data.into_iter().flatten()) {
        let values = object.pointer_mut(pointer).and_then(Value::as_object_mut).into_iter().flatten();
        values.for_each(|(_, value)| fill(value, &json!("")));
    }
    let sent = std::mem::replace(object, json!({}));
    json_patch::merge(object, &sent);
}

/// The labels and the selector by which a new Job finds its pods.
pub fn label_pods(job: &mut Value) {
    let (name, uid) = (&job["metadata"]["name"], &job["metadata"]["uid"]);
    let labels = json!({
        "batch.kubernetes.io/controller-uid": uid,
        "batch.kubernetes.io/job-name": name,
        "controller-uid": uid,
        "job-name": name,
    });
    let selector = json!({"matchLabels": {"batch.kubernetes.io/controller-uid": uid}});
    fill(job, &json!({"spec": {"selector": selector, "template": {"metadata": {"labels": labels}}}}));
}

/// The status with which an object begins, whatever its creator sent.
pub fn first_status(object: &Value) -> Option<Value> {
    match group_kind(object) {
        ("", "Pod" | "PersistentVolume" | "PersistentVolumeClaim") => Some(json!({"phase": "Pending"})),
        ("", "Namespace") => Some(json!({"phase": "Active"})),
        ("apps" | "batch", _) => Some(json!({})),
        _ => None,
    }
}

fn fill(value: &mut Value, defaults: &Value) {
    match (value, defaults) {
        (missing @ Value::Null, _) => *missing = defaults.clone(),
        (Value::Object(fields), Value::Object(defaults)) => {
            defaults.iter().for_each(|(name, default)| fill(fields.entry(name).or_insert(Value::Null), default));
        }
        _ => {}
    }
}

fn drop_empty(parent: &mut Value, names: &[&str]) {
    let is_empty = |value: &Value| [Value::Null, json!({}), json!([])].contains(value);
    if let Some(fields) = parent.as_object_mut() {
        fields.retain(|name, value| !(names.contains(&name.as_str()) && is_empty(value)));
    }
}

fn encode_string_data(secret: &mut Value) {
    let Some(Value::Object(plain)) = secret.as_object_mut().and_then(|fields| fields.remove("stringData")) else {
        return;
    };
    let encode = |value: Value| BASE64_STANDARD.encode(value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    let data = Value::from_iter(plain.into_iter().map(|(key, value)| (key, encode(value))));
    json_patch::merge(secret, &json!({"data": data}));
}
