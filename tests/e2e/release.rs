//! `epilogue release`.

use epilogue_tests::{Fault, Gate, HOLD, Kind, OURS, Ran, Reply, Scene, finalizers};
use serde_json::json;

use crate::cluster_setup::{CRDS, freeze_finalizers, grant, install_crd, remove_crd};

#[tokio::test]
async fn one_object_is_only_listed_until_yes_and_recorded_first() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(503));
    scene.write_rule("main", json!({}));
    scene.write_rule("other", json!({}));
    let _host = scene.start().await;
    scene.protected("a", json!({"metadata": {"finalizers": [HOLD]}})).await;
    scene.delete("a").await;
    scene.held("a", "retrying", "").await;
    scene.epilogue("release cm/a -n NS").await.says(0, &["would release 1 object (1 deleting)", "--yes"]);

    grant(
        &scene,
        "helper",
        &scene.namespace,
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "patch"]}]),
    )
    .await;
    grant(
        &scene,
        "helper",
        &scene.host_namespace,
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]),
    )
    .await;
    let mut unrecorded = scene.command("release cm/a --yes");
    unrecorded.env("KUBECONFIG", scene.kubeconfig_of("helper"));
    Ran::from(unrecorded).await.says(1, &["cannot record the let-go"]);
    assert_eq!(finalizers(&scene.get("a").await).len(), 3);

    scene.epilogue("release cm/a -n NS --rule main --yes").await.says(0, &["Released 1 object"]);
    assert_eq!(finalizers(&scene.get("a").await), [HOLD, "epilogue.dev/other"]);
    let records = scene.events(&scene.host_namespace, "a", "LetGo").await;
    assert!(
        records.len() == 1 && records[0]["message"].as_str().unwrap().contains("admin ran `epilogue release`"),
        "{records:?}"
    );
}

#[tokio::test]
async fn a_rule_stops_adding_until_it_is_resumed_or_a_new_host_starts() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    scene.write_rule("other", json!({}));
    let host = scene.start().await;
    scene.protected("a", json!({})).await;
    scene.epilogue("release --rule main -n NS --yes").await.says(1, &["in every namespace"]);
    scene
        .epilogue("release --rule main --yes")
        .await
        .says(0, &["Released 1 object (0 deleting)", "a host that starts later"]);
    scene.create("b", json!({})).await;
    for name in ["b", "a"] {
        scene.has_finalizers(name, &["epilogue.dev/other"]).await;
    }

    scene.epilogue("resume main").await.says(0, &["adds its finalizer again"]);
    scene.has_finalizers("b", &["epilogue.dev/other", OURS]).await;
    scene.epilogue("release --all --yes").await.says(0, &["Released 2 objects"]);
    scene.epilogue("resume main").await.says(1, &["restart"]);
    drop(host);
    let _host = scene.start().await;
    scene.has_finalizers("a", &[OURS, "epilogue.dev/other"]).await;
    assert!(scene.backend.lines().is_empty());
}

#[tokio::test]
async fn an_add_that_is_in_flight_does_not_outlive_the_sweep() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    let slow = gate.clone();
    scene.proxy.inject(move |request| (request.method == "PATCH").then(|| Fault::Delay(slow.clone())));
    scene.create("a", json!({})).await;
    scene.proxy.saw(1, "PATCH", "/a").await;
    let open_late = async {
        host.logs("has stopped this host from adding").await;
        scene.proxy.saw(2, "PUT", "/epilogue-ledger").await;
        gate.open();
    };
    scene.proxy.clear();
    let (ran, ()) = tokio::join!(scene.epilogue("release --all --yes"), open_late);
    ran.says(0, &["Released 1 object"]);
    assert!(finalizers(&scene.get("a").await).is_empty());
}

