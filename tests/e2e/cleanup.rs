//! Outcomes, back-off, checkpoints, and how rules share the host.

use std::time::Duration;

use epilogue_tests::{Backend, Fault, Gate, HOLD, NAMESPACE, OURS, Reply, Scene, finalizers, until};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

#[tokio::test]
async fn a_held_object_says_why_and_goes_when_the_backend_returns() {
    let scene = Scene::new().await;
    // Bound but not listening: connections are refused, and nobody else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/a", socket.local_addr().unwrap());
    scene.write_rule(
        "main",
        json!({"config": {"method": "DELETE", "url": url}, "allow": {"http": [scene.grant(json!({"url": url}))]}}),
    );
    let host = scene.start().await;
    let object = scene.protected("a", json!({"metadata": {"finalizers": [HOLD]}})).await;

    scene.delete("a").await;
    let status = scene.held("a", "retrying", "Connection refused").await;
    assert_eq!((&status["version"], &status["uid"]), (&json!(1), &object["metadata"]["uid"]));
    assert!(status["attempts"].as_u64() >= Some(1) && status["plugin"].as_str().unwrap().starts_with("sha256:"));
    let time = |key: &str| status[key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time("since") <= time("nextTry"));
    assert_eq!(scene.event("a", "CleanupFailed").await["type"], "Warning");
    host.logs("Connection refused").await;

    Backend::serve("http", socket.listen(8).unwrap());
    let released = scene.has_finalizers("a", &[HOLD]).await;
    assert_eq!(released["metadata"]["annotations"], Value::Null);
    scene.event("a", "CleanedUp").await;
}

#[tokio::test]
async fn a_stalled_cleanup_warns_in_plain_text_and_tries_again_at_the_longest_delay() {
    let scene = Scene::new().await;
    scene.write_puppet("main", json!({"then": "stall"}), json!({"retry": {"min": "10ms", "max": "500ms"}}));
    let host = scene.start().await;
    scene.doomed("a").await;

    let reason = r"the puppet is stuck\u{1b}[2J here";
    assert_eq!(scene.held("a", "stalled", "stuck").await["reason"], reason);
    assert_eq!(scene.event("a", "CleanupStalled").await["message"], format!("rule main: {reason}"));
    let attempts = scene.backend.requests(2).await;
    assert!(attempts[1].at - attempts[0].at >= Duration::from_millis(500));
    assert_eq!(host.lines("\x1b"), [""; 0]);
}

#[tokio::test]
async fn waiting_for_the_same_thing_writes_once() {
    let scene = Scene::new().await;
    scene.write_puppet("main", json!({"then": "wait"}), json!({}));
    let _host = scene.start().await;
    scene.doomed("a").await;

    let attempts: Vec<_> = scene.reports(5).await.iter().map(|report| report["attempt"].clone()).collect();
    assert_eq!(attempts, [1, 2, 3, 4, 5]);
    assert_eq!(
        scene.proxy.methods("/a").iter().filter(|method| *method == "PATCH").count(),
        2,
        "the add and one status"
    );
    assert_eq!(scene.event("a", "CleanupWaiting").await["type"], "Normal");
    assert_eq!(scene.events(&scene.namespace, "a", "CleanupWaiting").await.len(), 1);
}

#[tokio::test]
async fn neither_our_writes_nor_other_peoples_shorten_the_back_off() {
    let scene = Scene::new().await;
    let mut count = 0;
    scene.backend.answer(move |_| {
        count += 1;
        let failure = Reply::status(500).body(format!("failure {count}"));
        if count > 5 { failure.behind(&Gate::default()) } else { failure }
    });
    scene.write_rule("main", json!({"retry": {"min": "100ms", "max": "1m"}}));
    let _host = scene.start().await;
    scene.doomed("a").await;

    for attempt in 1..=4 {
        let requests = scene.backend.requests(attempt).await;
        scene.patch("a", json!({"data": {"noise": requests.len().to_string()}})).await;
    }
    let requests = scene.backend.requests(5).await;
    for (pair, least) in requests.windows(2).zip([100, 200, 400, 800]) {
        assert!(
            pair[1].at - pair[0].at >= Duration::from_millis(least),
            "{:?} is under {least} ms",
            pair[1].at - pair[0].at
        );
    }
    assert_eq!(scene.held("a", "retrying", "failure 5").await["attempts"], 5);
}

