//! What a plugin can reach over HTTP, and the credentials that it never sees.

use epilogue_tests::{Backend, Gate, Reply, SECRET, Scene};
use serde_json::{Value, json};

fn get(url: String) -> Value {
    json!({"http": {"method": "GET", "url": url}})
}

/// Runs the puppet's calls once, and returns their results.
pub async fn results(scene: &Scene, calls: Value, allow: Value) -> Vec<Value> {
    scene.write_puppet("main", json!({"calls": calls}), json!({"allow": allow}));
    let _host = scene.start().await;
    scene.doomed("target").await;
    scene.reports(1).await[0]["results"].as_array().unwrap().clone()
}

pub fn reporting(scene: &Scene) -> Value {
    json!({"url": scene.url("/report"), "methods": ["POST"]})
}

#[tokio::test]
async fn requests_outside_the_grant_are_never_sent() {
    let (scene, other) = (Scene::new().await, Backend::start().await);
    let inside = scene.url("/records/target/a");
    let with_header = |name: &str| json!({"http": {"method": "GET", "url": inside, "headers": {name: "x"}}});
    let calls = json!([
        get(inside.clone()),
        get(scene.url("/records/other")),
        get(scene.url("/records/target2")),
        get(scene.url("/records/target/../other")),
        get(scene.url("/records/target/..%2Fother")),
        get(inside.replace("://", "://user@")),
        get(format!("{}/records/target/a", other.url)),
        {"http": {"method": "DELETE", "url": inside}},
        with_header("Host"),
        with_header("X-HTTP-Method-Override"),
    ]);
    let grant = json!({"url": scene.url("/records/{{ object.metadata.name }}"), "methods": ["GET"]});
    let results = results(&scene, calls, json!({"http": [grant, reporting(&scene)]})).await;

    assert_eq!(results[0]["status"], 200);
    for result in &results[1..] {
        assert_eq!(result["error"], "ErrorKind::Denied", "{result}");
    }
    assert!(results[7]["message"].as_str().unwrap().ends_with(&format!("- {{url: \"{inside}\", methods: [DELETE]}}")));
    assert_eq!(scene.backend.lines(), ["GET /records/target/a", "POST /report"]);
    assert_eq!(other.lines(), [""; 0]);
}

#[tokio::test]
async fn a_request_that_no_grant_covers_stalls_and_prints_the_fix() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"allow": {"http": [reporting(&scene)]}}));
    let _host = scene.start().await;
    scene.doomed("a").await;

    scene
        .held("a", "stalled", &format!("under allow.http: - {{url: \"{}\", methods: [DELETE]}}", scene.url("/main/a")))
        .await;
    assert_eq!(scene.backend.lines(), [""; 0]);
}

#[tokio::test]
async fn redirects_and_errors_go_back_to_the_plugin_and_replies_are_bounded() {
    let scene = Scene::new().await;
    scene.backend.answer(|request| match request.path.as_str() {
        "/moved" => Reply::status(307).header("location", "/elsewhere"),
        "/broken" => Reply::status(500).body("not found").header("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"),
        "/huge" => Reply::status(200).body("x".repeat(9 << 20)),
        "/slow" => Reply::status(200).behind(&Gate::default()),
        _ => Reply::status(200),
    });
    let slow = json!({"http": {"method": "GET", "url": scene.url("/slow"), "timeoutMs": 50}});
    let calls = json!([get(scene.url("/moved")), get(scene.url("/broken")), get(scene.url("/huge")), slow]);
    let results = results(&scene, calls, json!({"http": [scene.grant(json!({}))]})).await;

    assert_eq!((&results[0]["status"], &results[0]["headers"]["location"]), (&json!(307), &json!("/elsewhere")));
    assert_eq!((&results[1]["body"], &results[1]["headers"]["retry-after"]), (&json!("not found"), &json!("0")));
    assert_eq!(
        (&results[2]["error"], &results[3]["error"]),
        (&json!("ErrorKind::TooLarge"), &json!("ErrorKind::Unavailable"))
    );
    assert!(!scene.backend.lines().contains(&"GET /elsewhere".to_owned()));
}

