//! `allow.tcp`, against Valkey.

use epilogue_tests::servers::{Authority, Valkey};
use epilogue_tests::{Scene, until};
use serde_json::{Value, json};

use super::reload;
use crate::logins::{assert_hidden, from_secret, record, start_verbose};

fn write_puppet(scene: &Scene, grants: Value, calls: &[(&str, &[&str])]) {
    let calls: Vec<_> =
        calls.iter().map(|(address, lines)| json!({"tcp": {"address": address, "lines": lines}})).collect();
    let allow = json!({"tcp": grants, "http": [scene.grant(json!({}))]});
    scene.write_puppet("main", json!({"calls": calls}), json!({"allow": allow, "limits": {"timeout": "1h"}}));
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn a_plugin_speaks_its_own_protocol_where_the_rule_allows_and_the_host_does_the_tls() {
    let (scene, authority) = (Scene::new().await, Authority::default());
    let (valkey, [cert, key]) = (Valkey::start(&authority).await, authority.issue("cleaner"));
    scene.put_secret(&scene.host_namespace, "tls", json!({"cert": cert, "key": key})).await;
    valkey.run("MSET plain 1 secure 1 kept 1").await;
    let (plain, secure) = (valkey.address(), valkey.tls_address.clone());
    let tls = json!({"ca": authority.pem(), "cert": from_secret("tls", "cert"), "key": from_secret("tls", "key")});
    let grants =
        json!([{"address": plain, "tls": {"mode": "Disable"}}, {"address": secure, "tls": tls, "readOnly": true}]);

    write_puppet(&scene, grants.clone(), &[(&plain, &["DEL kept"]), (&secure, &["GET kept"])]);
    let host = start_verbose(&scene).await;
    scene.protected("a", json!({})).await;
    let tried = record(&scene, "a").await;
    for expected in
        [&format!("withheld  tcp send {plain}"), &format!("read      tcp receive {secure} -> 7 bytes"), r"$1\r\n1\r\n"]
    {
        assert!(tried.contains(expected), "{expected} is not in {tried}");
    }

    let ungranted = plain.replace("127.0.0.1", "127.0.0.2");
    let calls: [(&str, &[&str]); 3] =
        [(&plain, &["DEL plain", "QUIT", ""]), (&secure, &["DEL secure"]), (&ungranted, &["PING"])];
    reload(&host, || write_puppet(&scene, grants, &calls)).await;
    scene.delete("a").await;
    let results = &scene.reports(1).await[0]["results"];
    assert_eq!([&results[0][0], &results[0][1], &results[1][0]], [":1\r\n", "+OK\r\n", ":1\r\n"]);
    assert!(
        results[2]["message"].as_str().unwrap().ends_with(&format!("allow.tcp: - {{address: \"{ungranted}\"}}")),
        "{results}"
    );
    assert_eq!(valkey.run("KEYS *").await, "kept");

    let stranger = json!([{"address": secure, "tls": {"ca": Authority::default().pem()}}]);
    reload(&host, || write_puppet(&scene, stranger, &[(&secure, &["DEL kept"])])).await;
    scene.doomed("b").await;
    assert!(scene.reports(2).await[1]["results"][0]["message"].as_str().unwrap().contains("invalid peer certificate"));
    assert_hidden(&scene, &host, &tried, &[key.lines().nth(1).unwrap()]);
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn a_connection_ends_with_its_attempt() {
    let (scene, valkey) = (Scene::new().await, Valkey::start(&Authority::default()).await);
    let grants = json!([{"address": valkey.address(), "tls": {"mode": "Disable"}}]);
    // More than an attempt may have at once, so each has to be closed when it is dropped.
    let address = valkey.address();
    let mut calls: Vec<(&str, &[&str])> = vec![(&address, &["PING"]); 20];
    calls.push((&address, &["BLPOP nothing 0"; 9]));
    write_puppet(&scene, grants, &calls);
    let _host = scene.start().await;
    scene.doomed("a").await;
    let blocked = async |count| {
        until("Valkey has that many blocked", async || {
            valkey.run("INFO clients").await.contains(&format!("blocked_clients:{count}")).then_some(())
        })
        .await;
    };
    blocked(1).await;
    scene.epilogue("pause main").await.says(0, &[]);
    blocked(0).await;
}
