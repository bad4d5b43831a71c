//! Adding a finalizer needs only the match, whatever is wrong with the rest.

use std::time::Duration;

use epilogue_tests::{Build, Gate, Host, OURS, Reply, Scene, labelled};
use serde_json::json;

#[tokio::test]
async fn after_a_restart_with_a_broken_rule_the_last_good_match_protects() {
    let scene = Scene::new().await;
    let plugin = Build::guest("http-call");
    let good = scene.rule("main", json!({"plugin": "own", "match": scene.labelled()}));
    let mend = || {
        scene.write("own.wasm", &plugin);
        scene.write("main.yaml", &good);
    };
    let faults = [
        ("main.yaml", good.replace("labelSelector", "labelSelektor").into_bytes(), "labelSelektor"),
        ("main.yaml", good.replace("\"interval\"", "\"intervall\"").into_bytes(), "intervall"),
        ("main.yaml", good.as_bytes()[..good.len() / 2].to_vec(), "main.yaml"),
        ("main.yaml", Vec::new(), "is empty"),
        ("own.wasm", plugin[..plugin.len() / 2].to_vec(), "damaged or incomplete"),
    ];
    mend();
    drop(scene.start().await);
    scene.create("unselected", json!({})).await;
    for (file, content, why) in faults {
        scene.write(file, content);
        // The second start has only what the first one wrote.
        drop(scene.start().await);
        let _host = scene.start().await;
        scene.protected("a", labelled()).await;
        scene.delete("a").await;
        scene.held("a", "stalled", why).await;
        assert_eq!(scene.problem(why).await["orphans"], json!([]));
        scene.epilogue("status").await.says(1, &["main Active own broken 1 1"]);
        mend();
        scene.gone("a").await;
        scene.all_is_well().await;
    }
    scene.has_finalizers("unselected", &[]).await;
    assert_eq!(scene.backend.lines(), ["DELETE /main/a"; 5]);
}

#[tokio::test]
async fn the_last_good_match_follows_a_renamed_file() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let host = scene.start().await;
    std::fs::rename(scene.plugin_dir.join("main.yaml"), scene.plugin_dir.join("moved.yaml")).unwrap();
    scene.ledger("the new name", |ledger| ledger["rules"]["main"]["file"] == "moved.yaml").await;
    drop(host);
    scene.write("moved.yaml", "{");
    let _host = scene.start().await;
    scene.protected("a", json!({})).await;
}

#[tokio::test]
async fn a_rule_that_was_removed_while_the_host_was_down_stays_removed_beside_a_broken_file() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    scene.write_rule("removed", json!({}));
    drop(scene.start().await);
    scene.remove("removed.yaml");
    scene.write("main.yaml", "{");
    let _host = scene.start().await;
    scene.protected("a", json!({})).await;
    scene.has_finalizers("a", &[OURS]).await;
}

#[tokio::test]
async fn objects_are_protected_while_a_registry_hangs_and_after_it_fails() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    scene.backend.always(Reply::status(500).behind(&gate));
    let registry = scene.backend.url.trim_start_matches("http://");
    scene.write_rule("main", json!({"plugin": format!("oci://{registry}/cleaner@sha256:{}", "0".repeat(64))}));
    let host = Host::spawn(&mut scene.host_command());
    scene.doomed("a").await;
    scene.held("a", "waiting", "is still loading").await;
    assert_eq!(host.probe("/readyz").await, 503);
    gate.open();
    scene.held("a", "stalled", "its plugin did not load").await;
    scene.protected("b", json!({})).await;
}

#[tokio::test]
async fn a_file_that_never_settles_holds_up_no_other() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    let churn = async {
        for serial in 1.. {
            scene.write_rule("restless", json!({"limits": {"timeout": format!("{serial}s")}}));
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let edit = async {
        for mode in ["Paused", "Active"] {
            scene.write_rule("main", json!({"mode": mode}));
            scene.ledger("the edit", |ledger| ledger["rules"]["main"]["spec"]["mode"] == mode).await;
        }
        scene.problem("restless.yaml: is still being written, or keeps changing").await;
    };
    tokio::select! { () = churn => {}, () = edit => {} }
    scene.ledger("the other rule", |ledger| ledger["rules"]["restless"].is_object()).await;
    scene.all_is_well().await;
}
