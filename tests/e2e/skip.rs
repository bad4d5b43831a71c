//! A person lets an object go.

use epilogue_tests::{Fault, Gate, Kind, OURS, Reply, Scene, finalizers};
use serde_json::{Value, json};

fn skip(why: &str) -> Value {
    json!({"metadata": {"annotations": {"skip.epilogue.dev/main": why}}})
}

#[tokio::test]
async fn skip_stops_a_hanging_attempt_and_needs_none_of_the_rules_permits() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(204).behind(&Gate::default()));
    scene.write_rule("main", json!({"limits": {"concurrency": 1, "timeout": "1h"}}));
    let host = scene.start().await;
    scene.doomed("running").await;
    scene.backend.in_flight(1).await;
    scene.doomed("queued").await;

    for name in ["queued", "running"] {
        scene.patch(name, skip("the backend is retired")).await;
        scene.gone(name).await;
        let events = scene.events(&scene.host_namespace, name, "LetGo").await;
        assert_eq!(events.len(), 1);
        assert!(
            events[0]["message"]
                .as_str()
                .unwrap()
                .ends_with("without cleanup: the skip annotation says: the backend is retired")
        );
    }
    host.logs_times(2, "letting go without cleanup").await;
    assert_eq!(scene.backend.lines(), ["DELETE /main/running"]);
}

#[tokio::test]
async fn nothing_is_let_go_before_it_is_recorded() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.proxy.inject(|request| request.path.contains("/events").then_some(Fault::Refuse(403)));
    scene.protected("a", skip("not needed")).await;

    scene.delete("a").await;
    scene.held("a", "retrying", "cannot record the let-go").await;
    scene.proxy.heal();
    scene.gone("a").await;
    assert_eq!(scene.events(&scene.host_namespace, "a", "LetGo").await.len(), 1);
    assert_eq!(scene.backend.lines(), [""; 0]);
}

#[tokio::test]
async fn a_cluster_scoped_object_is_recorded_in_the_hosts_namespace() {
    let mut scene = Scene::new().await;
    scene.kind = Kind {
        api_version: "rbac.authorization.k8s.io/v1",
        kind: "ClusterRole",
        plural: "clusterroles",
        namespaced: false,
    };
    scene.write_rule("main", json!({"match": [scene.entry(json!({"labelSelector": scene.namespace}))]}));
    let _host = scene.start().await;
    let mut role = skip("not needed");
    role["metadata"]["labels"] = json!({&scene.namespace: ""});
    scene.protected("skipped:role", role).await;

    scene.delete("skipped:role").await;
    scene.gone("skipped:role").await;
    assert_eq!(scene.events(&scene.host_namespace, "skipped:role", "LetGo").await.len(), 1);
}

#[tokio::test]
async fn skip_needs_a_reason() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(503));
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.protected("a", skip("false")).await;

    scene.delete("a").await;
    scene.held("a", "retrying", "skip.epilogue.dev/main is ignored until it gives a reason").await;
    assert_eq!(finalizers(&scene.get("a").await), [OURS]);
}
