//! The grants for one target, and the words with which they deny a call.

use std::sync::Arc;

use super::url_scope::UrlScope;
use super::{Access, Grants, HttpGrant, KubernetesGrant, SocketAddress, SqlPermit, TcpGrant, each};
use crate::document::Problem;
use crate::object::Object;
use crate::rule::Scope;
use crate::text;

/// A rule's `allow`, for one target.
pub struct Permits {
    http: Vec<(Arc<UrlScope>, Arc<HttpGrant>)>,
    kubernetes: Vec<(Vec<String>, Arc<KubernetesGrant>)>,
    sql: Vec<SqlPermit>,
    tcp: Vec<(SocketAddress, Arc<TcpGrant>)>,
    own_namespace: Option<String>,
    is_for_inventory: bool,
}

const ONLY_READS: &str =
    "an inventory may use only Kubernetes reads, and grants that have `readOnly: true` and do not depend on an object";

impl Grants {
    pub fn expand(&self, scope: &Scope<'_>) -> Result<Permits, Problem> {
        Ok(Permits {
            http: each("/http", &self.http, |grant| Ok((grant.scope(scope)?, grant.clone())))?,
            kubernetes: each("/kubernetes", &self.kubernetes, |grant| Ok((grant.namespaces(scope)?, grant.clone())))?,
            sql: each("/sql", &self.sql, |grant| grant.expand(scope))?,
            tcp: each("/tcp", &self.tcp, |grant| Ok((grant.address(scope)?, grant.clone())))?,
            own_namespace: scope.object.namespace().map(str::to_owned),
            is_for_inventory: false,
        })
    }

    /// The grants that only read, and that need no object.
    pub fn for_inventory(&self) -> Permits {
        let nothing = Object::new(serde_json::Value::Null);
        let scope = &Scope::new(&nothing);
        let http = self.http.iter().filter(|grant| grant.read_only);
        let tcp = self.tcp.iter().filter(|grant| grant.read_only);
        Permits {
            http: http.filter_map(|grant| Some((grant.scope(scope).ok()?, grant.clone()))).collect(),
            kubernetes: self
                .kubernetes
                .iter()
                .filter_map(|grant| Some((grant.namespaces(scope).ok()?, grant.clone())))
                .collect(),
            sql: self.sql.iter().filter(|grant| grant.read_only).filter_map(|grant| grant.expand(scope).ok()).collect(),
            tcp: tcp.filter_map(|grant| Some((grant.address(scope).ok()?, grant.clone()))).collect(),
            own_namespace: None,
            is_for_inventory: true,
        }
    }
}

impl Permits {
    /// `denial` ends in the grant that would allow the call.
    fn deny(&self, denial: String) -> String {
        match denial.strip_suffix('}').filter(|_| self.is_for_inventory) {
            Some(unclosed) => format!("{ONLY_READS}, so {unclosed}, readOnly: true}}"),
            None => denial,
        }
    }

    /// The narrowest grant for a request, or else what to add to the rule.
    pub fn http(&self, method: &::http::Method, url: &url::Url) -> Result<&Arc<HttpGrant>, String> {
        let covering = self.http.iter().filter(|(scope, grant)| grant.methods.contains(method) && scope.covers(url));
        // Reversed, so that the first of equals wins.
        covering.rev().max_by_key(|(scope, _)| scope.narrowness()).map(|(_, grant)| grant).ok_or_else(|| {
            let address = &url[..url::Position::AfterPath];
            self.deny(format!("the rule does not allow {method} {address}; to allow it, add this, or a shorter prefix, under allow.http: - {{url: \"{address}\", methods: [{method}]}}"))
        })
    }

    /// The connection of this name, or else what to add to the rule.
    pub fn sql(&self, name: &str) -> Result<&SqlPermit, String> {
        let found = self.sql.iter().find(|permit| permit.grant.name == name);
        found.ok_or_else(|| {
            self.deny(missing_connection(name, self.sql.iter().map(|permit| permit.grant.name.as_str())))
        })
    }

