//! Failures that the object cannot be relied on to show.

use epilogue_tests::{DEAD_WEBHOOK, Host, Kind, OURS, Reply, Scene, labelled, until};
use serde_json::{Value, json};

use crate::cluster_setup::confined_host;

#[tokio::test]
async fn a_dead_webhook_is_named_for_each_object_that_it_blocks() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({"match": scene.labelled()}));
    let host = scene.start().await;
    scene.protected("old", labelled()).await;
    scene.install_dead_webhook(&scene.namespace).await;
    scene.delete("old").await;
    scene.create("new", labelled()).await;

    for text in ["1 object cannot be released, such as ConfigMap", "1 object cannot be protected"] {
        scene.problem(text).await;
    }
    scene.epilogue("status").await.says(1, &["troubled", DEAD_WEBHOOK, "releasing"]);
    scene.epilogue("explain cm/new -n NS").await.says(0, &["it cannot be protected", DEAD_WEBHOOK]);
    scene.epilogue("explain cm/old -n NS").await.says(0, &["releasing after 1 attempt", DEAD_WEBHOOK]);
    for cause in ["protect", "release"] {
        host.exports(&format!(r#"epilogue_failing_objects{{rule="main",cause="{cause}"}}"#), |count| count == 1.0)
            .await;
    }
    scene.remove_dead_webhook(&scene.namespace).await;
    scene.gone("old").await;
    scene.has_finalizers("new", &[OURS]).await;
    scene.all_is_well().await;
}

#[tokio::test]
async fn a_webhook_that_blocks_the_ledger_is_named_and_a_new_rule_holds_up_no_other() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    scene.install_dead_webhook(&scene.host_namespace).await;
    scene.write_rule("second", json!({}));
    host.logs("new rules add no finalizers").await;
    scene.create("a", json!({})).await;
    scene.has_finalizers("a", &[OURS]).await;

    scene.problem("cannot write the ledger").await;
    scene.epilogue("status").await.says(1, &[DEAD_WEBHOOK]);
    scene.remove_dead_webhook(&scene.host_namespace).await;
    scene.has_finalizers("a", &[OURS, "epilogue.dev/second"]).await;
    scene.all_is_well().await;
}

#[tokio::test]
async fn an_object_that_refuses_annotations_shows_as_stalled_and_survives_a_retry() {
    let mut scene = Scene::new().await;
    let api_version = "rbac.authorization.k8s.io/v1";
    scene.kind = Kind { api_version, kind: "RoleBinding", plural: "rolebindings", namespaced: true };
    scene.backend.always(Reply::status(403));
    scene.write_rule("main", json!({"retry": {"min": "1h", "max": "1h"}}));
    let _host = confined_host(&scene).await;
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
    scene.protected("admins", json!({"roleRef": role})).await;
    scene.delete("admins").await;

    let status = scene.problem("attempting to grant RBAC permissions not currently held").await;
    assert_eq!((&status["held"][0]["state"], &status["failures"][0]["cause"]), (&json!("stalled"), &json!("status")));
    assert_eq!(scene.get("admins").await["metadata"]["annotations"], Value::Null);
    scene.backend.always(Reply::status(204));
    scene.epilogue("retry rolebinding/admins -n NS").await.says(0, &[]);
    scene.gone("admins").await;
    scene.all_is_well().await;
}

#[tokio::test]
async fn a_condition_that_cannot_work_is_refused_or_reported() {
    let scene = Scene::new().await;
    let when = |when: &str| scene.write_rule("main", json!({"match": [scene.entry(json!({"when": when}))]}));
    when(r#"object.data.?tier == "gold""#);
    let check = format!("check {}", scene.plugin_dir.display());
    scene.epilogue(&check).await.says(1, &["spec.match[0].when", "compares an optional", "orValue"]);

    when(r#"object.data.tpye == "gold""#);
    let _host = scene.start().await;
    for index in 0..8 {
        scene.create(&format!("o{index}"), json!({"data": {"type": "gold"}})).await;
    }
    let status = scene.problem("8 objects cannot be matched").await;
    assert_eq!(status["failures"][0]["examples"].as_array().unwrap().len(), 5);
    scene.epilogue("status").await.says(1, &["there is no `tpye`"]);
    when(r#"object.data.type == "gold""#);
    scene.has_finalizers("o7", &[OURS]).await;
    scene.all_is_well().await;
}

#[tokio::test]
async fn a_standby_is_not_ready_while_it_cannot_run_a_rule_of_the_leaders() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let (leader, _network) = scene.replica().await;
    leader.ready().await;
    let own = tempfile::TempDir::new().unwrap();
    let write = |file: &str, text: String| std::fs::write(own.path().join(file), text).unwrap();
    write("main.yaml", "{".to_owned());
    write("new.yaml", scene.rule("new", json!({"plugin": "missing"})));
    let mut command = Host::run_command(&scene.admin_kubeconfig, own.path());
    let standby = Host::spawn(command.args(["--leader-elect", "--host-namespace", &scene.host_namespace]));

    let objects_to = async |text: &str| {
        let reply =
            until("it objects", async || Some(standby.get("/readyz").await).filter(|reply| reply.contains(text))).await;
        assert!(reply.contains(" 503 ") && reply.contains("the leader runs rule main"), "{reply}");
    };
    objects_to("main.yaml").await;
    write("main.yaml", scene.rule("main", json!({"plugin": "absent"})));
    objects_to("absent.wasm").await;
    // A broken rule that the leader does not run is no reason.
    write("main.yaml", scene.rule("main", json!({})));
    standby.ready().await;
}

#[tokio::test]
async fn a_directory_that_cannot_be_read_is_a_problem_until_it_is_back() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    let away = scene.plugin_dir.with_file_name("away");
    std::fs::rename(&scene.plugin_dir, &away).unwrap();
    scene.problem("cannot be read, so the loaded rules stay").await;
    std::fs::rename(&away, &scene.plugin_dir).unwrap();
    scene.all_is_well().await;
}

#[tokio::test]
async fn an_object_that_has_waited_15_minutes_for_the_same_reason_needs_a_person() {
    let scene = Scene::new().await;
    scene.backend.always(Reply::status(202).body("queued"));
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    scene.doomed("a").await;
    let mut status = scene.held("a", "waiting", "queued").await;
    scene.epilogue("status").await.says(0, &[]);
    drop(host);
    status["since"] = json!(jiff::Timestamp::now() - jiff::SignedDuration::from_mins(16));
    scene.patch("a", json!({"metadata": {"annotations": {"status.epilogue.dev/main": status.to_string()}}})).await;

    let _host = scene.start().await;
    for (reply, state, reason) in [
        (Reply::status(503), "retrying", "503"),
        (Reply::status(202).body("queued 2026-01-01T10:00:00Z 3f2a-beef"), "waiting", "3f2a"),
    ] {
        scene.backend.always(reply);
        scene.held("a", state, reason).await;
    }
    scene.epilogue("status").await.says(1, &["waiting"]);
    scene.epilogue("explain cm/a -n NS").await.says(0, &["waited for the same thing for a long time"]);
    scene.backend.always(Reply::status(202).body("half done"));
    scene.held("a", "waiting", "half done").await;
    scene.epilogue("status").await.says(0, &[]);
}
