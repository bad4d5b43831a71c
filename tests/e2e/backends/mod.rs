//! Cleanups against real servers. `make test-backends` installs those, and runs these tests.

mod aws;
mod binary_alone;
mod for_each;
mod inventories;
mod logins;
mod recipes;
mod s3;
mod sql;
mod sql_sessions;
mod tcp;

use epilogue_tests::servers::{Database, Engine, Minio};
use epilogue_tests::{Host, Scene};
use serde_json::{Value, json};

use crate::logins::{from_secret, start_verbose};

async fn s3_auth(scene: &Scene) -> Value {
    scene.put_secret(&scene.host_namespace, "s3", json!({"id": Minio::KEY_ID, "key": Minio::SECRET_KEY})).await;
    json!({"region": Minio::REGION, "service": "s3", "accessKeyId": from_secret("s3", "id"), "secretAccessKey": from_secret("s3", "key")})
}

/// A rule that deletes the bucket `env-NAME`, unless `config` says otherwise.
fn write_s3_rule(scene: &Scene, minio: &Minio, aws: &Value, mut config: Value) {
    config["endpoint"] = json!(minio.url);
    if config["bucket"].is_null() {
        config["bucket"] = json!("env-{{ object.metadata.name }}");
    }
    let grant = |methods: Value, read_only| json!({"url": minio.url, "methods": methods, "readOnly": read_only, "auth": {"aws": aws}});
    let http = [grant(json!(["GET"]), true), grant(json!(["POST", "DELETE"]), false)];
    scene.write_rule("main", json!({"plugin": "s3-bucket", "config": config, "allow": {"http": http}}));
}

/// The connection `main`, with TLS. It is to the database `app`, which this creates for MySQL.
async fn sql_grant(scene: &Scene, database: &Database) -> Value {
    scene.put_secret(&scene.host_namespace, "db", json!({"password": Database::PASSWORD})).await;
    if database.engine != Engine::Postgres {
        database.sql("CREATE DATABASE IF NOT EXISTS app").await;
    }
    json!({
        "name": "main", "driver": database.driver(), "address": database.address(),
        "database": if database.engine == Engine::Postgres { "postgres" } else { "app" },
        "username": Database::USER, "password": from_secret("db", "password"), "tls": {"ca": database.authority.pem()},
    })
}

/// Makes the schema `app` in PostgreSQL, so that a table has the same name in each engine.
async fn sql_scene(engine: Engine) -> (Scene, Database, Value, Host) {
    let (scene, database) = (Scene::new().await, Database::start(engine).await);
    let grant = sql_grant(&scene, &database).await;
    if engine == Engine::Postgres {
        database.sql("CREATE SCHEMA app").await;
    }
    scene.write_rule("main", json!({}));
    let host = start_verbose(&scene).await;
    (scene, database, grant, host)
}

/// Returns once the host runs the new rule.
async fn reload(host: &Host, write: impl FnOnce()) {
    let loads = host.lines("loaded the plugin directory").len();
    write();
    let line = host.logs_times(loads + 1, "loaded the plugin directory").await;
    assert!(line.contains("faults=0"), "{:?}", host.lines("ERROR"));
}

/// A test for each engine.
macro_rules! for_each_engine {
    ($($test:ident),+ $(,)?) => {
        for_each_engine!(@ postgres Postgres $($test)+);
        for_each_engine!(@ mariadb MariaDb $($test)+);
        for_each_engine!(@ mysql MySql $($test)+);
    };
    (@ $module:ident $engine:ident $($test:ident)+) => {
        mod $module {
            $(
                #[tokio::test]
                #[ignore = "needs servers: make test-backends"]
                async fn $test() {
                    super::$test(epilogue_tests::servers::Engine::$engine).await;
                }
            )+
        }
    };
}
use for_each_engine;
