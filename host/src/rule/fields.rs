//! Classifies every field of the rule schema, so that a new one cannot be overlooked.
//!
//! Each field has an edit, which shows whether the ledger, `selects_like` and the list of credentials follow it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Rule, Site, schema};
use crate::ledger::RuleRecord;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Class {
    /// It decides which objects have work, so an edit needs a new list. The ledger records it.
    Selects,
    /// The commands need it, so the ledger records it.
    Public,
    /// It stays out of the ledger.
    Private,
    /// It stays out of the ledger, and its Secret is known to the guard and to RBAC.
    Credential,
}

#[rustfmt::skip]
fn fields() -> Vec<(&'static str, Class, Value)> {
    use Class::*;
    let secret = || json!({"secretKeyRef": {"name": "edited", "key": "k"}});
    vec![
        ("match/0/apiVersion", Selects, json!("a.io/v2")),
        ("match/0/kind", Selects, json!("Other")),
        ("match/0/namespaces", Selects, json!(["a"])),
        ("match/0/excludeNamespaces", Selects, json!(["a"])),
        ("match/0/labelSelector", Selects, json!("a")),
        ("match/0/when", Selects, json!("true")),
        ("mode", Selects, json!("Paused")),
        ("onUnmatch", Selects, json!("Release")),
        ("finalizer/name", Selects, json!("a.io/new")),
        ("finalizer/add", Selects, json!(false)),
        ("finalizer/formerNames", Selects, json!(["a.io/old"])),
        ("resource/id", Selects, json!("{{ object.metadata.uid }}")),
        ("skipWhen", Selects, json!("true")),
        ("allowSkip", Selects, json!(false)),
        ("resource/scope", Public, json!("Cluster")),
        ("resource/inventory", Private, json!({"a": 1})),
        ("resource/scanEvery", Private, json!("1h")),
        ("plugin", Public, json!("other")),
        ("after/0/rule", Public, json!("other")),
        ("after/1/finalizer", Public, json!("a.io/other")),
        ("retire/confirm", Public, json!("test")),
        ("retire/after", Public, json!(["other"])),
        ("deadline/after", Public, json!("2h")),
        ("deadline/then", Public, json!("Release")),
        ("brake/max", Public, json!(2)),
        ("brake/per", Public, json!("2h")),
        ("config", Private, json!({"a": 1})),
        ("freshness", Private, json!("Watch")),
        ("limits/timeout", Private, json!("1s")),
        ("limits/memory", Private, json!("8Mi")),
        ("limits/concurrency", Private, json!(1)),
        ("retry/min", Private, json!("2s")),
        ("retry/max", Private, json!("2s")),
        ("allow/http/0/url", Private, json!("https://other.example")),
        ("allow/http/0/methods", Private, json!(["PUT"])),
        ("allow/http/0/readOnly", Private, json!(true)),
        ("allow/http/0/caFile", Private, json!("ca.pem")),
        ("allow/http/0/headers/0", Credential, secret()),
        ("allow/http/0/basicAuth/username", Credential, secret()),
        ("allow/http/0/basicAuth/password", Credential, secret()),
        ("allow/http/0/query/0", Credential, secret()),
        ("allow/http/1/tls/ca", Credential, secret()),
        ("allow/http/1/tls/cert", Credential, secret()),
        ("allow/http/1/tls/key", Credential, secret()),
        ("allow/http/1/auth/aws/region", Private, json!("other")),
        ("allow/http/1/auth/aws/service", Private, json!("other")),
        ("allow/http/1/auth/aws/accessKeyId", Credential, secret()),
        ("allow/http/1/auth/aws/secretAccessKey", Credential, secret()),
        ("allow/http/1/auth/aws/sessionToken", Credential, secret()),
        ("allow/http/1/auth/aws/fromEnvironment", Private, json!(false)),
        ("allow/http/2/auth/aws/webIdentity/roleArn", Private, json!("other")),
        ("allow/http/2/auth/aws/webIdentity/stsUrl", Private, json!("https://other.example")),
        ("allow/http/2/auth/aws/webIdentity/token", Credential, secret()),
        ("allow/http/3/auth/oauth2/tokenUrl", Private, json!("https://other.example")),
        ("allow/http/3/auth/oauth2/clientId", Credential, secret()),
        ("allow/http/3/auth/oauth2/clientSecret", Credential, secret()),
        ("allow/http/3/auth/oauth2/scopes", Private, json!(["a"])),
        ("allow/http/3/auth/oauth2/params/0", Credential, secret()),
        ("allow/http/3/auth/oauth2/clientAuth", Private, json!("Body")),
        ("allow/http/4/auth/login/url", Private, json!("https://other.example")),
        ("allow/http/4/auth/login/json/0", Credential, secret()),
        ("allow/http/4/auth/login/headers/0", Credential, secret()),
        ("allow/http/4/auth/login/token", Private, json!("body.other")),
        ("allow/http/4/auth/login/expiresIn", Private, json!("60")),
        ("allow/http/4/auth/login/header", Private, json!("X-Token")),
        ("allow/http/4/auth/login/prefix", Private, json!("Token ")),
        ("allow/sql/0/name", Private, json!("other")),
        ("allow/sql/0/driver", Private, json!("postgres")),
        ("allow/sql/0/address", Private, json!("other:1")),
        ("allow/sql/0/database", Private, json!("other")),
        ("allow/sql/0/username", Credential, secret()),
        ("allow/sql/0/password", Credential, secret()),
        ("allow/sql/0/readOnly", Private, json!(true)),
        ("allow/sql/0/tls/mode", Private, json!("Verify")),
        ("allow/sql/0/tls/ca", Credential, secret()),
        ("allow/sql/0/tls/cert", Credential, secret()),
        ("allow/sql/0/tls/key", Credential, secret()),
        ("allow/tcp/0/address", Private, json!("other:1")),
        ("allow/tcp/0/readOnly", Private, json!(true)),
        ("allow/tcp/0/tls/mode", Private, json!("Verify")),
        ("allow/tcp/0/tls/ca", Credential, secret()),
        ("allow/tcp/0/tls/cert", Credential, secret()),
        ("allow/tcp/0/tls/key", Credential, secret()),
        ("allow/kubernetes/0/apiGroups", Private, json!(["apps"])),
        ("allow/kubernetes/0/resources", Private, json!(["services"])),
        ("allow/kubernetes/0/resourceNames", Private, json!(["a"])),
        ("allow/kubernetes/0/verbs", Private, json!(["list"])),
        ("allow/kubernetes/0/namespaces", Private, json!(["a"])),
    ]
}

