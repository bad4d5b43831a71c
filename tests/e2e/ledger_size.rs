//! A ledger with many rules, namespaces and counted objects.

use epilogue_tests::{ControlPlane, Host, OURS, Scene, finalizers};
use serde_json::{Value, json};

fn long_names(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|index| format!("a-namespace-with-a-long-name-{index:05}"))
}

#[tokio::test]
async fn the_ledger_takes_91_rules_in_200_namespaces() {
    let plane = ControlPlane::without_controllers().await.unwrap();
    let scene = Scene::on(&plane).await;
    let rule = |name: &str, selector: &str| {
        let entry = json!({"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": selector});
        scene.rule(name, json!({"match": [entry]}))
    };
    scene.write("main.yaml", rule("main", "!a"));
    let namespaces = long_names(199).chain([scene.namespace.clone()]).collect::<Vec<_>>().join(",");
    let mut command = scene.host_command();
    let host = Host::spawn(command.env("KUBECONFIG", &scene.admin_kubeconfig).args(["--namespace", &namespaces]));
    host.ready().await;
    assert_eq!(scene.ledger("anything", |_| true).await["version"], 1);

    let others: Vec<_> = (0..90).map(|index| rule(&format!("rule-{index}"), &format!("rule={index}"))).collect();
    scene.write("others.yaml", others.join("\n---\n"));
    let ledger = scene.ledger("all rules", |ledger| ledger["claims"].as_array().unwrap().len() == 91).await;
    assert_eq!((&ledger["version"], ledger["scopes"][0].as_array().unwrap().len()), (&json!(2), 200));
    scene.create("a", json!({"metadata": {"labels": {"rule": "89"}}})).await;
    scene.has_finalizers("a", &[OURS, "epilogue.dev/rule-89"]).await;
    scene.epilogue("status").await.says(0, &["rule-89 Active http-call ok 1"]);
    scene.epilogue("release --all --yes").await.says(0, &["Released 1 object"]);
}

#[tokio::test]
async fn only_the_rule_that_does_not_fit_is_refused() {
    let scene = Scene::new().await;
    let wide = |count| {
        let namespaces: Vec<_> = long_names(count).chain([scene.namespace.clone()]).collect();
        json!({"match": [scene.entry(json!({"namespaces": namespaces}))]})
    };
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    scene.write_rule("huge", wide(9000));
    scene.write_rule("small", json!({}));
    scene.problem("rule huge is refused: the ledger has no room").await;
    scene.ledger("the small rule", |ledger| ledger["rules"]["small"].is_object()).await;
    scene.create("a", json!({})).await;
    scene.has_finalizers("a", &[OURS, "epilogue.dev/small"]).await;
    host.exports("epilogue_oversized_rules", |count| count == 1.0).await;

    // An edit that does not fit leaves the last good match in force.
    scene.write_rule("main", wide(9000));
    scene.problem("rule main is refused").await;
    scene.protected("b", json!({})).await;
    scene.write_rule("main", json!({}));
    scene.write_rule("huge", wide(1));
    scene.wait("b", "has all three", |object| finalizers(object).len() == 3).await;
    scene.all_is_well().await;
}

/// The bytes that etcd has been sent.
async fn bytes_put(plane: &ControlPlane) -> f64 {
    let metrics: Value = plane.etcd().await.get("/metrics").await.unwrap();
    let mut lines = metrics.as_str().unwrap().lines();
    lines.find_map(|line| line.strip_prefix("etcd_debugging_mvcc_total_put_size_in_bytes ")).unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_brake_that_has_counted_4000_objects_costs_etcd_little() {
    let plane = ControlPlane::without_controllers().await.unwrap();
    let scene = Scene::on(&plane).await;
    // One at a time, so that no two deletions share a write.
    let cost = async |brake: Option<Value>| {
        scene.write_rule("main", brake.map_or(json!({}), |brake| json!({"brake": brake})));
        let _host = scene.start().await;
        let names: Vec<_> = (0..41).map(|index| format!("o{index}")).collect();
        for name in &names {
            scene.protected(name, json!({})).await;
        }
        let mut before = None;
        for name in &names {
            scene.delete(name).await;
            scene.gone(name).await;
            // The first one takes the released format's names out of the ledger.
            before = before.or(Some(bytes_put(&plane).await));
        }
        bytes_put(&plane).await - before.unwrap()
    };
    let plain = cost(None).await;

    let mut ledger = scene.ledger("anything", |_| true).await;
    let until = jiff::Timestamp::now().as_second() + 600;
    let counted: Value = (0..4000).map(|index| (format!("{index:036}"), json!(until + index / 8))).collect();
    ledger["brakes"] = json!({"main": {"finalizer": OURS, "counted": counted}});
    let patch = json!({"data": {"ledger.json": ledger.to_string()}});
    scene.api.call("PATCH", &scene.ledger_path(), Some(&patch)).await.unwrap();
    let braked = cost(Some(json!({"max": 4041, "per": "1h"}))).await;
    println!("{braked} bytes with a brake, {plain} without");
    assert!(braked <= 20.0 * plain, "{braked} bytes with a brake, {plain} without");

    let _host = scene.start().await;
    scene.doomed("one-too-many").await;
    scene.held("one-too-many", "braked", "has tripped").await;
}
