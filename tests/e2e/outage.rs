//! The steps of `docs/operating.md` that take more than one command, run as the page gives them.

use epilogue_tests::{Ran, Scene};
use serde_json::json;

const PAGE: &str = include_str!("../../docs/operating.md");

async fn as_written(scene: &Scene, arguments: &str) -> Ran {
    assert!(PAGE.contains(&format!("epilogue {arguments}")), "the page no longer says `epilogue {arguments}`");
    scene.epilogue(&arguments.replace("RULE", "main")).await
}

#[tokio::test]
async fn after_a_deletion_by_mistake() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    scene.doomed("too-late").await;
    scene.gone("too-late").await;

    as_written(&scene, "pause --all").await.says(0, &[]);
    scene.doomed("mistake").await;
    scene.held("mistake", "paused", "").await;
    as_written(&scene, "status").await.says(1, &["configmap/mistake"]);
    assert!(host.logs("cleaned up").await.contains("too-late"));
    as_written(&scene, "release --rule RULE --deleting --yes").await.says(0, &["Released 1 object"]);
    scene.protected("mistake", json!({})).await;
    scene.doomed("meant").await;
    as_written(&scene, "resume RULE").await.says(0, &[]);

    scene.gone("meant").await;
    assert_eq!(scene.backend.lines(), ["DELETE /main/too-late", "DELETE /main/meant"]);
    scene.all_is_well().await;
}

#[tokio::test]
async fn letting_the_waiting_objects_go_while_the_host_is_down() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    scene.protected("live", json!({})).await;
    scene.protected("waiting", json!({})).await;
    host.stop().await;
    scene.delete("waiting").await;

    let held = &as_written(&scene, "status -o json").await.json()["held"];
    assert_eq!((&held[0]["name"], &held[0]["state"]), (&json!("waiting"), &json!("pending")));
    as_written(&scene, "release --all --deleting --yes").await.says(0, &["Released 1 object"]);
    scene.gone("waiting").await;

    let _host = scene.start().await;
    scene.delete("live").await;
    scene.gone("live").await;
    assert_eq!(scene.backend.lines(), ["DELETE /main/live"]);
}

#[tokio::test]
async fn a_pause_that_is_stored_while_the_host_is_down_binds_the_next_host() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    scene.protected("a", json!({})).await;
    host.stop().await;
    scene.delete("a").await;

    as_written(&scene, "pause --all").await.says(0, &["no host"]);
    as_written(&scene, "status").await.says(1, &["all rules were paused"]);
    let _host = scene.start().await;
    scene.held("a", "paused", "").await;
    assert!(scene.backend.lines().is_empty());
}
