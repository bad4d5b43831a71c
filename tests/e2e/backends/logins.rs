//! `auth.oauth2` against oidc-provider, and client certificates against nginx.

use std::collections::{BTreeMap, BTreeSet};

use epilogue_tests::servers::{Authority, Nginx, OAuth2Server};
use epilogue_tests::{CONFIG_MAP, NAMESPACE, OURS, Scene, until};
use futures::StreamExt;
use serde_json::{Value, json};

use super::reload;
use crate::install::admin::{items, text};
use crate::logins::{assert_hidden, from_secret, record, start_verbose};

const SECRET: &str = "a client's secret: +/&=%";

fn write_rule(scene: &Scene, url: &str, mut grant: Value, namespaces: &[&String]) {
    (grant["url"], grant["methods"]) = (json!(format!("{url}/v1/")), json!(["DELETE"]));
    let config = json!({"method": "DELETE", "url": format!("{url}/v1/{{{{ object.metadata.namespace }}}}/{{{{ object.metadata.name }}}}")});
    let entry = scene.entry(json!({"namespaces": namespaces}));
    scene.write_rule(
        "main",
        json!({"match": [entry], "config": config, "allow": {"http": [grant]}, "limits": {"concurrency": 200}}),
    );
}

fn oauth2(server: &OAuth2Server, id: Value, secret: Value) -> Value {
    json!({"auth": {"oauth2": {"tokenUrl": format!("{}/token", server.url()), "clientId": id, "clientSecret": secret, "scopes": ["cleanup"]}}})
}

/// Objects that are already deleting when the host starts.
async fn doom_many(scene: &Scene, namespace: &str, count: usize) {
    let object = json!({"metadata": {"namespace": namespace, "finalizers": [OURS]}});
    let create = async |number| scene.create(&format!("a{number}"), object.clone()).await;
    futures::stream::iter(0..count).map(create).buffer_unordered(16).count().await;
    scene.api.call("DELETE", &CONFIG_MAP.path(namespace), None).await.unwrap();
}

async fn two_tenants(scene: &Scene) -> [String; 2] {
    let other = format!("{}-other", scene.namespace);
    scene.create_other(NAMESPACE, &other, json!({})).await;
    [scene.namespace.clone(), other]
}

