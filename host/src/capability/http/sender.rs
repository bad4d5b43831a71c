//! Sends a request with its grant's credentials, and again if those turn out to be out of date.

use tokio::time::Instant;

use super::auth::{Logins, Tokens};
use super::clients::Clients;
use super::injection::Injection;
use super::request::Checked;
use crate::capability::Caller;
use crate::capability::credentials::Credentials;
use crate::rule::grant::HttpGrant;
use crate::sandbox::{CallError, ErrorKind, HttpResponse};

#[derive(Default)]
pub struct Sender {
    clients: Clients,
    tokens: Tokens,
}

/// Vault, for one, answers 403 to a token that has expired.
pub fn is_refusal(response: &HttpResponse) -> bool {
    [401, 403].contains(&response.status)
}

impl Sender {
    pub async fn send(
        &self,
        request: &Checked,
        grant: &HttpGrant,
        credentials: &Credentials,
        caller: Caller<'_>,
    ) -> Result<HttpResponse, CallError> {
        let logins = Logins { cluster: &credentials.cluster, clients: &self.clients, tokens: &self.tokens };
        let inject = |read_after, issued_after| {
            Injection::new(credentials.reader(caller.target, read_after), &logins, grant, &request.url, issued_after)
        };
        let started = Some(Instant::now());
        // A Secret that was rotated a moment ago must not stall the cleanup.
        let first = match inject(None, None).await {
            Err(error) if error.kind == ErrorKind::Denied => inject(started, None).await?,
            injection => injection?,
        };
        let response = self.exchange(request, &first, credentials, caller).await?;
        if !is_refusal(&response) {
            return Ok(response);
        }
        let may_help = first.token.as_ref().is_some_and(|token| token.is_worth_replacing());
        let second = match inject(started, started.filter(|_| may_help)).await {
            Err(error) if first.token.is_some() => return Err(error),
            Err(_) => return Ok(response),
            Ok(second) => second,
        };
        let response = if second.differs_from(&first) {
            self.exchange(request, &second, credentials, caller).await?
        } else {
            response
        };
        second
            .token
            .iter()
            .filter(|_| may_help && is_refusal(&response))
            .for_each(|token| token.note_refused_when_new());
        Ok(response)
    }

    async fn exchange(
        &self,
        request: &Checked,
        injection: &Injection,
        credentials: &Credentials,
        caller: Caller<'_>,
    ) -> Result<HttpResponse, CallError> {
        let (client, sent) = (self.clients.get(&injection.profile, &request.url)?, injection.apply(request)?);
        let mut response = request.send(sent, &credentials.cluster, &client, &injection.redactor, caller.room).await?;
        if let Some(signer) = injection.signer.as_ref().filter(|_| response.status >= 300) {
            response.body = signer.mask_key_id(response.body);
        }
        Ok(response)
    }
}