#[tokio::test]
async fn a_host_that_starts_during_the_command_is_stopped_too() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(503));
    scene.write_rule("main", json!({}));
    let first = scene.start().await;
    scene.protected("live", json!({})).await;
    scene.doomed("pending").await;
    let restart = async {
        first.logs("has stopped this host from adding").await;
        drop(first);
        let second = scene.start().await;
        scene.backend.always(Reply::status(204));
        second
    };
    let (ran, second) = tokio::join!(scene.epilogue("release --all --yes --wait 5m"), restart);
    ran.says(0, &["Released 1 object (0 deleting)"]);
    second.logs("has stopped this host from adding").await;
    assert!(finalizers(&scene.get("live").await).is_empty());
}

#[tokio::test]
async fn all_works_without_a_host_covers_orphans_and_spares_what_is_someone_elses() {
    let scene = Scene::new().await;
    scene.epilogue("release --all --yes --ignore-not-found").await.says(0, &["nothing to release"]);
    scene.backend.always(Reply::status(503));
    scene.write_rule("main", json!({}));
    scene.write_rule("gone", json!({}));
    scene.write_rule("theirs", json!({"finalizer": {"name": HOLD, "add": false}}));
    let mut host = scene.start().await;
    for name in ["live", "deleting"] {
        scene.protected(name, json!({"metadata": {"finalizers": [HOLD]}})).await;
    }
    scene.delete("deleting").await;
    scene.remove("gone.yaml");
    scene.held_by("gone", "deleting", "orphaned", "").await;
    host.terminate();
    host.exit().await;

    let released = scene.epilogue("release --all --yes -o json").await.says(0, &[]).json();
    assert_eq!(released["objects"].as_array().unwrap().len(), 2);
    for object in scene.list().await {
        let annotations = object["metadata"]["annotations"].to_string();
        assert!(
            finalizers(&object) == [HOLD] && !annotations.contains("dev/main") && !annotations.contains("dev/gone"),
            "{object}"
        );
    }
    assert_eq!(scene.ledger("anything", |_| true).await["claims"].as_array().unwrap().len(), 1);
    scene.epilogue("release --rule theirs --yes").await.says(0, &["Released 2 objects"]);
}

#[tokio::test]
async fn deleting_and_orphans_spare_the_rest_and_leave_the_rule_adding() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(503));
    scene.write_rule("main", json!({"finalizer": {"name": "example.com/old"}}));
    let _host = scene.start().await;
    scene.create("live", json!({})).await;
    scene.has_finalizers("live", &["example.com/old"]).await;
    scene.write_rule("main", json!({}));
    scene.has_finalizers("live", &["example.com/old", OURS]).await;
    scene.doomed("deleting").await;

    scene.epilogue("release --rule main --deleting --yes").await.says(0, &["Released 1 object (1 deleting)"]);
    scene.epilogue("release --rule main --orphans --yes").await.says(0, &["Released 1 object (0 deleting)"]);
    assert_eq!(scene.list().await.iter().map(finalizers).collect::<Vec<_>>(), [[OURS]]);
    scene.protected("later", json!({})).await;
}

#[tokio::test]
async fn wait_lets_cleanups_finish_and_keeps_live_objects_protected_meanwhile() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    scene.backend.always(Reply::status(204).behind(&gate));
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    for name in ["late", "live"] {
        scene.protected(name, json!({})).await;
    }
    scene.doomed("early").await;
    let meanwhile = async {
        host.logs("has stopped this host from adding").await;
        scene.delete("late").await;
        scene.backend.in_flight(2).await;
        gate.open();
    };
    tokio::join!(scene.epilogue("release --all --yes --wait 1h"), meanwhile)
        .0
        .says(0, &["Released 1 object (0 deleting)"]);
    assert_eq!(scene.backend.lines().len(), 2);

    scene.backend.always(Reply::status(503));
    scene.create("hopeless", json!({"metadata": {"finalizers": [OURS]}})).await;
    scene.delete("hopeless").await;
    scene.epilogue("release --all --yes --wait 1s").await.says(0, &["Released 1 object (1 deleting)"]);
}

