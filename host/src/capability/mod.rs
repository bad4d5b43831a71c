//! What a plugin can call, behind its rule's grants.

mod credentials;
mod dry_run;
mod guard;
mod http;
mod journal;
mod kubernetes;
mod live;
mod operation;
mod redact;

use std::sync::Arc;

pub use self::http::Checked;
pub use credentials::names_a_credential;
pub use dry_run::DryRun;
pub use guard::Guard;
pub use journal::{Call, Entry, HttpCall, Journal, KubernetesCall, json_or_text};
pub use live::Backends;
pub use operation::{Action, Listing, Operation, apply_patch};
pub use redact::{MASK, Redactor};

use crate::cluster::{Kind, KindName};
use crate::reply_budget::ReplyRoom;
use crate::rule::grant::{HttpGrant, Permits};
use crate::sandbox::{CallError, Capabilities, HttpRequest, HttpResponse, KubeRequest};

/// Where calls go once the grants and the guard have let them pass: to real servers, to a dry run, or to a script.
#[async_trait::async_trait]
pub trait Effects: Send + Sync + 'static {
    fn host_namespace(&self) -> &str;

    async fn kind(&self, name: &KindName) -> Result<Arc<Kind>, CallError>;

    /// Returns JSON.
    async fn kubernetes(&self, operation: Operation, room: &ReplyRoom) -> Result<String, CallError>;

    async fn http(&self, request: &Checked, grant: &HttpGrant, room: &ReplyRoom) -> Result<HttpResponse, CallError>;

    /// Where to note what the plugin asked for and got, if a person wants to see it.
    fn journal(&self) -> Option<&Journal> {
        None
    }
}

/// One attempt's access.
pub struct Granted {
    pub effects: Arc<dyn Effects>,
    pub permits: Permits,
    pub guard: Guard,
    pub room: ReplyRoom,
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

    fn on_log(&self, line: &str) {
        self.effects.journal().iter().for_each(|journal| journal.log(line));
    }
}
