//! Logins against a scripted server, for what real servers will not do on request. `backends/` has the rest.

use epilogue_tests::{Backend, Host, Reply, Scene};
use serde_json::{Value, json};

use crate::check::faults;

pub fn from_secret(name: &str, key: &str) -> Value {
    json!({"secretKeyRef": {"name": name, "key": key}})
}

pub async fn start_verbose(scene: &Scene) -> Host {
    let host = Host::spawn(scene.host_command().args(["--log-level", "trace"]));
    host.ready().await;
    host
}

/// All that `epilogue try --record` prints and records for a target.
pub async fn record(scene: &Scene, name: &str) -> String {
    let file = scene.plugin_dir.with_file_name(format!("{name}.recorded"));
    let ran = scene
        .epilogue(&format!("try {} configmap/{name} -n NS --record {}", scene.plugin_dir.display(), file.display()))
        .await;
    format!("{}{}{}", ran.stdout, ran.stderr, std::fs::read_to_string(file).unwrap_or_else(|_| panic!("{ran:?}")))
}

/// Looks in the log, in `more`, and in all that the host has written to the cluster: Events, annotations and the ledger.
#[track_caller]
pub fn assert_hidden(scene: &Scene, host: &Host, more: &str, secrets: &[&str]) {
    let written: Vec<_> = scene.proxy.received().into_iter().map(|request| request.body).collect();
    assert!(written.iter().any(|body| body.contains("ledger.json")));
    for text in written.iter().chain(&host.lines("")).map(String::as_str).chain([more]) {
        assert_eq!(secrets.iter().find(|secret| text.contains(**secret)), None, "in {text}");
    }
}

fn json_reply(body: Value) -> Reply {
    Reply::status(200).header("content-type", "application/json").body(body.to_string())
}

fn write_rule(scene: &Scene, grant: Value) {
    scene.write_rule("main", json!({"allow": {"http": [scene.grant(grant)]}}));
}

