//! `epilogue manifests rbac`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Value, json};

use super::{Installation, manifest, namespace, object_name};
use crate::permission::{self, Need, Permission};

const GROUP: &str = "rbac.authorization.k8s.io";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) installation: Installation,

    /// A namespace that the host is confined to, as in `run`; may be repeated [default: all]
    #[arg(short, long = "namespace", value_name = "NAMESPACE", value_delimiter = ',', value_parser = namespace)]
    namespaces: Vec<String>,

    /// Add what `run --cluster-rules` needs; a RuleClass or a NamespaceRule among the files implies it
    #[arg(long)]
    cluster_rules: bool,
    /// A custom kind that has no namespaces; may be repeated
    #[arg(long, value_name = "KIND.GROUP")]
    cluster_scoped: Vec<String>,

    /// Pass on a grant's "*" for API groups or resources, which in RBAC takes in Secrets
    #[arg(long)]
    allow_wildcards: bool,

    /// Where a rule names its namespaces, allow only list and watch beyond them. Deleting such a namespace then
    /// takes away the rights that its objects' cleanups need
    #[arg(long)]
    narrow: bool,

    /// The name of the roles and bindings [default: epilogue-rules, and -INSTANCE]
    #[arg(long, value_parser = object_name)]
    name: Option<String>,
}

pub fn objects(options: &Options) -> Result<Vec<Value>> {
    let Installation { host_namespace, service_account, instance, .. } = &options.installation;
    let (rules, is_for_teams) = options.installation.rules(&options.namespaces)?;
    ensure!(!rules.is_empty() || options.cluster_rules, "{} has no rules", options.installation.path.display());
    let kinds = options.installation.kind_names(&rules, &options.cluster_scoped)?;
    let mut all = permission::of_host(host_namespace, instance, !options.namespaces.is_empty());
    if options.cluster_rules || is_for_teams {
        all.extend(permission::of_cluster_rules(&options.namespaces));
    }
    for rule in &rules {
        let needs =
            permission::of_rule(rule, host_namespace, Some(service_account), |entry| Some(kinds.resource(entry)));
        ensure!(
            options.allow_wildcards || !needs.iter().any(|need| need.permission.has_wildcard()),
            "rule {} has a grant with \"*\" for API groups or resources, and in RBAC that takes in more, such as \
             Secrets; name them in the rule, or pass --allow-wildcards",
            rule.name
        );
        for Need { permission, or_in } in needs {
            if options.narrow && !or_in.is_empty() {
                all.extend(or_in.into_iter().map(|name| Permission { namespace: Some(name), ..permission.clone() }));
            } else {
                all.insert(permission);
            }
        }
    }

    let name = options.name.clone().unwrap_or_else(|| instance.object_name("rules"));
    let mut by_namespace: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for permission in all.iter().filter(|permission| !permission.is_implied_by(&all)) {
        by_namespace.entry(&permission.namespace).or_default().push(permission);
    }
    let role_and_binding = |(namespace, permissions): (&Option<String>, Vec<&Permission>)| {
        let (kind, metadata) =
            namespace.as_ref().map_or(("ClusterRole", json!({})), |name| ("Role", json!({"namespace": name})));
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"apiGroup": GROUP, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": service_account, "namespace": host_namespace}],
        });
        let api_version = format!("{GROUP}/v1");
        [
            manifest(&api_version, kind, &name, json!({"metadata": metadata, "rules": policy_rules(&permissions)})),
            manifest(&api_version, &format!("{kind}Binding"), &name, binding),
        ]
    };
    Ok(by_namespace.into_iter().flat_map(role_and_binding).collect())
}

/// Joins the verbs on one thing, and then the names that have the same verbs.
fn policy_rules(permissions: &[&Permission]) -> Vec<Value> {
    let mut verbs: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for Permission { group, resource, name, verb, .. } in permissions {
        verbs.entry((group, resource, name)).or_default().insert(verb);
    }
    let mut names: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for ((group, resource, name), verbs) in verbs {
        names.entry((group, resource, name.is_some(), verbs)).or_default().extend(name);
    }
    let rule = |((group, resource, is_named, verbs), names)| {
        let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
        if is_named {
            rule["resourceNames"] = json!(names);
        }
        rule
    };
    names.into_iter().map(rule).collect()
}
