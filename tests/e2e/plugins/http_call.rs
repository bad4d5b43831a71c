//! The bundled plugin `http-call`.

use std::collections::HashMap;
use std::time::Duration;

use epilogue_tests::{Gate, OURS, Received, Reply, Scene, until};
use serde_json::json;

#[tokio::test]
async fn a_404_at_once_is_done() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(404));
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    scene.doomed("a").await;

    scene.gone("a").await;
    assert_eq!(scene.backend.lines(), ["DELETE /main/a"]);
    assert!(host.logs("cleaned up").await.contains("/main/a answered 404"));
}

#[tokio::test]
async fn a_poll_holds_the_object_until_the_404() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    let deleting = || Reply::status(200).body("deleting");
    scene.backend.in_turn([Reply::status(202), deleting(), deleting(), deleting(), Reply::status(404).behind(&gate)]);
    scene.write_rule(
        "main",
        json!({"config": {"method": "DELETE", "url": scene.url("/a"), "poll": {}, "interval": "100ms"}}),
    );
    let _host = scene.start().await;
    scene.doomed("a").await;

    scene.backend.requests(5).await;
    scene.held("a", "waiting", "answered 200: deleting").await;
    gate.open();
    scene.gone("a").await;
    assert_eq!(scene.backend.lines(), ["DELETE /a", "GET /a", "GET /a", "GET /a", "GET /a"]);
}

#[tokio::test]
async fn each_kind_of_reply_has_its_state_and_each_object_its_keys() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(202));
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.doomed("a").await;

    for (status, state) in [(202, "waiting"), (408, "retrying"), (409, "stalled"), (502, "retrying"), (301, "stalled")]
    {
        scene.backend.always(Reply::status(status).body("because"));
        scene.held("a", state, &format!("answered {status}: because")).await;
    }
    scene.backend.always(Reply::status(410));
    scene.gone("a").await;
    scene.doomed("a").await;
    scene.gone("a").await;

    let key = |request: &Received| request.header("idempotency-key").split("-main-").next().unwrap().to_owned();
    let mut objects: Vec<_> = scene.backend.received().iter().map(key).collect();
    objects.dedup();
    assert!(objects.len() == 2 && !objects[0].is_empty(), "one for each object of that name: {objects:?}");
}

#[tokio::test]
async fn retry_after_is_honoured_beyond_the_rules_longest_delay() {
    let scene = Scene::new().await;
    scene.backend.in_turn([Reply::status(429).header("retry-after", "1"), Reply::status(204)]);
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.doomed("a").await;

    let requests = scene.backend.requests(2).await;
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(1));
}

#[tokio::test]
async fn done_on_decides_by_status_and_body() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(500).body("busy"));
    let done_on = json!([{"status": "200"}, {"status": [500], "bodyContains": "not found"}]);
    scene.write_rule("main", json!({"config": {"method": "get", "url": scene.url("/forget"), "doneOn": done_on}}));
    let _host = scene.start().await;
    scene.doomed("a").await;

    scene.held("a", "retrying", "500: busy").await;
    scene.backend.always(Reply::status(500).body("instance not found"));
    scene.gone("a").await;
}

#[tokio::test]
async fn finished_steps_are_not_sent_again_until_the_host_restarts() {
    let scene = Scene::new().await;
    scene.backend.answer(|request| Reply::status(if request.path == "/drain" { 200 } else { 503 }));
    let steps =
        json!([{"method": "POST", "url": scene.url("/drain")}, {"method": "DELETE", "url": scene.url("/node")}]);
    scene.write_rule("main", json!({"config": steps}));
    let host = scene.start().await;
    scene.doomed("a").await;
    let requests = scene.backend.requests(4).await;
    scene.held("a", "retrying", "step 2 of 2: DELETE").await;
    assert_eq!(scene.backend.lines()[..4], ["POST /drain", "DELETE /node", "DELETE /node", "DELETE /node"]);
    assert_ne!(requests[0].header("idempotency-key"), requests[1].header("idempotency-key"));
    drop(host);

    // The checkpoint now comes from the object, where anyone could have written it.
    scene.backend.always(Reply::status(200));
    let _host = scene.start().await;
    scene.gone("a").await;
    let drains: Vec<_> = scene.backend.received().into_iter().filter(|request| request.path == "/drain").collect();
    assert_eq!(drains.len(), 2);
    assert_eq!(drains[0].header("idempotency-key"), drains[1].header("idempotency-key"));
}

