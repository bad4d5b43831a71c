//! `allow.sql`: results, pools, and what becomes of a session when its attempt ends.

use std::collections::BTreeSet;

use epilogue_tests::servers::{Database, Engine};
use epilogue_tests::{Fault, Scene, until};
use serde_json::{Value, json};

use super::{for_each_engine, reload, sql_scene};

for_each_engine!(
    results_are_typed_and_bounded,
    no_state_outlives_an_attempt_and_the_pool_is_bounded,
    a_statement_ends_with_its_attempt
);

fn pick<'a>(engine: Engine, postgres: &'a str, mysql: &'a str) -> &'a str {
    if engine == Engine::Postgres { postgres } else { mysql }
}

fn write_puppet(scene: &Scene, grants: Value, calls: Vec<Value>, limits: Value) {
    let calls: Vec<_> = calls
        .into_iter()
        .map(|call| json!({"sql": if call.is_string() { json!({"statement": call}) } else { call }}))
        .collect();
    let allow = json!({"sql": grants, "http": [scene.grant(json!({}))]});
    scene.write_puppet(
        "main",
        json!({"calls": calls}),
        json!({"allow": allow, "limits": limits, "retry": {"min": "1h"}}),
    );
}

async fn results_are_typed_and_bounded(engine: Engine) {
    let (scene, database, grant, host) = sql_scene(engine).await;
    database.sql("CREATE TABLE app.t (name varchar(20), size bigint); INSERT INTO app.t VALUES ('é', 9007199254740993), ('x', NULL)").await;
    database.sql(pick(engine, "SELECT 1", "SET GLOBAL max_allowed_packet = 99000000")).await;
    let named = |name, read_only| {
        let mut other = grant.clone();
        (other["name"], other["readOnly"]) = (json!(name), json!(read_only));
        other
    };
    let by_name =
        pick(engine, "SELECT name, size FROM app.t WHERE name = $1", "SELECT name, size FROM app.t WHERE name = ?");
    let on = |connection, statement| json!({"connection": connection, "statement": statement});
    let calls = vec![
        json!({"statement": by_name, "parameters": ["é"]}),
        json!({"statement": by_name, "parameters": [0]}),
        json!({"statement": by_name}),
        json!("UPDATE app.t SET size = 1"),
        json!("SELECT nothing FROM app.t"),
        json!(format!("SELECT '{}'", Database::PASSWORD)),
        on("mian", "SELECT 1"),
        on("reader", pick(engine, "SET default_transaction_read_only = off", "SET SESSION TRANSACTION READ WRITE")),
        on("reader", "COMMIT"),
        on("reader", "DELETE FROM app.t"),
        on("wide", "SELECT repeat('x', 40000000)"),
        json!("SELECT repeat('x', 1500000) FROM app.t a, app.t b, app.t c"),
        json!("SELECT 1"),
        on("several", "BEGIN; DELETE FROM app.t; COMMIT"),
    ];
    reload(&host, || {
        write_puppet(
            &scene,
            json!([grant, named("reader", true), named("wide", false), named("several", false)]),
            calls,
            json!({}),
        )
    })
    .await;
    scene.doomed("a").await;
    let results = &scene.reports(1).await[0]["results"];
    assert_eq!(
        results[0],
        json!({"columns": ["name", "size"], "rows": [["é", 9_007_199_254_740_993_u64]], "count": 1})
    );
    assert_eq!([&results[1]["count"], &results[3]["count"]], [0, 2]);
    assert_eq!(results[2]["message"], "connection main: the statement takes 1 parameter, and was given 0");
    assert_eq!([&results[4]["sqlstate"], &results[9]["sqlstate"]], [pick(engine, "42703", "42S22"), "25006"]);
    assert_eq!(results[5]["rows"], json!([["[redacted]"]]));
    assert!(!results.to_string().contains(Database::PASSWORD), "{results}");
    assert!(results[6]["message"].as_str().unwrap().contains("the nearest is main; to allow it"), "{}", results[6]);
    assert_eq!(
        [10, 11, 12].map(|call| &results[call]["error"]),
        ["ErrorKind::TooLarge", "ErrorKind::TooLarge", "ErrorKind::Unavailable"],
        "{results}"
    );
    assert_eq!(results[13]["sqlstate"], pick(engine, "42601", "42000"));
}

