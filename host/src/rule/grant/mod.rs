//! What a rule lets its plugin touch.

mod credential;
mod http;
mod kubernetes;
mod reserved;
pub mod url_scope;

use std::sync::Arc;

pub use self::http::{HttpGrant, check_header_name};
pub use credential::{Credential, Source};
pub use kubernetes::{Access, KubernetesGrant, VERBS};
pub use reserved::Reserved;

use super::{Scope, spec};
use crate::document::Problem;
use url_scope::UrlScope;

pub use spec::SecretKeyRef;

/// A rule's `allow`, with templates still in it.
#[derive(Debug, Clone)]
pub struct Grants {
    http: Vec<Arc<HttpGrant>>,
    pub kubernetes: Vec<Arc<KubernetesGrant>>,
}

/// A rule's `allow`, for one target.
pub struct Permits {
    http: Vec<(UrlScope, Arc<HttpGrant>)>,
    kubernetes: Vec<(Vec<String>, Arc<KubernetesGrant>)>,
    own_namespace: Option<String>,
}

impl Grants {
    pub(super) fn build(allow: spec::Allow) -> Result<Self, Problem> {
        Ok(Self {
            http: each("/http", allow.http, |grant| HttpGrant::build(grant).map(Arc::new))?,
            kubernetes: each("/kubernetes", allow.kubernetes, |grant| KubernetesGrant::build(grant).map(Arc::new))?,
        })
    }

    pub fn expand(&self, scope: &Scope<'_>) -> Result<Permits, Problem> {
        Ok(Permits {
            http: each("/http", &self.http, |grant| Ok((grant.scope(scope)?, grant.clone())))?,
            kubernetes: each("/kubernetes", &self.kubernetes, |grant| Ok((grant.namespaces(scope)?, grant.clone())))?,
            own_namespace: scope.object.namespace().map(str::to_owned),
        })
    }

    pub fn has_http(&self) -> bool {
        !self.http.is_empty()
    }

    /// Whether the verb is allowed on the resource anywhere, under any name.
    pub fn has_kubernetes(&self, verb: &str, group: &str, resource: &str) -> bool {
        self.kubernetes.iter().any(|grant| grant.covers_resource(verb, group, resource))
    }

    /// Every credential in the rule. The guard and RBAC both work from this list.
    fn credentials(&self) -> impl Iterator<Item = &Credential> {
        let Self { http, kubernetes: _ } = self;
        http.iter().flat_map(|grant| grant.credentials())
    }

    /// The Secrets that the host needs the right to read, and that no plugin may read.
    pub fn secrets(&self) -> impl Iterator<Item = &SecretKeyRef> {
        self.credentials().filter_map(Credential::secret)
    }
}

impl Permits {
    /// The narrowest grant for a request, or else what to add to the rule.
    pub fn http(&self, method: &::http::Method, url: &url::Url) -> Result<&Arc<HttpGrant>, String> {
        let covering = self.http.iter().filter(|(scope, grant)| grant.methods.contains(method) && scope.covers(url));
        // Reversed, so that the first of equals wins.
        covering.rev().max_by_key(|(scope, _)| scope.narrowness()).map(|(_, grant)| grant).ok_or_else(|| {
            let address = &url[..url::Position::AfterPath];
            format!("the rule does not allow {method} {address}; to allow it, add this, or a shorter prefix, under allow.http: - {{url: \"{address}\", methods: [{method}]}}")
        })
    }

    pub fn reaches_group(&self, group: &str) -> bool {
        self.kubernetes.iter().any(|(_, grant)| grant.covers_group(group))
    }

    /// Whether some grant covers a call, or else what to add to the rule.
    pub fn kubernetes(&self, access: &Access<'_>) -> Result<(), String> {
        if self.kubernetes.iter().any(|(namespaces, grant)| grant.covers(access, namespaces)) {
            return Ok(());
        }
        let Access { verb, group, resource, namespace, .. } = access;
        let (place, namespaces) = match namespace {
            Some(name) if self.own_namespace.as_deref() == Some(name) => {
                (format!("in namespace {name}"), String::new())
            }
            Some(name) => (format!("in namespace {name}"), format!(", namespaces: [\"{name}\"]")),
            None => ("cluster-wide".to_owned(), ", namespaces: [\"*\"]".to_owned()),
        };
        Err(format!(
            "the rule does not allow {verb} on {resource} {place}; to allow it, add under allow.kubernetes: \
             - {{apiGroups: [\"{group}\"], resources: [{resource}], verbs: [{verb}]{namespaces}}}"
        ))
    }
}

