//! The only writes that the host makes to a target or a rule object.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use http::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{ApiError, Cluster, Depth, Kind, Queue, Request};
use crate::object::{Identity, Object};
use crate::rule::Rule;

/// A change to our finalizer entries that fails unless the object is as we saw it.
///
/// It always tests the UID, so it cannot land on a successor of the same name.
#[derive(Debug, Clone, PartialEq)]
pub struct FinalizerPatch {
    pub target: Identity,
    edit: Arc<Edit>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Edit {
    add: Vec<String>,
    remove: Vec<String>,
    seen: Vec<String>,
    resource_version: Option<String>,
    drop_annotations: BTreeSet<String>,
}

/// Most objects of a kind need the same edit, which a long queue then holds only once.
#[derive(Default)]
pub struct Edits(HashSet<Arc<Edit>>);

impl Edits {
    const MOST: usize = 64;

    pub fn share(&mut self, patch: FinalizerPatch) -> FinalizerPatch {
        if let Some(edit) = self.0.get(&patch.edit) {
            return FinalizerPatch { edit: edit.clone(), ..patch };
        }
        if self.0.len() == Self::MOST {
            self.0.clear();
        }
        self.0.insert(patch.edit.clone());
        patch
    }
}

impl FinalizerPatch {
    /// For a live object. A removal also tests the resource version: if a deletion began in the
    /// meantime, it would skip the cleanup.
    pub fn edit(object: &Object, add: Vec<String>, remove: Vec<String>) -> Self {
        Self::new(object, Edit::new(object, add, remove))
    }

    /// After a cleanup or a let-go. It takes the rule's annotations along.
    pub fn release(object: &Object, rule: &Rule) -> Self {
        Self::new(object, Edit { resource_version: None, ..Edit::strip(object, &[rule]) })
    }

    /// Takes off all that these rules put on. A deletion that began since the object was read makes it fail.
    pub fn strip(object: &Object, rules: &[&Rule]) -> Self {
        Self::new(object, Edit::strip(object, rules))
    }

    pub fn adds(&self) -> &[String] {
        &self.edit.add
    }

    pub fn changes(&self, finalizer: &str) -> bool {
        self.edit.add.iter().chain(&self.edit.remove).any(|name| name == finalizer)
    }

    fn new(object: &Object, edit: Edit) -> Self {
        Self { target: object.identity(), edit: Arc::new(edit) }
    }
}

impl Edit {
    fn new(object: &Object, add: Vec<String>, remove: Vec<String>) -> Self {
        let resource_version = (!remove.is_empty()).then(|| object.resource_version().to_owned());
        let seen = object.finalizers().map(str::to_owned).collect();
        Self { add, remove, seen, resource_version, drop_annotations: BTreeSet::new() }
    }

    fn strip(object: &Object, rules: &[&Rule]) -> Self {
        let annotations = rules.iter().flat_map(|rule| [rule.status_annotation(), rule.retry_annotation()]);
        let drop_annotations = annotations.filter(|key| object.annotation(key).is_some()).collect();
        let remove = rules.iter().flat_map(|rule| rule.finalizers_on(object)).map(str::to_owned).collect();
        let edit = Self { drop_annotations, ..Self::new(object, Vec::new(), remove) };
        Self { resource_version: edit.resource_version.clone().filter(|_| !object.is_deleting()), ..edit }
    }

