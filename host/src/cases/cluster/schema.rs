//! Reads objects as their Kubernetes types, to find values of the wrong type and fields that do not exist.

use k8s_openapi::api::{apps, autoscaling, batch, core};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::document::child;

/// The JSON pointers of the fields that the API server would drop, or why it could not read the object.
///
/// Each type adds to the binary, so this knows those that cleanups write, and the metadata of any other.
pub fn unknown_fields(object: &Value) -> Result<Vec<String>, String> {
    match (object["apiVersion"].as_str().unwrap_or_default(), object["kind"].as_str().unwrap_or_default()) {
        ("v1", "ConfigMap") => read_as::<core::v1::ConfigMap>(object, ""),
        ("v1", "PersistentVolumeClaim") => read_as::<core::v1::PersistentVolumeClaim>(object, ""),
        ("v1", "Pod") => read_as::<core::v1::Pod>(object, ""),
        ("v1", "Secret") => read_as::<core::v1::Secret>(object, ""),
        ("v1", "Service") => read_as::<core::v1::Service>(object, ""),
        ("apps/v1", "Deployment") => read_as::<apps::v1::Deployment>(object, ""),
        ("apps/v1", "StatefulSet") => read_as::<apps::v1::StatefulSet>(object, ""),
        ("batch/v1", "CronJob") => read_as::<batch::v1::CronJob>(object, ""),
        ("batch/v1", "Job") => read_as::<batch::v1::Job>(object, ""),
        ("autoscaling/v1", "Scale") => read_as::<autoscaling::v1::Scale>(object, ""),
        _ if object["metadata"].is_null() => Ok(Vec::new()),
        _ => read_as::<ObjectMeta>(&object["metadata"], "/metadata"),
    }
}

fn read_as<T: DeserializeOwned + Serialize>(value: &Value, pointer: &str) -> Result<Vec<String>, String> {
    let typed = T::deserialize(value).map_err(|error| error.to_string())?;
    let mut lost = Vec::new();
    find_lost(value, &serde_json::to_value(typed).map_err(|error| error.to_string())?, pointer, &mut lost);
    Ok(lost)
}

fn find_lost(sent: &Value, kept: &Value, pointer: &str, lost: &mut Vec<String>) {
    match (sent, kept) {
        (Value::Null, _) => {}
        (_, Value::Null) => lost.push(pointer.to_owned()),
        (Value::Object(fields), _) => {
            fields.iter().for_each(|(name, field)| find_lost(field, &kept[name], &child(pointer, name), lost));
        }
        (Value::Array(items), _) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| find_lost(item, &kept[index], &child(pointer, index), lost));
        }
        _ => {}
    }
}
