//! What a plugin can call, behind its rule's grants.

mod cache;
mod credentials;
mod dry_run;
mod guard;
mod http;
mod journal;
mod kubernetes;
mod live;
mod operation;
mod redact;
mod sql;
mod tcp;
mod tls;

use std::sync::Arc;

use parking_lot::Mutex;

pub use self::http::Checked;
pub use credentials::names_a_credential;
pub use dry_run::DryRun;
pub use guard::Guard;
pub use journal::{Call, Entry, HttpCall, Journal, KubernetesCall, SqlCall, TcpCall, json_or_text, on_one_line};
pub use live::Backends;
pub use operation::{Action, Listing, Operation, apply_patch};
pub use redact::{MASK, Redactor};
pub use sql::{ServerError, SqlReply, SqlSession, Statement};
pub use tcp::Socket;

use crate::cluster::{Kind, KindName};
use crate::object::Object;
use crate::reply_budget::ReplyRoom;
use crate::rule::grant::{HttpGrant, Permits, SocketAddress, SqlPermit, TcpGrant};
use crate::sandbox::{
    CallError, Capabilities, HttpRequest, HttpResponse, KubeRequest, SqlRequest, TcpAction, TcpRequest,
};

/// Where calls go once the grants and the guard have let them pass: to real servers, to a dry run, or to a script.
#[async_trait::async_trait]
pub trait Effects: Send + Sync + 'static {
    fn host_namespace(&self) -> &str;

    async fn kind(&self, name: &KindName) -> Result<Arc<Kind>, CallError>;

    /// Succeeds only if the kind is proven not to exist, in any version.
    async fn confirm_absent(&self, name: &KindName) -> Result<(), CallError>;

    /// Returns JSON.
    async fn kubernetes(&self, operation: Operation, room: &ReplyRoom) -> Result<String, CallError>;

    async fn http(&self, request: &Checked, grant: &HttpGrant, caller: Caller<'_>) -> Result<HttpResponse, CallError>;

    async fn sql(&self, permit: &SqlPermit, caller: Caller<'_>) -> Result<Box<dyn SqlSession>, CallError>;

    async fn tcp(
        &self,
        address: &SocketAddress,
        grant: &TcpGrant,
        caller: Caller<'_>,
    ) -> Result<Box<dyn Socket>, CallError>;

    /// Where to note what the plugin asked for and got, if a person wants to see it.
    fn journal(&self) -> Option<&Journal> {
        None
    }
}

/// The attempt that a call belongs to.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// Its namespace is where `targetSecretKeyRef` looks.
    pub target: &'a Object,
    pub room: &'a ReplyRoom,
}

/// One attempt's access. Dropping it ends the attempt's sessions and connections.
pub struct Granted {
    effects: Arc<dyn Effects>,
    permits: Permits,
    guard: Guard,
    room: ReplyRoom,
    sql_sessions: sql::Sessions,
    sockets: tcp::Sockets,
    refused_credentials: Mutex<Option<String>>,
}

/// One sort of call that leaves the sandbox. [`Granted::call`] takes each sort through the same steps.
trait Import {
    /// What the journal keeps of it.
    type Record: Clone + Into<Call>;
    /// The call, once the grants and the guard have let it pass.
    type Admitted;
    type Reply;

    fn record(&self) -> Self::Record;

    async fn admit(self, granted: &Granted) -> Result<Self::Admitted, CallError>;

    fn note_admitted(_: &mut Self::Record, _: &Self::Admitted) {}

    async fn send(admitted: Self::Admitted, granted: &Granted) -> Result<Self::Reply, CallError>;

    fn note_reply(record: &mut Self::Record, reply: &Result<Self::Reply, CallError>);
}

impl Granted {
    pub fn new(effects: Arc<dyn Effects>, permits: Permits, guard: Guard, room: ReplyRoom) -> Self {
        let (sql_sessions, sockets, refused_credentials) = Default::default();
        Self { effects, permits, guard, room, sql_sessions, sockets, refused_credentials }
    }

    /// Where the credentials of the last HTTP request came from, if it was answered with 401 or 403.
    pub fn refused_credentials(&self) -> Option<String> {
        self.refused_credentials.lock().clone()
    }

    fn caller(&self) -> Caller<'_> {
        Caller { target: &self.guard.target, room: &self.room }
    }

    async fn call<I: Import>(&self, request: I) -> Result<I::Reply, CallError> {
        let mut entry = self.effects.journal().map(|journal| journal.open(request.record()));
        let reply = match request.admit(self).await {
            Ok(admitted) => {
                entry.iter_mut().for_each(|entry| entry.update(|record| I::note_admitted(record, &admitted)));
                I::send(admitted, self).await
            }
            Err(refusal) => Err(refusal),
        };
        entry.iter_mut().for_each(|entry| entry.update(|record| I::note_reply(record, &reply)));
        reply
    }
}

#[async_trait::async_trait]
impl Capabilities for Granted {
    fn is_short_of_room(&self) -> bool {
        self.room.is_waiting()
    }

    async fn kubernetes(&self, request: KubeRequest) -> Result<String, CallError> {
        self.call(request).await
    }

    async fn http(&self, request: HttpRequest) -> Result<HttpResponse, CallError> {
        self.call(request).await
    }

    async fn sql(&self, request: SqlRequest) -> Result<String, CallError> {
        self.call(request).await
    }

    async fn tcp(&self, request: TcpRequest) -> Result<Vec<u8>, CallError> {
        // Kept out of the journal, since when it happens can depend on the guest's garbage collector.
        if let TcpAction::Close = request.action {
            self.sockets.lock().await.remove(&request.connection);
            return Ok(Vec::new());
        }
        self.call(request).await
    }

    fn on_log(&self, line: &str) {
        self.effects.journal().iter().for_each(|journal| journal.log(line));
    }
}