#[tokio::test]
async fn credentials_reach_the_server_and_not_the_plugin() {
    let scene = Scene::new().await;
    scene.backend.answer(|request| {
        let token = request.header("authorization");
        Reply::status(400).header("x-echo", token).body(format!(
            "{token} {} {}",
            request.header("x-key"),
            request.header("x-tenant")
        ))
    });
    let secret =
        json!({"metadata": {"namespace": scene.host_namespace}, "stringData": {"token": "token-from-secret\n"}});
    scene.create_other(SECRET, "dns", secret).await;
    scene.write("key.txt", "key-from-file\r\n");
    let from_secret = json!({"secretKeyRef": {"name": "dns", "key": "token"}});
    let headers = json!({"Authorization": {"prefix": "Bearer ", "secretKeyRef": from_secret["secretKeyRef"]}, "X-Key": {"file": "key.txt"}, "X-Tenant": "team-shop"});
    let allow = json!({"http": [
        scene.grant(json!({"url": scene.url("/bearer"), "headers": headers})),
        scene.grant(json!({"url": scene.url("/basic"), "basicAuth": {"username": "admin", "password": from_secret}})),
        reporting(&scene),
    ]});
    let own_header =
        json!({"http": {"method": "GET", "url": scene.url("/bearer"), "headers": {"authorization": "mine"}}});
    let results = results(&scene, json!([own_header, get(scene.url("/basic"))]), allow).await;

    let sent = scene.backend.received();
    assert_eq!(sent[0].headers.get_all("authorization").iter().collect::<Vec<_>>(), ["Bearer token-from-secret"]);
    assert_eq!((sent[0].header("x-key"), sent[0].header("x-tenant")), ("key-from-file", "team-shop"));
    assert_eq!(sent[1].header("authorization"), "Basic YWRtaW46dG9rZW4tZnJvbS1zZWNyZXQ=");
    assert_eq!(sent[2].header("authorization"), "");
    assert_eq!(results[0]["body"], "Bearer [redacted] [redacted] team-shop");
    assert_eq!(results[1]["headers"]["x-echo"], "Basic [redacted]");
}

#[tokio::test]
async fn a_key_that_is_sent_as_the_user_name_is_masked_too() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(200).body("no such key: key-from-file"));
    scene.write("key.txt", "key-from-file");
    let basic_auth = json!({"username": {"file": "key.txt"}, "password": "X"});
    let allow =
        json!({"http": [scene.grant(json!({"url": scene.url("/a"), "basicAuth": basic_auth})), reporting(&scene)]});
    assert_eq!(results(&scene, json!([get(scene.url("/a"))]), allow).await[0]["body"], "no such key: [redacted]");
}

#[tokio::test]
async fn a_secret_may_appear_and_rotate_without_a_reload() {
    let scene = Scene::new().await;
    let accept = |token: &'static str| {
        scene.backend.answer(move |request| Reply::status(if request.header("x-token") == token { 204 } else { 401 }))
    };
    let grant = scene.grant(json!({"headers": {"X-Token": {"secretKeyRef": {"name": "dns", "key": "token"}}}}));
    scene.write_rule("main", json!({"allow": {"http": [grant]}}));
    let host = scene.start().await;
    accept("first");

    scene.doomed("a").await;
    scene.held("a", "retrying", &format!("Secret {}/dns", scene.host_namespace)).await;
    scene
        .create_other(
            SECRET,
            "dns",
            json!({"metadata": {"namespace": scene.host_namespace}, "stringData": {"token": "first"}}),
        )
        .await;
    scene.gone("a").await;

    accept("second");
    let path = format!("{}/dns", SECRET.path(&scene.host_namespace));
    scene.api.call("PATCH", &path, Some(&json!({"stringData": {"token": "second"}}))).await.unwrap();
    scene.doomed("b").await;
    scene.gone("b").await;
    assert_eq!(host.lines("stalled"), [""; 0]);
}

#[tokio::test]
async fn https_trusts_the_grants_ca_and_no_other() {
    let scene = Scene::new().await;
    let ((server, its_ca), (_, other_ca)) = (Backend::start_tls().await, Backend::start_tls().await);
    scene.write("ca.pem", other_ca);
    let config = json!({"method": "DELETE", "url": format!("{}/a", server.url)});
    let write_rule =
        |grant: Value| scene.write_rule("main", json!({"config": config, "allow": {"http": [scene.grant(grant)]}}));
    write_rule(json!({"url": server.url}));
    let host = scene.start().await;
    scene.doomed("a").await;
    scene.held("a", "retrying", "certificate").await;

    write_rule(json!({"url": server.url, "caFile": "ca.pem"}));
    host.logs_times(2, "loaded the plugin directory").await;
    scene.held("a", "retrying", "invalid peer certificate").await;
    assert_eq!(server.lines(), [""; 0]);

    scene.write("ca.pem", its_ca);
    scene.gone("a").await;
    assert_eq!(server.lines(), ["DELETE /a"]);
}

