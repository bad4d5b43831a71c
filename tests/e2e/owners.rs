//! `resource.id`: objects that share a resource, and edits that change it.

use epilogue_tests::{Fault, Gate, HOLD, Kind, NAMESPACE, OURS, Reply, SECRET, Scene, until};
use serde_json::{Value, json};

pub fn owning(id: &str) -> Value {
    json!({"data": {"id": id}})
}

/// A rule that sends `DELETE /ID`.
pub fn write_rule(scene: &Scene, mut changes: Value) {
    changes["resource"]["id"] = json!("{{ object.data.id }}");
    changes["config"] = json!({"method": "DELETE", "url": scene.url("/{{ resource.id }}"), "interval": "100ms"});
    scene.write_rule("main", changes);
}

fn lists(scene: &Scene) -> usize {
    let is_first_page = |path: &str| path.contains("/configmaps?") && path.ends_with("limit=32");
    scene.proxy.received().iter().filter(|request| is_first_page(&request.path)).count()
}

#[tokio::test]
async fn the_last_owner_cleans_up_and_the_commands_say_so() {
    let scene = Scene::new().await.with_audit_log();
    write_rule(&scene, json!({"brake": {"max": 1, "per": "1h"}}));
    let host = scene.start().await;
    for (name, id) in [("blue", "x"), ("green", "x"), ("other", "xy")] {
        scene.protected(name, owning(id)).await;
    }
    let (directory, green) = (scene.plugin_dir.display(), format!("ConfigMap {}/green", scene.namespace));
    let foreseen = ["\"x\"", &format!("also {green}, so the resource stays")];
    scene.epilogue("explain configmap/blue -n NS").await.says(0, &foreseen);
    scene.epilogue(&format!("plan {directory}")).await.says(0, &foreseen).says(0, &["configmap/other \"xy\" no other"]);
    scene
        .epilogue(&format!("try {directory} configmap/blue -n NS"))
        .await
        .says(0, &foreseen)
        .says(0, &["outcome shared"]);
    let tried = scene.epilogue(&format!("try {directory} configmap/other -n NS -o json")).await.json();
    assert_eq!(
        ["resourceId", "otherOwners", "outcome"].map(|field| &tried["rules"][0][field]),
        [&json!("xy"), &json!([]), &json!("done")]
    );

    scene.delete("blue").await;
    scene.gone("blue").await;
    assert_eq!(scene.backend.lines(), [""; 0]);
    let events = scene.events(&scene.host_namespace, "blue", "LetGo").await;
    assert!(events[0]["message"].as_str().unwrap().ends_with(&format!("shared with {green}")), "{events:?}");
    assert_eq!(scene.audited("blue", "let-go").await["cause"], "shared");
    host.exports(r#"epilogue_let_gos_total{rule="main",cause="shared"}"#, |count| count == 1.0).await;
    // The brake has room for one, so the let-go has not used it up.
    scene.delete("green").await;
    scene.gone("green").await;
    assert_eq!(scene.backend.lines(), ["DELETE /x"]);
}

#[tokio::test]
async fn of_two_owners_that_are_deleted_at_once_neither_leaves_it_to_the_other() {
    const PAIRS: usize = 30;
    let scene = Scene::new().await;
    write_rule(&scene, json!({}));
    let _host = scene.start().await;
    let names = |number| ["a", "b"].map(|side| format!("{side}{number}"));
    for number in 0..PAIRS {
        for name in names(number) {
            scene.protected(&name, owning(&number.to_string())).await;
        }
    }
    // Each has the other as a live candidate from the watch, and reads it only when both are deleting.
    let (gate, [first, second]) = (Gate::default(), names(0));
    let held = gate.clone();
    scene.proxy.inject(move |request| request.path.ends_with("/b0").then(|| Fault::Delay(held.clone())));
    scene.delete(&first).await;
    scene.proxy.saw(1, "GET", "/b0").await;
    scene.delete(&second).await;
    gate.open();
    for [one, other] in (1..PAIRS).map(names) {
        tokio::join!(scene.delete(&one), scene.delete(&other));
    }
    scene.all_gone().await;
    let cleanups = |number| scene.backend.lines().iter().filter(|line| **line == format!("DELETE /{number}")).count();
    assert!(cleanups(0) == 2 && (0..PAIRS).all(|number| cleanups(number) > 0), "{:?}", scene.backend.lines());
}

#[tokio::test]
async fn an_owner_that_is_created_while_the_cleanup_waits_stops_it_though_the_watch_is_behind() {
    let scene = Scene::new().await;
    write_rule(&scene, json!({}));
    let _host = scene.start().await;
    let gate = Gate::default();
    scene.backend.always(Reply::status(503).behind(&gate));
    scene.protected("old", owning("x")).await;
    scene.delete("old").await;
    scene.backend.in_flight(1).await;
    let stall = Gate::default();
    scene.proxy.inject(move |request| request.path.contains("watch=true").then(|| Fault::Delay(stall.clone())));
    scene.proxy.mute();
    scene.create("new", owning("x")).await;
    gate.open();
    scene.held("old", "waiting", &format!("/new has the same resource.id and lacks {OURS}")).await;
    scene.patch("new", json!({"metadata": {"finalizers": [OURS]}})).await;
    scene.gone("old").await;
    assert_eq!(scene.backend.lines(), ["DELETE /x"]);
}

#[tokio::test]
async fn a_watch_that_is_behind_gives_no_heir_and_a_failed_list_holds() {
    let scene = Scene::new().await;
    write_rule(&scene, json!({}));
    let _host = scene.start().await;
    for name in ["a", "b"] {
        scene.protected(name, owning("x")).await;
    }
    let is_read_of_b = |path: &str| path.ends_with("/b");
    scene.proxy.inject(move |request| is_read_of_b(&request.path).then_some(Fault::Refuse(500)));
    scene.delete("a").await;
    scene.held("a", "retrying", "cannot look for the resource's other owners: the API server answered 500").await;
    scene.proxy.mute();
    scene.patch("b", owning("y")).await;
    scene.proxy.inject(|request| request.path.contains("/configmaps?limit").then_some(Fault::Refuse(503)));
    scene.held("a", "retrying", "other owners: the API server answered 503").await;
    assert_eq!(scene.backend.lines(), [""; 0]);
    scene.proxy.heal();
    scene.gone("a").await;
    assert_eq!(scene.backend.lines(), ["DELETE /x"]);
}

#[tokio::test]
async fn the_scope_says_where_owners_count_and_any_kind_of_the_rule_is_one() {
    const ABSENT: Kind =
        Kind { api_version: "absent.example.com/v1", kind: "Absent", plural: "absents", namespaced: true };
    for (scope, expected) in [("Namespace", &["DELETE /eA%3D%3D"][..]), ("Cluster", &[])] {
        let scene = Scene::new().await;
        let elsewhere = format!("{}-b", scene.namespace);
        scene.create_other(NAMESPACE, &elsewhere, json!({})).await;
        let entry = |kind: Kind| json!({"apiVersion": kind.api_version, "kind": kind.kind, "namespaces": [scene.namespace, elsewhere]});
        write_rule(&scene, json!({"match": ([scene.kind, SECRET, ABSENT].map(entry)), "resource": {"scope": scope}}));
        let metadata = json!({"namespace": elsewhere, "finalizers": [OURS]});
        scene.create_other(SECRET, "b", json!({"metadata": metadata, "data": {"id": "eA=="}})).await;
        let _host = scene.start().await;
        scene.protected("a", owning("eA==")).await;
        scene.delete("a").await;
        scene.gone("a").await;
        assert_eq!(scene.backend.lines(), expected, "{scope}");
    }
}

#[tokio::test]
async fn in_a_retirement_each_owner_cleans_up() {
    let scene = Scene::new().await.with_audit_log();
    write_rule(&scene, json!({}));
    let _host = scene.start().await;
    for name in ["a", "b"] {
        scene.protected(name, owning("x")).await;
    }
    write_rule(&scene, json!({"mode": "Retire", "retire": {"confirm": "main"}}));
    for name in ["a", "b"] {
        scene.has_finalizers(name, &[]).await;
        scene.audited(name, "cleaned").await;
    }
    assert_eq!(scene.backend.lines(), ["DELETE /x"; 2]);
}

#[tokio::test]
async fn an_earlier_id_is_reported_and_never_cleaned_and_a_missing_one_stalls() {
    let scene = Scene::new().await.with_audit_log();
    write_rule(&scene, json!({}));
    let _host = scene.start().await;
    scene.protected("a", owning("old")).await;
    scene.patch("a", owning("new")).await;
    assert!(
        scene.event("a", "ResourceIdChanged").await["message"].as_str().unwrap().contains(r#"from "old" to "new""#)
    );
    assert_eq!(scene.audited("a", "id-changed").await["resourceId"], "old");
    scene.delete("a").await;
    scene.gone("a").await;
    scene.doomed("nameless").await;
    scene.held("nameless", "stalled", "resource.id: {{ object.data.id }} has no value").await;
    assert_eq!((scene.backend.lines(), scene.audit_lines().len()), (vec!["DELETE /new".to_owned()], 2));
}

#[tokio::test]
async fn an_edit_of_the_id_ends_the_attempt_and_undoes_a_done_but_is_no_news_after_the_release() {
    let scene = Scene::new().await.with_audit_log();
    write_rule(&scene, json!({}));
    let _host = scene.start().await;
    let hanging = Reply::status(204).behind(&Gate::default());
    scene.backend.in_turn([hanging, Reply::status(204)]);
    scene.protected("a", json!({"metadata": {"finalizers": [HOLD]}, "data": {"id": "first"}})).await;
    scene.proxy.inject(|request| request.body.contains("/metadata/finalizers").then_some(Fault::Refuse(500)));
    scene.delete("a").await;
    scene.backend.in_flight(1).await;
    scene.patch("a", owning("second")).await;
    scene.held("a", "releasing", "500").await;
    scene.patch("a", owning("third")).await;
    scene.backend.requests(3).await;
    scene.proxy.heal();
    scene.has_finalizers("a", &[HOLD]).await;
    assert_eq!(scene.backend.lines(), ["DELETE /first", "DELETE /second", "DELETE /third"]);

    scene.patch("a", json!({"data": null})).await;
    scene.protected("marker", owning("old")).await;
    scene.patch("marker", owning("new")).await;
    scene.audited("marker", "id-changed").await;
    let changes = scene.audit_lines().into_iter().filter(|line| line["decision"] == "id-changed");
    assert_eq!(changes.map(|line| line["resourceId"].clone()).collect::<Vec<_>>(), ["first", "second", "old"]);
}

#[tokio::test]
async fn a_mass_deletion_lists_seldom_and_a_rule_without_a_resource_never() {
    const OBJECTS: usize = 120;
    let scene = Scene::new().await;
    // One at a time, no two cleanups can share a list.
    write_rule(&scene, json!({"limits": {"concurrency": 1}}));
    let host = scene.start().await;
    for number in 0..OBJECTS {
        scene.protected(&format!("a{number}"), owning(&number.to_string())).await;
    }
    scene.proxy.clear();
    scene.api.call("DELETE", &scene.kind.path(&scene.namespace), None).await.unwrap();
    scene.all_gone().await;
    assert!((1..OBJECTS / 4).contains(&lists(&scene)), "{} lists", lists(&scene));
    assert_eq!(scene.backend.lines().len(), OBJECTS);

    let listed = host.lines("listed").len();
    scene.write_rule("main", json!({}));
    until("it has listed again", async || (host.lines("listed").len() > listed).then_some(())).await;
    scene.proxy.clear();
    scene.doomed("plain").await;
    scene.gone("plain").await;
    assert_eq!(lists(&scene), 0);
}

#[tokio::test]
async fn slips_are_refused_with_their_field() {
    let (scene, id) = (Scene::new().await, "{{ object.metadata.name }}");
    let by_id = scene.url("/{{ resource.id }}");
    let listing = |changes: Value| {
        let mut inventory = json!({"url": scene.url("/"), "items": "body", "id": "item"});
        inventory.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        json!({"resource": {"id": id, "inventory": inventory}})
    };
    for (changes, fault) in [
        (json!({"resource": {"id": "object.spec.name"}}), "resource.id: needs a template"),
        (json!({"resource": {"id": "{{ resource.id }}"}}), "the only variable is `object`"),
        (json!({"resource": {"id": id, "scanEvery": "6h"}}), "scanEvery: needs an `inventory`"),
        (json!({"config": {"method": "DELETE", "url": by_id}}), "config.url: names `resource`, and the rule has no"),
        (json!({"allow": {"http": [scene.grant(json!({"url": by_id}))]}}), "allow.http[0].url: names `resource`"),
        (listing(json!({"where": "item == object.metadata.name"})), "inventory.where: names `object`"),
        (listing(json!({"itms": "body"})), "inventory.itms: unknown field"),
        (
            json!({"plugin": "pvc-in-use", "config": {}, "mode": "Release", "resource": {"id": id, "inventory": {}}}),
            "exports no inventory",
        ),
        (
            json!({"skipWhen": "object.metadata.?labels.keep == 'yes'"}),
            "skipWhen: `object.metadata.?labels.keep == 'yes'` compares an optional",
        ),
        (json!({"skipWhen": " "}), "skipWhen: is empty"),
    ] {
        scene.write_rule("main", changes);
        let mut check = epilogue_tests::Host::command();
        check.arg("check").arg(&scene.plugin_dir);
        epilogue_tests::Ran::from(check).await.says(1, &[fault]);
    }
}
