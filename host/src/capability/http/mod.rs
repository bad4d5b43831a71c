//! A plugin's HTTP request: checked against the grants, given its credentials, and sent.

mod clients;
mod injection;
mod request;
mod sender;

use std::sync::Arc;

pub use clients::Clients;
pub use request::Checked;
pub use sender::Sender;

use super::journal::HttpCall;
use super::{Granted, Import};
use crate::rule::grant::HttpGrant;
use crate::sandbox::{CallError, HttpRequest, HttpResponse};

impl Import for HttpRequest {
    type Record = HttpCall;
    type Admitted = (Checked, Arc<HttpGrant>);
    type Reply = HttpResponse;

    fn record(&self) -> HttpCall {
        HttpCall::new(self)
    }

    async fn admit(self, granted: &Granted) -> Result<Self::Admitted, CallError> {
        let request = Checked::new(self)?;
        let grant = granted.permits.http(&request.method, &request.url).map_err(CallError::denied)?.clone();
        Ok((request, grant))
    }

    fn note_admitted(record: &mut HttpCall, (request, grant): &Self::Admitted) {
        (record.line, record.is_read) = (format!("{} {}", request.method, request.url), grant.read_only);
    }

    async fn send((request, grant): Self::Admitted, granted: &Granted) -> Result<HttpResponse, CallError> {
        granted.effects.http(&request, &grant, &granted.room).await
    }

    fn note_reply(record: &mut HttpCall, reply: &Result<HttpResponse, CallError>) {
        record.reply = reply.clone();
    }
}
