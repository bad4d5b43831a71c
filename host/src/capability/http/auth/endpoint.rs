//! What all logins share: the cache, the request, and the words for a failure.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method};
use tokio::time::Instant;
use url::Url;

use super::Logins;
use super::token::Token;
use crate::capability::cache::until_shortly_before;
use crate::capability::credentials::Reader;
use crate::capability::http::clients::Profile;
use crate::capability::http::request::Checked;
use crate::capability::redact::Redactor;
use crate::capability::tls::Certificates;
use crate::reply_budget::ReplyRoom;
use crate::rule::grant::Auth;
use crate::sandbox::{CallError, HttpResponse};
use crate::text;

/// Less than an attempt has by default, so that the reason names the login.
const TIMEOUT: Duration = Duration::from_secs(20);
const MOST_QUOTED_BYTES: usize = 400;

/// One request's need for a token.
pub struct Session<'a> {
    pub logins: &'a Logins<'a>,
    pub auth: &'a Auth,
    pub certificates: &'a Certificates,
    pub backend: &'a Url,
    pub issued_after: Option<Instant>,
}

/// Where a login is sent.
pub struct Endpoint<'a> {
    logins: &'a Logins<'a>,
    pub url: Url,
    pub profile: Profile,
    /// Where the credentials come from.
    pub origins: String,
    redactor: Redactor,
}

impl<'a> Session<'a> {
    /// `reader` must have read all the credentials of the login.
    pub fn endpoint(&self, url: &Url, reader: &mut Reader<'_>) -> Endpoint<'a> {
        reader.note(url.as_str());
        // An AWS key's secret is never sent, so the servers of many buckets can share a session.
        if !matches!(self.auth, Auth::Aws(_)) {
            reader.note(&self.backend.origin().ascii_serialization());
        }
        let profile = Profile {
            tenant: reader.tenant.clone(),
            certificates: self.certificates.clone(),
            // A private API often has its tokens from a public service.
            trusts_both: url.origin() != self.backend.origin(),
            avoids_proxies: false,
        };
        let (origins, redactor) = (reader.origins(self.auth.credentials()), reader.redactor.clone());
        Endpoint { logins: self.logins, url: url.clone(), profile, origins, redactor }
    }

    /// The cached token for all that `reader` has read and noted, or else what `log_in` gives, with its lifetime.
    pub async fn token(
        &self,
        reader: &mut Reader<'_>,
        log_in: impl Future<Output = Result<(Token, Duration), CallError>>,
    ) -> Result<Arc<Token>, CallError> {
        let fetch = async { log_in.await.map(|(token, lifetime)| (Arc::new(token), until_shortly_before(lifetime))) };
        let token = self.logins.tokens.get(reader.fingerprint(), self.issued_after, fetch).await?;
        reader.redactor.hide(&token.value);
        reader.note(&token.value);
        Ok(token)
    }
}

impl Endpoint<'_> {
    /// Any reply but 2xx is an error.
    pub async fn send(&self, method: Method, headers: HeaderMap, body: Vec<u8>) -> Result<HttpResponse, CallError> {
        let mut redactor = self.redactor.clone();
        let sent = headers.get(http::header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        sent.into_iter().for_each(|value| redactor.hide(value));
        let request = Checked::own(method, self.url.clone(), headers, body, TIMEOUT);
        let (client, room) = (self.logins.clients.get(&self.profile, &self.url)?, ReplyRoom::new(Default::default()));
        let response = request.send(request.to_send(), self.logins.cluster, &client, &Redactor::default(), &room).await;
        let response = response.map_err(|error| CallError { message: self.failure(&error.message), ..error })?;
        if (200..300).contains(&response.status) {
            return Ok(response);
        }
        let said =
            text::printable(&redactor.clean_message(&String::from_utf8_lossy(&response.body)), MOST_QUOTED_BYTES);
        let message =
            self.failure(format!("{} answered {}: {said}", request.summary(), response.status).trim_end_matches(": "));
        // STS answers 400 when it is asked too often, or cannot reach the token's issuer.
        let may_pass = matches!(response.status, 408 | 429 | 500..)
            || ["<Code>Throttling", "<Code>IDPCommunicationError"].iter().any(|code| said.contains(code));
        Err(if may_pass { CallError::unavailable(message) } else { CallError::denied(message) })
    }

    /// For a successful reply of no use. It may hold a token all the same, so `why` must not quote it.
    pub fn unusable(&self, why: &str) -> CallError {
        CallError::invalid(self.failure(&format!("the reply of {} {why}", &self.url[..url::Position::AfterPath])))
    }

    fn failure(&self, why: &str) -> String {
        format!("cannot log in with {}: {why}", self.origins)
    }
}
