//! `epilogue leaks`, and `scanEvery`.

use epilogue_tests::{HOLD, NAMESPACE, OURS, Ran, Reply, Scene, labelled};
use serde_json::{Value, json};

use crate::owners::{owning, write_rule};

fn spec(scene: &Scene) -> Value {
    let inventory =
        json!({"url": scene.url("/all"), "items": "body", "id": "item", "where": "!item.startsWith('theirs')"});
    let grants =
        [scene.grant(json!({"methods": ["GET"], "readOnly": true})), scene.grant(json!({"methods": ["DELETE"]}))];
    json!({"match": scene.labelled(), "resource": {"inventory": inventory}, "allow": {"http": grants}})
}

fn listing(ids: &[&str]) -> Reply {
    Reply::status(200).body(json!(ids).to_string())
}

async fn leaks(scene: &Scene, flags: &str) -> Ran {
    scene
        .epilogue(&format!("leaks {} --host-namespace {}{flags}", scene.plugin_dir.display(), scene.host_namespace))
        .await
}

async fn is_in_doubt(scene: &Scene, why: &str) {
    let (text, json) = (leaks(scene, "").await, leaks(scene, " -o json").await);
    assert_eq!((text.says(2, &[why]).stdout.as_str(), &json.says(2, &[why]).json()["leaks"]), ("", &json!([])));
}

