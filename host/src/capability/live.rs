//! The real cluster and the real network.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::credentials::Credentials;
use super::http::Sender;
use super::sql::Pools;
use super::{Action, Caller, Checked, Effects, Operation, Socket, SqlSession, tcp};
use crate::cluster::{ApiError, Cluster, Kind, KindName, Request};
use crate::reply_budget::ReplyRoom;
use crate::rule::grant::{HttpGrant, SocketAddress, SqlPermit, TcpGrant};
use crate::sandbox::{CallError, ErrorKind, HttpResponse};

/// A standby is waiting for the lease meanwhile.
const SETTLE_TIME: Duration = Duration::from_millis(500);

/// The connections and caches that all attempts share.
pub struct Backends {
    cluster: Arc<Cluster>,
    credentials: Credentials,
    sender: Sender,
    pools: Arc<Pools>,
}

impl Backends {
    /// Relative paths in grants start at `plugin_dir`.
    pub fn new(cluster: Arc<Cluster>, plugin_dir: PathBuf) -> Self {
        Self {
            credentials: Credentials::new(cluster.clone(), plugin_dir),
            sender: Sender::default(),
            pools: Arc::default(),
            cluster,
        }
    }

    /// Before the process exits, gives the attempts that were cut short a moment to cancel their statements.
    pub async fn settle(&self) {
        _ = tokio::time::timeout(SETTLE_TIME, self.pools.settled()).await;
    }
}

#[async_trait::async_trait]
impl Effects for Backends {
    fn host_namespace(&self) -> &str {
        self.cluster.host_namespace()
    }

    async fn kind(&self, name: &KindName) -> Result<Arc<Kind>, CallError> {
        Ok(self.cluster.kind(name).await?)
    }

    async fn confirm_absent(&self, name: &KindName) -> Result<(), CallError> {
        let why = match self.cluster.kind_in_any_version(name).await {
            Ok(None) => return Ok(()),
            Ok(Some(kind)) => format!("it is served as {}", kind.name.api_version),
            Err(error) => error.to_string(),
        };
        Err(CallError::new(ErrorKind::UnknownKind, format!("cannot take {name} for absent: {why}")))
    }

    async fn kubernetes(&self, operation: Operation, room: &ReplyRoom) -> Result<String, CallError> {
        let reply = self.cluster.send_for_plugin(request(&operation), room).await;
        if let Err(ApiError::NotServed(_)) = reply {
            self.cluster.forget_kind(&operation.kind.name);
        }
        Ok(String::from_utf8_lossy(&reply?).into_owned())
    }

    async fn http(&self, request: &Checked, grant: &HttpGrant, caller: Caller<'_>) -> Result<HttpResponse, CallError> {
        self.sender.send(request, grant, &self.credentials, caller).await
    }

    async fn sql(&self, permit: &SqlPermit, caller: Caller<'_>) -> Result<Box<dyn SqlSession>, CallError> {
        self.pools.open(permit, &self.credentials, caller.target).await
    }

    async fn tcp(
        &self,
        address: &SocketAddress,
        grant: &TcpGrant,
        caller: Caller<'_>,
    ) -> Result<Box<dyn Socket>, CallError> {
        tcp::connect(address, grant, &self.credentials, caller.target).await
    }
}

fn request(Operation { kind, namespace, action }: &Operation) -> Request {
    let path = |name, subresource: Option<&str>| {
        kind.object_path(namespace.as_deref(), name) + &subresource.map(|name| format!("/{name}")).unwrap_or_default()
    };
    match action {
        Action::Get { name, subresource, depth } => Request::get(path(name, subresource.as_deref())).depth(*depth),
        Action::List(listing) => Request::list(kind.collection_path(namespace.as_deref()), listing.depth)
            .query("labelSelector", &listing.labels)
            .query("fieldSelector", &listing.fields)
            .query("continue", &listing.from)
            .query("limit", &listing.limit.to_string()),
        Action::Create { object } => Request::create(kind.collection_path(namespace.as_deref()), object),
        Action::Patch { name, subresource, patch } => Request::patch(path(name, subresource.as_deref()), patch),
        Action::Delete { name, options } => Request::delete(path(name, None), options),
    }
}
