//! One entry of `allow.kubernetes`.

use super::each;
use crate::document::Problem;
use crate::rule::cel::{Scope, Template};
use crate::rule::{names, spec};

pub const VERBS: [&str; 5] = ["get", "list", "create", "patch", "delete"];
const ALL: &str = "*";

/// A call, in RBAC's terms.
#[derive(Debug)]
pub struct Access<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    /// The plural, with `/status` or `/scale` after it for a subresource.
    pub resource: &'a str,
    /// `None` for a cluster-scoped kind and for a list across namespaces.
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
}

#[derive(Debug)]
pub struct KubernetesGrant {
    pub groups: Vec<String>,
    pub resources: Vec<String>,
    pub names: Option<Vec<String>>,
    pub verbs: Vec<String>,
    pub namespaces: Option<Vec<Template>>,
}

impl KubernetesGrant {
    pub(super) fn build(grant: spec::KubernetesGrant) -> Result<Self, Problem> {
        let is_group =
            |group: &str| group.is_empty() || (names::is_dns_subdomain(group) && !["core", "v1"].contains(&group));
        let is_resource = |resource: &str| {
            names::is_dns_label(
                resource.strip_suffix("/status").or(resource.strip_suffix("/scale")).unwrap_or(resource),
            )
        };
        check_list("/apiGroups", &grant.api_groups, is_group, "an API group such as apps, or \"\" for the core group")?;
        check_list(
            "/resources",
            &grant.resources,
            is_resource,
            "a lower-case plural such as pods, pods/status or deployments/scale",
        )?;
        check_list("/verbs", &grant.verbs, |verb| VERBS.contains(&verb), &format!("one of {}", VERBS.join(", ")))?;
        each("/resourceNames", grant.resource_names.iter().flatten(), |name| {
            if name.contains(['{', '*']) {
                Err(Problem::new("", "must be a plain name, with no template or *"))
            } else {
                Ok(())
            }
        })?;
        let namespaces =
            grant.namespaces.map(|all| each("/namespaces", &all, |text| namespace(text).map_err(Problem::at(""))));
        Ok(Self {
            groups: grant.api_groups,
            resources: grant.resources,
            names: grant.resource_names,
            verbs: grant.verbs,
            namespaces: namespaces.transpose()?,
        })
    }

    /// The namespaces that this grant reaches for one target.
    pub(super) fn namespaces(&self, scope: &Scope<'_>) -> Result<Vec<String>, Problem> {
        let Some(templates) = &self.namespaces else {
            return Ok(scope.object.namespace().map(str::to_owned).into_iter().collect());
        };
        each("/namespaces", templates, |template| {
            let name = template.expand_text(scope).map_err(Problem::at(""))?;
            if template.literal().is_none() && !names::is_dns_label(&name) {
                return Err(Problem::new("", format!("expands to {name:?}, which is not a namespace")));
            }
            Ok(name)
        })
    }

    pub(super) fn covers(&self, access: &Access<'_>, namespaces: &[String]) -> bool {
        self.covers_resource(access.verb, access.group, access.resource)
            && allows(namespaces, access.namespace)
            && self.names.as_ref().is_none_or(|names| lists(names, access.name))
    }

    pub(super) fn covers_resource(&self, verb: &str, group: &str, resource: &str) -> bool {
        let must_be_named = resource.contains('/') || (group, resource) == ("", "secrets");
        allows(&self.verbs, Some(verb))
            && self.covers_group(group)
            && (lists(&self.resources, Some(resource)) || (!must_be_named && lists(&self.resources, Some(ALL))))
    }

    pub(super) fn covers_group(&self, group: &str) -> bool {
        allows(&self.groups, Some(group))
    }
}

fn lists(list: &[String], item: Option<&str>) -> bool {
    list.iter().any(|entry| Some(entry.as_str()) == item)
}

fn allows(list: &[String], item: Option<&str>) -> bool {
    lists(list, item) || lists(list, Some(ALL))
}

fn check_list(pointer: &str, items: &[String], is_valid: impl Fn(&str) -> bool, expected: &str) -> Result<(), Problem> {
    if items.is_empty() {
        return Err(Problem::new(pointer, "needs at least one entry"));
    }
    match items.iter().enumerate().find(|(_, item)| *item != ALL && !is_valid(item)) {
        Some((index, item)) => Err(Problem::new(format!("{pointer}/{index}"), format!("{item:?} is not {expected}"))),
        None => Ok(()),
    }
}

fn namespace(text: &str) -> Result<Template, String> {
    let template = Template::parse(text)?;
    if text != ALL && !names::is_dns_label(&template.sample("a")) {
        return Err(format!("{text:?} is not a namespace, a template for one, or \"*\""));
    }
    Ok(template)
}
