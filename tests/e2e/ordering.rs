//! `after` and `formerNames`.

use epilogue_tests::{Gate, HOLD, NAMESPACE, OURS, Reply, Scene};
use serde_json::json;

const FIRST: &str = "epilogue.dev/first";

#[tokio::test]
async fn after_holds_until_the_other_rule_and_the_other_finalizer_are_gone() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(503));
    scene.write_rule("first", json!({}));
    scene.write_rule("main", json!({"after": [{"rule": "first"}, {"finalizer": HOLD}]}));
    let _host = scene.start().await;
    scene.protected("a", json!({"metadata": {"finalizers": [HOLD]}})).await;
    scene.delete("a").await;

    scene.held("a", "waiting", "comes after rule first").await;
    scene.backend.requests(2).await;
    scene.backend.always(Reply::status(204));
    scene.held("a", "waiting", "comes after example.com/hold").await;
    assert!(scene.backend.lines().iter().all(|line| line == "DELETE /first/a"));
    scene.patch("a", json!({"metadata": {"finalizers": [OURS]}})).await;
    scene.gone("a").await;
    assert_eq!(scene.backend.lines().last().unwrap(), "DELETE /main/a");
}

#[tokio::test]
async fn taking_an_entry_out_of_after_frees_what_waited_for_it() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"after": [{"finalizer": HOLD}]}));
    let _host = scene.start().await;
    scene.protected("a", json!({"metadata": {"finalizers": [HOLD]}})).await;
    scene.delete("a").await;
    scene.held("a", "waiting", HOLD).await;
    scene.write_rule("main", json!({}));
    scene.has_finalizers("a", &[HOLD]).await;
}

#[tokio::test]
async fn a_rule_can_come_after_the_emptying_of_a_namespace() {
    let mut scene = Scene::new().await;
    scene.create("inside", json!({"metadata": {"finalizers": [HOLD]}})).await;
    let inside = scene.path("inside");
    scene.kind = NAMESPACE;
    let own = scene.entry(json!({"labelSelector": format!("kubernetes.io/metadata.name={}", scene.namespace)}));
    scene.write_rule("main", json!({"match": [own], "after": [{"finalizer": "kubernetes"}]}));
    let _host = scene.start().await;
    scene.has_finalizers(&scene.namespace, &[OURS]).await;
    scene.delete(&scene.namespace).await;
    scene.held(&scene.namespace, "waiting", "comes after kubernetes").await;
    assert_eq!(scene.backend.lines(), [""; 0]);
    scene.api.call("PATCH", &inside, Some(&json!({"metadata": {"finalizers": null}}))).await.unwrap();
    scene.gone(&scene.namespace).await;
    assert_eq!(scene.backend.lines().len(), 1);
}

#[tokio::test]
async fn a_cycle_is_refused_and_a_removed_predecessor_is_still_waited_for() {
    let scene = Scene::new().await;
    scene.write_rule("first", json!({}));
    scene.write_rule("main", json!({"after": [{"rule": "first"}]}));
    let host = scene.start().await;
    scene.write_rule("first", json!({"after": [{"finalizer": OURS}]}));
    host.logs("first waits for main, which waits for first").await;
    scene.doomed("a").await;
    scene.gone("a").await;
    assert_eq!(scene.backend.lines(), ["DELETE /first/a", "DELETE /main/a"]);

    scene.protected("b", json!({})).await;
    scene.remove("first.yaml");
    host.logs("no rule \"first\" is loaded").await;
    scene.event("b", "Orphaned").await;
    scene.delete("b").await;
    scene.held("b", "waiting", FIRST).await;
    scene.write_rule("main", json!({"after": [{"rule": "first"}], "mode": "Paused"}));
    scene.held("b", "paused", "").await;
    scene.write_rule("main", json!({"after": [{"rule": "first"}]}));
    scene.held("b", "waiting", FIRST).await;
}

