//! What the host does about changes that its watch has missed.

use serde_json::json;

use super::scene::{OURS, Scene, pass};

#[tokio::test(start_paused = true)]
async fn the_periodic_check_finds_what_the_watch_missed_and_otherwise_writes_nothing() {
    let (scene, _host) = Scene::start(json!({})).await;
    scene.create("deleted");
    scene.create("quiet");
    pass(1).await;
    scene.api.unwatched(|| {
        scene.create("new");
        scene.delete("deleted");
    });
    pass(400).await;
    assert!(scene.finalizers("new").is_null() && scene.get("deleted").is_some());
    pass(200).await;
    assert_eq!((scene.finalizers("new"), scene.get("deleted")), (json!([OURS]), None));
    pass(1200).await;
    assert_eq!([scene.api.seen("PATCH", "/quiet").len(), scene.api.seen("GET", "/quiet").len()], [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_resource_version_that_goes_backwards_leads_to_a_list() {
    let (scene, _host) = Scene::start(json!({})).await;
    scene.create("old");
    (0..500).for_each(|serial| scene.patch("old", json!({"data": {"serial": serial}})));
    pass(1).await;
    scene.api.rewind(500);
    scene.create("new");
    scene.delete("old");
    pass(31).await;
    assert_eq!((scene.finalizers("new"), scene.get("old")), (json!([OURS]), None));
}

#[tokio::test(start_paused = true)]
async fn a_dead_connection_keeps_no_object_waiting_for_30_seconds() {
    let (scene, _host) = Scene::start(json!({})).await;
    scene.create("old");
    pass(1).await;
    scene.api.mute();
    scene.create("new");
    scene.delete("old");
    pass(10).await;
    assert!(scene.finalizers("new").is_null());
    pass(15).await;
    assert_eq!((scene.finalizers("new"), scene.get("old")), (json!([OURS]), None));
}
