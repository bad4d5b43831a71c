//! Creates and changes a scene's objects, and waits for what the host does to them.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::{Kind, OURS, Scene, finalizers, overlay, until};

impl Scene {
    pub fn path(&self, name: &str) -> String {
        self.path_of(self.kind, name)
    }

    pub fn path_of(&self, kind: Kind, name: &str) -> String {
        format!("{}/{name}", kind.path(&self.namespace))
    }

    pub async fn create(&self, name: &str, object: Value) -> Value {
        self.create_other(self.kind, name, object).await
    }

    /// In the scene's namespace, unless the object names another.
    pub async fn create_other(&self, kind: Kind, name: &str, mut object: Value) -> Value {
        overlay(&mut object, json!({"apiVersion": kind.api_version, "kind": kind.kind}));
        object["metadata"]["name"] = json!(name);
        let path = kind.path(object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace));
        self.api.call("POST", &path, Some(&object)).await.unwrap()
    }

    /// Creates or replaces a Secret's data.
    pub async fn put_secret(&self, namespace: &str, name: &str, data: Value) {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
        let path = format!("/api/v1/namespaces/{namespace}/secrets/{name}?fieldManager=test&force=true");
        self.api.call("PATCH", &path, Some(&secret)).await.unwrap();
    }

    /// Creates a target, and waits for the host to add its finalizer.
    pub async fn protected(&self, name: &str, object: Value) -> Value {
        self.create(name, object).await;
        self.wait(name, "has our finalizer", |object| finalizers(object).contains(&OURS)).await
    }

    /// Creates a target, waits for our finalizer, and deletes the target.
    pub async fn doomed(&self, name: &str) -> Value {
        let object = self.protected(name, json!({})).await;
        self.delete(name).await;
        object
    }

    pub async fn get(&self, name: &str) -> Value {
        self.api.get(&self.path(name)).await.unwrap_or_else(|| panic!("{name} is gone"))
    }

    pub async fn list(&self) -> Vec<Value> {
        self.api.get(&self.kind.path(&self.namespace)).await.unwrap()["items"].as_array().unwrap().clone()
    }

    pub async fn patch(&self, name: &str, patch: Value) -> Value {
        self.api.call("PATCH", &self.path(name), Some(&patch)).await.unwrap()
    }

    pub async fn delete(&self, name: &str) {
        self.api.call("DELETE", &self.path(name), None).await.unwrap();
    }

    /// Waits for a condition on a target, and fails at once if the target goes.
    pub async fn wait(&self, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        until(&format!("{name} {what}"), async || Some(self.get(name).await).filter(&holds)).await
    }

    pub async fn has_finalizers(&self, name: &str, expected: &[&str]) -> Value {
        self.wait(name, &format!("has the finalizers {expected:?}"), |object| finalizers(object) == expected).await
    }

    pub async fn gone(&self, name: &str) {
        until(&format!("{name} is gone"), async || self.api.get(&self.path(name)).await.is_none().then_some(())).await;
    }

    pub async fn all_gone(&self) {
        until("every target is gone", async || self.list().await.is_empty().then_some(())).await;
    }

    /// Waits until rule `main` holds the target in this state, for a reason that contains `text`.
    pub async fn held(&self, name: &str, state: &str, text: &str) -> Value {
        self.held_by("main", name, state, text).await
    }

    pub async fn held_by(&self, rule: &str, name: &str, state: &str, text: &str) -> Value {
        let key = format!("status.epilogue.dev/{rule}");
        until(&format!("{name} is {state} because of {text:?}"), async || {
            let object = self.get(name).await;
            let status: Value = object["metadata"]["annotations"][&key].as_str()?.parse().ok()?;
            let fits = status["uid"] == object["metadata"]["uid"]
                && status["state"] == state
                && status["reason"].as_str()?.contains(text);
            fits.then_some(status)
        })
        .await
    }

    /// Waits until the host has seen every change to its targets so far. Rule `main` must match the marker.
    pub async fn catch_up(&self, marker: Value) {
        static MARKERS: AtomicUsize = AtomicUsize::new(0);
        self.protected(&format!("marker-{}", MARKERS.fetch_add(1, Ordering::Relaxed)), marker).await;
    }

    pub async fn events(&self, namespace: &str, name: &str, reason: &str) -> Vec<Value> {
        let path =
            format!("/api/v1/namespaces/{namespace}/events?fieldSelector=involvedObject.name={name},reason={reason}");
        self.api.get(&path).await.unwrap()["items"].as_array().unwrap().clone()
    }

    /// Waits for an Event about a target, and returns it.
    pub async fn event(&self, name: &str, reason: &str) -> Value {
        until(&format!("{name} has a {reason} Event"), async || self.events(&self.namespace, name, reason).await.pop())
            .await
    }
}
