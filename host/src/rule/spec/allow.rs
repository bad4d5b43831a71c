//! A rule's `allow`, as it is written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::credential::{Auth, BasicAuth, Credential, SocketTls, Tls};
use super::narrowing;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allow {
    #[serde(default)]
    pub http: Vec<HttpGrant>,
    #[serde(default)]
    pub kubernetes: Vec<KubernetesGrant>,
    #[serde(default)]
    pub sql: Vec<SqlGrant>,
    #[serde(default)]
    pub tcp: Vec<TcpGrant>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HttpGrant {
    /// An origin and a path prefix. * stands for one host label.
    pub url: String,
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
    pub basic_auth: Option<BasicAuth>,
    pub auth: Option<Auth>,
    pub tls: Option<Tls>,
    /// The same as `tls: {ca: {file: …}}`.
    pub ca_file: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KubernetesGrant {
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    #[serde(default, deserialize_with = "narrowing")]
    pub resource_names: Option<Vec<String>>,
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
    #[serde(default)]
    pub tls: SocketTls,
}
