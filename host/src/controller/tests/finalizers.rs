//! How finalizers go on and come off.

use std::time::Duration;

use serde_json::{Value, json};

use super::api::Fault;
use super::scene::{OURS, Scene, pass};

#[tokio::test(start_paused = true)]
async fn an_object_gets_one_guarded_patch_each_way() {
    let (scene, _host) = Scene::start(json!({})).await;
    scene.create("a");
    let uid = scene.get("a").unwrap()["metadata"]["uid"].clone();
    pass(1).await;
    scene.delete("a");
    pass(1).await;
    let test = |path: &str, value: Value| json!({"op": "test", "path": format!("/metadata/{path}"), "value": value});
    let add = json!({"op": "add", "path": "/metadata/finalizers", "value": [OURS]});
    let remove = json!({"op": "remove", "path": "/metadata/finalizers/0"});
    let patches: Vec<_> = scene.api.seen("PATCH", "/a").into_iter().map(|seen| seen.body).collect();
    assert_eq!(
        patches,
        [
            json!([test("uid", uid.clone()), test("finalizers", Value::Null), add]),
            json!([test("uid", uid), test("finalizers/0", json!(OURS)), remove])
        ]
    );
    assert_eq!((scene.get("a"), scene.plugin.runs().len()), (None, 1));
}

#[tokio::test(start_paused = true)]
async fn no_finalizer_is_added_before_the_ledger_has_the_claim() {
    let scene = Scene::default();
    scene.create("a");
    scene.api.inject(|seen| seen.path.ends_with("host/configmaps").then_some(Fault::Delay(Duration::from_secs(20))));
    scene.load(&[("main", json!({}))]).await;
    let _host = scene.host(false).await;
    pass(15).await;
    assert_eq!(scene.api.seen("PATCH", "/a").len(), 0);
    pass(10).await;
    assert_eq!(scene.finalizers("a"), json!([OURS]));
    assert_eq!(scene.ledger(|_| {}).await.claims.first().unwrap().finalizer, OURS);
}

#[tokio::test(start_paused = true)]
async fn a_422_that_was_a_race_is_settled_at_once_by_a_new_read() {
    let (scene, _host) = Scene::start(json!({})).await;
    scene.doom(["a"]).await;
    let mut race = Some(Fault::Race(json!({"metadata": {"finalizers": ["example.com/other", OURS]}})));
    scene.api.inject(move |seen| race.take_if(|_| seen.method == "PATCH"));
    pass(1).await;
    assert_eq!((scene.finalizers("a"), scene.status("a")), (json!(["example.com/other"]), Value::Null));
    assert_eq!((scene.api.seen("GET", "/a").len(), scene.plugin.runs().len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_422_that_was_a_refusal_is_shown_and_only_the_release_is_repeated() {
    let (scene, _host) = Scene::start(json!({"retry": {"min": "10s", "max": "10s"}})).await;
    scene.doom(["a"]).await;
    scene.api.inject(|seen| seen.body.is_array().then_some(Fault::Refuse(422, "the policy says no")));
    pass(25).await;
    let status = scene.status("a");
    assert_eq!(status["state"], "releasing");
    assert!(status["reason"].as_str().unwrap().ends_with("422: the policy says no"), "{status}");
    scene.api.heal();
    pass(10).await;
    assert_eq!((scene.get("a"), scene.plugin.runs().len()), (None, 1));
}

#[tokio::test(start_paused = true)]
async fn a_let_go_waits_for_its_record_and_is_recorded_once() {
    let (scene, _host) = Scene::start(json!({"retry": {"min": "1s", "max": "1s"}})).await;
    scene.doom(["a"]).await;
    scene.patch("a", json!({"metadata": {"annotations": {"skip.epilogue.dev/main": "gone already"}}}));
    scene.api.inject(|seen| seen.path.ends_with("host/events").then_some(Fault::Refuse(503, "down")));
    pass(10).await;
    assert_eq!(scene.finalizers("a"), json!([OURS]));
    let refused = scene.api.seen("POST", "host/events").len();
    scene.api.inject(|seen| seen.body.is_array().then_some(Fault::Refuse(503, "down")));
    pass(10).await;
    scene.api.heal();
    pass(2).await;
    assert_eq!((scene.get("a"), scene.api.seen("POST", "host/events").len()), (None, refused + 1));
}
