//! The brake, the concurrency and the rate limits.

use serde_json::json;

use super::plugin::{DONE, retry, wait};
use super::scene::{Scene, names, pass};
use crate::ledger::Backlog;

#[tokio::test(start_paused = true)]
async fn a_brake_admits_its_count_and_stays_tripped_through_a_restart() {
    let (scene, host) = Scene::start(json!({"brake": {"max": 3, "per": "1h"}})).await;
    scene.doom(names(5)).await;
    pass(5).await;
    drop(host);
    let _host = scene.host(false).await;
    pass(5).await;
    let held: Vec<_> = names(5).into_iter().filter(|name| scene.get(name).is_some()).collect();
    assert_eq!((held.len(), scene.plugin.runs().len()), (2, 3));
    assert!(held.iter().all(|name| scene.status(name)["state"] == "braked"));
    scene.ledger(|ledger| ledger.brakes.get_mut("main").unwrap().resume(Backlog::default())).await;
    pass(1).await;
    assert!(held.iter().all(|name| scene.get(name).is_none()));
}

#[tokio::test(start_paused = true)]
async fn no_more_attempts_run_at_once_than_the_rule_allows() {
    let (scene, _host) = Scene::start(json!({"limits": {"concurrency": 4}})).await;
    scene.plugin.script(|_| (4, DONE));
    scene.doom(names(10)).await;
    pass(1).await;
    for started in [4, 8, 10] {
        assert_eq!(scene.plugin.runs().len(), started);
        pass(4).await;
    }
}

#[tokio::test(start_paused = true)]
async fn retries_in_vain_are_rate_limited_and_a_backlog_clears_at_full_speed() {
    let (scene, _host) = Scene::start(json!({"retry": {"min": "1s", "max": "1s"}})).await;
    scene.plugin.script(|_| (0, retry()));
    scene.doom(names(300)).await;
    pass(10).await;
    let before = scene.plugin.runs().len();
    pass(20).await;
    let rate = (scene.plugin.runs().len() - before) / 20;
    assert!((20..=30).contains(&rate), "{rate} a second");
    scene.plugin.script(|_| (0, DONE));
    pass(3).await;
    assert!(names(300).iter().all(|name| scene.get(name).is_none()));
}

#[tokio::test(start_paused = true)]
async fn first_attempts_that_fail_are_rate_limited_and_a_young_cleanup_goes_ahead() {
    let (scene, _host) = Scene::start(json!({"retry": {"min": "1h", "max": "1h"}})).await;
    scene.plugin.script(|run| (0, if run.object == "young" { DONE } else { retry() }));
    scene.doom(names(1200)).await;
    pass(1).await;
    scene.doom(["young"]).await;
    pass(1).await;
    assert_eq!(scene.get("young"), None);
    assert!((600..800).contains(&scene.plugin.runs().len()), "{}", scene.plugin.runs().len());
    pass(4).await;
    assert_eq!(scene.plugin.runs().len(), 1201);
}

#[tokio::test(start_paused = true)]
async fn status_writes_and_events_are_rate_limited_and_every_status_arrives() {
    let (scene, _host) = Scene::start(json!({})).await;
    scene.plugin.script(|_| (0, wait(3600)));
    scene.doom(names(400)).await;
    let annotated = || names(400).iter().filter(|name| !scene.status(name).is_null()).count();
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    assert_eq!((annotated(), scene.api.seen("POST", "/events").len()), (100, 100));
    pass(10).await;
    assert_eq!(annotated(), 400);
}

#[tokio::test(start_paused = true)]
async fn a_young_cleanup_goes_ahead_of_2000_that_wait_for_ever() {
    let (scene, _host) = Scene::start(json!({"deadline": {"after": "45s", "then": "Release"}})).await;
    scene.plugin.script(|run| (0, if run.object == "young" && run.number == 5 { DONE } else { wait(1) }));
    scene.doom(names(2000)).await;
    pass(10).await;
    scene.doom(["young"]).await;
    pass(6).await;
    assert_eq!(scene.get("young"), None);

    // The old ones are not starved, and not let go for time that they spent in the queue.
    pass(170).await;
    let polled: std::collections::BTreeSet<_> =
        scene.plugin.runs().into_iter().filter(|run| run.number == 2).map(|run| run.object).collect();
    assert_eq!(polled.len(), 2001);
    for name in names(2000).iter().filter(|name| scene.get(name).is_none()) {
        assert!(scene.plugin.runs().iter().filter(|run| run.object == *name).count() >= 45, "{name}");
    }
}
