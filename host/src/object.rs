//! A Kubernetes object of any kind.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

/// An object's JSON, in full or only its metadata.
#[derive(Debug, Clone)]
pub struct Object(Value);

/// How much of an object someone has, or needs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// The metadata, without `managedFields`.
    #[default]
    Outline,
    Metadata,
    Whole,
}

/// Names one incarnation of an object.
#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
}

impl Object {
    pub fn new(json: Value) -> Self {
        Self(json)
    }

    pub fn json(&self) -> &Value {
        &self.0
    }

    pub fn api_version(&self) -> &str {
        self.0["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn kind(&self) -> &str {
        self.0["kind"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.metadata()["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    pub fn name(&self) -> &str {
        self.metadata()["name"].as_str().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata()["uid"].as_str().unwrap_or_default()
    }

    pub fn resource_version(&self) -> &str {
        self.metadata()["resourceVersion"].as_str().unwrap_or_default()
    }

    pub fn identity(&self) -> Identity {
        Identity {
            namespace: self.namespace().map(str::to_owned),
            name: self.name().to_owned(),
            uid: self.uid().to_owned(),
        }
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata()["deletionTimestamp"].is_string()
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        self.metadata()["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    pub fn created_at(&self) -> Option<Timestamp> {
        self.metadata()["creationTimestamp"].as_str()?.parse().ok()
    }

    /// When the deletion was asked for. A pod's `deletionTimestamp` lies its grace period later.
    pub fn deleted_at(&self) -> Option<Timestamp> {
        let time: Timestamp = self.metadata()["deletionTimestamp"].as_str()?.parse().ok()?;
        let grace = SignedDuration::from_secs(self.metadata()["deletionGracePeriodSeconds"].as_i64().unwrap_or(0));
        time.checked_sub(grace).ok()
    }

    /// A Namespace has a second list of finalizers, in its spec.
    pub fn spec_finalizers(&self) -> impl Iterator<Item = &str> {
        let list = self.0["spec"]["finalizers"].as_array().filter(|_| self.is_namespace());
        list.into_iter().flatten().filter_map(Value::as_str)
    }

    pub fn is_namespace(&self) -> bool {
        (self.api_version(), self.kind()) == ("v1", "Namespace")
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().any(|finalizer| finalizer == name)
    }

    /// The API version, kind and name of each owner.
    pub fn owners(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let references = self.metadata()["ownerReferences"].as_array().into_iter().flatten();
        references
            .filter_map(|owner| Some((owner["apiVersion"].as_str()?, owner["kind"].as_str()?, owner["name"].as_str()?)))
    }

    /// A copy that is small enough to keep: the metadata, without `managedFields`.
    pub fn outline(&self) -> Self {
        let fields = self.metadata().as_object().into_iter().flatten().filter(|(name, _)| *name != "managedFields");
        let metadata: Value = fields.map(|(name, value)| (name.clone(), value.clone())).collect();
        Self(serde_json::json!({"apiVersion": self.api_version(), "kind": self.kind(), "metadata": metadata}))
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata()["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata()["annotations"][key].as_str()
    }

    fn metadata(&self) -> &Value {
        &self.0["metadata"]
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(namespace) = &self.namespace {
            write!(f, "{namespace}/")?;
        }
        // Names of RBAC objects may hold any character.
        f.write_str(&crate::text::line(&self.name))
    }
}

/// The API group of an `apiVersion`; empty for the core group.
pub fn api_group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}
