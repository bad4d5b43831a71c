//! Holds what Epilogue does in Kubernetes' place to what a real API server does: CEL, and the cluster of offline cases.

mod calls;
mod cel;
mod compare;
mod discovery;
pub mod replay;
mod sequences;

use epilogue_tests::{Api, Build, Host, until};
use serde_json::{Value, json};

use crate::check::{directory, run};

/// Runs the puppet offline, with each config as a case that also has the fields of `world`.
///
/// Returns what the puppet reported, or why it did not run.
fn offline(
    target: &Value,
    world: &Value,
    plurals: &[&str],
    configs: impl IntoIterator<Item = Value>,
) -> Vec<Result<Value, String>> {
    let spec = json!({
        "match": [{"apiVersion": target["apiVersion"], "kind": target["kind"]}],
        "plugin": "puppet",
        "allow": {"http": [{"url": "https://example.com/", "methods": ["POST"]}], "kubernetes": everything(plurals)},
        "limits": {"timeout": "5m"},
    });
    let rule = json!({"apiVersion": "epilogue.dev/v1", "kind": "Rule", "metadata": {"name": "main"}, "spec": spec});
    let mut files = vec![
        ("rule.json".to_owned(), rule.to_string().into_bytes()),
        ("puppet.wasm".to_owned(), Build::guest("puppet")),
    ];
    for (index, mut config) in configs.into_iter().enumerate() {
        // A case that waits has no second run.
        (config["report"], config["then"]) = ("https://example.com/report".into(), "wait".into());
        let mut case = world.clone();
        (case["object"], case["spec"]) = (target.clone(), json!({"config": config}));
        (case["http"], case["attempts"]) = (json!([{"request": "POST *"}]), json!([{"outcome": "wait"}]));
        files.push((format!("cases/{index:05}.json"), case.to_string().into_bytes()));
    }
    let folder = directory(&files.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice())).collect::<Vec<_>>());
    let (_, stdout, stderr) = run(Host::command().args(["test", "-o", "json"]).arg(folder.path()));
    let results: Value = stdout.parse().unwrap_or_else(|_| panic!("{stdout}{stderr}"));
    assert_eq!((&results["faults"], items(&results["cases"]).len()), (&json!([]), files.len() - 2));
    let report = |case: &Value| match case["failure"].as_str() {
        Some(failure) => Err(failure.to_owned()),
        None => Ok(items(&case["attempts"][0]["steps"]).last().unwrap()["body"].clone()),
    };
    items(&results["cases"]).iter().map(report).collect()
}

/// Grants for every resource, and for the subresources of these.
fn everything(plurals: &[&str]) -> Value {
    let parts = plurals.iter().flat_map(|plural| ["status", "scale"].map(|part| format!("{plural}/{part}")));
    let resources: Vec<_> = parts.chain(["*", "secrets"].map(str::to_owned)).collect();
    json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["*"], "namespaces": ["*"]}])
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Installs a CRD with no schema to speak of. `version` has its further settings.
async fn define(api: &Api, api_version: &str, kind: &str, plural: &str, namespaced: bool, mut version: Value) {
    let (group, name) = api_version.split_once('/').unwrap();
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let mut schema = open.clone();
    schema["properties"]["spec"] = open;
    schema["properties"]["spec"]["properties"] = json!({"color": {"type": "string"}});
    (version["name"], version["served"], version["storage"]) = (name.into(), true.into(), true.into());
    version["schema"] = json!({"openAPIV3Schema": schema});
    let scope = if namespaced { "Namespaced" } else { "Cluster" };
    let spec =
        json!({"group": group, "names": {"kind": kind, "plural": plural}, "scope": scope, "versions": [version]});
    let crd = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
    let (status, reply) =
        api.send("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", Some(&crd)).await.unwrap();
    assert!(status == 201 || status == 409, "{reply}");
    until(&format!("{plural} are served"), async || {
        let discovery = api.get(&format!("/apis/{api_version}")).await?;
        let is_served = api.send("GET", &format!("/apis/{api_version}/{plural}"), None).await.unwrap().0 == 200;
        (is_served && items(&discovery["resources"]).iter().any(|resource| resource["name"] == plural)).then_some(())
    })
    .await;
}