fn unedited() -> Value {
    let (url, tls) = ("https://h.example", json!({"cert": {"file": "c"}, "key": {"file": "k"}}));
    let with = |auth: Value| json!({"url": url, "methods": ["GET"], "tls": tls, "auth": auth});
    json!({
        "plugin": "p",
        "match": [{"apiVersion": "a.io/v1", "kind": "Thing"}],
        "after": [{"rule": "before"}, {"finalizer": "a.io/before"}],
        "deadline": {"after": "1h"},
        "brake": {"max": 1, "per": "1h"},
        "resource": {"id": "{{ object.metadata.name }}", "inventory": {}},
        "finalizer": {}, "retire": {}, "limits": {}, "retry": {},
        "allow": {
            "http": [
                {"url": url, "methods": ["GET"], "headers": {}, "query": {}, "basicAuth": {"username": "u", "password": "p"}},
                with(json!({"aws": {"region": "r", "service": "s", "accessKeyId": "i", "secretAccessKey": "s"}})),
                with(json!({"aws": {"region": "r", "service": "s", "webIdentity": {"roleArn": "r", "token": "t"}}})),
                with(json!({"oauth2": {"tokenUrl": url, "clientId": "i", "params": {}}})),
                with(json!({"login": {"url": url, "token": "body", "json": {}, "headers": {}}})),
            ],
            "sql": [{"name": "a", "driver": "mysql", "address": "db", "database": "d", "username": "u", "tls": tls}],
            "tcp": [{"address": "h:1", "tls": tls}],
            "kubernetes": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}],
        },
    })
}

/// The paths of the fields at and below `node`, with 0 for any index or key, and whether each is a credential.
fn leaves(node: &Value, path: &str) -> Vec<(String, bool)> {
    if let Some(reference) = node["$ref"].as_str() {
        return match reference.ends_with("/Credential") {
            true => vec![(path.to_owned(), true)],
            false => leaves(schema().pointer(&reference[1..]).unwrap(), path),
        };
    }
    let choices = ["anyOf", "oneOf"].iter().filter_map(|key| node[key].as_array()).flatten();
    let mut found: Vec<_> = choices.flat_map(|choice| leaves(choice, path)).collect();
    for (name, field) in node["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}/{name}");
        let below = leaves(field, &path);
        found.extend(if below.is_empty() { vec![(path, false)] } else { below });
    }
    for item in [&node["items"], &node["additionalProperties"]].into_iter().filter(|item| item.is_object()) {
        found.extend(leaves(item, &format!("{path}/0")));
    }
    found
}

#[test]
fn every_field_of_the_schema_is_classified() {
    let in_schema: BTreeSet<_> = leaves(&schema()["properties"]["spec"], "").into_iter().collect();
    let classified: BTreeSet<_> = fields()
        .into_iter()
        .map(|(path, class, _)| {
            (
                format!(
                    "/{}",
                    path.replace("/1/", "/0/").replace("/2/", "/0/").replace("/3/", "/0/").replace("/4/", "/0/")
                ),
                class == Class::Credential,
            )
        })
        .collect();
    let differing: Vec<_> = in_schema.symmetric_difference(&classified).collect();
    assert!(differing.is_empty(), "bring `fields` in line with the schema: {differing:?}");
}

#[test]
fn each_field_behaves_as_its_class_says() {
    let rule = |spec: &Value| Rule::from_spec("test", spec, &Site::default()).unwrap();
    let recorded = |rule: &Rule| RuleRecord::new(rule, None, None).spec;
    let before = rule(&unedited());
    for (path, class, value) in fields() {
        let mut spec = unedited();
        let edit = serde_json::from_value(json!({"op": "add", "path": format!("/{path}"), "value": value})).unwrap();
        json_patch::patch(&mut spec, &[edit]).unwrap();
        let after = rule(&spec);
        let is_listed = after.grants.secrets().any(|secret| secret.name == "edited");
        let observed = match (recorded(&before) != recorded(&after), !before.selects_like(&after), is_listed) {
            (true, true, false) => Some(Class::Selects),
            (true, false, false) => Some(Class::Public),
            (false, false, false) => Some(Class::Private),
            (false, false, true) => Some(Class::Credential),
            _ => None,
        };
        assert_eq!(observed, Some(class), "{path}");
    }
}