#[tokio::test]
async fn a_server_that_quotes_credentials_shows_them_to_nobody() {
    let (scene, login) = (Scene::new().await, Backend::start().await);
    scene.put_secret(&scene.host_namespace, "api", json!({"password": "pw+1", "key": "the key/of+the query"})).await;
    login.answer(|request| Reply::status(400).body(format!("bad login: {}", request.body)));
    scene.backend.answer(|request| {
        Reply::status(200).header("link", request.path.clone()).body(format!(
            "{} {}",
            request.path,
            request.header("x-session")
        ))
    });
    let auth = json!({"login": {
        "url": login.url, "json": {"user": "cleaner", "password": from_secret("api", "password")},
        "token": "body.session.id", "header": "X-Session", "prefix": "id=",
    }});
    let api = scene.grant(json!({"url": scene.url("/api"), "readOnly": true, "auth": auth, "query": {"api_key": from_secret("api", "key")}}));
    let call = json!({"http": {"method": "GET", "url": scene.url("/api?a=b+c&API%5Fkey=mine"), "headers": {"X-Session": "mine"}}});
    scene.write_puppet(
        "main",
        json!({"calls": [call], "then": "retry"}),
        json!({"allow": {"http": [api, scene.grant(json!({}))]}}),
    );
    let host = start_verbose(&scene).await;
    scene.doomed("a").await;
    let sees = async |text: &str| {
        let reports = async || {
            scene
                .backend
                .received()
                .into_iter()
                .find(|request| request.path == "/report" && request.body.contains(text))
        };
        epilogue_tests::until(text, reports).await.json()["results"][0].clone()
    };
    let refusal = sees("bad login").await;
    assert_eq!(refusal["error"], "ErrorKind::Denied");
    assert!(
        refusal["message"]
            .as_str()
            .unwrap()
            .ends_with(r#"answered 400: bad login: {"password":"[redacted]","user":"cleaner"}"#),
        "{refusal}"
    );
    login.always(json_reply(json!({"other": {"id": "a-misplaced-token"}})));
    sees("has no text at `body.session.id`; its fields are other").await;
    login.always(json_reply(json!({"session": {"id": "the-session-token"}})));
    assert_eq!(sees("id=").await["body"], "/api?a=b+c&api_key=[redacted] id=[redacted]");
    let sent = scene.backend.received().into_iter().find(|request| request.path.starts_with("/api")).unwrap();
    assert_eq!(
        [&sent.path, sent.header("x-session")],
        ["/api?a=b+c&api_key=the%20key%2Fof%2Bthe%20query", "id=the-session-token"]
    );

    let reports: String = scene
        .backend
        .received()
        .into_iter()
        .filter(|request| request.path == "/report")
        .map(|request| request.body)
        .collect();
    assert_hidden(
        &scene,
        &host,
        &(reports + &record(&scene, "a").await),
        &["pw+1", "the key", "the%20key", "a-misplaced-token", "the-session-token"],
    );
}

#[tokio::test]
async fn params_make_a_token_exchange_and_an_expired_token_is_not_sent() {
    let (scene, issuer) = (Scene::new().await, Backend::start().await);
    let token = |name| json_reply(json!({"access_token": name, "token_type": "Bearer", "expires_in": 0}));
    issuer.always(Reply::status(503));
    scene.write("subject", "a projected token\n");
    let params =
        json!({"grant_type": "urn:ietf:params:oauth:grant-type:token-exchange", "subject_token": {"file": "subject"}});
    write_rule(&scene, json!({"auth": {"oauth2": {"tokenUrl": issuer.url, "scopes": ["a", "b"], "params": params}}}));
    let _host = scene.start().await;
    scene.doomed("a").await;
    scene.held("a", "retrying", "cannot log in with subject: POST").await;
    issuer.in_turn([token("first"), token("second")]);
    scene.gone("a").await;
    scene.doomed("b").await;
    scene.gone("b").await;
    let form = "scope=a+b&grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Atoken-exchange&subject_token=a+projected+token";
    assert_eq!([&issuer.received()[0].body, issuer.received()[0].header("authorization")], [form, ""]);
    let sent = scene.backend.received();
    assert_eq!(
        sent.iter().map(|request| request.header("authorization")).collect::<Vec<_>>(),
        ["Bearer first", "Bearer second"]
    );
}

#[test]
fn slips_in_a_grant_name_their_place() {
    let http = |fields: &str| format!("http: [{{url: 'https://h/', methods: [DELETE], {fields}}}]");
    let sql = |fields: &str| format!("sql: [{{name: a, driver: postgres, username: u, {fields}}}]");
    for (allow, fault) in [
        (
            http("auth: {oauth2: {tokenUrl: 'https://h', clientId: a}, login: {url: 'https://h', token: body}}"),
            "auth: needs exactly one of",
        ),
        (
            http("auth: {aws: {region: r, service: s3, accessKeyId: a}}"),
            "auth.aws: needs exactly one of accessKeyId with",
        ),
        (
            http("auth: {aws: {region: r, service: s3, fromEnvironment: true}}, headers: {authorization: a}"),
            "set twice",
        ),
        (
            http("auth: {oauth2: {tokenUrl: 'https://{{ object.spec.host }}', clientId: a}}"),
            "tokenUrl: takes no template",
        ),
        (http("auth: {login: {url: 'https://h', token: object.metadata.name}}"), "the variables are `body`, `headers`"),
        (http("auth: {login: {url: 'https://h', token: body, header: Host}}"), "may not be set"),
        (http("query: {k: {serviceAccountToken: {name: a}}}"), "query.k.serviceAccountToken.audience: is required"),
        (http("query: {k: {serviceAccountToken: {audience: ''}}}"), "needs an audience"),
        (http("query: {k: {targetSecretKeyRef: {name: a, key: k, namespace: b}}}"), "namespace: unknown field"),
        (http("query: {k: {targetSecretKeyRef: {name: a, key: '{{ object.kind }}'}}}"), "an object must not choose"),
        (http("query: {k: {targetSecretKeyRef: {name: a, key: k}}}"), "match[0].kind: is cluster-scoped"),
        (http("tls: {cert: {file: a}}"), "needs both cert and key"),
        (http("tls: {ca: ca.pem}"), "for a file, write {file: PATH}"),
        (sql("address: db"), "database: is required"),
        (sql("address: 'postgres://db/a', database: a"), "write the address as HOST:PORT"),
        (sql("address: db, database: a, tls: {mode: Disable, ca: {file: a}}"), "would have no effect"),
        ("tcp: [{address: redis}]".to_owned(), "tcp[0].address: write the address as HOST:PORT"),
    ] {
        let rule = format!(
            "{{apiVersion: epilogue.dev/v1, kind: Rule, metadata: {{name: a}}, spec: {{plugin: sql, match: [{{apiVersion: v1, kind: Node}}], allow: {{{allow}}}}}}}"
        );
        let found = faults(&[("a.yaml", rule.as_bytes())]);
        assert!(found.contains(fault), "{allow}: {found}");
    }
}

#[test]
fn a_config_in_which_a_value_could_become_code_does_not_load() {
    let allow =
        "{sql: [{name: main, driver: mysql, address: db, username: u}], http: [{url: 'https://h/', methods: [GET]}]}";
    let listing = |fields: &str| format!("{{method: GET, url: 'https://h/{{{{ item.id }}}}', forEach: {{{fields}}}}}");
    for (plugin, config, fault) in [
        (
            "sql",
            "{connection: main, steps: [{execute: 'DROP DATABASE {{ object.metadata.name }}'}]}".to_owned(),
            "steps[0].execute: takes no template",
        ),
        (
            "sql",
            "{connection: main, interval: '{{ object.a }}', steps: [{waitUntilEmpty: '{{ object.b }}'}]}".to_owned(),
            "waitUntilEmpty: takes no template",
        ),
        ("sql", "{connection: main, steps: ['{{ object.step }}']}".to_owned(), "steps[0]: takes no template"),
        ("sql", "{connection: main, steps: '{{ object.steps }}'}".to_owned(), "steps: takes no template"),
        ("sql", "'{{ object.spec }}'".to_owned(), "config: takes no template"),
        (
            "sql",
            "{connection: mian, steps: [{execute: a}]}".to_owned(),
            "connection: the rule has no connection \"mian\"; the nearest is main",
        ),
        (
            "s3-bucket",
            "{endpoint: 'https://h', bucket: '{{ item.name }}'}".to_owned(),
            "which the plugin does not supply",
        ),
        (
            "http-call",
            listing("url: 'https://h/', items: body, where: 'item.name == \"{{ object.metadata.name }}\"'"),
            "forEach.where: takes no template",
        ),
        ("http-call", listing("url: 'https://h/', items: bdy"), "forEach.items: `bdy` names `bdy`"),
        ("http-call", listing("url: 'https://h/{{ item.id }}', items: body"), "only the request of a forEach step"),
        ("http-call", "{method: GET, url: 'https://h/{{ item.id }}'}".to_owned(), "only the request of a forEach step"),
        (
            "http-call",
            "{method: GET, url: 'https://h/{{ captured.id }}', capture: {id: body.id}}".to_owned(),
            "which no earlier step captures",
        ),
    ] {
        let spec =
            format!("{{plugin: {plugin}, match: [{{apiVersion: v1, kind: Pod}}], config: {config}, allow: {allow}}}");
        let found = faults(&[(
            "a.yaml",
            format!("{{apiVersion: epilogue.dev/v1, kind: Rule, metadata: {{name: a}}, spec: {spec}}}").as_bytes(),
        )]);
        assert!(found.contains(fault), "{config}: {found}");
    }
}

#[tokio::test]
async fn no_library_logs_a_credential_at_any_level() {
    let (scene, secret) = (Scene::new().await, "not-for-the-log");
    scene.put_secret(&scene.host_namespace, "api", json!({"key": secret})).await;
    let key = from_secret("api", "key");
    let aws = json!({"region": "r", "service": "s", "accessKeyId": "id", "secretAccessKey": key});
    let grant = scene.grant(json!({"headers": {"X-Api-Key": key}, "query": {"key": key}, "auth": {"aws": aws}}));
    scene.write_rule("main", json!({"allow": {"http": [grant]}}));
    let host = Host::spawn(scene.host_command().env("RUST_LOG", "trace,wasmtime=off,wasmtime_internal=off"));
    scene.doomed("a").await;
    scene.gone("a").await;
    host.logs("cleaned up").await;
    assert_eq!((scene.backend.received()[0].header("x-api-key"), host.lines(secret)), (secret, vec![]));
}
