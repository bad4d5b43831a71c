//! Guests that misbehave, and what WASI gives them.

use epilogue_tests::{Gate, OURS, Reply, Scene, finalizers};
use serde_json::json;

#[tokio::test]
async fn a_guest_is_stopped_at_its_limit_and_harms_nobody() {
    let scene = Scene::new().await;
    let cases = [
        ("spin", "1s", "timed out after 1s"),
        ("sleep", "1s", "timed out after 1s"),
        ("recurse", "1m", "overflowed its stack"),
        ("allocate", "1m", "needs more than 16Mi of memory"),
        ("floodLog", "1m", "more than the limit of 1000 lines"),
        ("floodStdout", "1m", "more than the limit of 1000 lines or 1Mi"),
        ("panic", "1m", "the strings are cut"),
    ];
    for (ending, timeout, _) in cases {
        let rule = json!({
            "match": [scene.entry(json!({"labelSelector": "bad"}))],
            "limits": {"timeout": timeout, "memory": "16Mi"},
            "retry": {"min": "1h"},
        });
        scene.write_puppet(&ending.to_lowercase(), json!({"then": ending}), rule);
    }
    scene.write_rule("main", json!({"match": [scene.entry(json!({"labelSelector": "!bad"}))]}));
    let host = scene.start().await;
    scene.create("bad", json!({"metadata": {"labels": {"bad": ""}}})).await;
    scene.wait("bad", "is protected", |object| finalizers(object).len() == cases.len()).await;

    scene.delete("bad").await;
    for (ending, _, reason) in cases {
        scene.held_by(&ending.to_lowercase(), "bad", "retrying", reason).await;
    }
    assert_eq!(finalizers(&scene.get("bad").await).len(), cases.len());
    assert!(host.logs("ERROR").await.contains("panicked at tests/guests/puppet/src/lib.rs"));
    assert!(host.lines("the plugin trapped").iter().any(|line| line.contains("puppet::recurse")));
    assert_eq!(host.lines(": flood").len(), 1000);

    scene.doomed("good").await;
    scene.gone("good").await;
}

#[tokio::test]
async fn a_rule_whose_guests_all_spin_does_not_stop_another_rule() {
    let scene = Scene::new().await;
    let rule = json!({"match": [scene.entry(json!({"labelSelector": "bad"}))], "limits": {"timeout": "1h"}});
    scene.write_puppet("spin", json!({"then": "spin"}), rule);
    scene.write_rule("main", json!({"match": [scene.entry(json!({"labelSelector": "!bad"}))]}));
    let host = scene.start().await;
    for name in (0..32).map(|n| format!("bad-{n}")) {
        scene.create(&name, json!({"metadata": {"labels": {"bad": ""}, "finalizers": ["epilogue.dev/spin"]}})).await;
        scene.delete(&name).await;
    }
    scene.reports(32).await;

    scene.doomed("good").await;
    scene.gone("good").await;
    assert_eq!(host.probe("/healthz").await, 200);
}

#[tokio::test]
async fn the_time_limit_covers_host_calls() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(204).behind(&Gate::default()));
    scene.write_rule("main", json!({"limits": {"timeout": "500ms"}}));
    let _host = scene.start().await;
    scene.doomed("a").await;

    scene.held("a", "retrying", "timed out after 500ms while it waited for an HTTP reply").await;
    assert_eq!(finalizers(&scene.get("a").await), [OURS]);
}

#[tokio::test]
async fn wasi_has_clocks_random_and_output_and_nothing_else() {
    let scene = Scene::new().await;
    scene.write_puppet("main", json!({"calls": ["wasi"]}), json!({}));
    let host = scene.start().await;
    scene.doomed("a").await;

    let mut seen = scene.reports(1).await[0]["results"][0].clone();
    assert!(seen["seconds"].take().as_u64() > Some(1_700_000_000));
    assert_eq!(
        seen,
        json!({"environment": [], "folders": 0, "tcp": false, "udp": false, "random": 16, "seconds": null})
    );
    assert!(host.logs("to stdout").await.contains(&format!("object={}/a", scene.namespace)));
    host.logs("to stderr, unfinished").await;
}

#[tokio::test]
async fn each_attempt_gets_a_fresh_instance() {
    let scene = Scene::new().await;
    scene.write_puppet("main", json!({"then": "retry"}), json!({}));
    let _host = scene.start().await;
    scene.doomed("a").await;

    assert!(scene.reports(3).await.iter().all(|report| report["earlierCalls"] == 0));
}
