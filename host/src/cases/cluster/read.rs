//! `get` and `list`.

use serde_json::{Value, json};

use super::field_selector::FieldSelector;
use super::objects::{Collection, Objects};
use super::refusal::{bad_request, no_subresource, not_found};
use crate::capability::Listing;
use crate::cluster::{ApiError, Depth};
use crate::object::Object;
use crate::rule::Selector;

pub fn get(
    objects: &Objects,
    at: &Collection,
    name: &str,
    subresource: Option<&str>,
    depth: Depth,
) -> Result<Value, ApiError> {
    let is_served = |part: &&str| if *part == "scale" { at.traits.has_scale } else { at.traits.has_status };
    if let Some(part) = subresource.filter(|part| !is_served(part)) {
        return Err(if at.traits.is_built_in { no_subresource(&at.kind, part) } else { not_found(&at.kind, name) });
    }
    let object = objects.get(&at.key(name)).ok_or_else(|| not_found(&at.kind, name))?;
    Ok(if subresource == Some("scale") { scale(object) } else { served(object.clone(), at, depth) })
}

pub fn list(objects: &mut Objects, at: &Collection, listing: &Listing) -> Result<Value, ApiError> {
    let labels = Some(listing.labels.as_str()).filter(|text| !text.trim().is_empty());
    let labels = labels.map(Selector::parse).transpose().map_err(bad_request)?;
    let fields = FieldSelector::parse(&listing.fields, at).map_err(bad_request)?;
    let candidates = match listing.from.as_str() {
        "" => objects.within(at),
        token => {
            objects.continuations.get(token).cloned().ok_or_else(|| bad_request("the continue token is not valid"))?
        }
    };
    let is_selected = |object: &Value| {
        fields.matches(object) && labels.as_ref().is_none_or(|labels| labels.matches(&Object::new(object.clone())))
    };
    let mut rest = candidates.into_iter();
    let page = rest.by_ref().filter(is_selected).take(listing.limit as usize);
    let mut items: Vec<_> = page.map(|object| served(object, at, listing.depth)).collect();
    if at.traits.is_built_in && listing.depth == Depth::Full {
        for fields in items.iter_mut().filter_map(Value::as_object_mut) {
            fields.retain(|name, _| name != "apiVersion" && name != "kind");
        }
    }

    let mut metadata = json!({"resourceVersion": objects.writes.to_string()});
    let is_one_object = fields.names_one() && (at.namespace.is_some() || !at.kind.namespaced);
    // The API server does not look ahead, so the next page may be empty.
    if rest.len() > 0 && !is_one_object {
        let token = format!("page-{}", objects.continuations.len() + 1);
        objects.continuations.insert(token.clone(), rest.collect());
        metadata["continue"] = token.into();
    } else if !at.traits.is_built_in && listing.depth == Depth::Full {
        metadata["continue"] = "".into();
    }
    let items = (!items.is_empty() || listing.depth == Depth::Full).then_some(items);
    let (api_version, kind) = type_of(at, listing.depth);
    Ok(json!({"apiVersion": api_version, "kind": format!("{kind}List"), "items": items, "metadata": metadata}))
}

/// In the version that was asked for, though no field is converted.
fn served(mut object: Value, at: &Collection, depth: Depth) -> Value {
    if depth == Depth::Metadata {
        object = json!({"metadata": object["metadata"].take()});
    }
    let (api_version, kind) = type_of(at, depth);
    (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
    object
}

fn type_of(at: &Collection, depth: Depth) -> (&str, &str) {
    match depth {
        Depth::Full => (&at.kind.name.api_version, &at.kind.name.kind),
        Depth::Metadata => ("meta.k8s.io/v1", "PartialObjectMetadata"),
    }
}

pub fn scale(object: &Value) -> Value {
    let fields = ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"];
    let metadata = fields.into_iter().filter_map(|field| Some((field, object["metadata"].get(field)?.clone())));
    let replicas = object["spec"].get("replicas").filter(|replicas| **replicas != 0);
    json!({
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "metadata": Value::from_iter(metadata),
        "spec": Value::from_iter(replicas.map(|replicas| ("replicas", replicas.clone()))),
        "status": {"replicas": object["status"]["replicas"].as_u64().unwrap_or(0)},
    })
}
