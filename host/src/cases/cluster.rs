//! Objects in memory that answer as the API server does. No controller runs, and nothing is validated.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::format::{KindEntry, Mapping, fits};
use super::kinds;
use crate::capability::{Action, Listing, Operation, apply_patch};
use crate::cluster::{Depth, KindName};
use crate::object::{Object, api_group};
use crate::rule::Selector;
use crate::sandbox::CallError;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    kind: String,
    group: String,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    name: String,
}

#[derive(Default)]
pub struct Objects {
    all: BTreeMap<Key, Value>,
    writes: u64,
}

impl Objects {
    /// Adds an object as a case wrote it, and fills in what the API server would.
    pub fn add(&mut self, written: &Mapping, kinds: &[KindEntry], default_namespace: &str) -> Result<Key, String> {
        let object = Object::new(written.clone().into());
        if [object.api_version(), object.kind(), object.name()].contains(&"") {
            return Err("needs apiVersion, kind and metadata.name, as text".to_owned());
        }
        let name = KindName { api_version: object.api_version().to_owned(), kind: object.kind().to_owned() };
        let kind = kinds::lookup(kinds, &name).ok_or("is of a kind that the case says is not served")?;
        let namespace = kind.namespaced.then(|| object.namespace().unwrap_or(default_namespace));
        let key = Key::new(&name, namespace, object.name());
        let mut json = object.json().clone();
        for field in ["labels", "annotations"] {
            let mut values = json["metadata"][field].as_object().into_iter().flatten();
            if let Some((name, _)) = values.find(|(_, value)| !value.is_string()) {
                return Err(format!("metadata.{field}.{name} must be text; put it in quotes"));
            }
        }
        if self.all.contains_key(&key) {
            return Err(format!("{key} is there already"));
        }
        if object.uid().is_empty() {
            json["metadata"]["uid"] = uid(&format!("{key} {}", key.group));
        }
        self.insert(key.clone(), json);
        Ok(key)
    }

    pub fn all(&self) -> impl Iterator<Item = Object> {
        self.all.values().cloned().map(Object::new)
    }

    pub fn get(&self, key: &Key) -> Option<&Value> {
        self.all.get(key)
    }

    /// The objects that `KIND/NAME` or `KIND/NAMESPACE/NAME` stands for.
    pub fn find(&self, pattern: &str) -> Vec<Key> {
        let is_meant =
            |key: &&Key| fits(pattern, &format!("{}/{}", key.kind, key.name)) || fits(pattern, &key.to_string());
        self.all.keys().filter(is_meant).cloned().collect()
    }

    pub fn remove(&mut self, key: &Key) {
        self.all.remove(key);
    }

    pub fn merge(&mut self, key: &Key, patch: &Mapping) -> Result<(), CallError> {
        let patched = apply_patch(self.all.get(key).cloned().unwrap_or_default(), &patch.clone().into())?;
        self.update(key, patched).map(drop)
    }

