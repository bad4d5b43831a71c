//! `http-call`'s `forEach` and `capture`, where they need a list that changes or a host that restarts.

use epilogue_tests::{Reply, Scene};
use serde_json::json;

#[tokio::test]
async fn an_item_that_moves_to_an_earlier_page_while_the_list_is_read_is_found() {
    let scene = Scene::new().await;
    let (mut names, mut reads) = (vec!["x", "y", "a", "z", "w"], 0);
    scene.backend.answer(move |request| {
        if let Some(name) = request.path.strip_prefix("/things/") {
            names.retain(|other| *other != name);
            return Reply::status(204);
        }
        let page: usize = request.path.rsplit('=').next().unwrap().parse().unwrap();
        let reply = Reply::status(200).body(json!(names.chunks(2).nth(page).unwrap_or_default()).to_string());
        // Someone else deletes the first item, just after the first page was read.
        if std::mem::replace(&mut reads, 1) == 0 {
            names.remove(0);
        }
        if 2 * (page + 1) < names.len() {
            reply.header("link", format!("<?page={}>; rel=next", page + 1))
        } else {
            reply
        }
    });
    let listing = json!({"url": scene.url("/things?page=0"), "items": "body", "where": "item == object.metadata.name"});
    scene.write_rule(
        "main",
        json!({"config": {"forEach": listing, "method": "DELETE", "url": scene.url("/things/{{ item }}")}}),
    );
    let _host = scene.start().await;
    scene.doomed("a").await;
    scene.gone("a").await;
    assert_eq!(
        scene.backend.lines()[..4],
        ["GET /things?page=0", "GET /things?page=1", "GET /things?page=0", "DELETE /things/a"]
    );
}

#[tokio::test]
async fn a_capture_outlasts_an_attempt_and_is_never_written_to_the_cluster() {
    let scene = Scene::new().await;
    let answer = |ticket: &'static str, status| {
        scene.backend.answer(move |request| {
            Reply::status(if request.method == "GET" { 200 } else { status }).body(if request.method == "GET" {
                ticket
            } else {
                ""
            })
        });
    };
    answer("first-ticket", 409);
    let steps = json!([
        {"method": "GET", "url": scene.url("/ticket"), "capture": {"ticket": "body"}},
        {"method": "POST", "url": scene.url("/close"), "body": {"ticket": "{{ captured.ticket }}"}, "waitOn": {"status": 409}, "interval": "100ms"},
    ]);
    scene.write_rule("main", json!({"config": steps}));
    let host = scene.start().await;
    scene.doomed("a").await;
    scene.held("a", "waiting", "step 2 of 2: POST").await;
    let requests = scene.backend.requests(4).await;
    assert!(requests[1..].iter().all(|request| request.body == r#"{"ticket":"first-ticket"}"#), "{requests:?}");
    drop(host);

    answer("second-ticket", 204);
    let _host = scene.start().await;
    scene.gone("a").await;
    assert_eq!(scene.backend.received().last().unwrap().body, r#"{"ticket":"second-ticket"}"#);
    assert!(scene.proxy.received().iter().all(|request| !request.body.contains("-ticket")));
}