    /// The narrowest grant for a server, or else what to add to the rule.
    pub fn tcp(&self, address: &SocketAddress) -> Result<&Arc<TcpGrant>, String> {
        let covering = self.tcp.iter().filter(|(granted, _)| granted.covers(address));
        covering.min_by_key(|(granted, _)| granted.has_wildcard()).map(|(_, grant)| grant).ok_or_else(|| {
            self.deny(format!("the rule does not allow a connection to {address}; to allow it, add under allow.tcp: - {{address: \"{address}\"}}"))
        })
    }

    pub fn reaches_group(&self, group: &str) -> bool {
        self.kubernetes.iter().any(|(_, grant)| grant.covers_group(group))
    }

    /// Whether some grant covers a call, or else what to add to the rule.
    pub fn kubernetes(&self, access: &Access<'_>) -> Result<(), String> {
        if self.is_for_inventory && !["get", "list"].contains(&access.verb) {
            return Err(ONLY_READS.to_owned());
        }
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

/// The denial of a statement on a connection that the rule lacks.
pub fn missing_connection<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let (hint, name) = (text::nearest_hint(name, known), text::printable(name, 100));
    format!(
        "the rule has no connection {name:?}{hint}; to allow it, fill in and add under allow.sql: - {{name: {name:?}, \
         driver: postgres, address: \"HOST:5432\", database: postgres, username: USER, password: {{secretKeyRef: {{name: db, key: password}}}}}}"
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rule::for_test;
    use crate::rule::grant::VERBS;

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
        assert!(mended(nothing.sql("main").err().unwrap(), "sql").sql("main").is_ok());
        let address = SocketAddress::parse("[::1]:6379").unwrap();
        assert!(mended(nothing.tcp(&address).unwrap_err(), "tcp").tcp(&address).is_ok());
    }

    #[test]
    fn an_inventory_has_only_the_grants_that_read() {
        let allow = "{http: [{url: 'https://h/r', methods: [GET], readOnly: true}, {url: 'https://h/w', methods: [GET]}, \
                     {url: 'https://h/{{ object.v }}', methods: [GET], readOnly: true}], tcp: [{address: 'h:1'}], \
                     sql: [{name: a, driver: mysql, address: h, username: u}], \
                     kubernetes: [{apiGroups: [''], resources: [pods], verbs: ['*'], namespaces: ['*']}]}";
        let rule = for_test(&format!("{{plugin: p, match: [{{apiVersion: v1, kind: Pod}}], allow: {allow}}}"));
        let permits = rule.grants.for_inventory();
        let get = |path| permits.http(&::http::Method::GET, &format!("https://h/{path}").parse().unwrap()).map(drop);
        assert!(get("r").is_ok() && get("w").unwrap_err().ends_with("methods: [GET], readOnly: true}"));
        assert!(permits.sql("a").is_err() && permits.tcp(&SocketAddress::parse("h:1").unwrap()).is_err());
        let verbs = VERBS.map(|verb| permits.kubernetes(&access(verb, "pods", Some("a"), Some("a"))).is_ok());
        assert_eq!(verbs, [true, true, false, false, false]);
    }

    #[test]
    fn a_tcp_grant_covers_one_port_and_the_exact_name_wins() {
        let allow = "{tcp: [{address: '*.example.com:80'}, {address: 'a.example.com:80', tls: {mode: Disable}}]}";
        let permits = permits(allow, "").unwrap();
        let has_tls =
            |address| permits.tcp(&SocketAddress::parse(address).unwrap()).ok().map(|grant| grant.tls.is_some());
        let addresses = ["a.example.com:80", "b.example.com:80", "a.example.com:81", "a.b.example.com:80"];
        assert_eq!(addresses.map(has_tls), [Some(false), Some(true), None, None]);
    }

    #[test]
    fn the_narrowest_http_grant_gives_the_credentials() {
        let allow = "{http: [{url: 'https://h.example', methods: [GET]}, {url: 'https://h.example/a', methods: [get], caFile: ca.pem}]}";
        let permits = permits(allow, "").unwrap();
        let has_ca = |url: &str| permits.http(&::http::Method::GET, &url.parse().unwrap()).unwrap().tls.ca.is_some();
        assert!(has_ca("https://h.example/a/b"));
        assert!(!has_ca("https://h.example/b"));
    }
}
