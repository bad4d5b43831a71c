//! What a case takes for granted about Kubernetes' own kinds.

use epilogue_tests::ControlPlane;
use serde_json::{Value, json};

use super::{items, offline};

#[tokio::test]
async fn each_built_in_kind_has_its_real_resource_scope_and_subresources() {
    // Other tests add groups to the shared one.
    let plane = ControlPlane::without_controllers().await.unwrap();
    let api = plane.api().await;
    let groups = api.get("/apis").await.unwrap();
    let versions = items(&groups["groups"]).iter().flat_map(|group| items(&group["versions"]));
    let is_built_in = |version: &&str| !version.contains('.') || version.ends_with(".k8s.io/v1");
    let versions = versions.filter_map(|version| version["groupVersion"].as_str()).filter(is_built_in);

    let (mut configs, mut expected) = (Vec::new(), Vec::new());
    for api_version in versions.chain(["v1"]) {
        let root = if api_version == "v1" { "api" } else { "apis" };
        let discovery = api.get(&format!("/{root}/{api_version}")).await.unwrap();
        let resources = items(&discovery["resources"]);
        for resource in resources.iter().filter(|resource| items(&resource["verbs"]).contains(&json!("watch"))) {
            let plural = resource["name"].as_str().unwrap();
            let has = |part: &str| resources.iter().any(|other| other["name"] == format!("{plural}/{part}"));
            let call = |verb: &str, namespace: &str, options: Value| json!({"kube": {"verb": verb, "apiVersion": api_version, "kind": resource["kind"], "namespace": namespace, "name": "a", "body": {}, "options": options}});
            configs.push(json!({"calls": [
                call("get", "a", json!({})),
                // Only a namespaced kind minds.
                call("get", "Not a namespace", json!({})),
                call("patch", "a", json!({"subresource": "status"})),
                call("patch", "a", json!({"subresource": "scale"})),
            ]}));
            expected.push(json!([api_version, plural, resource["namespaced"], has("status"), has("scale")]));
        }
    }
    assert!(expected.len() > 50);

    let target = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "target"}});
    let plurals: Vec<_> = expected.iter().filter_map(|kind| kind[1].as_str()).collect();
    for (report, expected) in offline(&target, &json!({}), &plurals, configs).into_iter().zip(&expected) {
        let results = &report.unwrap()["results"];
        let missing = results[0]["message"].as_str().unwrap().trim_start_matches("the API server answered 404: ");
        let is = |index: usize, error: &str| results[index]["error"] == format!("ErrorKind::{error}");
        let found =
            json!([expected[0], missing.split(['.', ' ']).next(), is(1, "Invalid"), is(2, "Api"), is(3, "Api")]);
        assert_eq!(&found, expected, "{results}");
    }
}

#[test]
fn a_kind_that_is_misspelt_or_in_another_version_is_not_taken_for_an_empty_one() {
    let list = |api_version, kind, optional| json!({"kube": {"verb": "list", "apiVersion": api_version, "kind": kind, "options": {"optional": optional}}});
    let calls = [
        (list("v1", "Configmap", false), "does not serve Configmap of v1; the nearest is ConfigMap"),
        (list("batch/v1beta1", "CronJob", true), "for absent: it is served as batch/v1"),
        (list("example.com/v1", "Fern", true), "for absent: it is served as example.com/v2"),
        (list("example.com/v1", "Moss", true), r#""items":[]"#),
        (list("policy/v1beta1", "PodSecurityPolicy", false), r#""items":[]"#),
    ];
    let kinds = json!([
        {"apiVersion": "example.com/v1", "kind": "Fern", "served": false},
        {"apiVersion": "example.com/v1", "kind": "Moss", "served": false},
        {"apiVersion": "policy/v1beta1", "kind": "PodSecurityPolicy", "served": true},
    ]);
    let world = json!({"kinds": kinds, "cluster": [{"apiVersion": "example.com/v2", "kind": "Fern", "metadata": {"name": "a"}}]});
    let target = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "target"}});
    let config = json!({"calls": calls.iter().map(|(call, _)| call).collect::<Vec<_>>()});
    let report = offline(&target, &world, &[], [config]).remove(0).unwrap();
    for (index, (_, expected)) in calls.iter().enumerate() {
        assert!(report["results"][index].to_string().contains(expected), "{}", report["results"][index]);
    }
}
