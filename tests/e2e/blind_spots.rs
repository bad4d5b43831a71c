//! Objects that a watch or a list does not show.

use epilogue_tests::{ControlPlane, Fault, Kind, NAMESPACE, OURS, Scene, finalizers, labelled, until};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::cluster_setup::{CRDS, install_crd, remove_crd};

#[tokio::test]
async fn the_host_carries_on_after_etcd_is_restored() {
    let mut plane = ControlPlane::without_controllers().await.unwrap();
    let scene = Scene::on(&plane).await;
    scene.write_rule("main", json!({"match": scene.labelled()}));
    let _host = scene.start().await;
    scene.protected("old", labelled()).await;
    let writes = futures::stream::iter(0..500).for_each_concurrent(8, async |index| {
        scene.create(&format!("lost-{index}"), json!({})).await;
    });
    let meanwhile = async {
        writes.await;
        scene.catch_up(labelled()).await;
    };
    plane.restore_etcd_after(meanwhile).await.unwrap();

    assert_eq!(scene.list().await.len(), 1);
    scene.delete("old").await;
    scene.protected("new", labelled()).await;
    scene.gone("old").await;
    assert_eq!(scene.backend.lines(), ["DELETE /main/old"]);
    scene.all_is_well().await;
}

#[tokio::test]
async fn status_sees_what_a_quiet_watch_keeps_from_the_host() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.protected("seen", json!({})).await;
    let gate = epilogue_tests::Gate::default();
    let closed = gate.clone();
    scene
        .proxy
        .inject(move |request| request.path.starts_with("/api/v1/configmaps?").then(|| Fault::Delay(closed.clone())));
    scene.proxy.mute();
    scene.create("unseen", json!({})).await;

    scene.problem("the host has not added epilogue.dev/main to 1 matching object, such as configmap/unseen").await;
    gate.open();
    scene.has_finalizers("unseen", &[OURS]).await;
}

#[tokio::test]
async fn a_crd_that_serves_no_version_keeps_its_claim() {
    let mut scene = Scene::new().await;
    scene.kind = Kind { api_version: "unserved.example.com/v1", kind: "Mouse", plural: "mice", namespaced: true };
    install_crd(&scene).await;
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    scene.protected("a", json!({})).await;
    scene.remove("main.yaml");
    host.logs("this rule was removed").await;
    let crd = scene.path_of(CRDS, "mice.unserved.example.com");
    let serve = async |served: bool| {
        let patch = json!([{"op": "replace", "path": "/spec/versions/0/served", "value": served}]);
        scene.api.call("PATCH", &crd, Some(&patch)).await.unwrap();
    };
    serve(false).await;

    // The host has looked twice, so it has acted on the first look.
    scene.proxy.saw(2, "GET", "/mice.unserved.example.com").await;
    scene.epilogue("release --all --yes").await.says(1, &["its CRD mice.unserved.example.com exists"]);
    assert_eq!(scene.ledger("anything", |_| true).await["claims"][0]["kind"], "Mouse");

    scene.proxy.inject(|request| request.path.contains("/customresourcedefinitions").then_some(Fault::Refuse(403)));
    let mut confined = scene.command("release --all --yes");
    confined.env("KUBECONFIG", scene.proxied_kubeconfig());
    epilogue_tests::Ran::from(confined).await.says(0, &["warning: passing over", "Mouse"]);
    assert_eq!(scene.ledger("anything", |_| true).await["claims"][0]["kind"], "Mouse");
    scene.proxy.heal();
    serve(true).await;
    until("it is served", async || scene.api.get(&scene.path("a")).await).await;
    scene.epilogue("release --all --yes").await.says(0, &["Released 1 object"]);
    remove_crd(&scene).await;
}

#[tokio::test]
async fn a_copy_outside_the_bounds_is_an_orphan_that_is_released_and_never_cleaned() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    scene.write_rule("named", json!({"finalizer": {"name": "example.com/named"}}));
    let _host = scene.start().await;
    let restored = format!("{}-restored", scene.namespace);
    scene.create_other(NAMESPACE, &restored, json!({})).await;
    let others = ["example.com/named", "blue.epilogue.dev/main"];
    let all = [&others[..], &[OURS, "epilogue.dev/long-gone"]].concat();
    scene.create("copy", json!({"metadata": {"namespace": restored, "finalizers": all}})).await;
    let path = format!("{}/copy", scene.kind.path(&restored));
    scene.api.call("DELETE", &path, None).await.unwrap();
    scene.catch_up(json!({})).await;

    let status = scene.epilogue("status -o json").await.says(1, &[]).json();
    let orphans: Vec<_> = status["orphans"].as_array().unwrap().iter().map(|one| &one["finalizer"]).collect();
    assert_eq!(orphans, ["epilogue.dev/long-gone", OURS]);
    scene.epilogue(&format!("explain cm/copy -n {restored}")).await.says(0, &["no longer covers this object"]);
    scene.epilogue("release --rule long-gone --orphans --yes").await.says(0, &["Released 1 object"]);
    scene.epilogue("release --all --yes").await.says(0, &["(1 deleting)"]);
    let copy: Value = scene.api.get(&path).await.unwrap();
    assert_eq!((finalizers(&copy), scene.backend.lines()), (others.into(), Vec::new()));
}

#[tokio::test]
async fn what_another_installation_protects_is_no_orphan() {
    let plane = ControlPlane::without_controllers().await.unwrap();
    let [ours, theirs] = [Scene::on(&plane).await, Scene::on(&plane).await];
    let mut hosts = Vec::new();
    for scene in [&ours, &theirs] {
        scene.write_rule("main", json!({}));
        hosts.push(scene.start().await);
        scene.protected("a", json!({})).await;
    }
    let flag = format!("--kubeconfig {}", ours.admin_kubeconfig.display());
    ours.epilogue(&format!("status {flag}")).await.says(0, &[]);
    ours.epilogue(&format!("release --all --yes {flag}")).await.says(0, &["Released 1 object"]);
}
