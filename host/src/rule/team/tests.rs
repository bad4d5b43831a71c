//! A team's rule, joined to its class.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Class, NamespaceRule};
use crate::document::{Document, Origin, Problem};
use crate::rule::{Instance, Rule, Site};

fn document(kind: &str, name: &str, mut spec: Value, changes: &Value) -> Value {
    json_patch::merge(&mut spec, changes);
    json!({"apiVersion": "epilogue.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn first(problems: Vec<Problem>) -> String {
    problems[0].to_string()
}

fn class(changes: &Value) -> Result<Class, String> {
    let spec = json!({"namespaces": ["team-*"], "kinds": [{"apiVersion": "v1", "kind": "Service"}], "plugin": "p"});
    Class::read(&mut document("RuleClass", "dns", spec, changes), &Origin::default(), &Site::default()).map_err(first)
}

fn rule(namespace: &str, name: &str, changes: &Value) -> Result<Rule, String> {
    let spec = json!({"class": "dns", "match": [{"apiVersion": "v1", "kind": "Service"}]});
    let value = document("NamespaceRule", name, spec, changes);
    let written = NamespaceRule::read(Document { value, origin: Origin::default() }).map_err(first)?;
    written.join(namespace, &Arc::new(class(&json!({}))?), &Site::default()).map_err(|problem| problem.to_string())
}

#[test]
fn a_class_must_fix_the_config_where_no_url_bounds_its_grants() {
    let pods = |more: Value| {
        let mut grant = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]});
        json_patch::merge(&mut grant, &more);
        json!({"kubernetes": [grant]})
    };
    let aws = json!({"aws": {"region": "r", "service": "s3", "fromEnvironment": true}});
    for (what, allow) in [
        ("sql", json!({"sql": [{"name": "a", "driver": "mysql", "address": "db", "username": "u"}]})),
        ("tcp", json!({"tcp": [{"address": "h:1"}]})),
        ("auth.aws", json!({"http": [{"url": "https://h.example", "methods": ["GET"], "auth": aws}]})),
        ("Kubernetes writes", pods(json!({"verbs": ["get", "delete"]}))),
        ("Kubernetes writes", pods(json!({"verbs": ["*"]}))),
        ("Kubernetes reads in other namespaces", pods(json!({"namespaces": ["*"]}))),
        ("Kubernetes reads in other namespaces", pods(json!({"namespaces": ["{{ object.metadata.name }}"]}))),
    ] {
        let refusal = class(&json!({"allow": allow})).unwrap_err();
        assert!(
            refusal.starts_with(&format!("spec.config: is required, because the class grants {what},")),
            "{refusal}"
        );
        class(&json!({"allow": allow, "config": {"a": 1}})).unwrap();
    }
    class(&json!({"allow": pods(json!({}))})).unwrap();
    class(&json!({"allow": pods(json!({"namespaces": ["{{ object.metadata.namespace }}"]}))})).unwrap();
}

#[test]
fn a_fault_in_a_class_names_the_field_as_it_is_written() {
    let kinds = |api_version, kind| json!({"kinds": [{"apiVersion": api_version, "kind": kind}]});
    for (changes, start) in [
        (kinds("v1", "Namespace"), "spec.kinds[0].kind: Namespace is cluster-scoped"),
        (kinds("v1", "Servise"), "spec.kinds[0].kind: v1 has no Servise"),
        (kinds("epilogue.dev/v1", "NamespaceRule"), "spec.kinds[0].kind: NamespaceRule is one of Epilogue's own"),
        (json!({"kinds": []}), "spec.kinds: needs at least one"),
        (json!({"namespaces": []}), "spec.namespaces: needs at least one"),
        (json!({"namespaces": ["a", "B"]}), "spec.namespaces[1]: \"B\" is not a namespace"),
        (json!({"excludeNamespaces": ["B"]}), "spec.excludeNamespaces[0]: \"B\" is not a namespace"),
        (json!({"maxRules": 0}), "spec.maxRules: must be from 1 to 100"),
        (json!({"resource": {"id": "{{ object.metadata.name }}", "scope": "Cluster"}}), "spec.resource.scope: unknown"),
    ] {
        let refusal = class(&changes).unwrap_err();
        assert!(refusal.starts_with(start), "{refusal}");
    }
}

#[test]
fn a_team_writes_no_grant_plugin_finalizer_or_namespace() {
    for field in ["allow", "plugin", "finalizer", "limits", "retry", "after", "brake", "resource", "allowSkip"] {
        let refusal = rule("team-a", "web", &json!({field: {"a": 1}})).unwrap_err();
        assert!(refusal.starts_with(&format!("spec.{field}: unknown field")), "{refusal}");
    }
    let entry = json!({"apiVersion": "v1", "kind": "Service", "namespaces": ["team-b"]});
    assert!(rule("team-a", "web", &json!({"match": [entry]})).unwrap_err().contains("namespaces: unknown field"));
    assert_eq!(rule("shop", "web", &json!({})).unwrap_err(), "spec.class: class dns is not for namespace shop");
    for large in [json!("a".repeat(16 << 10)), json!(vec![json!({"a": 0}); 250])] {
        let refusal = rule("team-a", "web", &json!({"config": large})).unwrap_err();
        assert_eq!(refusal, "spec: is over the limit of 16 KiB or 500 values");
    }
}

#[test]
fn no_name_is_cut_and_none_can_be_an_administrators() {
    let (namespace, name) = (format!("team-{}", "a".repeat(58)), "b".repeat(63));
    let longest = rule(&namespace, &name, &json!({})).unwrap();
    assert_eq!(longest.finalizer, format!("namespacerule.epilogue.dev/{name}"));
    assert_eq!(longest.status_annotation(), format!("status.{}", longest.finalizer));
    assert_eq!(Instance::default().team_rule(&longest.finalizer, &namespace), Some(longest.name.clone()));
    assert_eq!((longest.label(), longest.claims().count()), ("class:dns", 0));
    assert!(rule("team-a", &format!("{name}b"), &json!({})).unwrap_err().contains("at most 63"));
    assert_eq!("blue".parse::<Instance>().unwrap().team_rule(&longest.finalizer, &namespace), None);
}
