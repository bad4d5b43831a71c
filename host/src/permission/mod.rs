//! What the host needs from RBAC to run a rule. No I/O.
//!
//! `deploy/chart/templates/rbac.yaml` works out the same, and a test compares the two.

mod names;

use std::collections::BTreeSet;
use std::fmt;

pub use names::{KindNames, Resource};

use crate::object::api_group;
use crate::rule::RuleKind;
use crate::rule::grant::{KubernetesGrant, VERBS};
use crate::rule::{Bounds, Instance, Match, Rule};

const ALL: &str = "*";
const DEFINITIONS: (&str, &str) = ("apiextensions.k8s.io", "customresourcedefinitions");
const EVENTS: (&str, &str) = ("events.k8s.io", "events");

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    /// `None` is the whole cluster.
    pub namespace: Option<String>,
    pub group: String,
    /// With `/status` or `/scale` after it for a subresource.
    pub resource: String,
    pub name: Option<String>,
    pub verb: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    pub permission: Permission,
    /// If there are any, having it in these namespaces will do as well, until one of them is
    /// deleted: its Roles go at once, while its objects wait for their cleanup.
    pub or_in: Vec<String>,
}

/// For the ledger and the lease, and to tell a CRD that serves no version from one that is gone.
/// A host that `is_confined` to some namespaces does without the last, and so needs no ClusterRole.
pub fn of_host(namespace: &str, instance: &Instance, is_confined: bool) -> BTreeSet<Permission> {
    let mut all = BTreeSet::from([events(Some(namespace))]);
    if !is_confined {
        all.extend(["get", "list"].map(|verb| Permission::new(None, DEFINITIONS, verb)));
    }
    for (group, resource, role) in [("", "configmaps", "ledger"), ("coordination.k8s.io", "leases", "leader")] {
        let permission = |verb| Permission::new(Some(namespace), (group, resource), verb);
        // RBAC cannot bind a create to a name.
        all.insert(permission("create"));
        let name = Some(instance.object_name(role));
        all.extend(
            ["get", "list", "watch", "update"].map(|verb| Permission { name: name.clone(), ..permission(verb) }),
        );
    }
    all
}

/// For `run --cluster-rules`, by a host that is confined to these namespaces, if any.
pub fn of_cluster_rules(namespaces: &[String]) -> BTreeSet<Permission> {
    let mut all = BTreeSet::new();
    for kind in RuleKind::ALL {
        let confined: Vec<_> =
            namespaces.iter().filter(|_| kind.is_namespaced()).map(|name| Some(name.as_str())).collect();
        for namespace in if confined.is_empty() { vec![None] } else { confined } {
            let on =
                |resource: &str, verb| Permission::new(namespace, (api_group(RuleKind::API_VERSION), resource), verb);
            all.extend(["get", "list", "watch", "patch"].map(|verb| on(kind.plural(), verb)));
            all.insert(on(&format!("{}/status", kind.plural()), "patch"));
        }
    }
    // To tell whether a rule is deleted together with its namespace. A Role there would be gone by then.
    let get = Permission::new(None, ("", "namespaces"), "get");
    all.extend(namespaces.iter().map(|name| Permission { name: Some(name.clone()), ..get.clone() }));
    all.extend(namespaces.is_empty().then_some(get));
    all
}

/// A match entry for which `resource` has no answer adds nothing. `own_account` is the host's service account.
pub fn of_rule(
    rule: &Rule,
    host_namespace: &str,
    own_account: Option<&str>,
    resource: impl Fn(&Match) -> Option<Resource>,
) -> BTreeSet<Need> {
    let mut needs = BTreeSet::from([Need::from(events(Some(host_namespace)))]);
    for entry in &rule.matches {
        if let Some(resource) = resource(entry) {
            needs.extend(of_targets(rule, &entry.bounds(), &resource));
        }
    }
    for secret in rule.grants.secrets() {
        let namespace = secret.namespace.as_deref().unwrap_or(host_namespace);
        let permission = Permission::new(Some(namespace), ("", "secrets"), "get");
        needs.insert(Permission { name: Some(secret.name.clone()), ..permission }.into());
    }
    for account in rule.grants.service_accounts().filter_map(|named| named.or(own_account)) {
        let permission = Permission::new(Some(host_namespace), ("", "serviceaccounts/token"), "create");
        needs.insert(Permission { name: Some(account.to_owned()), ..permission }.into());
    }
    for grant in &rule.grants.kubernetes {
        for template in grant.namespaces.iter().flatten() {
            needs.extend(granted(grant, template.literal().filter(|name| *name != ALL)).map(Need::from));
        }
    }
    needs
}