#[tokio::test]
async fn a_rename_swaps_live_objects_in_one_patch_and_cleans_the_deleting_one_under_its_old_name() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    scene.backend.always(Reply::status(204).behind(&gate));
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.protected("live", json!({"metadata": {"finalizers": [HOLD]}})).await;
    scene.doomed("deleting").await;
    scene.backend.in_flight(1).await;

    scene.proxy.clear();
    scene.write_rule("main", json!({"finalizer": {"name": "example.com/new", "formerNames": [OURS]}}));
    scene.has_finalizers("live", &[HOLD, "example.com/new"]).await;
    assert_eq!(scene.proxy.methods("/live"), ["PATCH"]);
    scene.has_finalizers("deleting", &[OURS]).await;
    gate.open();
    scene.gone("deleting").await;
    assert_eq!(scene.backend.lines(), ["DELETE /main/deleting"]);
}

#[tokio::test]
async fn a_skip_annotation_outlasts_the_rename_of_its_rule() {
    for (finalizer, name) in [(json!({"formerNames": [OURS]}), "epilogue.dev/new"), (json!({"name": OURS}), OURS)] {
        let scene = Scene::new().await;
        scene.write_rule("main", json!({}));
        let host = scene.start().await;
        scene.protected("kept", json!({"metadata": {"annotations": {"skip.epilogue.dev/main": "in use"}}})).await;
        let both = json!({"skip.epilogue.dev/main": "in use", "skip.epilogue.dev/new": "no"});
        scene.protected("withdrawn", json!({"metadata": {"annotations": both}})).await;

        scene.write("main.yaml", scene.rule("new", json!({"finalizer": finalizer})));
        host.logs_times(2, "listed").await;
        for object in ["kept", "withdrawn"] {
            scene.has_finalizers(object, &[name]).await;
            scene.delete(object).await;
            scene.gone(object).await;
        }
        assert_eq!(scene.backend.lines(), ["DELETE /new/withdrawn"]);
    }
}

#[tokio::test]
async fn a_broken_rule_keeps_its_skip_annotation_to_itself() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"finalizer": {"name": "example.com/own"}}));
    scene.write_rule("heir", json!({"finalizer": {"name": OURS}}));
    let host = scene.start().await;
    scene.protected("a", json!({"metadata": {"annotations": {"skip.epilogue.dev/main": "in use"}}})).await;
    scene.ledger("the rule at work", |ledger| ledger["rules"]["main"]["standing"] == "working").await;
    drop(host);
    scene.write("main.yaml", "{");
    let _host = scene.start().await;
    scene.delete("a").await;
    scene.gone("a").await;
    assert_eq!(scene.backend.lines(), ["DELETE /heir/a"]);
}

#[tokio::test]
async fn an_orphan_is_skipped_only_under_the_name_of_its_rule() {
    let scene = Scene::new().await;
    scene.write_rule("heir", json!({"finalizer": {"name": OURS}}));
    let _host = scene.start().await;
    for name in ["heir", "main"] {
        let annotations = json!({format!("skip.epilogue.dev/{name}"): "in use"});
        scene.protected(name, json!({"metadata": {"annotations": annotations}})).await;
    }
    scene.remove("heir.yaml");
    scene.status("the orphans", |status| status["orphans"][0]["finalizer"] == OURS).await;
    scene.delete("heir").await;
    scene.delete("main").await;
    scene.gone("heir").await;
    scene.held_by("heir", "main", "orphaned", "rule heir is gone").await;
}

#[tokio::test]
async fn a_former_name_that_is_put_back_is_not_fought_over() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"finalizer": {"formerNames": [HOLD]}}));
    let _host = scene.start().await;
    let both = json!({"metadata": {"finalizers": [OURS, HOLD]}});
    scene.create("a", both.clone()).await;
    scene.has_finalizers("a", &[OURS]).await;
    scene.patch("a", both).await;
    scene.event("a", "FinalizerPutBack").await;
    scene.catch_up(json!({})).await;
    scene.has_finalizers("a", &[OURS, HOLD]).await;
    scene.delete("a").await;
    scene.gone("a").await;
    assert_eq!(scene.backend.lines(), ["DELETE /main/a"]);
}

#[tokio::test]
async fn a_former_name_that_is_declared_during_an_attempt_comes_off_too() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    scene.backend.always(Reply::status(204).behind(&gate));
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    scene.protected("a", json!({"metadata": {"finalizers": [HOLD]}})).await;
    scene.delete("a").await;
    scene.backend.in_flight(1).await;
    scene.write_rule("main", json!({"finalizer": {"formerNames": [HOLD]}}));
    host.logs_times(2, "listed").await;
    gate.open();
    scene.gone("a").await;
}
