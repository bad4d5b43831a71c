//! Credentials and logins, as they are written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and serviceAccountToken.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Credential {
    Text(String),
    Sourced(Box<SourcedCredential>),
}

/// Exactly one of value, file, secretKeyRef, targetSecretKeyRef and serviceAccountToken.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SourcedCredential {
    #[serde(default)]
    pub prefix: String,
    pub value: Option<String>,
    pub file: Option<String>,
    pub secret_key_ref: Option<SecretKeyRef>,
    pub target_secret_key_ref: Option<TargetSecretKeyRef>,
    pub service_account_token: Option<ServiceAccountToken>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretKeyRef {
    pub name: String,
    pub key: String,
    /// The default is the host's namespace.
    pub namespace: Option<String>,
}

/// A key of a Secret in the target's own namespace.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TargetSecretKeyRef {
    /// If it has a template, the Secret needs the label epilogue.dev/credential: "true".
    pub name: String,
    pub key: String,
}

/// A short-lived token for a service account in the host's namespace.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceAccountToken {
    pub audience: String,
    /// The default is the host's own.
    pub name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    pub username: Credential,
    pub password: Credential,
}

/// Exactly one of aws, oauth2 and login.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Auth {
    pub aws: Option<Aws>,
    pub oauth2: Option<OAuth2>,
    pub login: Option<Login>,
}

/// Signature Version 4, with exactly one of accessKeyId, webIdentity and fromEnvironment.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Aws {
    /// Such as eu-west-1.
    pub region: String,
    /// The name that the service signs with, such as s3 or route53.
    pub service: String,
    pub access_key_id: Option<Credential>,
    pub secret_access_key: Option<Credential>,
    pub session_token: Option<Credential>,
    /// Exchange a token for the keys of a role.
    pub web_identity: Option<WebIdentity>,
    /// Take the role that IRSA or EKS Pod Identity gives the host's pod. Instance metadata is never asked.
    #[serde(default)]
    pub from_environment: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WebIdentity {
    /// The role to assume.
    pub role_arn: String,
    pub token: Credential,
    /// The default is the region's own endpoint.
    pub sts_url: Option<String>,
}

/// The client credentials grant, unless `params` has another grant_type.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OAuth2 {
    /// Where tokens are issued.
    pub token_url: String,
    pub client_id: Option<Credential>,
    /// The client's password.
    pub client_secret: Option<Credential>,
    /// The scopes to ask for.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// Form fields to add or replace.
    #[serde(default)]
    pub params: BTreeMap<String, Credential>,
    #[serde(default)]
    pub client_auth: ClientAuth,
}

/// Where the client's id and secret go.
#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
pub enum ClientAuth {
    #[default]
    Basic,
    Body,
}

/// Posts JSON, and takes a token from the reply.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Login {
    /// Where to post the login.
    pub url: String,
    /// The fields of the body.
    #[serde(default)]
    pub json: BTreeMap<String, Credential>,
    /// Headers of the login request itself.
    #[serde(default)]
    pub headers: BTreeMap<String, Credential>,
    /// CEL on the reply's `body` and `headers`.
    pub token: String,
    /// CEL for the seconds that the token lasts. The default is 300.
    pub expires_in: Option<String>,
    /// The header that carries the token. The default is Authorization.
    pub header: Option<String>,
    /// Goes before the token. The default is "Bearer " if there is no `header`, and else nothing.
    pub prefix: Option<String>,
}

/// Each is PEM text.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// Certificates to trust in place of the system's.
    pub ca: Option<Credential>,
    /// The client's certificate.
    pub cert: Option<Credential>,
    /// The key of the client's certificate.
    pub key: Option<Credential>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SocketTls {
    #[serde(default)]
    pub mode: TlsMode,
    /// PEM certificates to trust in place of the system's.
    pub ca: Option<Credential>,
    /// The client's certificate, as PEM.
    pub cert: Option<Credential>,
    /// The key of the client's certificate.
    pub key: Option<Credential>,
}

/// Verify requires TLS, and checks the server's certificate and name.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
pub enum TlsMode {
    #[default]
    Verify,
    Disable,
}
