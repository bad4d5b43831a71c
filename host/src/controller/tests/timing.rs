//! When an attempt starts, and when it is stopped.

use serde_json::json;

use super::plugin::{DONE, retry, wait};
use super::scene::{OURS, Scene, pass};

fn gaps(scene: &Scene) -> Vec<f64> {
    scene.plugin.runs().windows(2).map(|pair| (pair[1].started - pair[0].started).as_secs_f64()).collect()
}

#[tokio::test(start_paused = true)]
async fn the_back_off_doubles_up_to_its_limit_and_no_event_shortens_it() {
    let (scene, _host) = Scene::start(json!({"retry": {"min": "2s", "max": "32s"}})).await;
    scene.plugin.script(|_| (0, retry()));
    scene.doom(["a"]).await;
    for second in 0..200 {
        scene.patch("a", json!({"data": {"second": second.to_string()}}));
        pass(1).await;
    }
    let gaps = gaps(&scene);
    assert!(gaps.len() >= 6, "{gaps:?}");
    for (gap, least) in gaps.iter().zip([2.0, 4.0, 8.0, 16.0, 16.0, 16.0]) {
        assert!((least..least * 2.01).contains(gap), "{gaps:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_annotation_or_an_edit_of_the_rule_ends_the_back_off() {
    let slow = json!({"retry": {"min": "1h", "max": "1h"}});
    let (scene, _host) = Scene::start(slow.clone()).await;
    scene.plugin.script(|_| (0, retry()));
    scene.doom(["a"]).await;
    pass(60).await;
    scene.patch("a", json!({"metadata": {"annotations": {"retry.epilogue.dev/main": "now"}}}));
    pass(30).await;
    scene.load(&[("main", slow)]).await;
    pass(600).await;
    assert_eq!(gaps(&scene).iter().map(|gap| gap.round()).collect::<Vec<_>>(), [60.0, 30.0]);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_is_cancelled_when_its_object_goes_or_its_rule_is_paused() {
    let (scene, _host) = Scene::start(json!({})).await;
    scene.plugin.script(|_| (20, DONE));
    scene.doom(["a", "b"]).await;
    pass(1).await;
    let cancelled = |name: &str| scene.plugin.runs().iter().find(|run| run.object == name).unwrap().was_cancelled;
    scene.patch("a", json!({"metadata": {"finalizers": null}}));
    pass(1).await;
    assert_eq!([cancelled("a"), cancelled("b")], [Some(true), None]);
    scene.load(&[("main", json!({"mode": "Paused"}))]).await;
    pass(60).await;
    assert_eq!((cancelled("b"), scene.plugin.runs().len()), (Some(true), 2));
    assert_eq!(scene.status("b")["state"], "paused");
}

#[tokio::test(start_paused = true)]
async fn a_rule_starts_only_when_the_one_before_it_has_released() {
    let scene = Scene::default();
    scene.load(&[("first", json!({})), ("main", json!({"after": [{"rule": "first"}]}))]).await;
    let _host = scene.host(false).await;
    scene.plugin.script(|run| (0, if run.rule == "first" && run.number == 1 { wait(100) } else { DONE }));
    scene.doom(["a"]).await;
    pass(99).await;
    assert_eq!(scene.status("a")["reason"], "comes after rule first, whose epilogue.dev/first is still there");
    pass(2).await;
    let order: Vec<_> = scene.plugin.runs().into_iter().map(|run| run.rule).collect();
    assert_eq!((scene.get("a"), order), (None, ["first", "first", "main"].map(str::to_owned).into()));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_lets_go_on_time_with_a_record() {
    let (scene, _host) = Scene::start(json!({"deadline": {"after": "10m", "then": "Release"}})).await;
    scene.plugin.script(|_| (0, wait(3600)));
    scene.doom(["a"]).await;
    pass(599).await;
    assert_eq!(scene.finalizers("a"), json!([OURS]));
    pass(2).await;
    assert_eq!(scene.get("a"), None);
    assert_eq!(scene.api.seen("POST", "host/events")[0].body["reason"], "LetGo");
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_holds_marks_the_object_and_attempts_go_on() {
    let (scene, _host) = Scene::start(json!({"deadline": {"after": "10m"}})).await;
    scene.plugin.script(|run| (0, if run.number == 1 { wait(3600) } else { DONE }));
    scene.doom(["a"]).await;
    pass(599).await;
    assert_eq!(scene.status("a")["state"], "waiting");
    pass(2).await;
    assert_eq!(scene.status("a")["state"], "overdue");
    pass(3000).await;
    assert_eq!(scene.get("a"), None);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_cleanup_is_reported_and_the_cleanup_goes_on() {
    let (scene, _host) = Scene::start(json!({"retry": {"min": "20s", "max": "20s"}})).await;
    scene.plugin.script(|_| panic!("on purpose"));
    scene.doom(["a"]).await;
    pass(10).await;
    let failures = scene.ledger(|_| {}).await.host.unwrap().failures;
    assert!(failures[0].to_string().starts_with("rule main: 1 object cannot be cleaned up, such as ConfigMap shop/a"));
    scene.plugin.script(|_| (0, DONE));
    pass(20).await;
    assert_eq!((scene.get("a"), scene.ledger(|_| {}).await.host.unwrap().failures), (None, Vec::new()));
}
