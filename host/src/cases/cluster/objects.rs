//! The objects of a case, and what the case itself does to them. Nothing that it writes is validated.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::kinds::{Kinds, Traits};
use super::{built_in, defaults};
use crate::capability::Operation;
use crate::cases::format::{KindEntry, Mapping, fits};
use crate::cluster::{Kind, KindName};
use crate::object::{Object, api_group};

/// Kubernetes' own controllers remove these, soon after a deletion has added them.
const PASSING_FINALIZERS: [&str; 3] = ["foregroundDeletion", "orphan", "customresourcecleanup.apiextensions.k8s.io"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    kind: String,
    group: String,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    name: String,
}

/// The objects that a call is about.
pub struct Collection {
    pub kind: Arc<Kind>,
    pub namespace: Option<String>,
    pub traits: Traits,
}

#[derive(Default)]
pub struct Objects {
    pub kinds: Kinds,
    /// What the plugin did that the API server lets pass, and that is unlikely to be meant.
    pub warnings: BTreeSet<String>,
    all: BTreeMap<Key, Value>,
    pub(super) writes: u64,
    /// For each `continue` token, the rest of the list as it was when the list began.
    pub(super) continuations: BTreeMap<String, Vec<Value>>,
    /// Deleted by the plugin, and waiting for one of Kubernetes' controllers or for a kubelet.
    pub(super) terminating: BTreeSet<Key>,
    /// Those of them that have gone since.
    terminated: BTreeSet<Key>,
    /// A case need not list its namespaces, so only one that has gone is known not to exist.
    pub(super) removed_namespaces: BTreeSet<String>,
}

impl Objects {
    pub fn new(kinds: &[KindEntry]) -> Self {
        Self { kinds: Kinds::new(kinds), ..Self::default() }
    }

    /// The kind that a call names, or why it is not served.
    pub fn kind(&mut self, name: &KindName) -> Result<Kind, String> {
        self.kinds.lookup(name).ok_or_else(|| {
            if self.kinds.is_listed(name) {
                return format!("the cluster does not serve {name}");
            }
            let hint = crate::text::nearest_hint(&name.kind, built_in::in_group_of(name).map(|known| known.kind));
            let hint = self.kinds.other_version(name).map_or(hint, |other| format!("; it is served as {other}"));
            let release = built_in::RELEASE;
            self.warnings
                .insert(format!("{release} does not serve {name}; say under `kinds` whether your cluster does"));
            format!("the cluster does not serve {name}{hint}")
        })
    }

    pub(super) fn collection(&self, Operation { kind, namespace, .. }: &Operation) -> Collection {
        Collection { kind: kind.clone(), namespace: namespace.clone(), traits: self.kinds.traits(&kind.name) }
    }

    /// Adds an object as a case wrote it, and fills in what the API server would.
    pub fn add(&mut self, written: &Mapping, default_namespace: &str) -> Result<Key, String> {
        let object = Object::new(written.clone().into());
        if [object.api_version(), object.kind(), object.name()].contains(&"") {
            return Err("needs apiVersion, kind and metadata.name, as text".to_owned());
        }
        let name = KindName { api_version: object.api_version().to_owned(), kind: object.kind().to_owned() };
        let kind = self.kinds.of_object(&name).ok_or("is of a kind that the case says is not served")?;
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
        if self.kinds.traits(&name).has_generation && json["metadata"]["generation"].is_null() {
            json["metadata"]["generation"] = 1.into();
        }
        if object.is_deleting() && !key.is_namespace() && json["metadata"]["deletionGracePeriodSeconds"].is_null() {
            json["metadata"]["deletionGracePeriodSeconds"] = 0.into();
        }
        defaults::apply(&mut json);
        self.insert(key.clone(), json);
        Ok(key)
    }

    pub fn all(&self) -> impl Iterator<Item = Object> {
        self.all.values().cloned().map(Object::new)
    }

    pub fn get(&self, key: &Key) -> Option<&Value> {
        self.all.get(key)
    }

    /// In the order in which the API server lists them.
    pub(super) fn within(&self, at: &Collection) -> Vec<Value> {
        let within = at.key("");
        let is_within = |(key, _): &(&Key, _)| {
            (&key.kind, &key.group) == (&within.kind, &within.group)
                && (within.namespace.is_empty() || key.namespace == within.namespace)
        };
        let mut found: Vec<_> = self.all.iter().filter(is_within).collect();
        found.sort_by_cached_key(|(key, _)| key.to_string());
        found.into_iter().map(|(_, object)| object.clone()).collect()
    }

    /// The objects that `KIND/NAME` or `KIND/NAMESPACE/NAME` stands for.
    pub fn find(&self, pattern: &str) -> Vec<Key> {
        self.all.keys().filter(|key| key.fits(pattern)).cloned().collect()
    }