#[tokio::test]
async fn each_rule_releases_its_own_finalizer() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    let mut second = [Reply::status(500), Reply::status(500), Reply::status(204).behind(&gate)].into_iter();
    scene.backend.answer(
        move |request| if request.path.starts_with("/second") { second.next().unwrap() } else { Reply::status(204) },
    );
    scene.write_rule("main", json!({}));
    scene.write_rule("second", json!({}));
    let _host = scene.start().await;

    assert_eq!(finalizers(&scene.protected("a", json!({})).await), [OURS, "epilogue.dev/second"]);
    assert_eq!(scene.proxy.methods("/a"), ["PATCH"]);
    let lists =
        scene.proxy.received().into_iter().filter(|request| request.path.starts_with("/api/v1/configmaps?limit"));
    assert_eq!(lists.filter(|request| !request.path.contains("continue")).count(), 1, "the rules share one watch");

    scene.delete("a").await;
    scene.backend.requests(4).await;
    scene.has_finalizers("a", &["epilogue.dev/second"]).await;
    gate.open();
    scene.gone("a").await;
    assert_eq!(scene.backend.lines().iter().filter(|line| *line == "DELETE /main/a").count(), 1);
}

#[tokio::test]
async fn a_backend_that_hangs_takes_only_its_own_rules_permits() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    let hang = gate.clone();
    scene.backend.answer(move |request| {
        if request.path.starts_with("/slow") { Reply::status(204).behind(&hang) } else { Reply::status(204) }
    });
    scene.write_rule("slow", json!({"match": [scene.entry(json!({"labelSelector": "slow"}))], "limits": {"concurrency": 7, "timeout": "1h"}}));
    scene.write_rule("main", json!({"match": [scene.entry(json!({"labelSelector": "!slow"}))]}));
    let _host = scene.start().await;
    let doom = async |name: String| {
        scene.create(&name, json!({"metadata": {"labels": {"slow": ""}, "finalizers": ["epilogue.dev/slow"]}})).await;
        scene.delete(&name).await;
    };
    stream::iter(0..100).for_each_concurrent(8, |n| doom(format!("slow-{n}"))).await;
    scene.backend.in_flight(7).await;

    scene.doomed("quick").await;
    scene.gone("quick").await;
    let says_queued = |object: &&Value| object["metadata"]["annotations"].to_string().contains("queued behind");
    until("the queue explains itself", async || {
        (scene.list().await.iter().filter(says_queued).count() == 93).then_some(())
    })
    .await;
    assert_eq!(scene.backend.received().len(), 8);

    gate.open();
    scene.all_gone().await;
    assert_eq!((scene.backend.received().len(), scene.backend.most_in_flight()), (101, 8));
}

#[tokio::test]
async fn a_checkpoint_outlives_a_trap_and_a_killed_host() {
    let scene = Scene::new().await;
    scene.write_puppet(
        "main",
        json!({"calls": [{"save": "half-way"}, {"save": "x".repeat(5000)}], "then": "panic"}),
        json!({}),
    );
    let host = scene.start().await;
    scene.doomed("a").await;

    let reports = scene.reports(2).await;
    assert_eq!(reports[0]["checkpoint"], Value::Null);
    assert_eq!(reports[0]["results"][1]["error"], "ErrorKind::TooLarge");
    assert_eq!(reports[1]["checkpoint"], json!({"value": "half-way", "restored": false}));
    drop(host);

    scene.write_puppet("main", json!({}), json!({}));
    let _host = scene.start().await;
    scene.gone("a").await;
    let last = scene.backend.received().pop().unwrap().json();
    assert_eq!(last["checkpoint"], json!({"value": "half-way", "restored": true}));
    assert!(last["attempt"].as_u64() > Some(1));
}

fn forged_status(uid: &Value) -> Value {
    let status = json!({
        "version": 1, "uid": uid, "state": "releasing", "reason": "all done", "attempts": 41,
        "since": "2020-01-01T00:00:00Z", "nextTry": "2999-01-01T00:00:00Z", "checkpoint": "\"planted\"",
    });
    json!({"metadata": {"annotations": {"status.epilogue.dev/main": status.to_string()}}})
}

