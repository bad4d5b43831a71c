//! What a person does in each flow. Each step waits for the cluster and not for the host, so a flow goes on through a crash.

use clap::ValueEnum;
use epilogue_tests::audit::{self, INTENT, Mood, RESOURCE, RETAIN, SELECTOR};
use epilogue_tests::{CLASS, CONFIG_MAP, HOLD, Kind, NAMESPACE, SECRET, TEAM_RULE, finalizers, overlay, until};
use serde_json::{Value, json};

use crate::run::Run;

/// For an object that has someone else's finalizer too.
const HELD: &[(&str, &str)] = &[(INTENT, "keep")];
const RELEASE: &str = "release --all --yes";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Flow {
    Clean,
    TwoSteps,
    Skip,
    Brake,
    Retire,
    Rename,
    Release,
    Shared,
    Secret,
    Team,
}

impl Flow {
    pub async fn play(self, run: &Run) {
        match self {
            Self::Clean => clean(run).await,
            Self::TwoSteps => two_steps(run).await,
            Self::Skip => skip(run).await,
            Self::Brake => brake(run).await,
            Self::Retire => retire(run).await,
            Self::Rename => rename(run).await,
            Self::Release => release(run).await,
            Self::Shared => shared(run).await,
            Self::Secret => secret(run).await,
            Self::Team => team(run).await,
        }
    }

    /// After the last chance of a fault.
    pub async fn conclude(self, run: &Run) {
        // A host that starts once the command has ended adds its finalizers again, as the command says it will.
        if self == Self::Release && run.starts.get() > 1 {
            run.insist(RELEASE).await;
            run.settle().await;
        }
        run.insist("status").await;
    }
}

async fn clean(run: &Run) {
    run.begin(json!({})).await;
    run.protected("a", &[]).await;
    run.protected("b", HELD).await;
    run.delete(CONFIG_MAP, "a").await;
    run.gone(CONFIG_MAP, "a").await;
    run.delete(CONFIG_MAP, "b").await;
    run.scene.has_finalizers("b", &[HOLD]).await;
}

async fn two_steps(run: &Run) {
    run.terms.borrow_mut().steps = 2;
    run.outside.set(Mood::BusyAt(2));
    run.begin(json!({"config": [run.outside.step(1), run.outside.step(2)]})).await;
    run.protected("a", &[]).await;
    run.delete(CONFIG_MAP, "a").await;
    run.held("a", "waiting").await;
    run.outside.set(Mood::Working);
    run.gone(CONFIG_MAP, "a").await;
}

async fn skip(run: &Run) {
    run.outside.set(Mood::BusyAt(1));
    run.begin(json!({"skipWhen": audit::skip_when()})).await;
    run.protected("a", &[]).await;
    run.protected("b", &[(RETAIN, "yes")]).await;
    run.delete(CONFIG_MAP, "a").await;
    run.held("a", "waiting").await;
    let key = format!("skip.{}", run.finalizer("main"));
    run.scene.patch("a", json!({"metadata": {"annotations": {key: "the backend is retired"}}})).await;
    run.gone(CONFIG_MAP, "a").await;
    run.delete(CONFIG_MAP, "b").await;
    run.gone(CONFIG_MAP, "b").await;
}

async fn brake(run: &Run) {
    run.terms.borrow_mut().brake = Some(1);
    run.begin(json!({"brake": {"max": 1, "per": "1h"}})).await;
    run.protected("a", &[]).await;
    run.protected("b", &[]).await;
    run.delete(CONFIG_MAP, "a").await;
    run.gone(CONFIG_MAP, "a").await;
    run.delete(CONFIG_MAP, "b").await;
    run.held("b", "braked").await;
    // So that a host which is killed with the brake tripped has its chance to forget that.
    run.settle().await;
    let now = run.outside.revision().await;
    run.terms.borrow_mut().resumed_at = Some(now);
    run.insist("resume main").await;
    run.gone(CONFIG_MAP, "b").await;
}

async fn retire(run: &Run) {
    run.begin(json!({})).await;
    run.protected("a", HELD).await;
    run.outside.set(Mood::BusyAt(1));
    let now = run.outside.revision().await;
    run.terms.borrow_mut().retiring_since = Some(now);
    run.write_rule("main", json!({"mode": "Retire", "retire": {"confirm": "main"}}));
    run.held("a", "waiting").await;
    run.outside.set(Mood::Working);
    run.scene.has_finalizers("a", &[HOLD]).await;
    run.scene.wait("a", "has no status", |object| states(object).next().is_none()).await;
}

async fn rename(run: &Run) {
    run.outside.set(Mood::BusyAt(1));
    run.begin(json!({})).await;
    run.protected("live", &[]).await;
    run.protected("deleting", &[]).await;
    run.delete(CONFIG_MAP, "deleting").await;
    run.held("deleting", "waiting").await;
    run.write_rule("renamed", json!({"finalizer": {"formerNames": [run.finalizer("main")]}}));
    run.scene.has_finalizers("live", &[&run.finalizer("renamed")]).await;
    let key = format!("status.{}", run.finalizer("renamed"));
    run.scene.wait("deleting", "is taken over", |object| object["metadata"]["annotations"][&key].is_string()).await;
    run.outside.set(Mood::Working);
    run.gone(CONFIG_MAP, "deleting").await;
    run.delete(CONFIG_MAP, "live").await;
    run.gone(CONFIG_MAP, "live").await;
}

