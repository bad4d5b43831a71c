//! One object, rule or pipe does not take the others down.

use std::process::{Command, Stdio};

use epilogue_tests::{Gate, Host, Kind, Reply, Scene, finalizers, until};
use futures::StreamExt;
use serde_json::json;

use crate::cluster_setup::install_crd;

/// Objects that have the rule's finalizer already, and are deleting.
async fn deleting(scene: &Scene, rule: &str, count: usize) {
    let doom = async |index| {
        let name = format!("{rule}-{index}");
        scene.create(&name, json!({"metadata": {"finalizers": [format!("epilogue.dev/{rule}")]}})).await;
        scene.delete(&name).await;
    };
    futures::stream::iter(0..count).for_each_concurrent(8, doom).await;
}

/// With these options of `ulimit`, and straight to the API server.
fn host_with_open_files(scene: &Scene, limit: &str) -> Host {
    let (host, mut shell) = (scene.host_command(), Command::new("sh"));
    shell.env_clear().envs(host.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#)]).arg(host.get_program()).args(host.get_args());
    Host::spawn(shell.env("KUBECONFIG", &scene.admin_kubeconfig))
}

#[tokio::test]
async fn an_object_that_is_nested_too_deeply_stops_neither_its_kind_nor_the_commands() {
    let mut scene = Scene::new().await;
    scene.kind = Kind { api_version: "deep.example.com/v1", kind: "Well", plural: "wells", namespaced: true };
    install_crd(&scene).await;
    scene.write_rule("main", json!({"match": [scene.entry(json!({"when": "object.spec.clean"}))]}));
    let deep = (0..130).fold(json!(1), |inner, _| json!({"a": inner}));
    scene.create("before", json!({"spec": {"clean": false, "deep": deep}})).await;
    let _host = scene.start().await;
    scene.create("selected", json!({"spec": {"clean": true, "deep": deep}})).await;
    scene.protected("plain", json!({"spec": {"clean": true}})).await;
    scene.epilogue("status").await.says(0, &["ok 2 0"]);
    scene.delete("selected").await;
    scene.gone("selected").await;
    scene.epilogue("release --all --yes").await.says(0, &["Released 1 object"]);
    assert_eq!(scene.backend.lines(), ["DELETE /main/selected"]);
}

#[tokio::test]
async fn cleanups_go_on_when_nobody_reads_the_log() {
    let scene = Scene::new().await;
    scene.backend.in_turn([Reply::status(503), Reply::status(204)]);
    scene.write_rule("main", json!({}));
    let mut command = tokio::process::Command::from(scene.host_command());
    let mut host = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    scene.protected("a", json!({})).await;
    drop(host.stderr.take());
    scene.delete("a").await;
    scene.gone("a").await;
    scene.write_rule("second", json!({}));
    scene.create("b", json!({})).await;
    scene.wait("b", "has both finalizers", |object| finalizers(object).len() == 2).await;
}

#[tokio::test]
async fn a_rule_with_1024_attempts_that_hang_leaves_sockets_for_the_rest() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let plane = epilogue_tests::ControlPlane::without_controllers().await.unwrap();
    let (scene, gate) = (Scene::on(&plane).await, Gate::default());
    scene.backend.answer(move |request| match request.path.starts_with("/greedy") {
        true => Reply::status(204).behind(&gate),
        false => Reply::status(204),
    });
    scene.write_rule("main", json!({}));
    scene.write_rule("greedy", json!({"limits": {"concurrency": 1024, "timeout": "1h"}, "match": scene.labelled()}));
    deleting(&scene, "greedy", 1030).await;

    for (limit, attempts) in [("-Sn 1024", 1024), ("-n 1024", 351)] {
        let host = host_with_open_files(&scene, limit);
        scene.backend.in_flight(attempts).await;
        scene.doomed("a").await;
        scene.gone("a").await;
        assert_eq!(host.probe("/healthz").await, 200);
        if attempts < 1024 {
            scene.problem("rule greedy: the host may open only 1024 files").await;
        }
        assert_eq!(host.lines("open files"), [""; 0]);
        drop(host);
        scene.backend.in_flight(0).await;
    }
}

#[tokio::test]
async fn large_replies_share_one_budget() {
    const RULES: [&str; 4] = ["a", "b", "c", "d"];
    let scene = Scene::new().await;
    let large = Reply::status(503).body("x".repeat(8 << 20));
    scene
        .backend
        .answer(move |request| if request.path.starts_with("/main") { Reply::status(204) } else { large.clone() });
    scene.write_rule("main", json!({}));
    for rule in RULES {
        scene.write_rule(rule, json!({"match": scene.labelled(), "retry": {"min": "1h", "max": "1h"}}));
        deleting(&scene, rule, 25).await;
    }
    let host = scene.start().await;
    scene.protected("healthy", json!({})).await;
    scene.delete("healthy").await;
    scene.gone("healthy").await;
    let has_its_reply =
        |object: &serde_json::Value| object["metadata"]["annotations"].to_string().contains("answered 503: xxx");
    // On a busy machine, the last in line for the budget may run out of time.
    let has_ended = |object: &serde_json::Value| object["metadata"]["annotations"].to_string().contains("retrying");
    until("all attempts have ended", async || scene.list().await.iter().all(has_ended).then_some(())).await;
    assert!(scene.list().await.iter().filter(|object| has_its_reply(object)).count() > 12, "more than fit at once");
    assert!(host.peak_memory() < 256 << 10, "{} KiB", host.peak_memory());
}
