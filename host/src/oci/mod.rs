//! Pulls and pushes plugins in the CNCF Wasm artifact format.

mod artifact;
mod credentials;
mod session;
mod store;

use std::path::Path;
use std::sync::Arc;

use oci_client::{Reference, RegistryOperation};
use sha2::{Digest, Sha256};

use crate::rule::address;
use artifact::{Artifact, wasm_layer};
use session::Session;
use store::Store;

#[derive(Clone)]
pub struct Puller {
    store: Store,
    /// As `HOST` or `HOST:PORT`.
    plain_http: Vec<String>,
}

impl Puller {
    pub fn new(cache_dir: Option<&Path>, plain_http: Vec<String>) -> Self {
        Self { store: Store::new(cache_dir), plain_http }
    }

    /// What is cached needs no registry.
    pub async fn pull(&self, plugin: &str, max_bytes: u64) -> Result<Arc<[u8]>, String> {
        let reference = address::parse(plugin)?;
        let Some(digest) = reference.digest() else { return Err(self.refuse_tag(plugin, &reference).await) };
        let mut session = None;
        let manifest = match self.store.get(digest, max_bytes).await {
            Some(manifest) => manifest,
            None => {
                let manifest = session.insert(self.connect(&reference).await?).manifest().await?;
                self.keep(digest, manifest).await?
            }
        };
        let layer = wasm_layer(&manifest, max_bytes)?;
        if let Some(wasm) = self.store.get(&layer.digest, max_bytes).await {
            return Ok(wasm);
        }
        let session = match session {
            Some(session) => session,
            None => self.connect(&reference).await?,
        };
        self.keep(&layer.digest, session.layer(&layer).await?).await
    }

    async fn keep(&self, digest: &str, bytes: Vec<u8>) -> Result<Arc<[u8]>, String> {
        let (bytes, found): (Arc<[u8]>, _) = (bytes.as_slice().into(), digest_of(&bytes));
        if found != digest {
            return Err(format!("the registry sent {found} in place of {digest}"));
        }
        self.store.put(digest, bytes.clone()).await;
        Ok(bytes)
    }

    async fn refuse_tag(&self, plugin: &str, reference: &Reference) -> String {
        const WHY: &str = "has no digest, and a tag can come to mean other code";
        match async { self.connect(reference).await?.manifest().await }.await {
            Ok(manifest) => format!("{WHY}; write {plugin}@{}", digest_of(&manifest)),
            Err(why) => format!("{WHY}; write {plugin}@sha256:DIGEST (it could not be looked up: {why})"),
        }
    }

    async fn connect<'a>(&self, reference: &'a Reference) -> Result<Session<'a>, String> {
        Session::open(reference, RegistryOperation::Pull, &self.plain_http).await
    }
}

/// Uploads a plugin under the reference's tag, and returns the digest that pins it. `name` is for tools that save it.
pub async fn push(reference: &Reference, name: &str, wasm: Arc<[u8]>, plain_http: &[String]) -> Result<String, String> {
    let Artifact { manifest, blobs } = Artifact::new(name, wasm)?;
    let (session, digest) =
        (Session::open(reference, RegistryOperation::Push, plain_http).await?, digest_of(&manifest));
    for blob in blobs {
        session.put_blob(blob).await?;
    }
    // The manifest goes last, so that a push which fails leaves the tag as it was.
    session.put_manifest(manifest).await?;
    Ok(digest)
}

pub fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}
