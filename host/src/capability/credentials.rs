//! Reads what a grant injects, at the time of use, so that rotation needs no reload.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;
use tokio::time::Instant;

use super::cache::{Cache, until_shortly_before};
use super::redact::Redactor;
use crate::cluster::{Cluster, Queue, Request};
use crate::object::Object;
use crate::rule::grant::{CREDENTIAL_LABEL, Credential, ServiceAccountToken, Source};
use crate::sandbox::CallError;

/// Spares the API server a read for each request when many objects go at once.
const SECRET_MAX_AGE: Duration = Duration::from_secs(10);
/// The least that the API server issues.
const TOKEN_LIFETIME: Duration = Duration::from_secs(600);
const MAX_FILE_BYTES: u64 = 1 << 20;

pub struct Credentials {
    pub cluster: Arc<Cluster>,
    directory: PathBuf,
    /// By API path.
    secrets: Cache<String, Arc<Secret>>,
    tokens: Cache<ServiceAccountToken, String>,
}

/// Stands for all that a login was made from. Two logins are shared only if theirs are the same.
pub type Fingerprint = [u8; 32];

/// Reads the credentials for one request or connection.
pub struct Reader<'a> {
    credentials: &'a Credentials,
    target: &'a Object,
    /// What was cached before this time is read again.
    read_after: Option<Instant>,
    digest: Sha256,
    /// The target's namespace, once a credential has come from there.
    pub tenant: Option<String>,
    /// Knows the secrets that were read.
    pub redactor: Redactor,
}

impl Credentials {
    pub fn new(cluster: Arc<Cluster>, directory: PathBuf) -> Self {
        Self { cluster, directory, secrets: Cache::default(), tokens: Cache::default() }
    }

    pub fn reader<'a>(&'a self, target: &'a Object, read_after: Option<Instant>) -> Reader<'a> {
        Reader {
            credentials: self,
            target,
            read_after,
            digest: Sha256::new(),
            tenant: None,
            redactor: Redactor::default(),
        }
    }

    async fn file(&self, path: &Path) -> Result<String, CallError> {
        let path = self.directory.join(path);
        let read = async {
            let mut text = String::new();
            tokio::fs::File::open(&path).await?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text).await?;
            if text.len() as u64 > MAX_FILE_BYTES {
                Err(std::io::ErrorKind::FileTooLarge.into())
            } else {
                std::io::Result::Ok(text)
            }
        };
        read.await.map_err(|error| CallError::unavailable(format!("{}: {error}", path.display())))
    }

    async fn secret(&self, namespace: &str, name: &str, read_after: Option<Instant>) -> Result<Arc<Secret>, CallError> {
        let path = format!("/api/v1/namespaces/{namespace}/secrets/{name}");
        let read = async {
            let secret = serde_json::from_slice(&self.ask(Request::get(path.clone())).await?);
            Ok((Arc::new(secret.map_err(|_| CallError::unavailable("the reply is not a Secret"))?), SECRET_MAX_AGE))
        };
        self.secrets.get(path.clone(), read_after, read).await
    }

    async fn token(&self, wanted: &ServiceAccountToken, read_after: Option<Instant>) -> Result<String, CallError> {
        let issue = async {
            let name = match &wanted.name {
                Some(name) => name.clone(),
                None => self.cluster.own_service_account().await.map_err(failed)?.ok_or_else(|| {
                    CallError::invalid("this process is no service account of the host's namespace, so give a `name`")
                })?,
            };
            let path = format!("/api/v1/namespaces/{}/serviceaccounts/{name}/token", self.cluster.host_namespace());
            let spec = json!({"audiences": [wanted.audience], "expirationSeconds": TOKEN_LIFETIME.as_secs()});
            let reply = self.ask(Request::create(path, &json!({"spec": spec}))).await?;
            let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
            let token =
                reply["status"]["token"].as_str().ok_or_else(|| CallError::unavailable("the reply has none"))?;
            Ok((token.to_owned(), until_shortly_before(TOKEN_LIFETIME)))
        };
        // Each token differs from the last, so a server that refuses them all must not bring a new one every time.
        let issued_after = read_after.and_then(|time| time.checked_sub(SECRET_MAX_AGE));
        self.tokens.get(wanted.clone(), issued_after, issue).await
    }

    async fn ask(&self, request: Request) -> Result<bytes::Bytes, CallError> {
        self.cluster.send(request.queue(Queue::Plugins)).await.map_err(failed)
    }
}

