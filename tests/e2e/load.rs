//! What goes first, and what is held back, when there is much to do.
//!
//! A rate is checked against the time that has passed, so a slow machine cannot fail these tests.

use std::collections::HashSet;
use std::time::Instant;

use epilogue_tests::{Fault, Gate, Host, OURS, Received, Reply, Scene, finalizers, until};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

async fn create_all(scene: &Scene, prefix: &str, count: usize, object: Value) {
    let create = async |index| _ = scene.create(&format!("{prefix}{index:03}"), object.clone()).await;
    stream::iter(0..count).for_each_concurrent(8, create).await;
}

async fn leave_deleting(scene: &Scene, prefix: &str, count: usize) {
    create_all(scene, prefix, count, json!({"metadata": {"finalizers": [OURS]}})).await;
    let delete = async |index| scene.delete(&format!("{prefix}{index:03}")).await;
    stream::iter(0..count).for_each_concurrent(8, delete).await;
}

async fn all_are(scene: &Scene, what: &str, holds: impl Fn(&Value) -> bool) {
    until(&format!("all are {what}"), async || scene.list().await.iter().all(&holds).then_some(())).await;
}

async fn all_protected(scene: &Scene) {
    all_are(scene, "protected", |object| finalizers(object) == [OURS]).await;
}

async fn all_described(scene: &Scene) {
    all_are(scene, "described", |object| object["metadata"]["annotations"]["status.epilogue.dev/main"].is_string())
        .await;
}

fn fail_once_then_hang(scene: &Scene) {
    let (mut tried, gate) = (HashSet::new(), Gate::default());
    scene.backend.answer(move |request| match tried.insert(request.path.clone()) {
        true => Reply::status(503),
        false => Reply::status(503).behind(&gate),
    });
}

/// A burst of 100 and then this rate, with room for jitter.
fn assert_rate_limited(count: usize, per_second: f64, since: Instant) {
    assert!(count as f64 <= 130.0 + per_second * since.elapsed().as_secs_f64(), "{count} in {:?}", since.elapsed());
}

/// The names of the objects, in the order of the host's patches.
fn patched(scene: &Scene) -> Vec<String> {
    let name = |request: Received| request.path.split('?').next().unwrap().rsplit('/').next().unwrap().to_owned();
    scene.proxy.received().into_iter().filter(|request| request.method == "PATCH").map(name).collect()
}

#[tokio::test]
async fn at_a_start_deletions_go_ahead_of_adds_though_they_are_listed_last() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    create_all(&scene, "live", 40, json!({})).await;
    leave_deleting(&scene, "zombie", 2).await;
    let _host = scene.start().await;
    scene.has_finalizers("live039", &[OURS]).await;
    let patched = patched(&scene);
    assert!(patched[..2].iter().all(|name| name.starts_with("zombie")), "{patched:?}");
}

#[tokio::test]
async fn a_cleanup_that_hangs_at_a_start_keeps_no_object_unprotected() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"limits": {"timeout": "10m"}}));
    scene.backend.always(Reply::status(204).behind(&Gate::default()));
    scene.create("live", json!({})).await;
    leave_deleting(&scene, "zombie", 1).await;
    let _host = scene.start().await;
    scene.backend.in_flight(1).await;
    scene.has_finalizers("live", &[OURS]).await;
}

#[tokio::test]
async fn a_new_object_is_protected_ahead_of_the_backlog() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    scene.write_rule("main", json!({}));
    create_all(&scene, "old", 150, json!({})).await;
    let held = gate.clone();
    scene.proxy.inject(move |request| request.path.contains("/old").then(|| Fault::Delay(held.clone())));
    let _host = scene.start().await;
    scene.create("new", json!({})).await;
    // Once this one is gone, the host has seen the other.
    leave_deleting(&scene, "marker", 1).await;
    scene.gone("marker000").await;
    gate.open();
    all_protected(&scene).await;
    let place = patched(&scene).iter().position(|name| name == "new").unwrap();
    assert!(place < 100, "{place}");
}

#[tokio::test]
async fn many_held_objects_are_retried_at_a_bounded_rate_and_all_go_in_the_end() {
    const HELD: usize = 250;
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"retry": {"min": "10ms", "max": "20ms"}}));
    scene.backend.always(Reply::status(503));
    leave_deleting(&scene, "held", HELD).await;
    let started = Instant::now();
    let _host = scene.start().await;
    all_described(&scene).await;
    scene.backend.requests(HELD + 250).await;

    assert_rate_limited(scene.backend.received().len() - HELD, 25.0, started);
    assert_rate_limited(scene.proxy.methods("/events").len(), 5.0, started);
    scene.backend.always(Reply::status(204));
    scene.all_gone().await;
}

