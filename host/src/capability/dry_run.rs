//! Sends reads to the real servers, and makes up a reply to anything that could change them.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Action, Backends, Caller, Checked, Effects, Journal, Operation, Socket, SqlReply, SqlSession, Statement,
    apply_patch,
};
use crate::cluster::{Depth, Kind, KindName};
use crate::reply_budget::ReplyRoom;
use crate::rule::grant::{HttpGrant, SocketAddress, SqlPermit, TcpGrant};
use crate::sandbox::{CallError, ErrorKind, HttpResponse};

pub struct DryRun {
    live: Arc<Backends>,
    pub journal: Journal,
    /// Each kind that the plugin asked for, or `None` if it is not served.
    pub kinds: Mutex<Vec<(KindName, Option<Arc<Kind>>)>>,
    /// The objects that withheld writes were meant for, as they are.
    pub spared: Mutex<Vec<Value>>,
}

impl DryRun {
    pub fn new(live: Arc<Backends>) -> Self {
        Self { live, journal: Journal::default(), kinds: Mutex::default(), spared: Mutex::default() }
    }

    async fn read(&self, at: &Operation, name: &str, subresource: Option<&str>) -> Result<Value, CallError> {
        let action =
            Action::Get { name: name.to_owned(), subresource: subresource.map(str::to_owned), depth: Depth::Full };
        let json = self
            .live
            .kubernetes(
                Operation { kind: at.kind.clone(), namespace: at.namespace.clone(), action },
                &ReplyRoom::new(Default::default()),
            )
            .await?;
        json.parse().map_err(|error| CallError::unavailable(format!("unreadable reply: {error}")))
    }

    async fn spare(&self, at: &Operation, name: &str) -> Result<Value, CallError> {
        let object = self.read(at, name, None).await?;
        self.spared.lock().push(object.clone());
        Ok(object)
    }
}

#[async_trait::async_trait]
impl Effects for DryRun {
    fn host_namespace(&self) -> &str {
        self.live.host_namespace()
    }

    async fn kind(&self, name: &KindName) -> Result<Arc<Kind>, CallError> {
        let kind = self.live.kind(name).await;
        if kind.as_ref().err().is_none_or(|error| error.kind == ErrorKind::UnknownKind) {
            self.kinds.lock().push((name.clone(), kind.clone().ok()));
        }
        kind
    }

    async fn confirm_absent(&self, name: &KindName) -> Result<(), CallError> {
        self.live.confirm_absent(name).await
    }

    async fn kubernetes(&self, operation: Operation, room: &ReplyRoom) -> Result<String, CallError> {
        let guess = match &operation.action {
            Action::Get { .. } | Action::List(_) => return self.live.kubernetes(operation, room).await,
            Action::Create { object } => {
                let metadata = &object["metadata"];
                let generated = format!("{}tried", metadata["generateName"].as_str().unwrap_or_default());
                let name = metadata["name"].as_str().unwrap_or(&generated);
                if self.spare(&operation, name).await.is_ok() {
                    return Err(CallError::api(409, format!("{} {name:?} already exists", operation.kind.plural)));
                }
                let filled = json!({"name": name, "namespace": operation.namespace, "uid": "not-created", "resourceVersion": "1"});
                apply_patch(object.clone(), &json!({"metadata": filled}))?
            }
            Action::Patch { name, subresource, patch } => {
                let object = self.spare(&operation, name).await?;
                let part = if subresource.as_deref() == Some("scale") {
                    self.read(&operation, name, subresource.as_deref()).await?
                } else {
                    object
                };
                apply_patch(part, patch)?
            }
            Action::Delete { name, options } => match self.spare(&operation, name).await {
                Err(error) if error.status == Some(404) => return Err(error),
                Ok(object) if object["metadata"]["uid"] != options["preconditions"]["uid"] => {
                    return Err(CallError::api(409, "the object has another UID"));
                }
                // The person who tries this need not be allowed to read what the plugin may delete.
                _ => Value::Null,
            },
        };
        Ok(guess.to_string())
    }

    async fn http(&self, request: &Checked, grant: &HttpGrant, caller: Caller<'_>) -> Result<HttpResponse, CallError> {
        if grant.read_only {
            return self.live.http(request, grant, caller).await;
        }
        let headers = vec![("content-type".to_owned(), "application/json".to_owned())];
        Ok(HttpResponse { status: 200, headers, body: b"{}".to_vec() })
    }

    async fn sql(&self, permit: &SqlPermit, caller: Caller<'_>) -> Result<Box<dyn SqlSession>, CallError> {
        if permit.grant.read_only { self.live.sql(permit, caller).await } else { Ok(Box::new(Withheld)) }
    }

    async fn tcp(
        &self,
        address: &SocketAddress,
        grant: &TcpGrant,
        caller: Caller<'_>,
    ) -> Result<Box<dyn Socket>, CallError> {
        if grant.read_only { self.live.tcp(address, grant, caller).await } else { Ok(Box::new(Withheld)) }
    }

    fn journal(&self) -> Option<&Journal> {
        Some(&self.journal)
    }
}

/// A connection that leads nowhere.
struct Withheld;

#[async_trait::async_trait]
impl SqlSession for Withheld {
    async fn run(&mut self, _: &Statement, _: &ReplyRoom) -> Result<SqlReply, CallError> {
        Ok(SqlReply::count(0))
    }
}

#[async_trait::async_trait]
impl Socket for Withheld {
    async fn send(&mut self, _: &[u8]) -> Result<(), String> {
        Ok(())
    }

    async fn receive(&mut self, _: usize) -> Result<Vec<u8>, String> {
        Err("it is withheld, and no reply can be made up for an unknown protocol".to_owned())
    }
}
