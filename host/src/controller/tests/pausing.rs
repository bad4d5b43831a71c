//! A pause.

use serde_json::json;

use super::plugin::{DONE, wait};
use super::scene::{OURS, Scene, pass};
use crate::ledger::{Ledger, Pauses};

fn pause(ledger: &mut Ledger) {
    ledger.pause(None, jiff::Timestamp::now());
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_confirmed_only_when_no_attempt_runs() {
    let (scene, _host) = Scene::start(json!({"limits": {"concurrency": 1}})).await;
    scene.plugin.script(|_| (20, DONE));
    scene.doom(["a", "b"]).await;
    pass(1).await;
    let serial = scene.ledger(pause).await.requests.serial;
    pass(1).await;
    assert_eq!(scene.ledger(|_| {}).await.host.unwrap().obeyed, serial);
    pass(600).await;
    assert_eq!(scene.plugin.runs().iter().map(|run| run.was_cancelled).collect::<Vec<_>>(), [Some(true)]);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_neither_releases_nor_runs_down_during_a_pause() {
    let (scene, _host) = Scene::start(json!({"deadline": {"after": "100s", "then": "Release"}})).await;
    scene.plugin.script(|_| (0, wait(7)));
    scene.doom(["a"]).await;
    pass(40).await;
    scene.ledger(pause).await;
    pass(600).await;
    scene.ledger(|ledger| ledger.pauses = Pauses::default()).await;
    pass(58).await;
    assert_eq!(scene.finalizers("a"), json!([OURS]));
    pass(4).await;
    assert_eq!(scene.get("a"), None);
}
