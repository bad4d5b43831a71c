//! `optional: true`, for a kind whose CRD may not be installed.

use epilogue_tests::{Fault, Kind, Scene, until};
use serde_json::json;

const GADGET: Kind =
    Kind { api_version: "optional.example.com/v1", kind: "Gadget", plural: "gadgets", namespaced: true };
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[tokio::test]
async fn only_a_kind_that_is_proven_absent_is_passed_over() {
    let scene = Scene::new().await;
    let selection = |mut how: serde_json::Value| {
        (how["apiVersion"], how["kind"], how["optional"]) =
            (json!(GADGET.api_version), json!(GADGET.kind), json!(true));
        how
    };
    let stages = [
        json!({"name": "{{ object.metadata.name }}"}),
        json!({"selector": {"matchLabels": {"of": "{{ object.metadata.name }}"}}}),
    ]
    .map(selection);
    let grant =
        json!({"apiGroups": ["optional.example.com"], "resources": ["gadgets"], "verbs": ["get", "list", "delete"]});
    scene.write_rule(
        "main",
        json!({"plugin": "delete-related", "config": {"stages": stages}, "allow": {"kubernetes": [grant]}}),
    );
    let _host = scene.start().await;
    scene.proxy.inject(|request| request.path.starts_with("/apis/optional.example.com").then_some(Fault::Refuse(503)));
    scene.doomed("a").await;
    scene.held("a", "retrying", "answered 503").await;
    scene.proxy.inject(|request| request.path.starts_with(CRDS).then_some(Fault::Refuse(403)));
    scene.held("a", "retrying", "`list` and `get` on customresourcedefinitions").await;
    scene.proxy.heal();
    scene.gone("a").await;

    let versions = |served: [bool; 2]| {
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        json!([0, 1].map(|index| json!({"name": format!("v{}", index + 1), "served": served[index], "storage": index == 1, "schema": schema})))
    };
    let names = json!({"kind": "Gadget", "plural": "gadgets"});
    let spec = json!({"group": "optional.example.com", "scope": "Namespaced", "names": names, "versions": versions([false, true])});
    let crd = format!("{CRDS}/gadgets.optional.example.com");
    scene
        .api
        .call("POST", CRDS, Some(&json!({"metadata": {"name": "gadgets.optional.example.com"}, "spec": spec})))
        .await
        .unwrap();
    let newer = Kind { api_version: "optional.example.com/v2", ..GADGET };
    until("the kind is served", async || scene.api.get(&newer.path(&scene.namespace)).await).await;
    scene.create_other(newer, "b", json!({})).await;
    scene.doomed("b").await;
    scene.held("b", "retrying", "it is served as optional.example.com/v2").await;
    scene.api.call("PATCH", &crd, Some(&json!({"spec": {"versions": versions([false, false])}}))).await.unwrap();
    scene.held("b", "retrying", "its CRD gadgets.optional.example.com exists").await;
    scene.api.call("PATCH", &crd, Some(&json!({"spec": {"versions": versions([true, true])}}))).await.unwrap();
    scene.gone("b").await;
    assert_eq!(scene.api.get(&GADGET.path(&scene.namespace)).await.unwrap()["items"], json!([]));
}