    fn operations(&self, uid: &str) -> Value {
        const LIST: &str = "/metadata/finalizers";
        let test = |path: &str, value: Value| json!({"op": "test", "path": path, "value": value});
        let remove = |path: &str| json!({"op": "remove", "path": path});
        let mut operations = vec![test("/metadata/uid", json!(uid))];
        operations
            .extend(self.resource_version.iter().map(|version| test("/metadata/resourceVersion", json!(version))));
        if self.add.is_empty() {
            // From the back, so that the indices hold. Changes behind our entry do not get in the way.
            for (index, name) in self.seen.iter().enumerate().rev().filter(|(_, name)| self.remove.contains(name)) {
                let entry = format!("{LIST}/{index}");
                operations.extend([test(&entry, json!(name)), remove(&entry)]);
            }
        } else {
            let wanted: Vec<_> = self.seen.iter().filter(|name| !self.remove.contains(name)).chain(&self.add).collect();
            // The API server takes a test for null to mean that the list is absent.
            operations.push(test(LIST, if self.seen.is_empty() { Value::Null } else { json!(self.seen) }));
            operations.push(json!({"op": "add", "path": LIST, "value": wanted}));
        }
        operations.extend(
            self.drop_annotations
                .iter()
                .map(|key| remove(&format!("/metadata/annotations/{}", key.replace('/', "~1")))),
        );
        operations.into()
    }
}

/// Tells one version of an object from the others.
#[derive(Debug, PartialEq)]
pub struct Patched {
    resource_version: String,
    finalizers: usize,
}

impl Patched {
    pub fn of(object: &Object) -> Self {
        Self { resource_version: object.resource_version().to_owned(), finalizers: object.finalizers().count() }
    }
}

#[derive(Deserialize)]
struct Reply {
    metadata: ReplyMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReplyMetadata {
    /// Only there so that a reply which is no object, such as a Status, is refused.
    #[serde(rename = "uid")]
    _uid: IgnoredAny,
    #[serde(default)]
    resource_version: String,
    finalizers: Option<Vec<String>>,
}

impl Cluster {
    pub async fn patch_finalizers(&self, kind: &Kind, patch: &FinalizerPatch) -> Result<Patched, ApiError> {
        let FinalizerPatch { target, edit } = patch;
        match self.send_edit(kind, target, edit).await {
            // Admission may let finalizers change and refuse any other edit, as the check on a RoleBinding does.
            // Tidying our annotations away must not keep the object.
            Err(ApiError::Refused {
                code: StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN | StatusCode::UNPROCESSABLE_ENTITY,
                ..
            }) if !edit.drop_annotations.is_empty() => {
                self.send_edit(kind, target, &Edit { drop_annotations: BTreeSet::new(), ..Edit::clone(edit) }).await
            }
            sent => sent,
        }
    }

    async fn send_edit(&self, kind: &Kind, target: &Identity, edit: &Edit) -> Result<Patched, ApiError> {
        let request = Request::patch(kind.path_of(target), &edit.operations(&target.uid)).depth(Depth::Metadata);
        let request = if edit.add.is_empty() { request } else { request.queue(Queue::Adds) };
        let reply = serde_json::from_slice::<Reply>(&self.send(request).await?)?.metadata;
        let stored = reply.finalizers.unwrap_or_default();
        let is_stored = |name: &String| stored.contains(name);
        if edit.add.iter().all(is_stored) && !edit.remove.iter().any(is_stored) {
            return Ok(Patched { resource_version: reply.resource_version, finalizers: stored.len() });
        }
        let message = "the change to the finalizers was undone, most likely by a mutating admission webhook".to_owned();
        Err(ApiError::Refused { code: StatusCode::OK, message })
    }

    /// Replaces the status, unless the object has changed since that version.
    pub async fn set_status(
        &self,
        kind: &Kind,
        target: &Identity,
        version: &str,
        status: Value,
    ) -> Result<(), ApiError> {
        // A version that is set makes a race a conflict, where a failed test would look like a refusal.
        let patch = json!([
            {"op": "add", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.send(Request::patch(kind.path_of(target) + "/status", &patch).depth(Depth::Metadata)).await.map(drop)
    }

    /// Sets an annotation, or removes it.
    pub async fn annotate(
        &self,
        kind: &Kind,
        target: &Identity,
        key: &str,
        value: Option<&str>,
    ) -> Result<(), ApiError> {
        // A UID cannot change, so naming it makes the patch fail on a successor.
        let patch = json!({"metadata": {"uid": target.uid, "annotations": {key: value}}});
        self.send(Request::patch(kind.path_of(target), &patch).depth(Depth::Metadata)).await.map(drop)
    }
}
