//! The alerts and the dashboard, against what a host really exports.

use std::collections::{BTreeMap, BTreeSet};

use epilogue_tests::{Scene, repository_file, until};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::admin::{documents, items, run, text, tool, with};

/// Prometheus adds these.
const TARGET_LABELS: [&str; 2] = ["job", "namespace"];
const PROMQL: [&str; 9] =
    ["absent", "by", "histogram_quantile", "increase", "label_values", "max", "min", "rate", "sum"];

fn dashboard() -> Value {
    repository_file("deploy/chart/files/dashboard.json").parse().unwrap()
}

/// Each panel's queries, with their legends.
fn panel_queries() -> Vec<(String, String)> {
    let dashboard = dashboard();
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    targets
        .map(|target| {
            (text(&target["expr"]).replace("$__rate_interval", "5m"), text(&target["legendFormat"]).to_owned())
        })
        .collect()
}

/// The names in a query or in a line of metrics, without what is quoted.
fn names(query: &str) -> Vec<&str> {
    let words =
        query.split('"').step_by(2).flat_map(|part| part.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    words.filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic()) && !PROMQL.contains(word)).collect()
}

#[tokio::test]
async fn every_metric_and_label_in_a_query_is_exported() {
    let scene = Scene::new().await;
    let inventory = json!({"url": scene.url("/"), "items": "[]", "id": "item"});
    let resource = json!({"id": "{{ object.metadata.name }}", "inventory": inventory, "scanEvery": "1h"});
    scene
        .write_rule("main", json!({"resource": resource, "allow": {"http": [scene.grant(json!({"readOnly": true}))]}}));
    let host = scene.start().await;
    host.logs("scanned for leaks").await;
    scene.doomed("a").await;
    let has_a_deletion = |metrics: &String| metrics.contains("deletion_duration_seconds_count");
    let metrics =
        until("the deletion is counted", async || Some(host.get("/metrics").await).filter(has_a_deletion)).await;
    let mut exported: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for line in metrics.lines().filter(|line| line.starts_with("epilogue_")).map(names) {
        exported.entry(line[0]).or_default().extend(&line[1..]);
    }

    let mut queries: Vec<_> = panel_queries();
    queries.extend(
        items(&dashboard()["templating"]["list"])
            .filter(|variable| variable["type"] == "query")
            .map(|variable| (text(&variable["query"]).to_owned(), String::new())),
    );
    let alerts = documents(&repository_file("deploy/chart/files/alerts.yaml")).remove(0);
    let summary = |alert: &Value| text(&alert["annotations"]["summary"]).replace("$labels.", "");
    queries.extend(items(&alerts["groups"][0]["rules"]).map(|alert| (text(&alert["expr"]).to_owned(), summary(alert))));
    for (query, legend) in &queries {
        let (metrics, labels): (Vec<_>, Vec<_>) =
            names(query).into_iter().partition(|name| name.starts_with("epilogue_"));
        let [metric] = metrics[..] else { panic!("{query} does not read one metric") };
        let known = exported.get(metric).unwrap_or_else(|| panic!("{metric} is not exported"));
        for label in &labels {
            assert!(known.contains(label) || TARGET_LABELS.contains(label), "{metric} has no label {label}");
        }
        for shown in legend.split("{{").skip(1).map(|rest| rest.split("}}").next().unwrap().trim()) {
            assert!(labels.contains(&shown), "{query} does not keep {shown}");
        }
    }
}

#[tokio::test]
#[ignore = "needs promtool: make test-install"]
async fn promtool_passes_the_alerts_and_parses_the_dashboards_queries() {
    let folder = TempDir::new().unwrap();
    run(with(tool("promtool", folder.path()), "test rules tests/install/alerts.test.yaml"), "").await;
    let record =
        |(index, (query, _)): (usize, (String, String))| json!({"record": format!("query:{index}"), "expr": query});
    let rules: Vec<_> = panel_queries().into_iter().enumerate().map(record).collect();
    let checked = run(
        with(tool("promtool", folder.path()), "check rules /dev/stdin"),
        &json!({"groups": [{"name": "a", "rules": rules}]}).to_string(),
    )
    .await;
    assert!(checked.contains(&format!("{} rules found", rules.len())), "{checked}");
}
