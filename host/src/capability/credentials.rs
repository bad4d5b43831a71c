//! Reads what a grant injects, at the time of use, so that rotation needs no reload.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;

use crate::cluster::{Cluster, Queue, Request};
use crate::rule::grant::{Credential, SecretKeyRef, Source};

/// Spares the API server a read for each request when many objects go at once.
const SECRET_MAX_AGE: Duration = Duration::from_secs(10);
const MAX_FILE_BYTES: u64 = 1 << 20;

type CachedSecret = Arc<tokio::sync::Mutex<Option<(Instant, Secret)>>>;

pub struct Credentials {
    cluster: Arc<Cluster>,
    directory: PathBuf,
    /// By API path.
    secrets: Mutex<HashMap<String, CachedSecret>>,
}

impl Credentials {
    pub fn new(cluster: Arc<Cluster>, directory: PathBuf) -> Self {
        Self { cluster, directory, secrets: Mutex::default() }
    }

    pub async fn file(&self, path: &Path) -> Result<String, String> {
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
        read.await.map_err(|error| format!("cannot read {}: {error}", path.display()))
    }

    /// With `read_after`, a Secret that was cached before that time is read again.
    pub async fn value(&self, credential: &Credential, read_after: Option<Instant>) -> Result<String, String> {
        let (text, origin) = match &credential.source {
            Source::Value(value) => return Ok(value.clone()),
            Source::File(path) => (self.file(path).await?, path.display().to_string()),
            Source::Secret(reference) => {
                let namespace = reference.namespace.as_deref().unwrap_or(self.cluster.host_namespace());
                let origin = format!("key {} of Secret {namespace}/{}", reference.key, reference.name);
                let text = self.secret_value(namespace, reference, read_after).await;
                (text.map_err(|why| format!("cannot read {origin}: {why}"))?, origin)
            }
        };
        // `echo` and editors add what no token means to have.
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            "" => Err(format!("{origin} is empty")),
            value => Ok(value.to_owned()),
        }
    }

    async fn secret_value(
        &self,
        namespace: &str,
        reference: &SecretKeyRef,
        read_after: Option<Instant>,
    ) -> Result<String, String> {
        let path = format!("/api/v1/namespaces/{namespace}/secrets/{}", reference.name);
        let entry = self.secrets.lock().entry(path.clone()).or_default().clone();
        // Held across the read, so that attempts which start together share one.
        let mut cached = entry.lock().await;
        let is_fresh =
            |read_at: Instant| read_at.elapsed() < SECRET_MAX_AGE && read_after.is_none_or(|time| read_at >= time);
        let (read_at, secret) = match cached.take().filter(|(read_at, _)| is_fresh(*read_at)) {
            Some(fresh) => fresh,
            None => {
                let read_at = Instant::now();
                let json = self
                    .cluster
                    .send(Request::get(path).queue(Queue::Plugins))
                    .await
                    .map_err(|error| error.to_string())?;
                (read_at, serde_json::from_slice::<Secret>(&json).map_err(|_| "the reply is not a Secret")?)
            }
        };
        let bytes = secret.data.as_ref().and_then(|data| data.get(&reference.key)).ok_or("there is no such key")?;
        let value = String::from_utf8(bytes.0.clone()).map_err(|_| "it is not UTF-8 text")?;
        *cached = Some((read_at, secret));
        Ok(value)
    }
}

/// A plain `value` may be a media type or a tenant, which must not vanish from replies.
pub fn names_a_credential(name: &str) -> bool {
    ["auth", "cookie", "key", "password", "secret", "token"].iter().any(|word| name.contains(word))
}
