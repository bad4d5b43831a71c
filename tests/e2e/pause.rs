//! `epilogue pause`

use epilogue_tests::{Gate, Reply, Scene};
use serde_json::json;

#[tokio::test]
async fn a_pause_stops_cleanups_through_a_restart_and_a_rename_while_objects_are_protected() {
    let scene = Scene::new().await;
    scene.backend.in_turn([Reply::status(204).behind(&Gate::default()), Reply::status(204)]);
    let rule = json!({"limits": {"timeout": "1h"}, "finalizer": {"name": "epilogue.dev/main"}});
    scene.write_rule("main", rule.clone());
    let host = scene.start().await;
    scene.doomed("running").await;
    scene.backend.in_flight(1).await;
    scene.epilogue("pause mian").await.says(1, &["the nearest is main"]);
    scene.epilogue("pause main").await.says(0, &["Rule main is paused", "epilogue resume main"]);
    scene.doomed("later").await;
    scene.backend.in_flight(0).await;
    scene.held("later", "paused", "`epilogue resume main`").await;
    scene.epilogue("status").await.says(1, &["main Active http-call paused", "rule main was paused"]);
    host.exports(r#"epilogue_rule_paused{rule="main"}"#, |paused| paused == 1.0).await;

    drop(host);
    scene.remove("main.yaml");
    scene.write_rule("renamed", rule);
    let _host = scene.start().await;
    scene.doomed("last").await;
    scene.held_by("renamed", "last", "paused", "`epilogue resume renamed`").await;
    assert_eq!(scene.backend.lines(), ["DELETE /main/running"]);
    scene.epilogue("resume renamed").await.says(0, &["Ended the pause of rule renamed"]);
    scene.all_gone().await;
    scene.all_is_well().await;
}

#[tokio::test]
async fn pause_all_covers_later_rules_and_each_can_be_resumed_by_itself() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.epilogue("pause --all").await.says(0, &["All rules are paused", "epilogue resume --all"]);
    scene.write_rule("second", json!({}));
    scene.create("a", json!({})).await;
    scene.has_finalizers("a", &["epilogue.dev/main", "epilogue.dev/second"]).await;
    scene.delete("a").await;
    scene.epilogue("resume main").await.says(0, &[]);
    scene.has_finalizers("a", &["epilogue.dev/second"]).await;
    scene.held_by("second", "a", "paused", "is paused").await;
    scene.epilogue("status").await.says(1, &["all rules but main were paused"]);
    scene.epilogue("resume --all").await.says(0, &["Ended every pause"]);
    scene.gone("a").await;
}

#[tokio::test]
async fn a_tripped_brake_needs_a_second_resume() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"brake": {"max": 1, "per": "1h"}}));
    let _host = scene.start().await;
    scene.doomed("a").await;
    scene.gone("a").await;
    scene.doomed("b").await;
    scene.held("b", "braked", "has tripped").await;
    scene.epilogue("pause main").await.says(0, &[]);
    scene.held("b", "paused", "is paused").await;
    scene.epilogue("resume main").await.says(0, &["Ended the pause", "needs a `resume` of its own"]);
    scene.held("b", "braked", "has tripped").await;
    scene.epilogue("resume main").await.says(0, &["will clean up for 1 object"]);
    scene.gone("b").await;
}
