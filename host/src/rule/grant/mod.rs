//! What a rule lets its plugin touch.

mod auth;
mod credential;
mod headers;
mod http;
mod kubernetes;
mod permits;
mod reserved;
mod socket_address;
mod sql;
mod tcp;
mod tls;
pub mod url_scope;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::http::HttpGrant;
pub use auth::{Auth, Aws, AwsKeys, Login, OAuth2};
pub use credential::{CREDENTIAL_LABEL, Credential, SecretName, Source, is_offered_as_credential};
pub use headers::check_header_name;
pub use kubernetes::{Access, KubernetesGrant, VERBS};
pub use permits::{Permits, missing_connection};
pub use reserved::Reserved;
pub use socket_address::SocketAddress;
pub use sql::{SqlGrant, SqlPermit};
pub use tcp::TcpGrant;
pub use tls::Tls;

use super::spec;
use crate::document::Problem;

pub use spec::{ClientAuth, Driver, SecretKeyRef, ServiceAccountToken};

/// A rule's `allow`, with templates still in it.
#[derive(Debug, Clone)]
pub struct Grants {
    http: Vec<Arc<HttpGrant>>,
    pub kubernetes: Vec<Arc<KubernetesGrant>>,
    sql: Vec<Arc<SqlGrant>>,
    tcp: Vec<Arc<TcpGrant>>,
    /// Without repeats. Kept, since the host asks for it at each change of an object.
    target_secrets: Vec<SecretName>,
}

impl Grants {
    pub(super) fn build(allow: spec::Allow) -> Result<Self, Problem> {
        let mut grants = Self {
            http: each("/http", allow.http, |grant| HttpGrant::build(grant).map(Arc::new))?,
            kubernetes: each("/kubernetes", allow.kubernetes, |grant| KubernetesGrant::build(grant).map(Arc::new))?,
            sql: each("/sql", allow.sql, |grant| SqlGrant::build(grant).map(Arc::new))?,
            tcp: each("/tcp", allow.tcp, |grant| TcpGrant::build(grant).map(Arc::new))?,
            target_secrets: Vec::new(),
        };
        for (index, grant) in grants.sql.iter().enumerate() {
            if grants.sql[..index].iter().any(|earlier| earlier.name == grant.name) {
                return Err(Problem::new(format!("/sql/{index}/name"), "another connection has this name"));
            }
        }
        let named = grants.credentials().filter_map(|credential| match &credential.source {
            Source::TargetSecret { name, .. } => Some((name.source.clone(), name.clone())),
            _ => None,
        });
        grants.target_secrets = named.collect::<BTreeMap<_, _>>().into_values().collect();
        Ok(grants)
    }

    pub fn has_http(&self) -> bool {
        !self.http.is_empty()
    }

    pub fn has_sql(&self) -> bool {
        !self.sql.is_empty()
    }

    pub fn has_tcp(&self) -> bool {
        !self.tcp.is_empty()
    }

    pub fn connections(&self) -> impl Iterator<Item = &str> {
        self.sql.iter().map(|grant| grant.name.as_str())
    }

    /// Whether the verb is allowed on the resource anywhere, under any name.
    pub fn has_kubernetes(&self, verb: &str, group: &str, resource: &str) -> bool {
        self.kubernetes.iter().any(|grant| grant.covers_resource(verb, group, resource))
    }

    /// Every credential in the rule. The guard and RBAC both work from this list.
    fn credentials(&self) -> impl Iterator<Item = &Credential> {
        let Self { http, sql, tcp, kubernetes: _, target_secrets: _ } = self;
        (http.iter().flat_map(|grant| grant.credentials()))
            .chain(sql.iter().flat_map(|grant| grant.credentials()))
            .chain(tcp.iter().flat_map(|grant| grant.credentials()))
    }

    /// The Secrets that the host needs the right to read, and that no plugin may read.
    pub fn secrets(&self) -> impl Iterator<Item = &SecretKeyRef> {
        self.credentials().filter_map(|credential| match &credential.source {
            Source::Secret(secret) => Some(secret),
            _ => None,
        })
    }

    /// The same, in each target's namespace.
    pub fn target_secrets(&self) -> &[SecretName] {
        &self.target_secrets
    }

    /// The service accounts that the host needs tokens for. `None` is its own.
    pub fn service_accounts(&self) -> impl Iterator<Item = Option<&str>> {
        self.credentials().filter_map(|credential| match &credential.source {
            Source::ServiceAccountToken(token) => Some(token.name.as_deref()),
            _ => None,
        })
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
