//! `epilogue manifests admission`

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Value, json};

use super::{Installation, manifest};
use crate::object::api_group;
use crate::permission::KindNames;
use crate::rule::{Class, Match, Rule, condition_id};

// The chart fills in the same two files.
const ADMITS: &str = include_str!("../../../../deploy/chart/files/admits.cel");
const ADDS: &str = include_str!("../../../../deploy/chart/files/adds.cel");

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) installation: Installation,

    /// The version of admissionregistration.k8s.io that the cluster serves these policies under
    #[arg(long, value_name = "VERSION", default_value = "v1beta1", value_parser = ["v1beta1", "v1"])]
    api_version: String,
}

pub fn objects(options: &Options) -> Result<Vec<Value>> {
    let installation = &options.installation;
    let (mut rules, _) = installation.rules(&[])?;
    // A policy names its finalizer, and a class has none of its own.
    rules.retain(|rule| !Class::is_label(&rule.name));
    ensure!(!rules.is_empty(), "{} has no rules", installation.path.display());
    let kinds = installation.kind_names(&rules, &[])?;
    rules.retain(|rule| rule.adds_finalizer);
    ensure!(!rules.is_empty(), "every rule has `add: false`, so there is no finalizer to add");

    // Once the last binding with a ConfigMap for a parameter has gone, an API server reads no
    // ConfigMap anew until it restarts, for any policy. This one matches nothing, and stays.
    let nothing = resource_rule("epilogue.dev", "v1", "nothing");
    let mut objects = Vec::from(policy(
        options,
        &installation.instance.object_name("anchor"),
        vec![nothing],
        "false",
        "[JSONPatch{op: 'test', path: '/kind', value: ''}]",
    ));
    for object in &mut objects {
        object["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep", "kustomize.toolkit.fluxcd.io/prune": "disabled", "argocd.argoproj.io/sync-options": "Prune=false,Delete=false"});
    }
    for rule in &rules {
        // As the default finalizer, with a dot for the slash.
        let finalizer = installation.instance.default_finalizer(&rule.name);
        let name = finalizer.split('/').rev().collect::<Vec<_>>().join(".");
        let adds = ADDS.replace("$FINALIZER", &rule.finalizer);
        objects.extend(policy(options, &name, resource_rules(rule, &kinds), &admits(rule, installation), &adds));
    }
    Ok(objects)
}

fn admits(rule: &Rule, installation: &Installation) -> String {
    let conditions = (0..rule.matches.len()).filter_map(|index| rule.condition(index));
    // On lines of its own, since it may end in a comment.
    let conditions = conditions.map(|when| format!("\n    || term[5] == '{}' && (\n{when}\n    )", condition_id(when)));
    ADMITS
        .replace("$FINALIZER", &rule.finalizer)
        .replace("$RULE", &rule.name)
        .replace("$NAMESPACE", &installation.host_namespace)
        .replace("$ACCOUNT", &installation.service_account)
        .replace("$CONDITIONS", &conditions.collect::<String>())
}

fn resource_rules(rule: &Rule, kinds: &KindNames) -> Vec<Value> {
    let mut seen = BTreeSet::new();
    let of_entry = |entry: &Match| {
        let version = entry.api_version.rsplit('/').next().unwrap_or_default();
        resource_rule(api_group(&entry.api_version), version, &kinds.resource(entry).plural)
    };
    rule.matches.iter().filter(|entry| seen.insert((&entry.api_version, &entry.kind))).map(of_entry).collect()
}

/// Not UPDATE, which would undo a release.
fn resource_rule(group: &str, version: &str, plural: &str) -> Value {
    json!({"apiGroups": [group], "apiVersions": [version], "operations": ["CREATE"], "resources": [plural]})
}

fn policy(options: &Options, name: &str, resource_rules: Vec<Value>, admits: &str, adds: &str) -> [Value; 2] {
    let Installation { host_namespace, instance, .. } = &options.installation;
    let policy = json!({"spec": {
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "IfNeeded",
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": resource_rules},
        "matchConditions": [{"name": "admits", "expression": admits.trim()}],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": adds.trim()}}],
    }});
    let binding = json!({"spec": {
        "policyName": name,
        "paramRef": {"name": instance.object_name("ledger"), "namespace": host_namespace, "parameterNotFoundAction": "Allow"},
    }});
    let api_version = format!("admissionregistration.k8s.io/{}", options.api_version);
    [
        manifest(&api_version, "MutatingAdmissionPolicy", name, policy),
        manifest(&api_version, "MutatingAdmissionPolicyBinding", name, binding),
    ]
}
