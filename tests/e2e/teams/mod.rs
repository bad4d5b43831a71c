//! Rules as cluster objects. Each scene is an installation of its own, since classes and Rules have no namespace.

mod commands;
mod deletion;
mod objects;
mod threats;

use std::ops::Deref;

use epilogue_tests::{CLASS, CONFIG_MAP, Host, Kind, NAMESPACE, RULE, Ran, Scene, TEAM_RULE, finalizers, until};
use serde_json::{Value, json};

use crate::install::admin::{items, text};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// Two teams, `a` and `b`. The class and the instance are named like the first.
struct Teams {
    scene: Scene,
    a: String,
    b: String,
}

impl Deref for Teams {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}

fn merged(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    base
}

fn config_maps(more: Value) -> Value {
    merged(json!({"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": "clean=yes"}), more)
}

fn path(kind: Kind, namespace: &str, name: &str) -> String {
    format!("{}/{name}", kind.path(namespace))
}

impl Teams {
    async fn new() -> Self {
        let teams = Self::of(Scene::new().await).await;
        teams.install_crds().await;
        teams
    }

    /// With the class, a rule `web` for each team, and a host under which both are ready.
    async fn at_work() -> (Self, Host) {
        let teams = Self::new().await;
        teams.class(json!({})).await;
        let host = teams.start().await;
        for namespace in [&teams.a, &teams.b] {
            teams.ready(&teams.rule(namespace, "web", json!({})).await).await;
        }
        (teams, host)
    }

    async fn of(scene: Scene) -> Self {
        let (a, b) = (scene.namespace.clone(), format!("{}-b", scene.namespace));
        scene.create_other(NAMESPACE, &b, json!({})).await;
        Self { scene, a, b }
    }

    async fn start(&self) -> Host {
        let host = Host::spawn(self.host_command().args(["--cluster-rules", "--instance", &self.a]));
        host.ready().await;
        host
    }

    async fn epilogue(&self, arguments: &str) -> Ran {
        self.scene.epilogue(&format!("{arguments} --instance NS")).await
    }

    async fn ledger(&self, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
        let path = format!("{}-{}", self.ledger_path(), self.a);
        let read = async || self.api.get(&path).await?["data"]["ledger.json"].as_str()?.parse().ok();
        until(&format!("the ledger shows {what}"), async || read().await.filter(&fits)).await
    }

    async fn status_says(&self, flags: &str, code: i32, texts: &[&str]) -> Ran {
        until(&format!("status exits {code} with {texts:?}"), async || {
            let ran = self.epilogue(format!("status {flags}").trim()).await;
            let words = ran.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
            (ran.code == code && texts.iter().all(|text| words.contains(text))).then_some(ran)
        })
        .await
    }

    fn document(&self, kind: Kind, name: &str, spec: Value) -> Value {
        let metadata = json!({"name": name, "labels": {"epilogue.dev/instance": self.a}});
        json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec})
    }

    /// Creates or replaces it, and returns its path.
    async fn apply(&self, kind: Kind, namespace: &str, name: &str, spec: Value) -> String {
        let path = path(kind, namespace, name);
        let apply = format!("{path}?fieldManager=test&force=true");
        self.api.call("PATCH", &apply, Some(&self.document(kind, name, spec))).await.unwrap();
        path
    }

    fn class_spec(&self, changes: Value) -> Value {
        let grant = json!({"url": self.url("/{{ object.metadata.namespace }}/"), "methods": ["DELETE"]});
        let spec = json!({
            "namespaces": [self.a, self.b], "kinds": [{"apiVersion": "v1", "kind": "ConfigMap"}], "plugin": "http-call",
            "allow": {"http": [grant]}, "retry": {"min": "50ms", "max": "200ms"},
        });
        merged(spec, changes)
    }

    async fn class(&self, changes: Value) -> String {
        self.apply(CLASS, "", &self.a, self.class_spec(changes)).await
    }

    /// A config that sends `DELETE /NAMESPACE/RULE/OBJECT`.
    fn config(&self, namespace: &str, rule: &str) -> Value {
        json!({"method": "DELETE", "url": self.url(&format!("/{namespace}/{rule}/{{{{ object.metadata.name }}}}"))})
    }

    fn rule_spec(&self, namespace: &str, name: &str, changes: Value) -> Value {
        merged(
            json!({"class": self.a, "match": [config_maps(json!({}))], "config": self.config(namespace, name)}),
            changes,
        )
    }

    async fn rule(&self, namespace: &str, name: &str, changes: Value) -> String {
        self.apply(TEAM_RULE, namespace, name, self.rule_spec(namespace, name, changes)).await
    }

    async fn until(&self, path: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        until(&format!("{path} {what}"), async || {
            Some(self.api.get(path).await.unwrap_or_else(|| panic!("{path} is gone"))).filter(&holds)
        })
        .await
    }

    /// Waits for the condition Ready of the present generation.
    async fn says(&self, path: &str, reason: &str, message: &str) -> Value {
        self.until(path, &format!("is {reason} because of {message:?}"), |object| {
            let ready = condition(object, "Ready");
            object["status"]["observedGeneration"] == object["metadata"]["generation"]
                && ready["reason"] == reason
                && text(&ready["message"]).contains(message)
        })
        .await
    }

    async fn ready(&self, path: &str) -> Value {
        self.says(path, "Working", "").await
    }

    fn finalizer(&self, rule: &str) -> String {
        format!("namespacerule.{}.epilogue.dev/{rule}", self.a)
    }

    /// A ConfigMap that the teams' rules select. Returns its path.
    async fn target(&self, namespace: &str, name: &str) -> String {
        self.create_other(CONFIG_MAP, name, json!({"metadata": {"namespace": namespace, "labels": {"clean": "yes"}}}))
            .await;
        path(CONFIG_MAP, namespace, name)
    }

    async fn has(&self, path: &str, finalizer: &str) {
        self.until(path, &format!("has {finalizer}"), |object| finalizers(object).contains(&finalizer)).await;
    }

    /// A target with the finalizer of rule `web`.
    async fn protected(&self, namespace: &str, name: &str) -> String {
        let path = self.target(namespace, name).await;
        self.has(&path, &self.finalizer("web")).await;
        path
    }

    async fn delete(&self, path: &str) {
        self.api.call("DELETE", path, None).await.unwrap();
    }

    async fn doomed(&self, namespace: &str, name: &str) -> String {
        let path = self.protected(namespace, name).await;
        self.delete(&path).await;
        path
    }

    async fn gone(&self, path: &str) {
        until(&format!("{path} is gone"), async || self.api.get(path).await.is_none().then_some(())).await;
    }

    async fn cleans(&self, namespace: &str, name: &str) {
        self.gone(&self.doomed(namespace, name).await).await;
        assert!(
            self.backend.lines().contains(&format!("DELETE /{namespace}/web/{name}")),
            "{:?}",
            self.backend.lines()
        );
    }

    /// Waits until rule `web` holds the target.
    async fn held(&self, path: &str, state: &str, reason: &str) -> Value {
        let key = format!("status.{}", self.finalizer("web"));
        self.until(path, &format!("is {state} because of {reason:?}"), |object| {
            let status: Value = text(&object["metadata"]["annotations"][&key]).parse().unwrap_or_default();
            status["state"] == state && text(&status["reason"]).contains(reason)
        })
        .await
    }
}

fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    items(&object["status"]["conditions"]).find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}