#[tokio::test]
async fn it_fails_on_a_kind_that_it_cannot_list_and_on_an_object_that_it_cannot_patch() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"match": [scene.entry(json!({})), scene.entry(json!({"kind": "Secret"}))]}));
    let _host = scene.start().await;
    scene.protected("a", json!({})).await;
    let all = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]);
    for namespace in [&scene.namespace, &scene.host_namespace] {
        grant(&scene, "limited", namespace, all.clone()).await;
    }
    let mut limited = scene.command("release --all --yes");
    limited.env("KUBECONFIG", scene.kubeconfig_of("limited"));
    Ran::from(limited).await.says(1, &["Released 1 object", "cannot list Secret of v1", "403"]);

    scene.create("frozen", json!({"metadata": {"finalizers": [OURS]}})).await;
    freeze_finalizers(&scene).await;
    scene.epilogue("release --all --yes").await.says(1, &["configmap/frozen", "finalizers are frozen"]);
}

#[tokio::test]
async fn deleting_spares_a_deletion_that_begins_after_its_first_list() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    scene.backend.always(Reply::status(503));
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.doomed("shown").await;
    scene.protected("later", json!({})).await;
    let slow = gate.clone();
    scene.proxy.inject(move |request| request.body.contains("LetGo").then(|| Fault::Delay(slow.clone())));
    let mut release = scene.command("release --rule main --deleting --yes");
    scene.proxy.hide_other_scenes(&scene.namespace);
    release.env("KUBECONFIG", scene.proxied_kubeconfig());
    let meanwhile = async {
        scene.proxy.saw(1, "POST", &format!("{}/events", scene.host_namespace)).await;
        scene.delete("later").await;
        gate.open();
    };
    tokio::join!(Ran::from(release), meanwhile).0.says(0, &["Released 1 object"]);
    scene.held("later", "retrying", "503").await;
}

#[tokio::test]
async fn the_uninstall_hook_refuses_while_helm_would_delete_a_protected_object() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    let of = |release: &str| json!({"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": scene.namespace});
    let app = scene.protected("app", json!({"metadata": {"annotations": of("shop")}})).await;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "app", "uid": app["metadata"]["uid"]});
    scene.protected("dependent", json!({"metadata": {"ownerReferences": [owner]}})).await;
    let mut kept = of("shop");
    kept["helm.sh/resource-policy"] = json!("keep");
    let own = json!({"app.kubernetes.io/name": "epilogue", "app.kubernetes.io/instance": "shop"});
    scene.protected("kept", json!({"metadata": {"annotations": kept}})).await;
    scene.protected("ours", json!({"metadata": {"annotations": of("shop"), "labels": own}})).await;
    scene.protected("elsewhere", json!({"metadata": {"annotations": of("other")}})).await;

    let hook =
        format!("release --all --yes --wait=1m --helm-release={}/shop --helm-own-name=epilogue", scene.namespace);
    scene
        .epilogue(&hook)
        .await
        .says(1, &["configmap/app -n", "configmap/dependent -n", "Helm deletes 2 protected objects"]);
    assert!(scene.list().await.iter().all(|object| finalizers(object) == [OURS]));
    scene.protected("still-adding", json!({})).await;
    for name in ["dependent", "app"] {
        scene.delete(name).await;
    }
    scene.epilogue(&hook).await.says(0, &["Released 4 objects (0 deleting)"]);
    assert_eq!(scene.backend.lines().len(), 2);
}

#[tokio::test]
async fn the_uninstall_hook_refuses_while_helm_would_delete_the_crd_of_a_protected_object() {
    let mut scene = Scene::new().await;
    scene.kind = Kind { api_version: "charted.example.com/v1", kind: "Cart", plural: "carts", namespaced: true };
    install_crd(&scene).await;
    let owned = json!({"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": scene.namespace});
    let patch = json!([{"op": "add", "path": "/metadata/annotations", "value": owned}]);
    scene.api.call("PATCH", &scene.path_of(CRDS, "carts.charted.example.com"), Some(&patch)).await.unwrap();
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.protected("a", json!({})).await;

    let hook = format!("release --all --yes --helm-release={}/shop", scene.namespace);
    scene.epilogue(&hook).await.says(1, &["Helm deletes 1 protected object"]);
    scene.delete("a").await;
    scene.gone("a").await;
    remove_crd(&scene).await;
}
