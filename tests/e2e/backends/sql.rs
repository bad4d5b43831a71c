//! The bundled plugin `sql`, against PostgreSQL, MariaDB and MySQL.

use epilogue_tests::servers::{Authority, Database, Engine};
use epilogue_tests::{Scene, free_ports};
use serde_json::{Value, json};

use super::{for_each_engine, reload, sql_scene};
use crate::logins::{assert_hidden, record};

for_each_engine!(names_and_values_stay_what_they_are, only_what_may_pass_is_retried);

fn write_rule(scene: &Scene, grants: Value, steps: Value) {
    let config = json!({"connection": "main", "steps": steps, "interval": "100ms"});
    scene.write_rule("main", json!({"plugin": "sql", "config": config, "allow": {"sql": grants}}));
}

async fn delete_named(scene: &Scene, object: &str, name: &str) {
    scene.protected(object, json!({"data": {"name": name}})).await;
    scene.delete(object).await;
}

async fn names_and_values_stay_what_they_are(engine: Engine) {
    const NAME: &str = r#"w"`'; DROP DATABASE keep; --:é"#;
    let (scene, database, grant, host) = sql_scene(engine).await;
    let (long, cut) = ("a".repeat(65), "a".repeat(63));
    for name in [NAME, "keep", &cut] {
        database.sql(&format!("CREATE DATABASE {}", database.quote(name))).await;
    }
    database.add_user(NAME, "unused").await;
    let literal = NAME.replace('\'', "''");
    for table in ["tenants", "exports"] {
        database.sql(&format!("CREATE TABLE app.{table} (name varchar(99), size int); INSERT INTO app.{table} VALUES ('{literal}', 7), ('keep', 7)")).await;
    }
    let (first, second, role) = if engine == Engine::Postgres { ("$1", "$2", "ROLE") } else { ("?", "?", "USER") };
    let name = "{{ object.data.name }}";
    let steps = json!([
        {"waitUntilEmpty": format!("SELECT now(), name FROM app.exports WHERE name = {first}"), "parameters": [name], "connection": "reader"},
        {"execute": format!("DELETE FROM app.tenants WHERE name = {first} AND size = {second};"), "parameters": [name, 7]},
        {"execute": "DROP DATABASE IF EXISTS {db}", "identifiers": {"db": name}},
        {"execute": format!("DROP {role} IF EXISTS {{user}}"), "identifiers": {"user": name}},
    ]);
    let mut reader = grant.clone();
    (reader["name"], reader["readOnly"]) = (json!("reader"), json!(true));
    reload(&host, || write_rule(&scene, json!([grant, reader]), steps)).await;

    scene.protected("spared", json!({"data": {"name": cut}})).await;
    let tried = record(&scene, "spared").await;
    let withheld = format!("withheld  sql main: DROP DATABASE IF EXISTS {}", database.quote(&cut));
    assert!(
        tried.contains("read      sql reader: SELECT") && tried.contains(&withheld) && !tried.contains("note:"),
        "{tried}"
    );
    delete_named(&scene, "long", &long).await;
    scene
        .held("long", "stalled", if engine == Engine::Postgres { "would cut it to 63" } else { "step 3 of 4: error" })
        .await;

    delete_named(&scene, "a", NAME).await;
    scene.held("a", "waiting", "step 1 of 4: waiting until the query is empty; it has 1 row").await;
    assert!(database.databases().await.contains(&NAME.to_owned()) && database.users().await.contains(&NAME.to_owned()));
    database.sql("DELETE FROM app.exports WHERE name <> 'keep'").await;
    scene.gone("a").await;
    let left = database.databases().await;
    assert_eq!([NAME, "keep", &cut].map(|name| left.contains(&name.to_owned())), [false, true, true]);
    assert!(!database.users().await.contains(&NAME.to_owned()));
    assert_eq!(database.sql("SELECT name FROM app.tenants").await, ["keep"]);
    assert_hidden(&scene, &host, &tried, &[Database::PASSWORD]);
}

async fn only_what_may_pass_is_retried(engine: Engine) {
    let (scene, database, grant, host) = sql_scene(engine).await;
    database.sql("CREATE TABLE app.things (name text); INSERT INTO app.things VALUES ('a')").await;
    database.add_user("nobody", "nobodys-password").await;
    let write = |changes: Value, statement: &str| {
        let mut grant = grant.clone();
        grant.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        grant.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        write_rule(&scene, json!([grant]), json!([{"execute": statement}]));
    };
    const DELETE: &str = "DELETE FROM app.things";
    let [closed] = free_ports();
    reload(&host, || write(json!({"address": format!("127.0.0.1:{closed}")}), DELETE)).await;
    scene.doomed("a").await;
    scene.held("a", "retrying", &format!("connection main: cannot connect to 127.0.0.1:{closed}")).await;
    write(json!({"tls": {"ca": Authority::default().pem()}}), DELETE);
    scene.held("a", "retrying", "invalid peer certificate").await;
    let no_database = if engine == Engine::Postgres { json!("postgres") } else { Value::Null };
    write(json!({"username": "nobody", "password": "nobodys-password", "database": no_database}), DELETE);
    scene.held("a", "stalled", if engine == Engine::Postgres { "permission denied" } else { "command denied" }).await;
    write(json!({"readOnly": true}), "DROP TABLE app.things");
    scene.held("a", "stalled", "(SQLSTATE 25006)").await;
    write(json!({}), "SELECT 1; DROP TABLE app.things");
    scene.held("a", "stalled", if engine == Engine::Postgres { "multiple commands" } else { "error 1064" }).await;
    assert_eq!(database.sql("SELECT name FROM app.things").await, ["a"]);

    let home = &scene.host_namespace;
    scene.put_secret(home, "db", json!({"password": "a-stale-password"})).await;
    let mut stale = json!({"password": grant["password"], "tls": {"mode": "Disable"}});
    stale["password"]["secretKeyRef"]["name"] = json!("rotated");
    scene.put_secret(home, "rotated", json!({"password": "a-stale-password"})).await;
    write(stale, DELETE);
    let status = scene
        .held(
            "a",
            "stalled",
            &format!("cannot log in at {} with key password of Secret {home}/rotated", database.address()),
        )
        .await;
    assert!(status["reason"].as_str().unwrap().contains("(SQLSTATE 28"), "{status}");
    scene.put_secret(home, "rotated", json!({"password": Database::PASSWORD})).await;
    scene.gone("a").await;
    assert_eq!(database.sql("SELECT name FROM app.things").await, [""; 0]);
    assert_hidden(&scene, &host, "", &[Database::PASSWORD, "a-stale-password", "nobodys-password"]);
}
