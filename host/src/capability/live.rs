//! The real cluster and the real network.

use std::path::PathBuf;
use std::sync::Arc;

use super::credentials::Credentials;
use super::http::{Clients, Sender};
use super::{Action, Checked, Effects, Operation};
use crate::cluster::{ApiError, Cluster, Kind, KindName, Request};
use crate::reply_budget::ReplyRoom;
use crate::rule::grant::HttpGrant;
use crate::sandbox::{CallError, HttpResponse};

/// The connections and caches that all attempts share.
pub struct Backends {
    cluster: Arc<Cluster>,
    credentials: Credentials,
    clients: Clients,
}

impl Backends {
    /// Relative paths in grants start at `plugin_dir`.
    pub fn new(cluster: Arc<Cluster>, plugin_dir: PathBuf) -> Self {
        Self { credentials: Credentials::new(cluster.clone(), plugin_dir), clients: Clients::default(), cluster }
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

    async fn kubernetes(&self, operation: Operation, room: &ReplyRoom) -> Result<String, CallError> {
        let reply = self.cluster.send_for_plugin(request(&operation), room).await;
        if let Err(ApiError::NotServed(_)) = reply {
            self.cluster.forget_kind(&operation.kind.name);
        }
        Ok(String::from_utf8_lossy(&reply?).into_owned())
    }

    async fn http(&self, request: &Checked, grant: &HttpGrant, room: &ReplyRoom) -> Result<HttpResponse, CallError> {
        Sender { cluster: &self.cluster, credentials: &self.credentials, clients: &self.clients }
            .send(request, grant, room)
            .await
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