#[tokio::test]
async fn object_text_stays_data_in_urls_and_bodies() {
    let scene = Scene::new().await;
    let (text, value) = ("a/b?c=d&\"e\": {{ object }} é", "{{ object.data.text }}");
    let post = |body| json!({"method": "POST", "url": scene.url("/body"), "body": body});
    let mut form = post(json!({"name": value, "n": 1}));
    form["headers"] = json!({"Content-Type": "application/x-www-form-urlencoded"});
    let steps = json!([
        {"method": "DELETE", "url": scene.url(&format!("/r/{value}?q={value}")), "headers": {"X-Count": "{{ size(object.data) }}"}},
        post(json!({"name": format!("<{value}>"), "data": "{{ object.data }}"})),
        post(json!(format!(r#"{{"name": "{value}"}}"#))),
        form,
        post(json!(format!("plain {value}"))),
    ]);
    scene.write_rule("main", json!({"config": steps}));
    let _host = scene.start().await;
    scene.protected("a", json!({"data": {"text": text}})).await;
    scene.delete("a").await;

    let sent = scene.backend.requests(5).await;
    let encoded = "a%2Fb%3Fc%3Dd%26%22e%22%3A%20%7B%7B%20object%20%7D%7D%20%C3%A9";
    assert_eq!((&sent[0].path, sent[0].header("x-count")), (&format!("/r/{encoded}?q={encoded}"), "1"));
    assert_eq!(
        (sent[1].json(), sent[1].header("content-type")),
        (json!({"name": format!("<{text}>"), "data": {"text": text}}), "application/json")
    );
    assert_eq!(sent[2].json(), json!({"name": text}));
    assert_eq!(sent[3].body, format!("n=1&name={encoded}"));
    assert_eq!(sent[4].body, format!("plain {text}"));
}

#[tokio::test]
async fn object_text_that_cannot_be_data_stalls_before_anything_is_sent() {
    let scene = Scene::new().await;
    let config = json!({"method": "DELETE", "url": scene.url("/r/{{ object.data.id }}"), "headers": {"X-Note": "{{ object.data.note }}"}});
    scene.write_rule("main", json!({"config": config}));
    let _host = scene.start().await;

    for (name, id, note, reason) in [
        ("empty", "", "x", "may not stand in a URL"),
        ("dots", "..", "x", "may not stand in a URL"),
        ("climb", "../../admin", "x", "dot segments"),
        ("header", "1", "x\r\nX-Admin: true", "line break"),
    ] {
        scene.protected(name, json!({"data": {"id": id, "note": note}})).await;
        scene.delete(name).await;
        scene.held(name, "stalled", reason).await;
    }
    assert_eq!(scene.backend.lines(), [""; 0]);
}

#[tokio::test]
async fn a_gateways_404_to_the_poll_releases_nothing() {
    let scene = Scene::new().await;
    scene.backend.in_turn([Reply::status(202), Reply::status(404).body("<html>Not Found</html>")]);
    let done_on = json!([{"status": [200, 204]}, {"status": 404, "bodyContains": "no such record"}]);
    scene.write_rule(
        "main",
        json!({"config": {"method": "DELETE", "url": scene.url("/a"), "doneOn": done_on, "poll": {}}}),
    );
    let _host = scene.start().await;
    scene.doomed("a").await;
    scene.held("a", "stalled", "answered 404: <html>").await;
    scene.backend.always(Reply::status(404).body("no such record"));
    scene.gone("a").await;
}

#[tokio::test]
async fn a_404_counts_only_if_it_is_confirmed_and_check_asks_for_that() {
    let scene = Scene::new().await;
    scene.backend.answer(|request| Reply::status(if request.line() == "GET /records" { 200 } else { 404 }));
    let write = |path: &str, field: &str, value: serde_json::Value| {
        scene.write_rule("main", json!({"config": {"method": "DELETE", "url": scene.url(path), field: value}}));
    };
    let notices = async || {
        scene.epilogue(&format!("check {} -o json", scene.plugin_dir.display())).await.says(0, &[]).json()["notices"]
            .take()
    };
    write("/recrods/a", "poll", json!({}));
    assert!(notices().await[0]["message"].as_str().unwrap().starts_with("spec.config.url: any 404 counts as done"));
    write("/recrods/a", "doneOn", json!({"status": 404, "bodyContains": "no such record"}));
    assert_eq!(notices().await, json!([]));
    write("/recrods/a", "confirmNotFound", json!({}));
    assert_eq!(notices().await, json!([]));

    let _host = scene.start().await;
    scene.doomed("a").await;
    scene.held("a", "stalled", &format!("the path may be wrong: GET {} answered 404", scene.url("/recrods"))).await;
    write("/records/a", "confirmNotFound", json!({}));
    scene.gone("a").await;
}

/// Gives the first reply for a key again whenever that key comes back. `work` is told how often it has run.
fn replaying(mut work: impl FnMut(usize) -> Reply) -> impl FnMut(&Received) -> Reply {
    let mut replies = HashMap::new();
    move |request| {
        let runs = replies.len();
        replies.entry(request.header("idempotency-key").to_owned()).or_insert_with(|| work(runs)).clone()
    }
}

fn keys(scene: &Scene) -> Vec<String> {
    let deletes = scene.backend.received().into_iter().filter(|request| request.method == "DELETE");
    deletes.map(|request| request.header("idempotency-key").to_owned()).collect()
}

#[tokio::test]
async fn a_backend_that_replays_by_key_does_not_repeat_one_failure_for_ever() {
    let scene = Scene::new().await;
    scene.backend.answer(replaying(|runs| Reply::status(if runs < 2 { 500 } else { 204 })));
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.doomed("a").await;
    scene.gone("a").await;
    assert_eq!(keys(&scene).len(), 3);
}

#[tokio::test]
async fn accepted_work_without_a_poll_is_not_started_again_by_each_attempt() {
    let scene = Scene::new().await;
    scene.backend.answer(replaying(|runs| Reply::status(if runs < 1 { 202 } else { 204 })));
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.doomed("a").await;
    scene.gone("a").await;
    let sent: Vec<_> =
        scene.backend.received().iter().map(|request| request.header("idempotency-key").to_owned()).collect();
    assert!(sent.len() > 6 && sent[..sent.len() - 1].iter().all(|key| *key == sent[0]), "{sent:?}");
}

#[tokio::test]
async fn each_retirement_and_the_deletion_have_keys_of_their_own() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.protected("a", json!({})).await;
    for _ in 0..2 {
        scene.write_rule("main", json!({"mode": "Retire", "retire": {"confirm": "main"}}));
        scene.has_finalizers("a", &[]).await;
        scene.write_rule("main", json!({}));
        scene.has_finalizers("a", &[OURS]).await;
    }
    scene.delete("a").await;
    scene.gone("a").await;
    assert_eq!(std::collections::BTreeSet::from_iter(keys(&scene)).len(), 3);
}

#[tokio::test]
async fn a_delete_that_fails_in_the_background_is_sent_again_and_at_once_for_a_person() {
    let scene = Scene::new().await;
    scene.backend.answer(|request| Reply::status(if request.method == "DELETE" { 202 } else { 200 }));
    let write = |interval: &str| {
        let step = json!({"method": "DELETE", "url": scene.url("/a"), "poll": {}, "interval": interval});
        scene.write_rule("main", json!({"config": [{"method": "POST", "url": scene.url("/first")}, step]}));
    };
    write("1h");
    let _host = scene.start().await;
    scene.doomed("a").await;
    scene.held("a", "waiting", "answered 200").await;
    for (command, requests) in [("retry cm/a -n NS", 5), ("retry --rule main", 7)] {
        scene.epilogue(command).await.says(0, &[]);
        scene.backend.requests(requests).await;
    }
    assert_eq!(scene.backend.lines(), [&["POST /first"][..], &["DELETE /a", "GET /a"].repeat(3)].concat());

    write("100ms");
    let keys = until("it is sent again", async || Some(keys(&scene)).filter(|keys| keys.len() == 4)).await;
    assert_eq!(std::collections::BTreeSet::from_iter(keys).len(), 4);
}
