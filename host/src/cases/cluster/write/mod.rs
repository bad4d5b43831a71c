//! `create` and `patch`, and the checks that both make.

mod create;
mod patch;

pub use create::create;
pub use patch::patch;

use serde_json::Value;

use super::objects::{Collection, Objects};
use super::refusal::bad_request;
use super::{schema, validation};
use crate::cluster::ApiError;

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

fn check_namespace(at: &Collection, object: &Value) -> Result<(), ApiError> {
    match (at.namespace.as_deref(), object["metadata"]["namespace"].as_str()) {
        (Some(wanted), Some(sent)) if !sent.is_empty() && sent != wanted => {
            Err(bad_request("the namespace of the object does not match that of the request"))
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