#[tokio::test]
async fn statuses_are_written_at_a_bounded_rate_and_one_that_was_refused_is_written_later() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"mode": "Paused", "retry": {"min": "1h", "max": "1h"}}));
    leave_deleting(&scene, "held", 500).await;
    let mut has_refused = false;
    scene.proxy.inject(move |request| {
        let is_it = request.method == "PATCH" && request.path.contains("/held499");
        (is_it && !std::mem::replace(&mut has_refused, true)).then_some(Fault::Refuse(500))
    });
    let started = Instant::now();
    let _host = scene.start().await;
    let patches = until("most are written", async || Some(patched(&scene).len()).filter(|count| *count >= 450)).await;
    assert_rate_limited(patches, 50.0, started);
    all_described(&scene).await;
}

#[tokio::test]
async fn neither_status_writes_nor_repeats_exceed_their_burst() {
    const HELD: usize = 130;
    let (scene, gate) = (Scene::new().await, Gate::default());
    scene.write_rule("main", json!({"limits": {"concurrency": 200, "timeout": "10m"}}));
    fail_once_then_hang(&scene);
    leave_deleting(&scene, "held", HELD).await;
    let writes = gate.clone();
    let is_status = |request: &Received| request.method == "PATCH" && request.path.contains("/held");
    scene.proxy.inject(move |request| is_status(request).then(|| Fault::Delay(writes.clone())));
    let host = scene.start().await;
    host.logs_times(HELD, "answered 503").await;
    let statuses = || scene.proxy.received().into_iter().filter(is_status).count();
    until("a burst of statuses is under way", async || (statuses() >= 100).then_some(())).await;
    scene.catch_up(json!({})).await;
    assert_eq!(statuses(), 100);

    gate.open();
    scene.backend.requests(HELD + 100).await;
    scene.catch_up(json!({})).await;
    assert_eq!(scene.backend.received().len(), HELD + 100);
}

#[tokio::test]
async fn a_let_go_that_failed_once_does_not_queue_behind_attempts_that_hang() {
    const HELD: usize = 120;
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"limits": {"timeout": "10m"}, "retry": {"min": "1s", "max": "1s"}}));
    fail_once_then_hang(&scene);
    leave_deleting(&scene, "held", HELD).await;
    let _host = scene.start().await;
    scene.backend.requests(HELD + 32).await;
    let mut has_refused = false;
    scene.proxy.inject(move |request| {
        (request.body.contains("LetGo") && !std::mem::replace(&mut has_refused, true)).then_some(Fault::Refuse(500))
    });
    let skip = json!({"finalizers": [OURS], "annotations": {"skip.epilogue.dev/main": "the backend is down"}});
    scene.create("skipped", json!({"metadata": skip})).await;
    scene.delete("skipped").await;
    scene.gone("skipped").await;
}

#[tokio::test]
async fn attempts_that_overflow_the_instance_pool_run_all_the_same() {
    const AT_ONCE: usize = 80;
    let (scene, gate) = (Scene::new().await, Gate::default());
    scene.write_rule("main", json!({"limits": {"concurrency": AT_ONCE, "timeout": "10m"}}));
    scene.backend.always(Reply::status(204).behind(&gate));
    leave_deleting(&scene, "zombie", AT_ONCE).await;
    let host = scene.start().await;
    scene.backend.in_flight(AT_ONCE).await;
    gate.open();
    scene.all_gone().await;
    assert_eq!((scene.backend.lines().len(), host.lines("held")), (AT_ONCE, Vec::new()));
}

#[tokio::test]
async fn the_client_rate_limit_spaces_requests_out() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let host = Host::spawn(scene.host_command().args(["--kube-api-qps=10", "--kube-api-burst=2"]));
    host.ready().await;
    let started = Instant::now();
    create_all(&scene, "live", 30, json!({})).await;
    all_protected(&scene).await;
    assert!(patched(&scene).len() as f64 <= 2.0 + 10.0 * started.elapsed().as_secs_f64());
}

#[tokio::test]
async fn a_queue_at_the_client_rate_limit_holds_back_neither_the_lease_nor_the_ledger() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    create_all(&scene, "live", 100, json!({})).await;
    let host = Host::spawn(scene.host_command().args(["--kube-api-qps=1", "--leader-elect"]));
    until("adds have begun", async || patched(&scene).pop()).await;
    scene.proxy.clear();
    scene.proxy.saw(2, "PUT", "/leases/epilogue-leader").await;
    scene.proxy.saw(1, "PUT", "/epilogue-ledger").await;
    // Behind the 32 adds that are waiting, neither would have had a turn yet.
    assert!(patched(&scene).len() < 31);
    assert_eq!(host.lines("lease may have run out"), [""; 0]);
}