#[tokio::test]
async fn a_status_annotation_neither_proves_nor_postpones_a_cleanup() {
    let scene = Scene::new().await;
    scene.write_puppet("main", json!({"then": "waitLong"}), json!({}));
    let _host = scene.start().await;
    let original = scene.protected("original", json!({})).await;
    let forgery = forged_status(&original["metadata"]["uid"]);
    scene.patch("original", forgery.clone()).await;
    scene.protected("copy", forgery).await;

    scene.delete("original").await;
    assert_eq!(scene.held("original", "waiting", "puppet").await["attempts"], 42);
    scene.delete("copy").await;
    let copy = scene.held("copy", "waiting", "puppet").await;
    assert_eq!((&copy["attempts"], &copy["checkpoint"]), (&json!(1), &Value::Null));
}

#[tokio::test]
async fn an_attempt_is_cancelled_when_its_object_is_replaced() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(204).behind(&Gate::default()));
    scene.write_rule("main", json!({"limits": {"timeout": "1h"}}));
    let _host = scene.start().await;
    scene.doomed("a").await;
    scene.backend.in_flight(1).await;

    scene.patch("a", json!({"metadata": {"finalizers": null}})).await;
    scene.protected("a", json!({})).await;
    scene.backend.in_flight(0).await;
    scene.catch_up(json!({})).await;
    assert_eq!(finalizers(&scene.get("a").await), [OURS]);
    assert_eq!(scene.backend.received().len(), 1);
}

#[tokio::test]
async fn an_attempt_sees_the_object_as_it_is_now() {
    let scene = Scene::new().await;
    let url = scene.url("/{{ object.data.id }}");
    scene.write_rule("main", json!({"config": {"method": "DELETE", "url": url}}));
    let _host = scene.start().await;
    scene.doomed("a").await;

    scene.held("a", "stalled", "config.url: {{ object.data.id }} has no value").await;
    scene.patch("a", json!({"data": {"id": "42"}})).await;
    scene.gone("a").await;
    assert_eq!(scene.backend.lines(), ["DELETE /42"]);
}

#[tokio::test]
async fn a_read_that_is_refused_holds_the_object_and_recovers() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.proxy.inject(|request| request.line().ends_with("/a").then_some(Fault::Refuse(403)));
    scene.doomed("a").await;
    scene.held("a", "retrying", "cannot read the object: the API server answered 403").await;

    // What a proxy or a missing CRD answers is no proof that the object is gone.
    scene.proxy.inject(|request| request.line().ends_with("/a").then_some(Fault::Refuse(404)));
    scene.held("a", "retrying", "does not serve this kind").await;
    assert_eq!(scene.backend.lines(), [""; 0]);
    scene.proxy.heal();
    scene.gone("a").await;
}

#[tokio::test]
async fn a_namespace_that_is_being_deleted_still_gets_its_cleanup() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(503));
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    scene.protected("a", json!({})).await;
    let namespace = scene.path_of(NAMESPACE, &scene.namespace);

    scene.api.call("DELETE", &namespace, None).await.unwrap();
    scene.held("a", "retrying", "503").await;
    host.logs("cannot create an Event").await;
    scene.backend.always(Reply::status(204));
    scene.gone("a").await;
    until("the namespace is gone", async || scene.api.get(&namespace).await.is_none().then_some(())).await;
}

#[tokio::test]
async fn a_404_about_the_namespace_does_not_mean_that_the_object_is_gone() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(503));
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    scene.doomed("a").await;
    let path = scene.path_of(NAMESPACE, &scene.namespace);
    scene.api.call("DELETE", &path, None).await.unwrap();
    let forced = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": scene.namespace}, "spec": {"finalizers": []}});
    scene.api.call("PUT", &format!("{path}/finalize"), Some(&forced)).await.unwrap();
    host.logs("cannot write the status annotation").await;

    scene.backend.always(Reply::status(204));
    host.logs("cannot remove the finalizer: the API server answered 404: namespaces").await;
    scene.create_other(NAMESPACE, &scene.namespace, json!({})).await;
    scene.gone("a").await;
}