async fn no_state_outlives_an_attempt_and_the_pool_is_bounded(engine: Engine) {
    const OBJECTS: usize = 40;
    let (scene, database, grant, host) = sql_scene(engine).await;
    database.sql("CREATE TABLE app.t (name text)").await;
    database.sql(pick(engine, "CREATE ROLE other SUPERUSER", "CREATE DATABASE other; SET GLOBAL autocommit = 0")).await;
    let look = pick(
        engine,
        "SELECT 1, current_setting('search_path'), current_user",
        "SELECT @@autocommit, @mark, database()",
    );
    let switch = pick(engine, "SET ROLE other", "USE other");
    let statements = [
        look,
        pick(engine, "SELECT pg_backend_pid(), pg_sleep(0.05)", "SELECT connection_id(), sleep(0.05)"),
        "CREATE TEMPORARY TABLE scratch (a int)",
        pick(engine, "SET search_path = marked", "SET @mark = 'marked'"),
        switch,
        look,
    ];
    reload(&host, || write_puppet(&scene, json!([grant]), statements.map(Value::from).into(), json!({}))).await;
    for number in 0..OBJECTS {
        scene.protected(&format!("a{number}"), json!({})).await;
    }
    scene.api.call("DELETE", &scene.kind.path(&scene.namespace), None).await.unwrap();
    let (reports, mut connections) = (scene.reports(OBJECTS).await, BTreeSet::new());
    for results in reports.iter().map(|report| &report["results"]) {
        assert_eq!((&results[0], &results[2]["count"]), (&reports[0]["results"][0], &json!(0)), "{results}");
        assert!(!results[0].to_string().contains("marked") && results[5].to_string().contains("marked"), "{results}");
        assert_eq!(results[0]["rows"][0][0], 1);
        connections.insert(results[1]["rows"][0][0].as_u64().unwrap());
    }
    assert!((2..=8).contains(&connections.len()), "{connections:?}");

    let unfinished = vec![json!("BEGIN"), json!("INSERT INTO app.t VALUES ('a')"), json!("SELECT name FROM app.t")];
    reload(&host, || write_puppet(&scene, json!([grant]), unfinished, json!({"concurrency": 1}))).await;
    for name in ["b", "c"] {
        scene.doomed(name).await;
        scene.gone(name).await;
    }
    assert_eq!(scene.reports(OBJECTS + 2).await[OBJECTS + 1]["results"][2]["count"], 1);
    until("no connection is left", async || database.sessions().await.is_empty().then_some(())).await;
    assert_eq!(database.sql("SELECT name FROM app.t").await, [""; 0]);
}

async fn a_statement_ends_with_its_attempt(engine: Engine) {
    let (scene, database, grant, host) = sql_scene(engine).await;
    // Unlike a sleep in MySQL, this does not look whether its client is still there.
    let endless = pick(engine, "SELECT pg_sleep(3600)", "SELECT benchmark(900000000000, sha2('a', 256))");
    let runs = async |is_running: bool| {
        let has_it = async || database.sessions().await.iter().any(|statement| statement == endless);
        until(&format!("the statement runs: {is_running}"), async || (has_it().await == is_running).then_some(()))
            .await;
    };
    let write = |timeout| write_puppet(&scene, json!([grant]), vec![json!(endless)], json!({"timeout": timeout}));
    reload(&host, || write("1h")).await;
    scene.doomed("a").await;
    runs(true).await;
    scene.epilogue("pause main").await.says(0, &[]);
    runs(false).await;
    reload(&host, || write("3s")).await;
    scene.epilogue("resume main").await.says(0, &[]);
    runs(true).await;
    scene.held("a", "retrying", "timed out after 3s while it waited for the database").await;
    runs(false).await;
    drop(host);

    write("1h");
    let (mut leader, proxy) = scene.replica().await;
    runs(true).await;
    if engine == Engine::Postgres {
        proxy.inject(|request| request.path.contains("/leases").then_some(Fault::Refuse(503)));
        leader.logs("the lease may have run out").await;
        runs(false).await;
        proxy.heal();
        runs(true).await;
    }
    leader.terminate();
    assert!(leader.exit().await.success());
    runs(false).await;
}
