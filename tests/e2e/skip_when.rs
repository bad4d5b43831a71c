//! `skipWhen` and `allowSkip`.

use epilogue_tests::{Gate, Reply, Scene, documented_rule};
use serde_json::{Value, json};

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

#[tokio::test]
async fn the_recipes_let_go_only_what_is_moved_or_retained() {
    for (recipe, key, value) in [
        ("moved-records", "clusterctl.cluster.x-k8s.io/delete-for-move", ""),
        ("retained-records", "example.com/deletion-policy", "Retain"),
    ] {
        let scene = Scene::new().await.with_audit_log();
        let rule = documented_rule("docs/recipes.md", recipe).replace("https://dns.example.com", &scene.backend.url);
        let bounds = format!("kind: ConfigMap, namespaces: [{}]", scene.namespace);
        scene.write(
            "rule.yaml",
            rule.replace(recipe, "main").replace("kind: Service, labelSelector: dns=managed", &bounds),
        );
        let _host = scene.start().await;
        scene.protected("kept", annotated(key, value)).await;
        scene.epilogue("explain configmap/kept -n NS").await.says(0, &["skipWhen: true, so it is let go"]);
        scene
            .epilogue(&format!("try {} configmap/kept -n NS", scene.plugin_dir.display()))
            .await
            .says(0, &["outcome skipped"]);
        scene.delete("kept").await;
        scene.doomed("cleaned").await;
        scene.all_gone().await;
        assert_eq!(scene.backend.lines(), [format!("DELETE /v1/records/{}/cleaned", scene.namespace)]);
        assert_eq!(scene.events(&scene.host_namespace, "kept", "LetGo").await.len(), 1);
        assert_eq!(scene.audited("kept", "let-go").await["cause"], "skipWhen");
    }
}

#[tokio::test]
async fn an_error_holds_and_a_condition_that_turns_true_cancels_the_attempt() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"skipWhen": "object.data.keep == 'yes'"}));
    scene.backend.always(Reply::status(204).behind(&Gate::default()));
    let _host = scene.start().await;
    scene.doomed("a").await;
    scene.held("a", "stalled", "the rule's skipWhen `object.data.keep == 'yes'` failed").await;
    scene.epilogue("status").await.says(1, &["skipWhen"]);
    scene.epilogue(&format!("plan {}", scene.plugin_dir.display())).await.says(0, &["main hold 1", "so it is held"]);
    assert_eq!(scene.backend.lines(), [""; 0]);
    scene.patch("a", json!({"data": {"keep": "no"}})).await;
    scene.backend.in_flight(1).await;
    scene.patch("a", json!({"data": {"keep": "yes"}})).await;
    scene.gone("a").await;
}

#[tokio::test]
async fn a_pause_holds_what_it_would_let_go_and_a_retirement_spares_it() {
    let scene = Scene::new().await;
    let write =
        |mode| scene.write_rule("main", json!({"skipWhen": "true", "mode": mode, "retire": {"confirm": "main"}}));
    write("Paused");
    let _host = scene.start().await;
    scene.protected("live", json!({})).await;
    scene.doomed("a").await;
    scene.held("a", "paused", "mode Paused").await;
    write("Retire");
    scene.gone("a").await;
    scene.has_finalizers("live", &[]).await;
    assert_eq!(scene.backend.lines(), [""; 0]);
}

#[tokio::test]
async fn without_allow_skip_the_annotation_is_ignored_and_the_object_says_so() {
    const IGNORED: &str = "skip.epilogue.dev/main is ignored, since the rule has allowSkip: false";
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"allowSkip": false}));
    scene.backend.always(Reply::status(503));
    let _host = scene.start().await;
    scene.protected("a", annotated("skip.epilogue.dev/main", "I want it gone")).await;
    scene.event("a", "SkipIgnored").await;
    scene.epilogue("explain configmap/a -n NS").await.says(0, &[IGNORED]);
    scene.delete("a").await;
    scene.held("a", "retrying", IGNORED).await;
    scene.write_rule("main", json!({"allowSkip": false, "mode": "Paused"}));
    scene.held("a", "paused", IGNORED).await;
    scene.write_rule("main", json!({"mode": "Paused"}));
    scene.gone("a").await;
}
