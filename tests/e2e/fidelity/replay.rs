//! Sends a real API server the requests that plugins make in their offline cases, among the same objects.

use std::collections::BTreeSet;

use epilogue_tests::{Api, ControlPlane, Host, repository_path, until};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::calls::overlay;
use super::compare::Comparison;
use super::{define, items};
use crate::check::run;

/// The arguments with which `epilogue` prints what [`agrees`] needs.
pub const TEST: &str = "test --verbose --output json";

#[tokio::test]
async fn the_cases_of_bundled_plugins_get_the_same_replies_from_an_api_server() {
    let folders = std::fs::read_dir(repository_path("plugins")).unwrap().map(|entry| entry.unwrap().path());
    let mut cases = Vec::new();
    for folder in folders.filter(|folder| folder.join("cases").is_dir()) {
        let (passed, stdout, stderr) = run(Host::command().args(TEST.split(' ')).arg(&folder));
        assert!(passed, "{}: {stdout}{stderr}", folder.display());
        cases.extend_from_slice(items(&stdout.parse::<Value>().unwrap()["cases"]));
    }
    let verbs = agrees(&cases.into()).await;
    assert_eq!(Vec::from_iter(verbs), ["create", "delete", "get", "list", "patch"]);
}

#[tokio::test]
async fn so_do_calls_on_namespaces_and_on_other_kinds() {
    let folder = crate::check::directory(&[
        ("rule.yaml", include_bytes!("corners/rule.yaml")),
        ("cases/corners.yaml", include_bytes!("corners/cases.yaml")),
        ("puppet.wasm", &epilogue_tests::Build::guest("puppet")),
    ]);
    let (passed, stdout, stderr) = run(Host::command().args(TEST.split(' ')).arg(folder.path()));
    assert!(passed, "{stdout}{stderr}");
    assert!(!agrees(&stdout.parse::<Value>().unwrap()["cases"]).await.is_empty());
}

/// Replays each attempt that called the cluster, and returns the verbs that were used.
pub async fn agrees(cases: &Value) -> BTreeSet<String> {
    let attempts = items(cases).iter().flat_map(|case| {
        let attempts = items(&case["attempts"]).iter().chain(items(&case["secondRun"]));
        attempts.filter_map(move |attempt| Some((case, attempt.get("cluster")?)))
    });
    let attempts: Vec<_> = attempts.collect();
    let requests = || attempts.iter().flat_map(|(_, traffic)| items(&traffic["requests"]));
    if attempts.is_empty() {
        return BTreeSet::new();
    }
    let plane = ControlPlane::without_controllers().await.unwrap();
    let api = plane.api().await;
    for request in requests() {
        let [api_version, kind, plural] = ["apiVersion", "kind", "resource"].map(|field| text(&request[field]));
        if api_version.contains('.') && !api_version.contains(".k8s.io/") {
            let version = json!({"subresources": {"status": {}}});
            define(&api, api_version, kind, plural, request["namespaced"] == true, version).await;
        }
    }
    let mut differences = String::new();
    for (case, traffic) in &attempts {
        let comparison = Comparison::padded();
        let mut replay = Replay { api: &api, comparison, created: Vec::new() };
        if let Err(why) = replay.attempt(traffic).await {
            differences += &format!("{}: {why}\n", text(&case["name"]));
        }
        replay.clear().await;
    }
    assert!(differences.is_empty(), "{differences}");
    requests().map(|request| text(&request["verb"]).to_owned()).collect()
}

struct Replay<'a> {
    api: &'a Api,
    comparison: Comparison,
    /// The paths of the objects that may exist.
    created: Vec<String>,
}

