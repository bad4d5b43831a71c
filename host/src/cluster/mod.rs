//! Everything that talks to the API server.

mod discovery;
mod error;
mod events;
mod fence;
mod json;
mod lease;
mod ledger;
mod list;
mod patch;
mod rate_limit;
mod release;
mod request;
mod watch;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use parking_lot::Mutex;

pub use discovery::{Kind, KindName};
pub use error::ApiError;
pub use events::Event;
pub use fence::Fence;
pub use lease::Election;
pub use ledger::{LedgerError, LedgerStore, Stored};
pub use list::{ExistenceCheck, Listed, Query};
pub use patch::{Edits, FinalizerPatch, Patched};
pub use rate_limit::{Queue, RateLimit};
pub use release::{LetGo, ReleaseError};
pub use request::{Depth, Request};
pub use watch::{Change, Watch};

use crate::object::{Identity, Object};

pub struct Cluster {
    client: Client,
    host_namespace: String,
    context_namespace: String,
    fence: Option<Arc<Fence>>,
    rate_limit: Option<Arc<RateLimit>>,
    kinds: Mutex<HashMap<KindName, Arc<Kind>>>,
}

impl Cluster {
    /// Reads the configuration as kubectl would, else from inside the pod. Sends nothing yet.
    pub async fn connect(
        kubeconfig: Option<&Path>,
        context: Option<String>,
        host_namespace: Option<String>,
    ) -> Result<Self> {
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let named = options.context.is_some() || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let mut config = match kubeconfig {
            Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            // A broken KUBECONFIG must not fall back to some other cluster.
            None if named => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await.context("no cluster is configured; set KUBECONFIG or pass --kubeconfig")?,
        };
        // The client's own retries last minutes and repeat any verb. Our callers back off instead.
        config.default_retry = false;
        config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(USER_AGENT)));
        let context_namespace = config.default_namespace.clone();
        let host_namespace = host_namespace.unwrap_or_else(|| context_namespace.clone());
        tracing::info!(server = %config.cluster_url, host_namespace, "using cluster");
        Ok(Self { context_namespace, ..Self::new(Client::try_from(config)?, host_namespace) })
    }

    pub fn new(client: Client, host_namespace: String) -> Self {
        let context_namespace = host_namespace.clone();
        Self { client, host_namespace, context_namespace, fence: None, rate_limit: None, kinds: Mutex::default() }
    }

    pub fn limited_to(self, rate_limit: Option<RateLimit>) -> Self {
        Self { rate_limit: rate_limit.map(Arc::new), ..self }
    }

    /// The same connection, for one term as leader.
    pub fn behind(&self, fence: Arc<Fence>) -> Self {
        Self { fence: Some(fence), ..self.hosted_in(&self.host_namespace) }
    }

    pub fn hosted_in(&self, namespace: &str) -> Self {
        let (client, context_namespace) = (self.client.clone(), self.context_namespace.clone());
        Self {
            client,
            host_namespace: namespace.to_owned(),
            context_namespace,
            fence: self.fence.clone(),
            rate_limit: self.rate_limit.clone(),
            kinds: Mutex::default(),
        }
    }

    /// To be asked just before anything leaves this process.
    pub fn check_lease(&self) -> Result<(), ApiError> {
        match &self.fence {
            Some(fence) if !fence.is_open() => {
                Err(ApiError::Unreachable("not sent, because the lease may have run out".to_owned()))
            }
            _ => Ok(()),
        }
    }

    /// Where credentials are by default, and where let-gos are recorded.
    pub fn host_namespace(&self) -> &str {
        &self.host_namespace
    }

    pub fn context_namespace(&self) -> &str {
        &self.context_namespace
    }

    /// A live read of whatever now has the target's name, or `None` if nothing has.
    pub async fn read(&self, kind: &Kind, target: &Identity) -> Result<Option<Object>, ApiError> {
        self.read_to(Depth::Full, kind, target).await
    }

    pub async fn read_secret_metadata(&self, namespace: &str, name: &str) -> Result<Option<Object>, ApiError> {
        let secret = Identity { namespace: Some(namespace.to_owned()), name: name.to_owned(), uid: String::new() };
        self.read_to(Depth::Metadata, &Kind::secret(), &secret).await
    }

    async fn read_to(&self, depth: Depth, kind: &Kind, target: &Identity) -> Result<Option<Object>, ApiError> {
        match self.send(Request::get(kind.path_of(target)).depth(depth)).await {
            Err(error) if error.is_gone() => Ok(None),
            reply => kind.object(json::parse_bytes(&reply?)?).map(Some),
        }
    }
}

/// Tells this process from every other, also from an earlier one in the same pod.
pub fn host_name() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let machine = std::env::var("HOSTNAME").ok().filter(|name| !name.is_empty());
        format!("{}_{:08x}", crate::text::printable(machine.as_deref().unwrap_or("epilogue"), 100), fastrand::u32(..))
    });
    &NAME
}

pub const USER_AGENT: &str = concat!("epilogue/", env!("CARGO_PKG_VERSION"));