fn own(key: &str) -> Value {
    json!({"targetSecretKeyRef": {"name": "login", "key": key}})
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn a_thousand_cleanups_fetch_one_token_and_a_revoked_one_is_replaced() {
    let (scene, server) =
        (Scene::new().await, OAuth2Server::start(json!([{"client_id": "cleaner", "client_secret": SECRET}])).await);
    scene.put_secret(&scene.host_namespace, "api", json!({"secret": SECRET})).await;
    let mut grant = oauth2(&server, json!("cleaner"), from_secret("api", "secret"));
    grant["readOnly"] = json!(true);
    write_rule(&scene, &server.url(), grant, &[&scene.namespace]);
    doom_many(&scene, &scene.namespace, 1000).await;
    let host = start_verbose(&scene).await;
    until("all are cleaned", async || (host.lines("cleaned up").len() >= 1000).then_some(())).await;
    let seen = server.record().await;
    assert_eq!((&seen["logins"], items(&seen["deleted"]).map(text).collect::<BTreeSet<_>>().len()), (&json!(1), 1000));

    server.revoke_all().await;
    scene.doomed("late").await;
    scene.gone("late").await;
    assert_eq!((&server.record().await["logins"], host.lines("answered 401").len()), (&json!(2), 0));
    scene.create("tried", json!({})).await;
    let tried = record(&scene, "tried").await;
    let seen = server.record().await;
    assert_hidden(&scene, &host, &tried, &items(&seen["tokens"]).map(text).chain([SECRET]).collect::<Vec<_>>());
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn a_refused_login_says_why_and_a_lacking_scope_brings_no_flood_of_logins() {
    let client =
        json!({"client_id": "cleaner", "client_secret": SECRET, "token_endpoint_auth_method": "client_secret_post"});
    let (scene, server) = (Scene::new().await, OAuth2Server::start(json!([client])).await);
    let home = &scene.host_namespace;
    scene.put_secret(home, "api", json!({"secret": "a-stale-secret"})).await;
    let mut grant = oauth2(&server, json!("cleaner"), from_secret("api", "secret"));
    (grant["auth"]["oauth2"]["clientAuth"], grant["auth"]["oauth2"]["params"]) =
        (json!("Body"), json!({"scope": "other"}));
    write_rule(&scene, &server.url(), grant.clone(), &[&scene.namespace]);
    let host = start_verbose(&scene).await;
    scene.doomed("a").await;
    let refusal = format!(
        "cannot log in with key secret of Secret {home}/api: POST {}/token answered 401: {{\"error\":\"invalid_client\"",
        server.url()
    );
    scene.held("a", "stalled", &refusal).await;

    scene.put_secret(home, "api", json!({"secret": SECRET})).await;
    scene
        .held(
            "a",
            "stalled",
            &format!("answered 403: Forbidden; the host sent a token that it got with key secret of Secret {home}/api"),
        )
        .await;
    let attempts = async || host.metric(r#"epilogue_attempts_total{rule="main",outcome="stalled"}"#).await.unwrap();
    let before = attempts().await;
    until("it has tried five more times", async || (attempts().await >= before + 5.0).then_some(())).await;
    assert!(items(&server.record().await["tokens"]).count() <= 2);
    grant["auth"]["oauth2"]["params"] = json!({});
    reload(&host, || write_rule(&scene, &server.url(), grant, &[&scene.namespace])).await;
    scene.gone("a").await;
    assert_hidden(&scene, &host, "", &[SECRET, "a-stale-secret"]);
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn two_tenants_never_use_each_others_token() {
    let scene = Scene::new().await;
    let tenants = two_tenants(&scene).await;
    let server =
        OAuth2Server::start(tenants.iter().map(|name| json!({"client_id": name, "client_secret": SECRET})).collect())
            .await;
    for name in &tenants {
        scene.put_secret(name, "login", json!({"id": name, "secret": SECRET})).await;
        doom_many(&scene, name, 30).await;
    }
    write_rule(&scene, &server.url(), oauth2(&server, own("id"), own("secret")), &tenants.each_ref());
    let _host = scene.start().await;
    let seen = until("all are cleaned", async || {
        Some(server.record().await).filter(|seen| items(&seen["deleted"]).count() >= 60)
    })
    .await;
    for (client, path) in items(&seen["deleted"]).map(|line| text(line).split_once(' ').unwrap()) {
        assert!(path.starts_with(&format!("/v1/{client}/")), "{client} deleted {path}");
    }
    assert_eq!(seen["logins"], 2);
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn two_tenants_never_use_each_others_certificate_or_connection() {
    let (scene, authority) = (Scene::new().await, Authority::default());
    let (tenants, nginx) = (two_tenants(&scene).await, Nginx::start(&authority).await);
    let issue = async |authority: &Authority, name: &str| {
        let [cert, key] = authority.issue(name);
        scene.put_secret(name, "login", json!({"tls.crt": cert, "tls.key": key})).await;
        key.lines().nth(1).unwrap().to_owned()
    };
    let keys = [issue(&Authority::default(), &tenants[0]).await, issue(&authority, &tenants[1]).await];
    for name in &tenants {
        doom_many(&scene, name, 20).await;
    }
    scene.write("ca.pem", authority.pem());
    let tls = json!({"ca": {"file": "ca.pem"}, "cert": own("tls.crt"), "key": own("tls.key")});
    write_rule(&scene, &nginx.url(), json!({"tls": tls}), &tenants.each_ref());
    let host = start_verbose(&scene).await;
    scene.held("a0", "stalled", "answered 400").await;
    issue(&authority, &tenants[0]).await;
    until("all are cleaned", async || (host.lines("cleaned up").len() >= 40).then_some(())).await;

    let mut owners = BTreeMap::new();
    for [connection, subject, path] in nginx.requests() {
        let tenant = path.split('/').nth(2).unwrap().to_owned();
        assert_eq!((subject, &*owners.entry(connection).or_insert(tenant.clone())), (format!("CN={tenant}"), &tenant));
    }
    assert_eq!(owners.into_values().collect::<BTreeSet<_>>(), BTreeSet::from(tenants));
    assert_hidden(&scene, &host, "", &keys.each_ref().map(String::as_str));
}