/// Converts every item of the list at `pointer`, and places a problem at its item.
fn each<T, U>(
    pointer: &str,
    items: impl IntoIterator<Item = T>,
    mut convert: impl FnMut(T) -> Result<U, Problem>,
) -> Result<Vec<U>, Problem> {
    let placed = |(index, item)| convert(item).map_err(|problem| problem.under(&format!("{pointer}/{index}")));
    items.into_iter().enumerate().map(placed).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Object;
    use crate::rule::for_test;

    fn permits(allow: &str, value: &str) -> Result<Permits, Problem> {
        let rule = for_test(&format!("{{plugin: p, match: [{{apiVersion: v1, kind: Pod}}], allow: {allow}}}"));
        rule.grants.expand(&Scope::new(&Object::new(json!({"metadata": {"namespace": "own"}, "v": value}))))
    }

    fn access<'a>(verb: &'a str, resource: &'a str, namespace: Option<&'a str>, name: Option<&'a str>) -> Access<'a> {
        Access { verb, group: "", resource, namespace, name }
    }

    #[test]
    fn kubernetes_grants() {
        let (own, other) = (Some("own"), Some("other"));
        for (grant, access, allowed) in [
            ("resources: [pods], verbs: [get]", access("get", "pods", own, Some("a")), true),
            ("resources: [pods], verbs: [get]", access("get", "pods", other, Some("a")), false),
            ("resources: [pods], verbs: [get]", access("list", "pods", own, None), false),
            ("resources: [pods], verbs: [list]", access("list", "pods", None, None), false),
            ("resources: [pods], verbs: [patch]", access("patch", "pods/status", own, Some("a")), false),
            ("resources: [pods/status], verbs: [patch]", access("patch", "pods/status", own, Some("a")), true),
            ("resources: [pods], verbs: [list], namespaces: ['*']", access("list", "pods", None, None), true),
            ("resources: [pods], verbs: [list], namespaces: [other]", access("list", "pods", own, None), false),
            (
                "resources: [pods], verbs: [list], namespaces: ['{{ object.v }}']",
                access("list", "pods", other, None),
                true,
            ),
            ("resources: [pods], verbs: ['*'], resourceNames: [a]", access("delete", "pods", own, Some("a")), true),
            ("resources: [pods], verbs: ['*'], resourceNames: [a]", access("delete", "pods", own, Some("b")), false),
            ("resources: [pods], verbs: ['*'], resourceNames: [a]", access("list", "pods", own, None), false),
            ("resources: ['*'], verbs: ['*']", access("get", "pods", own, Some("a")), true),
            ("resources: ['*'], verbs: ['*']", access("get", "secrets", own, Some("a")), false),
            ("resources: ['*'], verbs: ['*']", access("patch", "pods/status", own, Some("a")), false),
        ] {
            let permits = permits(&format!("{{kubernetes: [{{apiGroups: [''], {grant}}}]}}"), "other").unwrap();
            assert_eq!(permits.kubernetes(&access).is_ok(), allowed, "{grant}: {access:?}");
        }
    }

    #[test]
    fn an_object_cannot_widen_a_grant_to_all_namespaces() {
        let allow =
            "{kubernetes: [{apiGroups: [''], resources: [pods], verbs: [list], namespaces: ['{{ object.v }}']}]}";
        assert!(permits(allow, "*").is_err());
        assert!(permits(allow, "").is_err());
    }

    #[test]
    fn the_line_that_a_denial_prints_allows_the_call() {
        let nothing = permits("{}", "").unwrap();
        let mended = |denial: String, section| {
            permits(&format!("{{{section}: [{}]}}", denial.split_once(": - ").unwrap().1), "").unwrap()
        };
        for namespace in [Some("own"), Some("other"), None] {
            let access = access("list", "pods", namespace, None);
            assert_eq!(mended(nothing.kubernetes(&access).unwrap_err(), "kubernetes").kubernetes(&access), Ok(()));
        }
        let (method, url) = (::http::Method::DELETE, "https://h.example:8443/a%20b/c?q=1".parse().unwrap());
        assert!(mended(nothing.http(&method, &url).unwrap_err(), "http").http(&method, &url).is_ok());
    }

    #[test]
    fn the_narrowest_http_grant_gives_the_credentials() {
        let allow = "{http: [{url: 'https://h.example', methods: [GET]}, {url: 'https://h.example/a', methods: [get], caFile: ca.pem}]}";
        let permits = permits(allow, "").unwrap();
        let has_ca = |url: &str| permits.http(&::http::Method::GET, &url.parse().unwrap()).unwrap().ca_file.is_some();
        assert!(has_ca("https://h.example/a/b"));
        assert!(!has_ca("https://h.example/b"));
    }
}
