//! A connection to one repository of a registry.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use http::HeaderValue;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::manifest::{OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, OciDescriptor};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use tokio::time::timeout;

use super::{credentials, digest_of};
use crate::cluster::USER_AGENT;
use crate::text;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_secs(20);
const MANIFEST_TIME: Duration = Duration::from_secs(30);
const LAYER_TIME: Duration = Duration::from_secs(300);
const UPLOAD_TIME: Duration = Duration::from_secs(15 * 60);

pub struct Session<'a> {
    client: Client,
    auth: RegistryAuth,
    reference: &'a Reference,
    operation: RegistryOperation,
}

impl<'a> Session<'a> {
    /// `plain_http` has the registries that need no TLS, as `HOST` or `HOST:PORT`.
    pub async fn open(
        reference: &'a Reference,
        operation: RegistryOperation,
        plain_http: &[String],
    ) -> Result<Self, String> {
        let registry = reference.resolve_registry();
        let is_plain = is_loopback(registry) || plain_http.iter().any(|allowed| allowed == registry);
        let config = ClientConfig {
            protocol: if is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(CONNECT_TIME),
            // A registry is rightly silent for as long as an upload takes.
            read_timeout: (operation == RegistryOperation::Pull).then_some(SILENCE),
            // Registries differ in the chunks that they take.
            use_monolithic_push: true,
            user_agent: USER_AGENT,
            ..ClientConfig::default()
        };
        let client = Client::try_from(config).map_err(|error| format!("cannot set up TLS: {}", causes(&error)))?;
        let auth = credentials::for_registry(reference.registry()).await?;
        let session = Self { client, auth, reference, operation };
        session.ask(MANIFEST_TIME, session.client.auth(reference, &session.auth, operation)).await?;
        Ok(session)
    }

    pub async fn manifest(&self) -> Result<Vec<u8>, String> {
        let types = [OCI_IMAGE_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE];
        Ok(self.ask(MANIFEST_TIME, self.client.pull_manifest_raw(self.reference, &self.auth, &types)).await?.0.into())
    }

    pub async fn layer(&self, layer: &OciDescriptor) -> Result<Vec<u8>, String> {
        let download = async {
            // By its digest alone, since a descriptor's `urls` may lead anywhere.
            let mut chunks = self.client.pull_blob_stream(self.reference, layer.digest.as_str()).await?;
            let mut bytes = Vec::new();
            while let Some(chunk) = chunks.try_next().await? {
                bytes.extend_from_slice(&chunk);
                if i64::try_from(bytes.len()).is_ok_and(|size| size > layer.size) {
                    return Err(std::io::Error::other("the layer is larger than its manifest says").into());
                }
            }
            Ok(bytes)
        };
        self.ask(LAYER_TIME, download).await
    }

    pub async fn put_blob(&self, blob: Bytes) -> Result<(), String> {
        let digest = digest_of(&blob);
        self.ask(UPLOAD_TIME, self.client.push_blob(self.reference, blob, &digest)).await.map(drop)
    }

    pub async fn put_manifest(&self, manifest: Vec<u8>) -> Result<(), String> {
        let media_type = HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
        self.ask(MANIFEST_TIME, self.client.push_manifest_raw(self.reference, manifest, media_type)).await.map(drop)
    }

    async fn ask<T>(
        &self,
        time: Duration,
        request: impl Future<Output = oci_client::errors::Result<T>>,
    ) -> Result<T, String> {
        use oci_client::errors::OciDistributionError::{AuthenticationFailure, ServerError, UnauthorizedError};
        let registry = self.reference.registry();
        let failure = if self.operation == RegistryOperation::Pull { "cannot be pulled" } else { "cannot be pushed" };
        match timeout(time, request).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(AuthenticationFailure(_) | UnauthorizedError { .. } | ServerError { code: 401, .. })) => {
                Err(if self.auth == RegistryAuth::Anonymous {
                    format!(
                        "{registry} wants credentials, and config.json in DOCKER_CONFIG or ~/.docker has none for it"
                    )
                } else {
                    format!("{registry} refuses the credentials in Docker's config.json")
                })
            }
            Ok(Err(error)) => Err(format!("{failure}: {}", causes(&error))),
            Err(_) => Err(format!("{failure}: {registry} took more than {}", text::span(time))),
        }
    }
}

fn is_loopback(registry: &str) -> bool {
    let host = registry.split(':').next().unwrap_or_default();
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// A redirect's query may hold a signature.
fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let text = text::with_causes(error);
    let words: Vec<_> = text
        .split(' ')
        .map(|word| word.split_once('?').filter(|_| word.contains("://")).map_or(word, |(url, _)| url))
        .collect();
    text::printable(&words.join(" "), 500)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_loopback() {
        for registry in ["localhost", "localhost:5000", "127.0.0.1:5000", "127.8.9.1"] {
            assert!(is_loopback(registry), "{registry}");
        }
        for registry in ["localhost.example.com", "127.0.0.1.example.com:5000", "192.0.2.1:5000", "registry:5000"] {
            assert!(!is_loopback(registry), "{registry}");
        }
    }
}