    /// What the objects say, without what differs each time that they are made.
    pub fn contents(&self) -> BTreeMap<String, Value> {
        let content = |(key, object): (&Key, &Value)| {
            let mut object = object.clone();
            let deleted = object["metadata"]["deletionTimestamp"].is_string().then_some("set");
            let volatile =
                json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "deletionTimestamp": deleted});
            json_patch::merge(&mut object["metadata"], &volatile);
            (key.to_string(), object)
        };
        self.all.iter().map(content).collect()
    }

    pub fn answer(&mut self, Operation { kind, namespace, action }: Operation) -> Result<Value, CallError> {
        let key = |name: &str| Key::new(&kind.name, namespace.as_deref(), name);
        let existing = |name: &str| {
            let missing = || CallError::api(404, format!("{} {name:?} not found", kind.plural));
            self.all.get(&key(name)).cloned().ok_or_else(missing)
        };
        match action {
            Action::Get { name, subresource: Some(part), .. } if part == "scale" => Ok(scale(&existing(&name)?)),
            Action::Get { name, depth, .. } => Ok(cut(existing(&name)?, depth)),
            Action::List(listing) => self.list(&key(""), &listing),
            Action::Create { object } => self.create(key(""), object),
            Action::Patch { name, subresource, patch } => {
                let mut object = existing(&name)?;
                if subresource.as_deref() == Some("scale") {
                    let replicas = apply_patch(scale(&object), &patch)?["spec"]["replicas"].clone();
                    json_patch::merge(&mut object, &json!({"spec": {"replicas": replicas}}));
                    return Ok(scale(&self.update(&key(&name), object)?));
                }
                let patched = apply_patch(object.clone(), &patch)?;
                check_preconditions(&patched["metadata"], &object)?;
                match subresource {
                    Some(_) => object["status"] = patched["status"].clone(),
                    None => object = patched,
                }
                self.update(&key(&name), object)
            }
            Action::Delete { name, options } => {
                let mut object = existing(&name)?;
                check_preconditions(&options["preconditions"], &object)?;
                if object["metadata"]["deletionTimestamp"].is_null() {
                    object["metadata"]["deletionTimestamp"] = now();
                }
                self.update(&key(&name), object)
            }
        }
    }

    fn list(&self, within: &Key, listing: &Listing) -> Result<Value, CallError> {
        let labels =
            Some(listing.labels.as_str()).filter(|text| !text.trim().is_empty()).map(Selector::parse).transpose();
        let labels = labels.map_err(|why| CallError::api(400, why))?;
        let fields = field_tests(&listing.fields)?;
        let mut found: Vec<_> = (self.all.iter())
            .filter(|(key, _)| (&key.kind, &key.group) == (&within.kind, &within.group))
            .filter(|(key, _)| within.namespace.is_empty() || key.namespace == within.namespace)
            .map(|(key, object)| (key.to_string(), Object::new(object.clone())))
            .filter(|(place, _)| place.as_str() > listing.from.as_str())
            .filter(|(_, object)| labels.as_ref().is_none_or(|selector| selector.matches(object)))
            .filter(|(_, object)| {
                fields.iter().all(|(path, equal, value)| (field(object.json(), path) == *value) == *equal)
            })
            .collect();
        found.sort_by(|a, b| a.0.cmp(&b.0));
        let rest = found.split_off(found.len().min(listing.limit as usize));
        let next = found.last().filter(|_| !rest.is_empty()).map_or("", |(place, _)| place);
        let items: Vec<_> = found.iter().map(|(_, object)| cut(object.json().clone(), listing.depth)).collect();
        Ok(json!({"items": items, "metadata": {"continue": next, "resourceVersion": self.writes.to_string()}}))
    }

    fn create(&mut self, within: Key, mut object: Value) -> Result<Value, CallError> {
        let text = |field| object["metadata"][field].as_str().filter(|text| !text.is_empty());
        let generated = text("generateName").map(|prefix| format!("{prefix}{:05}", self.writes));
        let name = text("name").map(str::to_owned).or(generated);
        let key = Key { name: name.ok_or_else(|| CallError::api(422, "name or generateName is required"))?, ..within };
        if !key.namespace.is_empty() && text("namespace").is_some_and(|namespace| namespace != key.namespace) {
            return Err(CallError::api(400, "the namespace of the object does not match that of the request"));
        }
        if self.all.contains_key(&key) {
            return Err(CallError::api(409, format!("{key} already exists")));
        }
        object["metadata"]["uid"] = uid(&self.writes.to_string());
        Ok(self.insert(key, object))
    }

    /// A deleting object goes when it has no finalizer.
    fn update(&mut self, key: &Key, object: Value) -> Result<Value, CallError> {
        if !object["metadata"].is_object() {
            return Err(CallError::api(422, "the object would have no metadata"));
        }
        let updated = Object::new(self.insert(key.clone(), object));
        if updated.is_deleting() && updated.finalizers().next().is_none() {
            self.all.remove(key);
        }
        Ok(updated.json().clone())
    }

    fn insert(&mut self, key: Key, mut object: Value) -> Value {
        self.writes += 1;
        let namespace = Some(&key.namespace).filter(|namespace| !namespace.is_empty());
        let created = object["metadata"].get("creationTimestamp").cloned().unwrap_or_else(now);
        let filled = json!({"name": key.name, "namespace": namespace, "resourceVersion": self.writes.to_string(), "creationTimestamp": created});
        json_patch::merge(&mut object["metadata"], &filled);
        self.all.insert(key, object.clone());
        object
    }
}

impl Key {
    fn new(kind: &KindName, namespace: Option<&str>, name: &str) -> Self {
        Self {
            kind: kind.kind.clone(),
            group: api_group(&kind.api_version).to_owned(),
            namespace: namespace.unwrap_or_default().to_owned(),
            name: name.to_owned(),
        }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{}/{}", self.kind, self.name),
            namespace => write!(f, "{}/{namespace}/{}", self.kind, self.name),
        }
    }
}

/// Shaped like a real one, and the same in every run.
fn uid(seed: &str) -> Value {
    let digits = hex::encode(Sha256::digest(seed));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]).join("-").into()
}

pub fn now() -> Value {
    format!("{:.0}", jiff::Timestamp::now()).into()
}

fn check_preconditions(wanted: &Value, object: &Value) -> Result<(), CallError> {
    let differs = |field: &&str| !wanted[field].is_null() && wanted[field] != object["metadata"][field];
    let failed = ["uid", "resourceVersion"].into_iter().find(differs);
    failed.map_or(Ok(()), |field| Err(CallError::api(409, format!("the object has another {field}"))))
}

fn cut(object: Value, depth: Depth) -> Value {
    match depth {
        Depth::Full => object,
        Depth::Metadata => {
            json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"]})
        }
    }
}

fn scale(object: &Value) -> Value {
    let metadata =
        ["name", "namespace", "uid", "resourceVersion"].map(|field| (field, object["metadata"][field].clone()));
    json!({
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "metadata": Value::from_iter(metadata),
        "spec": {"replicas": object["spec"]["replicas"]},
        "status": {"replicas": object["status"]["replicas"].as_u64().unwrap_or(0)},
    })
}

/// Each term's path, whether it must be equal, and its value.
fn field_tests(selector: &str) -> Result<Vec<(&str, bool, &str)>, CallError> {
    let terms = selector.split(',').filter(|term| !term.is_empty());
    terms
        .map(|term| {
            let split = |operator| term.split_once(operator).map(|(path, value)| (path, operator != "!=", value));
            let test = ["!=", "==", "="].into_iter().find_map(split);
            test.ok_or_else(|| CallError::api(400, format!("{term:?} is not a field selector")))
        })
        .collect()
}

fn field(object: &Value, path: &str) -> String {
    match path.split('.').fold(object, |value, step| &value[step]) {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
