//! `freshness: Watch`: a proven watch saves the read, and a disturbed one does not.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use epilogue_tests::{Build, Fault, Gate, Host, Received, Reply, SECRET, Scene, labelled, until};
use serde_json::{Value, json};

const PACERS: [&str; 4] = ["p0", "p1", "p2", "p3"];

/// Rule `poll` has the puppet wait for ever for the victim. Rule `main` cleans up for all else, on the same watch.
async fn start(scene: &Scene, config: Value, allow: Value, mut victim: Value) -> Host {
    scene.write_rule("main", json!({"match": [scene.entry(json!({"labelSelector": "!clean"}))]}));
    scene.write("puppet.wasm", Build::guest("puppet"));
    let poll =
        json!({"match": scene.labelled(), "freshness": "Watch", "plugin": "puppet", "config": config, "allow": allow});
    scene.write_rule("poll", poll);
    let host = scene.start().await;
    victim["metadata"] = labelled()["metadata"].take();
    scene.create("victim", victim).await;
    scene.has_finalizers("victim", &["epilogue.dev/poll"]).await;
    scene.delete("victim").await;
    host
}

fn reporting(scene: &Scene) -> Value {
    json!({"report": scene.url("/report"), "then": "wait"})
}

fn reads(scene: &Scene) -> usize {
    scene.proxy.methods("/victim").iter().filter(|method| *method == "GET").count()
}

fn attempts(scene: &Scene) -> usize {
    scene.backend.received().iter().filter(|request| request.path == "/report").count()
}

fn reports(scene: &Scene) -> Vec<Value> {
    scene.backend.received().iter().filter(|request| request.path == "/report").map(Received::json).collect()
}

/// Has the host release objects, whose events renew the proof, until this holds.
async fn keep_busy_until(scene: &Scene, what: &str, mut holds: impl AsyncFnMut() -> bool) {
    until(what, async || {
        let name = format!("busy-{}", fastrand::u64(..));
        scene.doomed(&name).await;
        scene.gone(&name).await;
        holds().await.then_some(())
    })
    .await;
}

