//! A plugin's HTTP request: checked against the grants, given its credentials, and sent.

mod auth;
mod clients;
mod injection;
mod request;
mod sender;

use std::sync::Arc;

pub use request::Checked;
pub use sender::Sender;

use super::journal::HttpCall;
use super::{Granted, Import, credentials};
use crate::rule::grant::{Auth, Aws, AwsKeys, Credential, HttpGrant};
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
        let response = granted.effects.http(&request, &grant, granted.caller()).await;
        let was_refused = response.as_ref().is_ok_and(sender::is_refusal);
        *granted.refused_credentials.lock() = was_refused.then(|| what_was_sent(&grant, granted)).flatten();
        response
    }

    fn note_reply(record: &mut HttpCall, reply: &Result<HttpResponse, CallError>) {
        record.reply = reply.clone();
    }
}

fn what_was_sent(grant: &HttpGrant, granted: &Granted) -> Option<String> {
    let is_ca = |credential: &Credential| grant.tls.ca.as_ref().is_some_and(|ca| std::ptr::eq(ca, credential));
    let sent: Vec<_> =
        grant.credentials().filter(|credential| !credential.is_written_out() && !is_ca(credential)).collect();
    let origins =
        || credentials::origins(sent.iter().copied(), &granted.guard.target, granted.effects.host_namespace());
    match &grant.auth {
        Some(Auth::Aws(Aws { keys: AwsKeys::Environment, .. })) => {
            Some("a signature from its environment's keys".to_owned())
        }
        Some(Auth::Aws(_)) => Some(format!("a signature from {}", origins())),
        Some(_) => Some(format!("a token that it got with {}", origins())),
        None => (!sent.is_empty()).then(origins),
    }
}