impl Replay<'_> {
    async fn attempt(&mut self, traffic: &Value) -> Result<(), String> {
        let requests = items(&traffic["requests"]);
        let (namespaces, others): (Vec<_>, Vec<_>) =
            items(&traffic["objects"]).iter().partition(|object| object["kind"] == "Namespace");
        for namespace in &namespaces {
            self.put("/api/v1/namespaces", namespace).await;
        }
        for request in requests {
            self.ensure_namespace(&request["namespace"]).await;
        }
        for object in others {
            // An object of a kind that no request is about makes no difference.
            let is_about_it =
                |request: &&Value| request["kind"] == object["kind"] && request["apiVersion"] == object["apiVersion"];
            if let Some(request) = requests.iter().find(is_about_it) {
                self.ensure_namespace(&object["metadata"]["namespace"]).await;
                self.put(&collection(request, &object["metadata"]["namespace"]), object).await;
            }
        }
        for request in requests {
            self.request(request)
                .await
                .map_err(|why| format!("{} {} {}: {why}", request["verb"], request["kind"], request["name"]))?;
        }
        Ok(())
    }

    async fn request(&mut self, ours: &Value) -> Result<(), String> {
        let request = self.comparison.translate(ours);
        let all = collection(&request, &request["namespace"]);
        let one = format!("{all}/{}/{}", text(&request["name"]), text(&request["subresource"]))
            .trim_end_matches('/')
            .to_owned();
        let query = ["labelSelector", "fieldSelector", "continue"]
            .map(|name| format!("&{name}={}", utf8_percent_encode(text(&request[name]), NON_ALPHANUMERIC)));
        let (method, path) = match text(&request["verb"]) {
            "get" => ("GET", one),
            "list" => ("GET", format!("{all}?limit={}{}", request["limit"], query.concat())),
            "create" => ("POST", format!("{all}?fieldValidation=Strict")),
            "patch" => ("PATCH", one),
            _ => ("DELETE", one),
        };
        let shape = if request["verb"] == "list" { "PartialObjectMetadataList" } else { "PartialObjectMetadata" };
        let (status, real) = match request["metadataOnly"].as_bool() {
            Some(true) => self.api.get_as(&path, shape).await.unwrap(),
            _ => self.api.send(method, &path, request.get("body")).await.unwrap(),
        };
        if status == 201 {
            self.created.push(format!("{all}/{}", text(&real["metadata"]["name"])));
        }
        match ours.get("error") {
            // The host passes a 404 that names no object on without its status.
            Some(error) if error["status"].as_u64().unwrap_or(404) == u64::from(status) => Ok(()),
            None if status < 300 && method == "DELETE" => Ok(()),
            None if status < 300 => self.comparison.reply(&ours["reply"], &real),
            error => Err(format!("offline: {error:?}; really: {status} {}", real["message"])),
        }
    }

    /// Creates an object as the case has it, with its status and its deletion.
    async fn put(&mut self, collection: &str, ours: &Value) {
        let mut object = padding(ours);
        overlay(&mut object, ours.clone());
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.retain(|field, _| {
            !["uid", "resourceVersion", "deletionTimestamp", "deletionGracePeriodSeconds"].contains(&field.as_str())
        });
        let path = format!("{collection}/{}", text(&ours["metadata"]["name"]));
        if let Some(real) = self.api.get(&path).await {
            // The API server has a few of its own.
            return self.comparison.pair(&ours["metadata"]["uid"], &real["metadata"]["uid"]);
        }
        let mut real = self.api.call("POST", collection, Some(&object)).await.unwrap();
        let is_deleting = ours["metadata"]["deletionTimestamp"].is_string();
        if let Some(status) = ours.get("status").filter(|_| ours["kind"] != "Namespace") {
            let patch =
                json!({"status": if ours["kind"] == "Job" { padded_job_status(status) } else { status.clone() }});
            real = self.api.call("PATCH", &format!("{path}/status"), Some(&patch)).await.unwrap();
        }
        if is_deleting {
            real = self.api.call("DELETE", &path, None).await.unwrap();
        }
        if is_deleting && ours["kind"] == "Namespace" {
            let (maps, map) = (format!("{path}/configmaps?dryRun=All"), json!({"metadata": {"name": "probe"}}));
            let is_refused = async || (self.api.send("POST", &maps, Some(&map)).await.unwrap().0 == 403).then_some(());
            until("admission has seen the deletion", is_refused).await;
        }
        for field in ["uid", "resourceVersion"] {
            self.comparison.pair(&ours["metadata"][field], &real["metadata"][field]);
        }
        self.created.push(path);
    }

    async fn ensure_namespace(&self, name: &Value) {
        if name.is_string() {
            self.api.send("POST", "/api/v1/namespaces", Some(&json!({"metadata": {"name": name}}))).await.unwrap();
        }
    }

    async fn clear(self) {
        for path in self.created.iter().rev() {
            self.api.send("DELETE", path, Some(&json!({"gracePeriodSeconds": 0}))).await.unwrap();
            let (_, mut object) =
                self.api.send("PATCH", path, Some(&json!({"metadata": {"finalizers": null}}))).await.unwrap();
            if object["kind"] == "Namespace" {
                object["spec"] = json!({});
                self.api.send("PUT", &format!("{path}/finalize"), Some(&object)).await.unwrap();
            }
            assert_eq!(self.api.get(path).await, None);
        }
    }
}

/// What the API server requires, and a case may leave out.
fn padding(object: &Value) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": "example"}]});
    let labels = json!({"app": "padding"});
    match text(&object["kind"]) {
        "Pod" => json!({"spec": pod}),
        "Job" => json!({"spec": {"manualSelector": true}}),
        "Deployment" | "ReplicaSet" => {
            json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}})
        }
        "Service" => json!({"spec": {"ports": [{"port": 80}]}}),
        "Ingress" => json!({"spec": {"defaultBackend": {"service": {"name": "a", "port": {"number": 80}}}}}),
        "ClusterRoleBinding" => {
            json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "a"}})
        }
        "PersistentVolumeClaim" => {
            json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})
        }
        _ => json!({}),
    }
}

/// A Job that has ended must have the conditions and the times that lead up to that.
fn padded_job_status(status: &Value) -> Value {
    const TIME: &str = "2025-01-01T00:00:00Z";
    let mut padded = status.clone();
    for (end, before) in [("Complete", "SuccessCriteriaMet"), ("Failed", "FailureTarget")] {
        if items(&status["conditions"]).iter().any(|condition| condition["type"] == end) {
            padded["conditions"].as_array_mut().unwrap().push(json!({"type": before, "status": "True"}));
            overlay(&mut padded, json!({"startTime": TIME, "completionTime": (end == "Complete").then_some(TIME)}));
        }
    }
    padded
}

fn collection(request: &Value, namespace: &Value) -> String {
    let api_version = text(&request["apiVersion"]);
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = namespace.as_str().map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    format!("/{root}/{api_version}{scope}/{}", text(&request["resource"]))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
