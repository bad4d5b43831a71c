//! A rule's `allow`, as it is written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::credential::{Auth, BasicAuth, Credential, SocketTls, Tls};
use super::narrowing;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allow {
    /// URLs that the plugin may request.
    #[serde(default)]
    pub http: Vec<HttpGrant>,
    /// Objects that the plugin may read or change.
    #[serde(default)]
    pub kubernetes: Vec<KubernetesGrant>,
    /// Databases that the plugin may run statements on.
    #[serde(default)]
    pub sql: Vec<SqlGrant>,
    /// Servers that the plugin may connect to.
    #[serde(default)]
    pub tcp: Vec<TcpGrant>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HttpGrant {
    /// An origin and a path prefix. * stands for one host label.
    pub url: String,
    /// Such as GET and DELETE.
    pub methods: Vec<String>,
    /// True if these requests are harmless, so that `epilogue try` may really send them.
    #[serde(default)]
    pub read_only: bool,
    /// Added by the host, and never shown to the plugin.
    #[serde(default)]
    pub headers: BTreeMap<String, Credential>,
    /// Query parameters that the host adds, and never shows to the plugin.
    #[serde(default)]
    pub query: BTreeMap<String, Credential>,
    /// A user name and a password that the host adds.
    pub basic_auth: Option<BasicAuth>,
    pub auth: Option<Auth>,
    pub tls: Option<Tls>,
    /// The same as `tls: {ca: {file: …}}`.
    pub ca_file: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KubernetesGrant {
    /// As in RBAC. The core group is "".
    pub api_groups: Vec<String>,
    /// Lower-case plurals, as in RBAC.
    pub resources: Vec<String>,
    /// The default is any name.
    #[serde(default, deserialize_with = "narrowing")]
    pub resource_names: Option<Vec<String>>,
    /// Any of get, list, create, patch and delete.
    pub verbs: Vec<String>,
    /// The default is the target's own. "*" is all, and cluster-scoped kinds.
    #[serde(default, deserialize_with = "narrowing")]
    pub namespaces: Option<Vec<String>>,
}

/// A database that the host logs in to.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SqlGrant {
    /// What the plugin calls this connection.
    pub name: String,
    pub driver: Driver,
    /// HOST:PORT. The default port is the driver's.
    pub address: String,
    /// Required for postgres.
    pub database: Option<String>,
    pub username: Credential,
    pub password: Option<Credential>,
    /// True runs each statement in a read-only transaction, so that `epilogue try` may really send it.
    #[serde(default)]
    pub read_only: bool,
    /// The default requires TLS.
    #[serde(default)]
    pub tls: SocketTls,
}

/// mysql covers MariaDB.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Driver {
    Postgres,
    Mysql,
}

/// A server with a protocol that the plugin speaks itself.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TcpGrant {
    /// HOST:PORT. * stands for one host label.
    pub address: String,
    /// True if whatever is sent there is harmless, so that `epilogue try` may really connect.
    #[serde(default)]
    pub read_only: bool,
    /// The default requires TLS.
    #[serde(default)]
    pub tls: SocketTls,
}