fn of_targets(rule: &Rule, bounds: &Bounds, resource: &Resource) -> Vec<Need> {
    let kind = (api_group(&bounds.api_version), resource.plural.as_str());
    let is_confined = resource.namespaced && !bounds.within.is_empty();
    let watched = if is_confined { bounds.within.iter().map(|name| Some(name.as_str())).collect() } else { vec![None] };
    let named = bounds.namespaces_to_list().into_iter().flatten().filter(|_| resource.namespaced && !is_confined);
    let or_in: Vec<_> = named.map(str::to_owned).collect();
    let mut needs = Vec::new();
    for namespace in watched {
        needs.extend(["list", "watch"].map(|verb| Need::from(Permission::new(namespace, kind, verb))));
        let mut per_object = Vec::from(["get", "patch"].map(|verb| Permission::new(namespace, kind, verb)));
        if resource.namespaced {
            per_object.push(events(namespace));
            for secret in rule.grants.target_secrets() {
                let name = secret.fixed().map(str::to_owned);
                let on_it =
                    |verb| Permission { name: name.clone(), ..Permission::new(namespace, ("", "secrets"), verb) };
                needs.extend(["list", "watch"].map(on_it).map(Need::from));
                per_object.extend(["get", "patch"].map(on_it));
            }
            let in_own_namespace = rule.grants.kubernetes.iter().filter(|grant| grant.namespaces.is_none());
            per_object.extend(in_own_namespace.flat_map(|grant| granted(grant, namespace)));
        } else {
            per_object.push(events(Some("default")));
        }
        needs.extend(per_object.into_iter().map(|permission| Need { permission, or_in: or_in.clone() }));
    }
    needs
}

fn granted(grant: &KubernetesGrant, namespace: Option<&str>) -> impl Iterator<Item = Permission> + use<> {
    let has = |verb: &str| grant.verbs.iter().any(|listed| listed == verb || listed == ALL);
    let mut all = Vec::new();
    // The host reads an object before a patch that may touch its finalizers.
    for verb in VERBS.into_iter().filter(|verb| has(verb) || (*verb == "get" && has("patch"))) {
        let names: Vec<_> = match &grant.names {
            Some(names) if verb != "create" => names.iter().cloned().map(Some).collect(),
            _ => vec![None],
        };
        for group in &grant.groups {
            for resource in &grant.resources {
                let permission = Permission::new(namespace, (group, resource), verb);
                all.extend(names.iter().map(|name| Permission { name: name.clone(), ..permission.clone() }));
            }
        }
    }
    all.into_iter()
}

fn events(namespace: Option<&str>) -> Permission {
    Permission::new(namespace, EVENTS, "create")
}

impl Permission {
    fn new(namespace: Option<&str>, (group, resource): (&str, &str), verb: &str) -> Self {
        let (group, resource, verb) = (group.to_owned(), resource.to_owned(), verb.to_owned());
        Self { namespace: namespace.map(str::to_owned), group, resource, name: None, verb }
    }

    pub fn has_wildcard(&self) -> bool {
        self.group == ALL || self.resource == ALL
    }

    /// Whether another of `all` is the same in more namespaces or for more names.
    pub fn is_implied_by(&self, all: &BTreeSet<Self>) -> bool {
        let wider = [(None, None), (None, self.name.clone()), (self.namespace.clone(), None)];
        let wider = wider.map(|(namespace, name)| Self { namespace, name, ..self.clone() });
        wider.iter().any(|wider| wider != self && all.contains(wider))
    }
}

impl From<Permission> for Need {
    fn from(permission: Permission) -> Self {
        Self { permission, or_in: Vec::new() }
    }
}

/// In the words of `kubectl auth can-i`.
impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((&self.resource, ""));
        write!(f, "{} {resource}{}{}", self.verb, if self.group.is_empty() { "" } else { "." }, self.group)?;
        if let Some(name) = &self.name {
            write!(f, "/{name}")?;
        }
        if !subresource.is_empty() {
            write!(f, " ({subresource})")?;
        }
        match &self.namespace {
            Some(namespace) => write!(f, " in namespace {namespace}"),
            None => f.write_str(" cluster-wide"),
        }
    }
}