#[tokio::test]
async fn wasi_http_has_the_same_grants_and_credentials() {
    let scene = Scene::new().await;
    scene
        .backend
        .answer(|request| Reply::status(201).body(format!("{} {}", request.header("x-key"), request.body.len())));
    scene.write("key.txt", "a-key-from-a-file");
    let wasi = |method: &str, path: &str, headers: Value, bytes: usize| json!({"wasiHttp": {"method": method, "url": scene.url(path), "headers": headers, "bytes": bytes}});
    let calls = json!([
        wasi("POST", "/records/a?b=c", json!({"x-key": "mine", "x-own": "kept", "accept-encoding": "gzip"}), 200_000),
        wasi("POST", "/records/a", json!({}), (16 << 20) + 1),
        wasi("DELETE", "/records/a", json!({}), 0),
        wasi("POST", "/records/../other", json!({}), 0),
        wasi("POST", "/records/a", json!({"x-http-method-override": "DELETE"}), 0),
        wasi("POST", "/other", json!({}), 0),
    ]);
    let grant = json!({"url": scene.url("/records"), "methods": ["POST"], "headers": {"X-Key": {"file": "key.txt"}}});
    let changes = json!({"allow": {"http": [grant, reporting(&scene)]}, "retry": {"min": "1h"}});
    scene.write_puppet("main", json!({"calls": calls, "then": "retry"}), changes);
    let _host = scene.start().await;
    scene.doomed("a").await;

    let results = scene.reports(1).await[0]["results"].as_array().unwrap().clone();
    assert_eq!(scene.backend.lines(), ["POST /records/a?b=c", "POST /report"]);
    let sent = &scene.backend.received()[0];
    assert_eq!(["x-key", "x-own", "accept-encoding"].map(|name| sent.header(name)), ["a-key-from-a-file", "kept", ""]);
    let reply = json!([results[0]["status"], results[0]["body"], results[0]["headers"]["content-length"]]);
    assert_eq!(reply, json!([201, "[redacted] 200000", "17"]));
    assert!(results[1]["error"].as_str().unwrap().contains("HttpRequestBodySize"), "{}", results[1]);
    assert!(results[2..].iter().all(|result| result["error"] == "ErrorCode::HttpRequestDenied"), "{results:?}");
    scene
        .held("a", "retrying", &format!("the puppet failed; the rule does not allow POST {}", scene.url("/other")))
        .await;
}

#[tokio::test]
async fn a_wasi_http_request_cannot_park_a_long_name_in_the_host() {
    let (scene, long) = (Scene::new().await, "A".repeat(2000));
    let calls = json!([
        {"wasiHttp": {"method": long, "url": scene.url("/")}},
        {"wasiHttp": {"method": "GET", "url": format!("http://{long}.invalid/")}},
    ]);
    scene.write_puppet("main", json!({"calls": calls}), json!({}));
    let _host = scene.start().await;
    scene.doomed("a").await;
    // The guest's own word for a setter that refused.
    let refused = json!({"error": "ErrorCode::InternalError(Some(\"()\"))"});
    assert_eq!(scene.reports(1).await[0]["results"], json!([refused, refused]));
}

#[tokio::test]
async fn a_wasi_http_request_ends_with_its_attempt() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(204).behind(&Gate::default()));
    let calls = json!([{"wasiHttp": {"method": "GET", "url": scene.url("/slow")}}]);
    scene.write_puppet("main", json!({"calls": calls}), json!({"limits": {"timeout": "2s"}, "retry": {"min": "1h"}}));
    let _host = scene.start().await;
    scene.doomed("a").await;

    scene.backend.requests(1).await;
    scene.held("a", "retrying", "timed out after 2s while it waited for an HTTP reply").await;
    scene.backend.in_flight(0).await;
}

#[tokio::test]
async fn eight_requests_are_open_at_once_whichever_import_sends_them() {
    let ninth_waits = async |import: &str| {
        let scene = Scene::new().await;
        scene.backend.always(Reply::status(204).behind(&Gate::default()));
        let mut calls = vec![json!({"start": scene.url("/slow")}); 8];
        calls.push(json!({import: {"method": "GET", "url": scene.url("/slow")}}));
        let changes = json!({"limits": {"timeout": "5s"}, "retry": {"min": "1h"}});
        scene.write_puppet("main", json!({"calls": calls}), changes);
        let _host = scene.start().await;
        scene.doomed("a").await;
        scene.held("a", "retrying", "while it waited for an HTTP reply").await;
        assert_eq!(scene.backend.received().len(), 8, "{import}");
    };
    tokio::join!(ninth_waits("http"), ninth_waits("wasiHttp"));
}
