//! The ledger, and the orphans that it finds.

use epilogue_tests::{CONFIG_MAP, Fault, Gate, Host, OURS, Scene, finalizers, repository_file, until};
use serde_json::{Value, json};

fn claimed(ledger: &Value) -> Vec<&str> {
    ledger["claims"].as_array().unwrap().iter().map(|claim| claim["finalizer"].as_str().unwrap()).collect()
}

async fn store(scene: &Scene, json: &str) {
    let metadata = json!({"namespace": scene.host_namespace, "labels": {"epilogue.dev/ledger": "default"}});
    scene
        .create_other(CONFIG_MAP, "epilogue-ledger", json!({"metadata": metadata, "data": {"ledger.json": json}}))
        .await;
}

#[tokio::test]
async fn no_finalizer_is_added_before_the_ledger_lists_it() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    let slow = gate.clone();
    scene.proxy.inject(move |request| request.body.contains("ledger.json").then(|| Fault::Delay(slow.clone())));
    scene.write_rule("main", json!({}));
    scene.create("live", json!({})).await;
    scene.create("old", json!({"metadata": {"finalizers": [OURS]}})).await;
    let host = Host::spawn(&mut scene.host_command());
    host.logs("listed").await;

    // Cleanups do not wait for the ledger.
    scene.delete("old").await;
    scene.gone("old").await;
    assert_eq!((finalizers(&scene.get("live").await).len(), host.probe("/readyz").await), (0, 503));
    gate.open();
    scene.has_finalizers("live", &[OURS]).await;
    assert_eq!(claimed(&scene.ledger("anything", |_| true).await), [OURS]);
}

#[tokio::test]
async fn whatever_becomes_of_a_rule_while_the_host_is_down_its_objects_are_listed_as_orphans() {
    let changes: [fn(&Scene); 4] = [
        |scene| scene.remove("main.yaml"),
        |scene| scene.write("main.yaml", scene.rule("renamed", json!({}))),
        |scene| scene.write_rule("main", json!({"match": [scene.entry(json!({"kind": "Secret"}))]})),
        |scene| scene.write_rule("main", json!({"match": [scene.entry(json!({"namespaces": ["elsewhere"]}))]})),
    ];
    let check = async |change: fn(&Scene)| {
        let scene = Scene::new().await;
        scene.write_rule("main", json!({}));
        let host = scene.start().await;
        for name in ["live", "before", "after"] {
            scene.protected(name, json!({})).await;
        }
        drop(host);
        change(&scene);
        scene.delete("before").await;
        let host = scene.start().await;
        scene.delete("after").await;

        for name in ["before", "after"] {
            scene.held(name, "orphaned", "rule main is gone or no longer covers this object").await;
        }
        host.exports("epilogue_orphaned_objects{rule=\"main\"}", |count| count == 3.0).await;
        scene.epilogue("status").await.says(1, &["Orphaned finalizers:", "main epilogue.dev/main 1 2"]);
        scene.epilogue("status").await.says(1, &["Next: epilogue release --rule main --orphans"]);
        scene.patch("after", json!({"metadata": {"annotations": {"skip.epilogue.dev/main": "obsolete"}}})).await;
        scene.gone("after").await;
        assert!(!scene.backend.lines().iter().any(|line| line.contains("/main/")));
    };
    futures::future::join_all(changes.map(check)).await;
}

#[tokio::test]
async fn a_claim_is_dropped_only_after_an_empty_list() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    scene.write_rule("unused", json!({"match": [scene.entry(json!({"labelSelector": "none"}))]}));
    scene.write_rule("mistyped", json!({"match": [{"apiVersion": "absent.example.com/v1", "kind": "Thing"}]}));
    let _host = scene.start().await;
    scene.protected("a", json!({})).await;
    assert_eq!(claimed(&scene.ledger("anything", |_| true).await).len(), 3);

    for file in ["main.yaml", "mistyped.yaml", "unused.yaml"] {
        scene.remove(file);
    }
    scene.ledger("only the claim that is in use", |ledger| claimed(ledger) == [OURS]).await;
    scene.patch("a", json!({"metadata": {"finalizers": null}})).await;
    scene.ledger("no claim", |ledger| claimed(ledger).is_empty()).await;
    scene.epilogue("status").await.says(0, &["Nothing is held"]);
}

#[tokio::test]
async fn a_deleted_ledger_is_written_again_with_its_former_claims() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    scene.protected("a", json!({})).await;
    scene.remove("main.yaml");
    scene.event("a", "Orphaned").await;
    scene.api.call("DELETE", &scene.ledger_path(), None).await.unwrap();
    host.logs("the ledger was deleted").await;
    scene.ledger("the former claim", |ledger| claimed(ledger) == [OURS]).await;
}

#[tokio::test]
async fn a_host_takes_up_a_released_ledger_and_a_released_status() {
    let scene = Scene::new().await;
    store(
        &scene,
        &repository_file("tests/fixtures/ledger-v1.json").replace("\"fixture\"", &json!(scene.namespace).to_string()),
    )
    .await;
    let orphan = scene.create("orphan", json!({"metadata": {"finalizers": ["example.com/old"]}})).await;
    let mut status = repository_file("tests/fixtures/status-v1.json").parse::<Value>().unwrap()[0].take();
    status["uid"] = orphan["metadata"]["uid"].clone();
    scene.patch("orphan", json!({"metadata": {"annotations": {"status.epilogue.dev/old": status.to_string()}}})).await;
    scene.delete("orphan").await;
    scene.epilogue("status").await.says(1, &["Host: silent", "dns Paused http-call braked", "old example.com/old 0 1"]);

    let _host = scene.start().await;
    let status = scene.held_by("old", "orphan", "orphaned", "").await;
    assert_eq!((&status["attempts"], &status["checkpoint"]), (&json!(3), &json!("{\"step\":2}")));
    assert!(scene.ledger("anything", |_| true).await["brakes"]["dns"]["tripped"].is_string());
}

#[tokio::test]
async fn a_ledger_that_cannot_be_read_is_left_as_it_is() {
    for (json, why) in [("{\"version\": 2}", "format version 2"), ("{\"vers", "is damaged")] {
        let scene = Scene::new().await;
        store(&scene, json).await;
        scene.write_rule("main", json!({}));
        scene.create("a", json!({})).await;
        scene.create("doomed", json!({"metadata": {"finalizers": [OURS]}})).await;
        scene.delete("doomed").await;
        let host = Host::spawn(&mut scene.host_command());
        host.logs(why).await;
        host.logs("listed").await;
        scene.epilogue("release --all --yes").await.says(1, &[why]);
        assert_eq!(scene.api.get(&scene.ledger_path()).await.unwrap()["data"]["ledger.json"], json);
        assert!(finalizers(&scene.get("a").await).is_empty());
        assert!(scene.backend.lines().is_empty(), "the ledger may hold a pause");

        scene.api.call("DELETE", &scene.ledger_path(), None).await.unwrap();
        scene.gone("doomed").await;
        until("a is protected", async || finalizers(&scene.get("a").await).contains(&OURS).then_some(())).await;
    }
}
