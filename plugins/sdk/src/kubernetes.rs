//! The Kubernetes API, as far as the rule's `allow.kubernetes` grants it. Every read is live.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::host::kubernetes as api;
use crate::{CallError, ErrorKind, Target, Value, json};

const PAGE_SIZE: u32 = 100;
const NO_OPTIONS: &str = "{}";

/// An object of which only the metadata is read.
#[derive(Debug, Clone, Deserialize)]
pub struct PartialObject {
    /// The object's metadata.
    pub metadata: Metadata,
}

/// The commonly used part of an object's metadata.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: String,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
    pub deletion_timestamp: Option<String>,
    pub deletion_grace_period_seconds: Option<i64>,
}

/// An entry of `metadata.ownerReferences`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

/// What becomes of a deleted object's dependents.
#[derive(Debug, Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
pub enum Propagation {
    /// They are deleted after it.
    #[default]
    Background,
    /// It stays until they are gone.
    Foreground,
    /// They live on.
    Orphan,
}

/// The objects of one kind.
#[derive(Debug, Clone)]
#[must_use]
pub struct Api {
    collection: api::Collection,
    is_optional: bool,
}

impl Api {
    /// A cluster-scoped kind, or a namespaced one across all namespaces.
    pub fn new(api_version: impl Into<String>, kind: impl Into<String>) -> Self {
        let collection = api::Collection { api_version: api_version.into(), kind: kind.into(), namespace: None };
        Self { collection, is_optional: false }
    }

    /// Like [`Api::new`], for a type of `k8s-openapi`, as in `Api::of::<Pod>()`.
    #[cfg(feature = "k8s-openapi")]
    pub fn of<K: k8s_openapi::Resource>() -> Self {
        Self::new(K::API_VERSION, K::KIND)
    }

    /// Narrows to one namespace.
    pub fn in_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.collection.namespace = Some(namespace.into());
        self
    }

    /// Narrows to the target's namespace, if it has one.
    pub fn beside(mut self, target: &Target) -> Self {
        self.collection.namespace.clone_from(&target.namespace);
        self
    }

    /// For a kind whose CRD may not be installed. Reads then find nothing, once the host has proven it absent.
    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    fn read_options(&self) -> Value {
        if self.is_optional { json!({"optional": true}) } else { json!({}) }
    }

    /// Reads one object, or `None` if there is none of that name.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, CallError> {
        self.read(name, &self.read_options())
    }

    /// Like [`Api::get`], but fetches only metadata.
    pub fn get_metadata(&self, name: &str) -> Result<Option<Metadata>, CallError> {
        let mut options = self.read_options();
        options["metadataOnly"] = true.into();
        Ok(self.read::<PartialObject>(name, &options)?.map(|object| object.metadata))
    }

    fn read<T: DeserializeOwned>(&self, name: &str, options: &Value) -> Result<Option<T>, CallError> {
        match api::get(&self.collection, name, &options.to_string()) {
            Err(error) if error.status == Some(404) => Ok(None),
            reply => parse(&reply?).map(Some),
        }
    }

    /// Lists every object, fetching pages as they are needed.
    pub fn list<T: DeserializeOwned>(&self) -> List<T> {
        List {
            collection: self.collection.clone(),
            options: self.read_options(),
            page_size: PAGE_SIZE,
            page: Vec::new().into_iter(),
            finished: false,
        }
    }

    /// Like [`Api::list`], but fetches only metadata.
    pub fn list_metadata(&self) -> List<PartialObject> {
        let mut list = self.list();
        list.options["metadataOnly"] = true.into();
        list
    }

    /// Creates an object and returns it.
    pub fn create(&self, object: &Value) -> Result<Value, CallError> {
        parse(&api::create(&self.collection, &object.to_string(), NO_OPTIONS)?)
    }

    /// Like [`Api::create`], for an object that has a type.
    pub fn create_typed<T: Serialize + DeserializeOwned>(&self, object: &T) -> Result<T, CallError> {
        parse(&api::create(&self.collection, &serde_json::to_string(object).map_err(CallError::json)?, NO_OPTIONS)?)
    }

    /// Applies a merge patch (a JSON object) or a JSON patch (an array), and returns the object.
    pub fn patch(&self, name: &str, patch: &Value) -> Result<Value, CallError> {
        parse(&api::patch(&self.collection, name, &patch.to_string(), NO_OPTIONS)?)
    }

    /// Like [`Api::patch`], for the `status` subresource.
    pub fn patch_status(&self, name: &str, patch: &Value) -> Result<Value, CallError> {
        parse(&api::patch(&self.collection, name, &patch.to_string(), r#"{"subresource":"status"}"#)?)
    }

    /// Starts deleting the object with this UID. One that is already gone is success.
    pub fn delete(&self, name: &str, uid: &str) -> Result<(), CallError> {
        self.delete_with(name, uid, Propagation::Background)
    }

    /// Like [`Api::delete`], and says what becomes of the object's dependents.
    pub fn delete_with(&self, name: &str, uid: &str, propagation: Propagation) -> Result<(), CallError> {
        match api::delete(&self.collection, name, uid, &json!({"propagationPolicy": propagation}).to_string()) {
            Err(error) if error.status == Some(404) => Ok(()),
            reply => Ok(reply?),
        }
    }

    /// Deletes whichever object has this name, and tells whether it is gone yet. Needs `get` and `delete`.
    pub fn ensure_gone(&self, name: &str) -> Result<bool, CallError> {
        match self.get_metadata(name)? {
            None => Ok(true),
            Some(object) if object.deletion_timestamp.is_some() => Ok(false),
            Some(object) => {
                self.delete(name, &object.uid)?;
                Ok(self.get_metadata(name)?.is_none())
            }
        }
    }
}

/// An iterator over all pages of a list. It ends after its first error, so that a list cut
/// short never looks complete.
#[must_use]
pub struct List<T> {
    collection: api::Collection,
    options: Value,
    page_size: u32,
    page: std::vec::IntoIter<T>,
    finished: bool,
}

#[derive(Deserialize)]
struct Page<T> {
    items: Option<Vec<T>>,
    metadata: PageMetadata,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(default, rename = "continue")]
    next: String,
}

impl<T: DeserializeOwned> List<T> {
    /// Keeps the objects that a label selector matches.
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.options["labelSelector"] = selector.into().into();
        self
    }

    /// Keeps the objects that a field selector matches.
    pub fn fields(mut self, selector: impl Into<String>) -> Self {
        self.options["fieldSelector"] = selector.into().into();
        self
    }

    fn fetch(&mut self) -> Result<Page<T>, CallError> {
        loop {
            self.options["limit"] = self.page_size.into();
            match api::list_page(&self.collection, &self.options.to_string()) {
                Err(error) if error.kind == ErrorKind::TooLarge && self.page_size > 1 => {
                    self.page_size = self.page_size.div_ceil(4);
                }
                reply => return parse(&reply?),
            }
        }
    }
}

impl<T: DeserializeOwned> Iterator for List<T> {
    type Item = Result<T, CallError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(item) = self.page.next() {
                return Some(Ok(item));
            }
            if self.finished {
                return None;
            }
            match self.fetch() {
                Ok(page) => {
                    self.finished = page.metadata.next.is_empty();
                    self.options["continue"] = page.metadata.next.into();
                    self.page = page.items.unwrap_or_default().into_iter();
                }
                Err(error) => {
                    self.finished = true;
                    return Some(Err(error));
                }
            }
        }
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, CallError> {
    serde_json::from_str(json).map_err(CallError::json)
}