async fn release(run: &Run) {
    run.outside.set(Mood::BusyAt(1));
    run.begin(json!({})).await;
    run.protected("live", HELD).await;
    run.protected("deleting", &[]).await;
    run.delete(CONFIG_MAP, "deleting").await;
    run.held("deleting", "waiting").await;
    run.settle().await;
    let now = run.outside.revision().await;
    run.terms.borrow_mut().released_since = Some(now);
    let starts = run.starts.get();
    run.insist(RELEASE).await;
    // Unless a new host has come since, a command that succeeds has left nothing.
    let left = run.scene.list().await;
    assert!(run.starts.get() > starts || left.iter().map(finalizers).eq([[HOLD]]), "the command has left {left:?}");
}

async fn shared(run: &Run) {
    run.begin(json!({"resource": audit::resource()})).await;
    for name in ["a", "b"] {
        run.protected(name, &[(RESOURCE, "x")]).await;
    }
    for name in ["a", "b"] {
        run.delete(CONFIG_MAP, name).await;
        run.gone(CONFIG_MAP, name).await;
    }
}

async fn secret(run: &Run) {
    run.terms.borrow_mut().token = Some("the-tenants-own".to_owned());
    run.scene.put_secret(&run.scene.namespace, "login", json!({"token": "the-tenants-own"})).await;
    run.outside.set(Mood::BusyAt(1));
    run.begin(json!({"allow": run.outside.grants_with("login")})).await;
    run.protected("a", &[]).await;
    run.until(SECRET, "login", "is kept", |secret| !finalizers(secret).is_empty()).await;
    run.delete(SECRET, "login").await;
    run.delete(CONFIG_MAP, "a").await;
    run.held("a", "waiting").await;
    run.outside.set(Mood::Working);
    run.gone(SECRET, "login").await;
}

async fn team(run: &Run) {
    let (scene, namespace) = (&run.scene, &run.scene.namespace);
    let document = |spec| json!({"metadata": {"labels": {"epilogue.dev/instance": namespace}}, "spec": spec});
    let class = json!({
        "namespaces": [namespace],
        "kinds": [{"apiVersion": "v1", "kind": "ConfigMap"}],
        "plugin": "http-call",
        "allow": run.outside.grants(),
    });
    let entry = json!({"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": SELECTOR});
    scene.create_other(CLASS, namespace, document(class)).await;
    run.outside.set(Mood::BusyAt(1));
    run.start_host();
    run.settle().await;
    let rule = json!({"class": namespace, "match": [entry], "config": run.outside.step(1)});
    scene.create_other(TEAM_RULE, "web", document(rule)).await;
    run.protected("a", &[]).await;
    run.delete(NAMESPACE, namespace).await;
    run.held("a", "waiting").await;
    run.until(TEAM_RULE, "web", "says that it waits", |rule| rule["status"]["conditions"][0]["reason"] == "Deleting")
        .await;
    run.outside.set(Mood::Working);
    run.gone(NAMESPACE, namespace).await;
}

/// The states in an object's status annotations.
fn states(object: &Value) -> impl Iterator<Item = Value> {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.filter_map(|(_, value)| Some(value.as_str()?.parse::<Value>().ok()?["state"].clone()))
}

impl Run {
    async fn begin(&self, changes: Value) {
        self.write_rule("main", changes);
        self.start_host();
        self.ready().await;
    }

    /// Replaces the only rule. Top-level keys of `changes` replace its own.
    pub fn write_rule(&self, name: &str, changes: Value) {
        let entry = self.scene.entry(json!({"labelSelector": SELECTOR}));
        let mut spec = json!({"match": [entry], "config": self.outside.step(1), "allow": self.outside.grants()});
        overlay(&mut spec, changes);
        self.scene.write("rule.yaml", self.scene.rule(name, spec));
    }

    fn finalizer(&self, rule: &str) -> String {
        format!("{}.epilogue.dev/{rule}", self.scene.namespace)
    }

    async fn protected(&self, name: &str, annotations: &[(&str, &str)]) {
        self.scene.create(name, audit::target(annotations)).await;
        self.scene.wait(name, "is protected", |object| finalizers(object).iter().any(|name| *name != HOLD)).await;
    }

    async fn held(&self, name: &str, state: &str) {
        self.scene.wait(name, &format!("is {state}"), |object| states(object).any(|found| found == state)).await;
    }

    async fn until(&self, kind: Kind, name: &str, what: &str, holds: impl Fn(&Value) -> bool) {
        let path = self.scene.path_of(kind, name);
        until(&format!("{name} {what}"), async || self.scene.api.get(&path).await.filter(&holds)).await;
    }

    async fn delete(&self, kind: Kind, name: &str) {
        self.scene.api.call("DELETE", &self.scene.path_of(kind, name), None).await.unwrap();
    }

    async fn gone(&self, kind: Kind, name: &str) {
        let path = self.scene.path_of(kind, name);
        until(&format!("{name} is gone"), async || self.scene.api.get(&path).await.is_none().then_some(())).await;
    }
}
