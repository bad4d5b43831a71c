//! When `freshness: Watch` saves the read, and how old the watch's copy can be.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::api::{Api, Fault};
use super::plugin::{DONE, retry, wait};
use super::scene::{Scene, names, pass};
use crate::cluster::{Cluster, Kind, KindName};

/// The reads that it takes to clean up for 50 objects, one at a time.
async fn reads(mut changes: Value, object: Value) -> usize {
    changes["limits"] = json!({"concurrency": 1});
    let ((scene, _host), names) = (Scene::start(changes).await, names(50));
    for name in &names {
        scene.create(name);
        scene.patch(name, object.clone());
    }
    pass(1).await;
    names.iter().for_each(|name| scene.delete(name));
    pass(5).await;
    assert!(names.iter().all(|name| scene.get(name).is_none()));
    names.iter().map(|name| scene.api.seen("GET", &format!("/{name}")).len()).sum()
}

#[tokio::test(start_paused = true)]
async fn only_a_rule_that_asks_for_it_and_needs_no_more_than_the_watch_has_saves_the_reads() {
    let (small, large) = (json!({"data": {"a": "b"}}), json!({"metadata": {"annotations": {"a": "x".repeat(20_000)}}}));
    let template = |text: &str| json!({"freshness": "Watch", "config": {"a": text}});
    let mut deep = template("{{ object.data.a }}");
    for (changes, saves) in [
        (json!({}), false),
        (template("{{ object.metadata.uid }}"), true),
        (template("{{ has(object.metadata.managedFields) }}"), false),
        (deep.clone(), false),
        (
            json!({"freshness": "Watch", "allow": {"http": [{"url": "https://h/{{ object.data.a }}/", "methods": ["GET"]}]}}),
            false,
        ),
        (json!({"freshness": "Watch", "resource": {"id": "{{ object.metadata.uid }}"}}), false),
    ] {
        let reads = reads(changes.clone(), small.clone()).await;
        // An idle cluster has no proof, so the first object is read in any case.
        assert!(if saves { (1..5).contains(&reads) } else { reads == 50 }, "{reads} reads under {changes}");
    }
    deep["skipWhen"] = json!("object.data.a == 'keep'");
    assert!(reads(deep, small).await < 5, "the condition makes the watch deliver whole objects");
    assert_eq!(reads(json!({"freshness": "Watch"}), large).await, 50);
}

#[tokio::test(start_paused = true)]
async fn a_retirement_reads_every_object() {
    let ((scene, _host), names) = (Scene::start(json!({"freshness": "Watch"})).await, names(50));
    names.iter().for_each(|name| scene.create(name));
    pass(1).await;
    let retiring =
        json!({"freshness": "Watch", "mode": "Retire", "retire": {"confirm": "main"}, "limits": {"concurrency": 1}});
    scene.plugin.script(|run| if run.number == 1 { (0, retry()) } else { (0, DONE) });
    scene.load(&[("main", retiring)]).await;
    pass(30).await;
    assert!(
        names
            .iter()
            .all(|name| scene.finalizers(name).is_null() && scene.api.seen("GET", &format!("/{name}")).len() == 2)
    );
}

/// Each release renews the proof.
async fn keep_busy(scene: &Scene) {
    for name in names(200) {
        scene.delete(&name);
        sleep(Duration::from_millis(10)).await;
    }
}

fn replace_the_victim(scene: &Scene) {
    scene.patch("victim", json!({"metadata": {"finalizers": null}}));
    scene.create("victim");
}

/// How long after its replacement the last attempt for an object starts, if the watch is disturbed just before.
async fn last_stale_attempt(disturb: impl AsyncFnOnce(&Api)) -> Duration {
    let (scene, _host) = Scene::start(json!({"freshness": "Watch", "retry": {"min": "50ms", "max": "50ms"}})).await;
    scene.plugin.script(|run| (0, if run.object == "victim" { wait(0) } else { DONE }));
    names(200).iter().for_each(|name| scene.create(name));
    scene.doom(["victim"]).await;
    keep_busy(&scene).await;
    disturb(&scene.api).await;
    replace_the_victim(&scene);
    let replaced = Instant::now();
    pass(10).await;
    scene.plugin.runs().last().unwrap().started.saturating_duration_since(replaced)
}

#[tokio::test(start_paused = true)]
async fn no_attempt_starts_more_than_250_ms_after_a_replacement_that_the_watch_has_not_shown() {
    let stalled = last_stale_attempt(async |api| api.mute()).await;
    let delayed = last_stale_attempt(async |api| api.lag(Duration::from_secs(2))).await;
    for last in [stalled, delayed] {
        assert!(!last.is_zero(), "no attempt started from the watch, so this shows nothing");
        assert!(last <= Duration::from_millis(250), "{last:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_connection_has_no_proof() {
    let reconnect = async |api: &Api| {
        api.sever();
        sleep(Duration::from_millis(5)).await;
        api.mute();
    };
    assert_eq!(last_stale_attempt(reconnect).await, Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_grows_old_while_the_brake_counts_is_not_used() {
    let (scene, _host) = Scene::start(json!({"freshness": "Watch", "brake": {"max": 1000, "per": "1h"}})).await;
    names(200).iter().for_each(|name| scene.create(name));
    scene.create("victim");
    pass(1).await;
    keep_busy(&scene).await;
    scene.api.inject(|seen| (seen.method == "PUT").then_some(Fault::Delay(Duration::from_secs(2))));
    scene.delete("victim");
    sleep(Duration::from_millis(100)).await;
    assert!(scene.api.seen("GET", "/victim").is_empty(), "it did not start from the watch, so this shows nothing");
    scene.api.mute();
    replace_the_victim(&scene);
    pass(10).await;
    assert!(scene.plugin.runs().iter().all(|run| run.object != "victim"));
}

#[tokio::test]
async fn a_kind_that_is_neither_built_in_nor_a_crds_is_aggregated() {
    let api = Api::default();
    let crd = json!({"metadata": {"name": "things.example.com", "uid": "u"}});
    api.store("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.example.com", crd);
    let cluster = Cluster::new(api.client(), "host".to_owned());
    for (api_version, is_aggregated) in [
        ("v1", false),
        ("apps/v1", false),
        ("networking.k8s.io/v1", false),
        ("example.com/v1", false),
        ("metrics.k8s.io/v1", true),
    ] {
        let name = KindName { api_version: api_version.to_owned(), kind: "Thing".to_owned() };
        let kind = Kind { name, plural: "things".to_owned(), namespaced: true };
        assert_eq!(cluster.is_aggregated(&kind).await.unwrap(), is_aggregated, "{api_version}");
    }
}
