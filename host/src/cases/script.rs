//! What the calls of one offline case reach.

use std::sync::Arc;

use parking_lot::Mutex;

use super::cluster::{self, Objects, Traffic};
use super::format::KindEntry;
use super::replies::{Inbox, Replies};
use crate::capability::{Caller, Checked, Effects, Journal, Operation, Socket, SqlReply, SqlSession, Statement};
use crate::cluster::{Kind, KindName};
use crate::document::Problem;
use crate::reply_budget::ReplyRoom;
use crate::rule::grant::{HttpGrant, SocketAddress, SqlPermit, TcpGrant};
use crate::sandbox::{CallError, ErrorKind, HttpResponse};

const HOST_NAMESPACE: &str = "epilogue";

#[derive(Default)]
pub struct Scripted {
    pub objects: Mutex<Objects>,
    pub api_error: Mutex<Option<u16>>,
    pub replies: Arc<Mutex<Replies>>,
    pub journal: Journal,
    /// Of the attempt that is running, once it has called the cluster.
    pub traffic: Mutex<Option<Traffic>>,
}

impl Scripted {
    pub fn new(kinds: &[KindEntry]) -> Self {
        Self { objects: Mutex::new(Objects::new(kinds)), ..Self::default() }
    }

    /// What the plugin did that may not be meant.
    pub fn warnings(&self) -> Vec<Problem> {
        self.objects.lock().warnings.iter().map(|warning| Problem::new("", warning)).collect()
    }

    /// The parts of the case that have had no effect so far.
    pub fn unused(&self) -> Vec<Problem> {
        let kind = |(index, entry): (usize, &KindEntry)| {
            let KindEntry { api_version, kind, .. } = entry;
            Problem::new(format!("/kinds/{index}"), format!("no object or call used {kind} of {api_version}"))
        };
        self.objects.lock().kinds.unused().map(kind).chain(self.replies.lock().unused()).collect()
    }

    fn api_error(&self) -> Result<(), CallError> {
        self.api_error
            .lock()
            .map_or(Ok(()), |status| Err(CallError::api(status, format!("the API server answered {status}"))))
    }
}

#[async_trait::async_trait]
impl Effects for Scripted {
    fn host_namespace(&self) -> &str {
        HOST_NAMESPACE
    }

    async fn kind(&self, name: &KindName) -> Result<Arc<Kind>, CallError> {
        self.objects.lock().kind(name).map(Arc::new).map_err(|why| CallError::new(ErrorKind::UnknownKind, why))
    }

    async fn confirm_absent(&self, name: &KindName) -> Result<(), CallError> {
        self.api_error()?;
        self.objects.lock().kinds.other_version(name).map_or(Ok(()), |other| {
            Err(CallError::new(
                ErrorKind::UnknownKind,
                format!("cannot take {name} for absent: it is served as {other}"),
            ))
        })
    }

    async fn kubernetes(&self, operation: Operation, _: &ReplyRoom) -> Result<String, CallError> {
        self.api_error()?;
        let (mut objects, mut traffic) = (self.objects.lock(), self.traffic.lock());
        let traffic =
            traffic.get_or_insert_with(|| Traffic::new(objects.all().map(|one| one.json().clone()).collect()));
        let reply = cluster::answer(&mut objects, &operation).map_err(CallError::from);
        traffic.note(&operation, &reply);
        reply.map(|json| json.to_string())
    }

    async fn http(&self, request: &Checked, _: &HttpGrant, _: Caller<'_>) -> Result<HttpResponse, CallError> {
        self.replies.lock().http(format!("{} {}", request.method, request.url))
    }

    async fn sql(&self, _: &SqlPermit, _: Caller<'_>) -> Result<Box<dyn SqlSession>, CallError> {
        Ok(Box::new(ScriptedSession(self.replies.clone())))
    }

    async fn tcp(&self, address: &SocketAddress, _: &TcpGrant, _: Caller<'_>) -> Result<Box<dyn Socket>, CallError> {
        let mut socket =
            ScriptedSocket { replies: self.replies.clone(), address: address.to_string(), inbox: Inbox::default() };
        let connected = self.replies.lock().tcp(&socket.address, None, &mut socket.inbox);
        connected.map_err(|why| CallError::unavailable(format!("cannot connect to {address}: {why}")))?;
        Ok(Box::new(socket))
    }

    fn journal(&self) -> Option<&Journal> {
        Some(&self.journal)
    }
}

struct ScriptedSession(Arc<Mutex<Replies>>);

#[async_trait::async_trait]
impl SqlSession for ScriptedSession {
    async fn run(&mut self, statement: &Statement, _: &ReplyRoom) -> Result<SqlReply, CallError> {
        self.0.lock().sql(statement)
    }
}

struct ScriptedSocket {
    replies: Arc<Mutex<Replies>>,
    address: String,
    inbox: Inbox,
}

#[async_trait::async_trait]
impl Socket for ScriptedSocket {
    async fn send(&mut self, data: &[u8]) -> Result<(), String> {
        self.replies.lock().tcp(&self.address, Some(&String::from_utf8_lossy(data)), &mut self.inbox)
    }

    async fn receive(&mut self, most: usize) -> Result<Vec<u8>, String> {
        let Inbox { bytes, is_closed } = &mut self.inbox;
        if bytes.is_empty() && !*is_closed {
            return Err("the case has nothing more to receive".to_owned());
        }
        Ok(bytes.drain(..most.min(bytes.len())).collect())
    }
}
