//! The bundled plugins' inventories, against real servers.

use epilogue_tests::Scene;
use epilogue_tests::servers::{Database, Engine, Minio};
use serde_json::{Value, json};

use super::for_each::gitea_with_labels;
use super::{for_each_engine, s3_auth, sql_grant};

for_each_engine!(sql);

/// The objects own `env-a`.
async fn leaks(scene: &Scene, mut spec: Value, inventory: Value) -> Value {
    spec["resource"] = json!({"id": "env-{{ object.metadata.name }}", "inventory": inventory});
    scene.write_rule("main", spec);
    scene.create("a", json!({})).await;
    let ran = scene
        .epilogue(&format!("leaks {} -o json --host-namespace {}", scene.plugin_dir.display(), scene.host_namespace))
        .await;
    ran.says(1, &[]).json()
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn s3_bucket() {
    let (scene, minio) = (Scene::new().await, Minio::start(&[]).await);
    for bucket in ["env-a", "env-ab", "theirs"] {
        minio.make_bucket(bucket).await;
    }
    let grant = json!({"url": minio.url, "methods": ["GET"], "readOnly": true, "auth": {"aws": s3_auth(&scene).await}});
    let spec = json!({"plugin": "s3-bucket", "config": {"endpoint": minio.url, "bucket": "{{ resource.id }}"}, "allow": {"http": [grant]}});
    let found = leaks(&scene, spec, json!({"endpoint": minio.url, "bucketPrefix": "env-"})).await;
    assert_eq!(found["leaks"], json!([{"rule": "main", "id": "env-ab"}]));
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn http_call() {
    let names = (0..60).map(|number| format!("another-{number}")).chain(["env-a", "env-ab"].map(String::from));
    let (scene, gitea) = (Scene::new().await, gitea_with_labels(names).await);
    let grant = json!({"url": gitea.url(), "methods": ["GET"], "readOnly": true, "query": {"token": gitea.token}});
    let url = format!("{}/api/v1/orgs/shop/labels?limit=50", gitea.url());
    let inventory = json!({"url": url, "items": "body", "id": "item.name", "where": "item.name.startsWith('env-')"});
    let found = leaks(&scene, json!({"allow": {"http": [grant]}}), inventory).await;
    assert_eq!(found["leaks"], json!([{"rule": "main", "id": "env-ab"}]));
}

async fn sql(engine: Engine) {
    let (scene, database) = (Scene::new().await, Database::start(engine).await);
    let mut grant = sql_grant(&scene, &database).await;
    grant["readOnly"] = json!(true);
    let digits =
        format!("(SELECT 0 AS d{})", (1..10).map(|digit| format!(" UNION SELECT {digit}")).collect::<String>());
    let tables = ["a", "b", "c", "d", "e"].map(|name| format!("{digits} {name}")).join(", ");
    let query = format!("SELECT concat('env-', a.d, b.d, c.d, d.d, e.d) FROM {tables} UNION ALL SELECT 'env-a'");
    let spec = json!({"plugin": "sql", "config": {"connection": "main", "steps": [{"execute": "SELECT 1"}]}, "allow": {"sql": [grant]}});
    let found = leaks(&scene, spec, json!({"connection": "main", "query": query})).await;
    assert_eq!(found["rules"], json!([{"name": "main", "resources": 100_001, "leaks": 100_000}]));
}