#[tokio::test]
async fn only_an_id_that_no_object_has_is_a_leak() {
    let scene = Scene::new().await;
    write_rule(&scene, spec(&scene));
    scene.create("matching", json!({"metadata": labelled()["metadata"], "data": {"id": "a"}})).await;
    scene.create("unselected", owning("b")).await;
    scene.create("deleting", json!({"metadata": {"finalizers": [HOLD]}, "data": {"id": "c"}})).await;
    scene.delete("deleting").await;
    scene.create("unrelated", json!({})).await;
    scene.backend.always(listing(&["a", "b", "c", "theirs-1"]));
    leaks(&scene, "").await.says(0, &["Rule main: 0 leaks among 3 resources."]);

    scene.backend.always(listing(&["a", "left", "a\n\u{1b}[2J"]));
    let ran = leaks(&scene, " --rule main").await;
    ran.says(
        1,
        &["main left", r#"main "a\n\u{1b}[2J""#, "2 leaks among 3", "another cluster owns", "`where`, a prefix"],
    );
    assert_eq!(
        leaks(&scene, " -o json").await.json()["leaks"],
        json!([{"rule": "main", "id": "a\n\u{1b}[2J"}, {"rule": "main", "id": "left"}])
    );
    assert!(scene.backend.received().iter().all(|request| request.method == "GET"));

    // Its cleanup ended after the inventory was listed.
    scene.backend.in_turn([listing(&["a", "cleaned"]), listing(&["a"])]);
    leaks(&scene, "").await.says(0, &["0 leaks"]);

    let elsewhere = format!("{}-b", scene.namespace);
    scene.create_other(NAMESPACE, &elsewhere, json!({})).await;
    scene.create_other(scene.kind, "b", json!({"metadata": {"namespace": elsewhere}, "data": {"id": "left"}})).await;
    let mut sibling = spec(&scene);
    (sibling["match"][0]["namespaces"], sibling["resource"]["id"]) =
        (json!([elsewhere]), json!("{{ object.data.id }}"));
    sibling["resource"].as_object_mut().unwrap().remove("inventory");
    scene.write_rule("sibling", sibling);
    scene.backend.always(listing(&["a", "left"]));
    leaks(&scene, " --rule main").await.says(0, &["0 leaks among 2"]);
}

#[tokio::test]
async fn an_object_that_is_created_while_the_inventory_is_listed_is_an_owner() {
    let (scene, gate) = (Scene::new().await, epilogue_tests::Gate::default());
    write_rule(&scene, spec(&scene));
    scene.backend.always(listing(&["new"]).behind(&gate));
    let create = async {
        scene.backend.in_flight(1).await;
        scene.create("a", owning("new")).await;
        gate.open();
    };
    tokio::join!(leaks(&scene, ""), create).0.says(0, &["0 leaks among 1"]);
    assert_eq!(scene.backend.lines().len(), 1);
}

#[tokio::test]
async fn in_any_doubt_it_names_no_leak() {
    let scene = Scene::new().await;
    scene.write_rule("main", json!({}));
    is_in_doubt(&scene, "no rule has a resource.inventory").await;
    write_rule(&scene, spec(&scene));
    leaks(&scene, " --rule mian").await.says(2, &["there is no rule"]);
    scene.backend.answer(|request| match request.path.as_str() {
        "/all" => listing(&["left"]).header("link", "<?page=2>; rel=next"),
        _ => Reply::status(503),
    });
    is_in_doubt(&scene, "cannot list the inventory: page 2: GET").await;

    scene.backend.always(listing(&["left"]));
    for metadata in [labelled()["metadata"].clone(), json!({"finalizers": [OURS]})] {
        scene.create("nameless", json!({"metadata": metadata})).await;
        is_in_doubt(&scene, "/nameless may own any of them: resource.id").await;
        scene.patch("nameless", json!({"metadata": {"finalizers": null}})).await;
        scene.delete("nameless").await;
    }
    let nobody = format!(" --kubeconfig {}", scene.kubeconfig_of("nobody").display());
    assert_eq!(leaks(&scene, &nobody).await.says(2, &["cannot list", "403"]).stdout, "");
    for (field, value, why) in [
        ("match", json!([{"apiVersion": "a.example.com/v1", "kind": "Misspelt"}]), "does not serve it"),
        ("allow", json!({"http": [scene.grant(json!({}))]}), "readOnly: true}"),
        ("mood", json!("Active"), "unknown field"),
    ] {
        let mut changed = spec(&scene);
        changed[field] = value;
        write_rule(&scene, changed);
        is_in_doubt(&scene, why).await;
    }
}

#[tokio::test]
async fn it_handles_100_000_ids() {
    let scene = Scene::new().await;
    let mut changes = spec(&scene);
    changes["resource"]["inventory"].as_object_mut().unwrap().remove("where");
    write_rule(&scene, changes);
    scene.create("a", owning("id-99999")).await;
    scene.backend.answer(|request| {
        let page: usize = request.path.split_once("page=").map_or(1, |(_, number)| number.parse().unwrap());
        let ids: Vec<_> = ((page - 1) * 1000..page * 1000).map(|number| format!("id-{number}")).collect();
        Reply::status(200).body(json!(ids).to_string()).header("x-total-count", "100000")
    });
    assert_eq!(
        leaks(&scene, " -o json").await.json()["rules"],
        json!([{"name": "main", "resources": 100_000, "leaks": 99_999}])
    );
}

#[tokio::test]
async fn a_sql_inventory_needs_a_connection_that_only_reads() {
    let scene = Scene::new().await;
    let connection = json!({"name": "main", "driver": "mysql", "address": "127.0.0.1:1", "username": "u"});
    let resource =
        json!({"id": "{{ object.metadata.name }}", "inventory": {"connection": "main", "query": "SELECT 1"}});
    let config = json!({"connection": "main", "steps": [{"execute": "SELECT 1"}]});
    scene.write_rule(
        "main",
        json!({"plugin": "sql", "config": config, "resource": resource, "allow": {"sql": [connection]}}),
    );
    is_in_doubt(&scene, "resource.inventory.connection: an inventory may use only").await;
}

#[tokio::test]
async fn a_scan_feeds_the_status_and_the_metrics() {
    const LEAKED: &str = r#"epilogue_leaked_resources{rule="main"}"#;
    const UP: &str = r#"epilogue_leak_scan_up{rule="main"}"#;
    let scene = Scene::new().await;
    let mut changes = spec(&scene);
    changes["resource"]["scanEvery"] = json!("300ms");
    write_rule(&scene, changes);
    scene.create("a", owning("a")).await;
    scene.backend.always(listing(&["a", "left"]));
    let host = scene.start().await;
    scene.problem(r#"no object here had 1 resource, such as "left""#).await;
    host.exports(LEAKED, |count| count == 1.0).await;
    assert_eq!(
        scene.ledger("the rule", |_| true).await["rules"]["main"]["spec"]["resource"],
        json!({"id": "{{ object.data.id }}"})
    );

    scene.backend.always(Reply::status(500));
    scene.problem("the scan for leaks fails: cannot list the inventory").await;
    assert_eq!((host.metric(LEAKED).await, host.metric(UP).await), (None, Some(0.0)));
    scene.write("broken.yaml", scene.rule("broken", json!({"mood": "Active"})));
    scene.backend.always(listing(&["a"]));
    scene.problem("the scan for leaks fails: a rule that does not load").await;
    scene.remove("broken.yaml");
    scene.all_is_well().await;
    assert_eq!((host.metric(LEAKED).await, host.metric(UP).await), (Some(0.0), Some(1.0)));
    write_rule(&scene, spec(&scene));
    scene.ledger("no scan", |ledger| ledger["host"]["scans"].is_null()).await;
    assert_eq!(host.metric(UP).await, None);
}
