//! What a plugin can call, behind its rule's grants.

mod clients;
mod credentials;
mod guard;
mod http;
mod kubernetes;
mod redact;

use std::path::PathBuf;
use std::sync::Arc;

pub use guard::Guard;

use crate::cluster::Cluster;
use crate::rule::grant::Permits;
use crate::sandbox::{CallError, Capabilities, Collection, HttpRequest, HttpResponse, KubeCall};

/// The most that a plugin receives from one call.
const MAX_REPLY_BYTES: usize = 8 << 20;

/// The connections and caches that all attempts share.
pub struct Backends {
    pub cluster: Arc<Cluster>,
    credentials: credentials::Credentials,
    clients: clients::Clients,
}

impl Backends {
    /// Relative paths in grants start at `plugin_dir`.
    pub fn new(cluster: Arc<Cluster>, plugin_dir: PathBuf) -> Self {
        Self {
            credentials: credentials::Credentials::new(cluster.clone(), plugin_dir),
            clients: clients::Clients::default(),
            cluster,
        }
    }
}

/// One attempt's access.
pub struct Granted {
    pub backends: Arc<Backends>,
    pub permits: Permits,
    pub guard: Guard,
}

#[async_trait::async_trait]
impl Capabilities for Granted {
    async fn kubernetes(&self, collection: Collection, call: KubeCall, options: String) -> Result<String, CallError> {
        kubernetes::call(self, collection, call, &options).await
    }

    async fn http(&self, request: HttpRequest) -> Result<HttpResponse, CallError> {
        http::send(self, request).await
    }
}