impl Reader<'_> {
    /// With its prefix. For what is no secret, such as a user name.
    pub async fn plain(&mut self, credential: &Credential) -> Result<String, CallError> {
        self.read(credential, false).await
    }

    pub async fn secret(&mut self, credential: &Credential) -> Result<String, CallError> {
        self.read(credential, true).await
    }

    /// For a header or a field. It counts as a secret unless it is written in the rule, under a harmless name.
    pub async fn named(&mut self, name: &str, credential: &Credential) -> Result<String, CallError> {
        self.note(name);
        self.read(credential, !credential.is_written_out() || names_a_credential(&name.to_ascii_lowercase())).await
    }

    /// Adds to the fingerprint.
    pub fn note(&mut self, text: &str) {
        self.digest.update(text.len().to_le_bytes());
        self.digest.update(text);
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.digest.clone().finalize().into()
    }

    pub fn origins<'a>(&self, credentials: impl IntoIterator<Item = &'a Credential>) -> String {
        origins(credentials, self.target, self.credentials.cluster.host_namespace())
    }

    async fn read(&mut self, credential: &Credential, is_secret: bool) -> Result<String, CallError> {
        let text = self.fetch(&credential.source).await.map_err(|error| {
            let message = match credential.source {
                Source::File(_) => format!("cannot read {}", error.message),
                _ => format!("cannot read {}: {}", self.origins([credential]), error.message),
            };
            CallError { message, ..error }
        })?;
        // `echo` and editors add what no token means to have.
        let value = match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            _ if credential.is_written_out() => &text,
            "" => return Err(CallError::unavailable(format!("{} is empty", self.origins([credential])))),
            value => value,
        };
        if is_secret {
            self.redactor.hide(value);
        }
        let whole = format!("{}{value}", credential.prefix);
        self.note(&whole);
        Ok(whole)
    }

    async fn fetch(&mut self, source: &Source) -> Result<String, CallError> {
        let (credentials, read_after) = (self.credentials, self.read_after);
        let (namespace, name, key, needs_label) = match source {
            Source::Value(value) => return Ok(value.clone()),
            Source::File(path) => return credentials.file(path).await,
            Source::ServiceAccountToken(wanted) => return credentials.token(wanted, read_after).await,
            Source::Secret(secret) => {
                let namespace = secret.namespace.as_deref().unwrap_or(credentials.cluster.host_namespace());
                (namespace.to_owned(), secret.name.clone(), &secret.key, false)
            }
            Source::TargetSecret { name: written, key } => {
                let (namespace, name) = written.of(self.target).map_err(CallError::invalid)?;
                self.note(&namespace);
                self.tenant = Some(namespace.clone());
                (namespace, name, key, written.fixed().is_none())
            }
        };
        let asked = Instant::now();
        match value_of(&*credentials.secret(&namespace, &name, read_after).await?, key, needs_label) {
            // Someone may have mended it a moment ago.
            Err(_) => value_of(&*credentials.secret(&namespace, &name, Some(asked)).await?, key, needs_label),
            value => value,
        }
    }
}

fn value_of(secret: &Secret, key: &str, needs_label: bool) -> Result<String, CallError> {
    let label = secret.metadata.labels.as_ref().and_then(|labels| labels.get(CREDENTIAL_LABEL));
    if needs_label && label.is_none_or(|value| value != "true") {
        return Err(CallError::denied(format!("the object chose it, so it needs the label {CREDENTIAL_LABEL}=true")));
    }
    let bytes = secret.data.as_ref().and_then(|data| data.get(key)).ok_or("there is no such key");
    let text = bytes.and_then(|bytes| String::from_utf8(bytes.0.clone()).map_err(|_| "it is not UTF-8 text"));
    text.map_err(CallError::unavailable)
}

fn failed(error: crate::cluster::ApiError) -> CallError {
    CallError::unavailable(error.to_string())
}

/// Says where credentials come from, and nothing of their values.
pub fn origins<'a>(
    credentials: impl IntoIterator<Item = &'a Credential>,
    target: &Object,
    host_namespace: &str,
) -> String {
    let origin = |credential: &Credential| match &credential.source {
        Source::Value(_) => None,
        Source::File(path) => Some(path.display().to_string()),
        Source::Secret(secret) => {
            let namespace = secret.namespace.as_deref().unwrap_or(host_namespace);
            Some(format!("key {} of Secret {namespace}/{}", secret.key, secret.name))
        }
        Source::TargetSecret { name, key } => Some(match name.of(target) {
            Ok((namespace, name)) => format!("key {key} of Secret {namespace}/{name}"),
            Err(_) => format!("key {key} of the target's Secret"),
        }),
        Source::ServiceAccountToken(ServiceAccountToken { audience, name }) => {
            let account =
                name.as_ref().map_or("the host's service account".to_owned(), |name| format!("service account {name}"));
            Some(format!("a token of {account} for {audience}"))
        }
    };
    let all: Vec<_> = credentials.into_iter().filter_map(origin).collect();
    if all.is_empty() { "what is written in the rule".to_owned() } else { all.join(" and ") }
}

/// A plain `value` may be a media type or a tenant, which must not vanish from replies.
pub fn names_a_credential(name: &str) -> bool {
    ["auth", "cookie", "key", "password", "secret", "token"].iter().any(|word| name.contains(word))
}