    /// Whether the pattern stands for an object that has gone with no word from the case.
    pub fn has_terminated(&self, pattern: &str) -> bool {
        self.terminated.iter().any(|key| key.fits(pattern))
    }

    pub fn remove(&mut self, key: &Key) {
        self.all.remove(key);
        self.terminating.remove(key);
        if key.is_namespace() {
            self.removed_namespaces.insert(key.name.clone());
        }
    }

    /// A deleting object goes when it has no finalizer.
    pub fn merge(&mut self, key: &Key, patch: &Mapping) -> Result<(), String> {
        let mut object = self.all.get(key).cloned().unwrap_or_default();
        json_patch::merge(&mut object, &patch.clone().into());
        if !object["metadata"].is_object() {
            return Err("the object would have no metadata".to_owned());
        }
        defaults::apply(&mut object);
        let object = Object::new(self.insert(key.clone(), object));
        if object.is_deleting() && object.finalizers().next().is_none() && !self.terminating.contains(key) {
            self.remove(key);
        }
        Ok(())
    }

    /// Does what Kubernetes does by itself, between two attempts, for the objects that the plugin has deleted.
    pub fn finish_deletions(&mut self) {
        // Namespaces come last, since they wait for their contents.
        let (namespaces, others): (Vec<_>, Vec<_>) = self.terminating.iter().cloned().partition(Key::is_namespace);
        others.iter().for_each(|key| self.finish_deletion(key));
        for namespace in namespaces {
            let contents: Vec<_> = self.all.keys().filter(|key| key.namespace == namespace.name).cloned().collect();
            contents.iter().for_each(|key| self.finish_deletion(key));
            if !contents.iter().any(|key| self.all.contains_key(key)) {
                self.finish_deletion(&namespace);
            }
        }
    }

    fn finish_deletion(&mut self, key: &Key) {
        self.terminating.remove(key);
        let Some(object) = self.all.get(key).cloned().map(Object::new) else { return };
        let lasting: Vec<_> = object.finalizers().filter(|name| !PASSING_FINALIZERS.contains(name)).collect();
        if lasting.is_empty() {
            self.terminated.insert(key.clone());
            return self.remove(key);
        }
        let mut json = object.json().clone();
        let since = json["metadata"].get("deletionTimestamp").cloned().unwrap_or_else(now);
        let held = json!({"finalizers": lasting, "deletionTimestamp": since, "deletionGracePeriodSeconds": 0});
        json_patch::merge(&mut json["metadata"], &held);
        if json != *object.json() {
            self.insert(key.clone(), json);
        }
    }

    /// What the objects say, without what differs each time that they are made.
    pub fn contents(&self) -> BTreeMap<String, Value> {
        let content = |(key, object): (&Key, &Value)| {
            let mut object = object.clone();
            let deleted = object["metadata"]["deletionTimestamp"].is_string().then_some("set");
            let volatile = json!({"uid": null, "generation": null, "resourceVersion": null, "creationTimestamp": null, "deletionTimestamp": deleted});
            json_patch::merge(&mut object["metadata"], &volatile);
            (key.to_string(), object)
        };
        self.all.iter().map(content).collect()
    }

    pub(super) fn insert(&mut self, key: Key, mut object: Value) -> Value {
        self.writes += 1;
        let namespace = Some(&key.namespace).filter(|namespace| !namespace.is_empty());
        let created = object["metadata"].get("creationTimestamp").cloned().unwrap_or_else(now);
        let filled = json!({"name": key.name, "namespace": namespace, "resourceVersion": self.writes.to_string(), "creationTimestamp": created});
        json_patch::merge(&mut object["metadata"], &filled);
        if key.is_namespace() {
            self.removed_namespaces.remove(&key.name);
        }
        self.all.insert(key, object.clone());
        object
    }
}

impl Collection {
    pub fn key(&self, name: &str) -> Key {
        Key::new(&self.kind.name, self.namespace.as_deref(), name)
    }

    /// The group and the kind.
    pub fn group_kind(&self) -> (&str, &str) {
        (self.kind.group(), &self.kind.name.kind)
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

    pub(super) fn of_namespace(name: &str) -> Self {
        Self { kind: "Namespace".to_owned(), group: String::new(), namespace: String::new(), name: name.to_owned() }
    }

    fn is_namespace(&self) -> bool {
        self.kind == "Namespace" && self.group.is_empty()
    }

    fn fits(&self, pattern: &str) -> bool {
        fits(pattern, &format!("{}/{}", self.kind, self.name)) || fits(pattern, &self.to_string())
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
pub(super) fn uid(seed: &str) -> Value {
    let digits = hex::encode(Sha256::digest(seed));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]).join("-").into()
}

pub fn now() -> Value {
    format!("{:.0}", jiff::Timestamp::now()).into()
}
