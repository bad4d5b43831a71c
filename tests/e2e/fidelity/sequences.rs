//! Random sequences of calls, which one guest makes both offline and in the real host.
//!
//! `SEED` picks other sequences, and `SEQUENCES` says how many.

use epilogue_tests::{ControlPlane, Scene};
use serde_json::{Value, json};

use super::compare::Comparison;
use super::{calls, define, everything, items, offline};

const PLURALS: [&str; 7] = ["configmaps", "secrets", "pods", "jobs", "deployments", "widgets", "gadgets"];

#[tokio::test]
async fn any_calls_get_the_same_replies_offline_as_from_an_api_server() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let seeds = setting("SEED", 0)..setting("SEED", 0) + setting("SEQUENCES", 14);
    let sequences: Vec<_> = seeds.clone().map(calls::sequence).collect();

    let plane = ControlPlane::without_controllers().await.unwrap();
    let scene = Scene::on(&plane).await;
    let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    let widget =
        json!({"subresources": {"status": {}, "scale": scale}, "selectableFields": [{"jsonPath": ".spec.color"}]});
    define(&scene.api, "example.com/v1", "Widget", "widgets", true, widget).await;
    define(&scene.api, "example.com/v1", "Gadget", "gadgets", true, json!({})).await;
    for (index, calls) in sequences.iter().enumerate() {
        let changes = json!({
            "match": [scene.entry(json!({"labelSelector": format!("sequence={index}")}))],
            "allow": {"http": [scene.grant(json!({}))], "kubernetes": everything(&PLURALS)},
            "limits": {"timeout": "5m"},
        });
        scene.write_puppet(&format!("sequence-{index}"), json!({"calls": calls}), changes);
    }
    let _host = scene.start().await;

    let kinds = json!([
        {"apiVersion": "example.com/v1", "kind": "Widget", "selectableFields": ["spec.color"]},
        {"apiVersion": "example.com/v1", "kind": "Gadget", "subresources": []},
    ]);
    let target = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "target"}});
    let simulated =
        offline(&target, &json!({"kinds": kinds}), &PLURALS, sequences.iter().map(|calls| json!({"calls": calls})));

    let (mut differences, mut statuses) = (Vec::new(), Vec::new());
    for (index, (seed, ours)) in seeds.zip(simulated).enumerate() {
        let name = format!("target-{index}");
        scene.create(&name, json!({"metadata": {"labels": {"sequence": index.to_string()}}})).await;
        scene.has_finalizers(&name, &[&format!("epilogue.dev/sequence-{index}")]).await;
        scene.delete(&name).await;
        let (ours, real) = (ours.unwrap(), scene.backend.requests(index + 1).await[index].json());
        let (ours, real) = (items(&ours["results"]), items(&real["results"]));
        assert_eq!([ours.len(), real.len()], [sequences[index].len(); 2]);
        statuses.extend(real.iter().map(|result| result["status"].as_u64().unwrap_or(200)));
        // After one difference the two clusters hold different objects.
        let mut comparison = Comparison::default();
        differences.extend(sequences[index].iter().zip(ours.iter().zip(real)).enumerate().find_map(
            |(step, (call, (ours, real)))| {
                let why = compare(&mut comparison, ours, real).err()?;
                Some(format!("SEED={seed}, call {step}: {call}\n  {why}\n"))
            },
        ));
    }
    assert!(differences.is_empty(), "{}", differences.concat());
    let succeeded = statuses.iter().filter(|status| **status == 200).count();
    assert!(succeeded * 3 > statuses.len(), "only {succeeded} of {} calls succeeded", statuses.len());
}

fn compare(comparison: &mut Comparison, ours: &Value, real: &Value) -> Result<(), String> {
    if (&ours["error"], &ours["status"]) != (&real["error"], &real["status"]) {
        let outline = |result: &Value| result.get("message").map_or("success".to_owned(), Value::to_string);
        return Err(format!("offline: {}\n  really:  {}", outline(ours), outline(real)));
    }
    comparison.reply(&ours["ok"], &real["ok"])
}