async fn has_used_the_watch(host: &Host) -> bool {
    host.metric(r#"epilogue_reads_total{rule="poll",source="watch"}"#).await > Some(0.0)
}

/// The victim's attempts start from the watch's copy at first. After `disturb`, releases of other objects go on
/// succeeding, and none of them may pass for a proof.
async fn goes_back_to_reading(disturb: impl FnOnce(&Scene)) {
    let (scene, failing) = (Scene::new().await, Arc::new(Mutex::new(HashSet::from(PACERS))));
    let known = failing.clone();
    let fails = move |path: &str| known.lock().unwrap().contains(path.trim_start_matches("/main/"));
    scene.backend.answer(move |request| Reply::status(if fails(&request.path) { 503 } else { 200 }));
    // With no report, the puppet does not ask for the object.
    let config = json!({"calls": [{"http": {"method": "GET", "url": scene.url("/report")}}], "then": "wait"});
    let host = start(&scene, config, json!({"http": [scene.grant(json!({}))]}), json!({})).await;
    for name in PACERS {
        scene.doomed(name).await;
    }
    keep_busy_until(&scene, "an attempt starts from the watch", async || has_used_the_watch(&host).await).await;

    disturb(&scene);
    let reads_twice_more = async || scene.proxy.saw(reads(&scene) + 2, "GET", "/victim").await;
    // With its next read held, the victim has no attempt under way, so the counts stand still.
    let halt = async || {
        let (gate, is_held) = (Gate::default(), Arc::new(Mutex::new(false)));
        let (held, flag) = (gate.clone(), is_held.clone());
        scene.proxy.inject(move |request| {
            let is_read = request.method == "GET" && request.path.ends_with("/victim");
            *flag.lock().unwrap() |= is_read;
            let is_watch = request.path.contains("watch=true");
            is_read.then(|| Fault::Delay(held.clone())).or(is_watch.then(|| Fault::Delay(Gate::default())))
        });
        until("the host reads the victim", async || (*is_held.lock().unwrap()).then_some(())).await;
        gate
    };
    reads_twice_more().await;
    let gate = halt().await;
    let lead = || attempts(&scene) as i64 - reads(&scene) as i64;
    let before = lead();
    gate.open();
    for name in PACERS {
        failing.lock().unwrap().remove(name);
        scene.gone(name).await;
        reads_twice_more().await;
    }
    let gate = halt().await;
    assert_eq!(lead(), before, "an attempt started without a read");

    let earlier = attempts(&scene);
    scene.patch("victim", json!({"metadata": {"finalizers": null}})).await;
    scene.create("victim", labelled()).await;
    gate.open();
    host.logs("cleanup did not finish").await;
    assert_eq!(attempts(&scene), earlier);
}

#[tokio::test]
async fn a_stalled_watch_proves_nothing() {
    goes_back_to_reading(|scene| {
        // The watch may be between two connections just now.
        scene.proxy.inject(|request| request.path.contains("watch=true").then(|| Fault::Delay(Gate::default())));
        scene.proxy.mute();
    })
    .await;
}

#[tokio::test]
async fn a_delayed_watch_proves_nothing_recent() {
    goes_back_to_reading(|scene| scene.proxy.lag(Duration::from_millis(400))).await;
}

#[tokio::test]
async fn a_watch_that_has_reconnected_has_to_be_proven_again() {
    goes_back_to_reading(|scene| {
        // The new connection opens, and then delivers nothing.
        scene.proxy.lag(Duration::from_secs(3600));
        scene.proxy.sever();
    })
    .await;
}

#[tokio::test]
async fn a_plugin_that_asks_for_the_object_gets_a_live_one_or_is_stopped() {
    let scene = Scene::new().await;
    let allow = json!({"http": [scene.grant(json!({}))]});
    let host = start(&scene, reporting(&scene), allow, json!({"data": {"only": "here"}})).await;
    report_from_the_watch(&scene, &host).await;

    scene
        .proxy
        .inject(|request| (request.method == "GET" && request.path.ends_with("/victim")).then_some(Fault::Refuse(500)));
    let cancelled = r#"epilogue_attempts_total{rule="poll",outcome="cancelled"}"#;
    keep_busy_until(&scene, "an attempt is cancelled", async || host.metric(cancelled).await > Some(0.0)).await;
    scene.held_by("poll", "victim", "retrying", "cannot read the object").await;
    scene.proxy.heal();
    scene.held_by("poll", "victim", "waiting", "the puppet waits").await;
    assert!(reports(&scene).iter().all(|report| report["object"]["data"]["only"] == "here"));
}

#[tokio::test]
async fn a_late_read_shows_no_secret_that_a_rule_injects() {
    let mut scene = Scene::new().await;
    scene.kind = SECRET;
    let header = json!({"x-key": {"secretKeyRef": {"namespace": scene.namespace, "name": "victim", "key": "k"}}});
    let grants = [scene.grant(json!({})), scene.grant(json!({"url": scene.url("/other"), "headers": header}))];
    let host = start(&scene, reporting(&scene), json!({"http": grants}), json!({"stringData": {"k": "hush"}})).await;
    report_from_the_watch(&scene, &host).await;
    assert!(reports(&scene).iter().all(|report| report["object"]["data"] == json!({})));
}

async fn report_from_the_watch(scene: &Scene, host: &Host) {
    keep_busy_until(scene, "an attempt starts from the watch", async || has_used_the_watch(host).await).await;
    scene.reports(attempts(scene) + 1).await;
}

#[tokio::test]
async fn check_says_when_it_would_save_nothing() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"freshness": "Watch", "resource": {"id": "{{ object.metadata.uid }}"}}));
    let config = json!({"method": "DELETE", "url": scene.url("/{{ object.data.id }}")});
    scene.write_rule("deep", json!({"freshness": "Watch", "config": config}));
    let checked = scene.epilogue(&format!("check {}", scene.plugin_dir.display())).await;
    checked.says(0, &["a rule with `resource` always reads", "a template reads more of the object"]);
}
