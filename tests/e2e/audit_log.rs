//! `--audit-log`

use epilogue_tests::{Fault, Gate, HOLD, OURS, Reply, Scene, labelled, repository_file};
use serde_json::{Value, json};

const SKIP: &str = "skip.epilogue.dev/main";

fn decisions(scene: &Scene) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let mut all: Vec<_> = scene
        .audit_lines()
        .iter()
        .map(|line| [&line["object"]["name"], &line["decision"], &line["cause"]].map(text).join(" "))
        .collect();
    all.sort();
    all
}

#[tokio::test]
async fn each_way_out_of_a_rules_care_has_one_line() {
    let scene = Scene::new().await.with_audit_log();
    let write = |mode| {
        let resource = json!({"id": "id-{{ object.metadata.name }}"});
        scene.write_rule(
            "main",
            json!({"match": scene.labelled(), "onUnmatch": "Release", "resource": resource, "mode": mode}),
        );
    };
    write("Active");
    scene.create("missed", json!({"metadata": {"labels": {"clean": "yes"}, "finalizers": [HOLD]}})).await;
    scene.delete("missed").await;
    scene.backend.answer(|request| Reply::status(if request.path.ends_with("cleaned") { 204 } else { 503 }));
    let _host = scene.start().await;
    let mut uids = Vec::new();
    for name in ["cleaned", "skipped", "forced", "unmatched", "released"] {
        uids.push(scene.protected(name, labelled()).await["metadata"]["uid"].clone());
    }
    for name in ["cleaned", "skipped", "forced"] {
        scene.delete(name).await;
    }
    scene.patch("skipped", json!({"metadata": {"annotations": {SKIP: "a \"}\n{\"decision\": \u{1b}[2J"}}})).await;
    scene.held("forced", "retrying", "503").await;
    scene.patch("forced", json!({"metadata": {"finalizers": null}})).await;
    scene.patch("unmatched", json!({"metadata": {"labels": null}})).await;
    scene.has_finalizers("unmatched", &[]).await;
    assert_eq!(scene.audited("forced", "bypassed").await["resourceId"], "id-forced");

    scene.proxy.inject(|request| request.path.contains("/fleeting").then_some(Fault::Refuse(500)));
    scene.create("fleeting", labelled()).await;
    scene.delete("fleeting").await;
    scene.audited("fleeting", "missed").await;
    scene.gone("skipped").await;
    scene.gone("cleaned").await;
    write("Release");
    scene.has_finalizers("released", &[]).await;
    let expected = [
        "cleaned cleaned -",
        "fleeting missed -",
        "forced bypassed -",
        "missed missed -",
        "released let-go mode",
        "skipped let-go skip",
        "unmatched let-go unmatched",
    ];
    assert_eq!(decisions(&scene), expected);

    let (line, ledger) = (scene.audited("cleaned", "cleaned").await, scene.ledger("the host", |_| true).await);
    let frozen: Value = repository_file("tests/fixtures/audit-log-v1.jsonl").lines().next().unwrap().parse().unwrap();
    assert!(line.as_object().unwrap().keys().eq(frozen.as_object().unwrap().keys()));
    assert_eq!(
        [&line["uid"], &line["by"], &line["pluginDigest"], &line["resourceId"]],
        [&uids[0], &ledger["host"]["name"], &ledger["rules"]["main"]["pluginDigest"], &json!("id-cleaned")]
    );
}

#[tokio::test]
async fn the_line_comes_before_the_release_and_once_however_often_that_is_tried() {
    let (scene, gate) = (Scene::new().await.with_audit_log(), Gate::default());
    scene.write_rule("main", json!({}));
    let _host = scene.start().await;
    scene.protected("a", json!({"metadata": {"annotations": {SKIP: "why"}}})).await;
    let (held, mut tries) = (gate.clone(), 0);
    scene.proxy.inject(move |request| {
        let is_release = request.method == "PATCH" && request.body.contains("/metadata/finalizers");
        tries += usize::from(is_release);
        is_release.then(|| if tries < 3 { Fault::Refuse(500) } else { Fault::Delay(held.clone()) })
    });
    scene.delete("a").await;
    scene.held("a", "releasing", "500").await;
    assert_eq!(decisions(&scene), ["a let-go skip"]);
    gate.open();
    scene.gone("a").await;

    let log = scene.audit_log.clone().unwrap();
    assert_eq!(decisions(&scene), ["a let-go skip"]);
    std::fs::rename(&log, log.with_extension("1")).unwrap();
    scene.doomed("b").await;
    scene.gone("b").await;
    assert_eq!(decisions(&scene), ["b cleaned -"]);
}

#[tokio::test]
async fn while_it_cannot_be_written_objects_are_held_and_say_so() {
    const WHY: &str = "cannot write the audit log";
    let scene = Scene::new().await.with_audit_log();
    let folder = scene.audit_log.as_ref().unwrap().parent().unwrap();
    std::fs::remove_dir(folder).unwrap();
    scene.write_rule("main", json!({"match": scene.labelled(), "onUnmatch": "Release"}));
    let _host = scene.start().await;
    scene.problem(WHY).await;
    for name in ["cleaned", "skipped", "unmatched", "forced"] {
        scene.protected(name, labelled()).await;
    }
    scene.patch("skipped", json!({"metadata": {"annotations": {SKIP: "why"}}})).await;
    scene.patch("unmatched", json!({"metadata": {"labels": null}})).await;
    for name in ["cleaned", "skipped", "forced"] {
        scene.delete(name).await;
        scene.held(name, "releasing", WHY).await;
    }
    scene.patch("forced", json!({"metadata": {"finalizers": null}})).await;
    scene.problem(&format!("/unmatched: {WHY}")).await;
    scene.has_finalizers("unmatched", &[OURS]).await;

    std::fs::create_dir(folder).unwrap();
    scene.all_is_well().await;
    scene.has_finalizers("unmatched", &[]).await;
    scene.audited("forced", "cleaned").await;
    assert_eq!(
        decisions(&scene),
        ["cleaned cleaned -", "forced cleaned -", "skipped let-go skip", "unmatched let-go unmatched"]
    );
    assert_eq!(scene.backend.lines().len(), 2);
}

#[tokio::test]
async fn release_records_its_decisions_or_releases_nothing() {
    let scene = Scene::new().await.with_audit_log();
    scene.write_rule("main", json!({"resource": {"id": "{{ object.data.id }}"}}));
    let mut host = scene.start().await;
    for name in ["live", "deleting", "printed"] {
        scene.protected(name, json!({"data": {"id": name}})).await;
    }
    host.terminate();
    host.exit().await;
    scene.delete("deleting").await;
    let release = async |arguments: String| scene.epilogue(&format!("release {arguments}")).await;
    release("--all".into()).await.says(0, &["only with --audit-log"]);
    release("configmap/live -n NS --yes --audit-log /dev/full".into()).await.says(1, &["cannot write the audit log"]);
    scene.has_finalizers("live", &[OURS]).await;
    release("configmap/printed -n NS --yes --audit-log -".into()).await.says(0, &[r#""resourceId":"printed""#]);
    release(format!("--all --yes --audit-log {}", scene.audit_log.as_ref().unwrap().display())).await.says(0, &[]);
    assert_eq!(decisions(&scene), ["deleting let-go release", "live let-go release"]);
    let line = scene.audited("deleting", "let-go").await;
    let event = scene.events(&scene.host_namespace, "deleting", "LetGo").await.remove(0);
    assert!(event["message"].as_str().unwrap().contains(&format!("{} ran", line["by"].as_str().unwrap())), "{line}");
}
