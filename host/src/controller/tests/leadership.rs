//! How a host stops.

use serde_json::json;

use super::api::Fault;
use super::plugin::DONE;
use super::scene::{OURS, Scene, pass};

#[tokio::test(start_paused = true)]
async fn a_drain_finishes_running_attempts_within_its_time_and_starts_none() {
    let (scene, host) = Scene::start(json!({})).await;
    scene.plugin.script(|run| (if run.object == "quick" { 10 } else { 100 }, DONE));
    scene.create("late");
    scene.doom(["quick", "slow"]).await;
    pass(1).await;
    host.readiness.draining.cancel();
    scene.delete("late");
    pass(24).await;
    assert!(!host.task.is_finished());
    pass(2).await;
    assert!(host.task.is_finished());
    host.task.await.unwrap().unwrap();
    assert_eq!((scene.get("quick"), scene.plugin.runs().len()), (None, 2));
    assert_eq!([scene.finalizers("slow"), scene.finalizers("late")], [json!([OURS]), json!([OURS])]);
    assert!(scene.ledger(|_| {}).await.host.unwrap().stopped);
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_cannot_renew_stops_all_work_and_takes_it_up_in_its_next_term() {
    let scene = Scene::default();
    scene.load(&[("main", json!({}))]).await;
    let _host = scene.host(true).await;
    scene.plugin.script(|_| (20, DONE));
    scene.doom(["a"]).await;
    scene.api.inject(|seen| seen.path.contains("/leases").then_some(Fault::Refuse(503, "down")));
    pass(7).await;
    assert_eq!(scene.plugin.runs()[0].was_cancelled, None);
    pass(4).await;
    assert_eq!(scene.plugin.runs()[0].was_cancelled, Some(true));
    scene.create("b");
    pass(60).await;
    assert_eq!((scene.api.seen("PATCH", "/b").len(), scene.finalizers("a")), (0, json!([OURS])));
    scene.api.heal();
    pass(30).await;
    assert_eq!((scene.get("a"), scene.finalizers("b")), (None, json!([OURS])));
}
