//! What a grant adds to a request.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use tokio::time::Instant;
use url::Url;

use super::auth::{self, Logins, Proof, Signer, Token};
use super::clients::Profile;
use super::request::{Checked, remove_parameters};
use crate::capability::credentials::{Fingerprint, Reader};
use crate::capability::redact::Redactor;
use crate::capability::tls::Certificates;
use crate::rule::grant::HttpGrant;
use crate::sandbox::CallError;
use crate::text::url_encoded;

/// The credentials for one request, and the means to keep them from its reply.
pub struct Injection {
    pub profile: Profile,
    pub redactor: Redactor,
    pub token: Option<Arc<Token>>,
    pub signer: Option<Signer>,
    headers: HeaderMap,
    query: Vec<(String, String)>,
    fingerprint: Fingerprint,
}

impl Injection {
    /// A token from before `issued_after` is replaced.
    pub async fn new(
        mut reader: Reader<'_>,
        logins: &Logins<'_>,
        grant: &HttpGrant,
        url: &Url,
        issued_after: Option<Instant>,
    ) -> Result<Self, CallError> {
        let certificates = Certificates::read(&mut reader, &grant.tls).await?;
        let (mut headers, mut query) = (HeaderMap::new(), Vec::new());
        for (name, credential) in &grant.headers {
            headers.insert(name, auth::header_value(name, &reader.named(name.as_str(), credential).await?)?);
        }
        for (name, credential) in &grant.query {
            query.push((name.clone(), reader.named(name, credential).await?));
        }
        if let Some([username, password]) = &grant.basic_auth {
            // Some APIs take their key as the user name, with a password that is no secret.
            let name = match password.is_written_out() && !username.is_written_out() {
                true => reader.secret(username).await?,
                false => reader.plain(username).await?,
            };
            let token = BASE64_STANDARD.encode(format!("{name}:{}", reader.secret(password).await?));
            reader.redactor.hide(&token);
            headers.insert(AUTHORIZATION, auth::header_value(&AUTHORIZATION, &format!("Basic {token}"))?);
        }
        let (mut token, mut signer) = (None, None);
        if let Some(auth) = &grant.auth {
            let (proof, used) = logins.prove(auth, &mut reader, &certificates, url, issued_after).await?;
            token = used;
            match proof {
                Proof::Header(name, value) => _ = headers.insert(name, value),
                Proof::Signature(keys) => signer = Some(keys),
            }
        }
        let fingerprint = reader.fingerprint();
        let profile = Profile { tenant: reader.tenant, certificates, ..Profile::default() };
        Ok(Self { profile, redactor: reader.redactor, token, signer, headers, query, fingerprint })
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        self.fingerprint != other.fingerprint
    }

    /// The request as it goes on the wire.
    pub fn apply(&self, request: &Checked) -> Result<reqwest::Request, CallError> {
        let mut sent = request.to_send();
        if !self.redactor.is_empty() {
            // A credential that is quoted in a compressed reply could not be masked.
            sent.headers_mut().remove(http::header::ACCEPT_ENCODING);
        }
        sent.headers_mut().extend(self.headers.clone());
        if !self.query.is_empty() {
            let url = sent.url_mut();
            remove_parameters(url, |name| self.query.iter().any(|(ours, _)| ours.eq_ignore_ascii_case(name)));
            let added = self.query.iter().map(|(name, value)| format!("{}={}", url_encoded(name), url_encoded(value)));
            let query = url.query().map(str::to_owned).into_iter().chain(added).collect::<Vec<_>>().join("&");
            url.set_query(Some(&query));
        }
        self.signer.iter().try_for_each(|signer| signer.sign(&mut sent, std::time::SystemTime::now()))?;
        Ok(sent)
    }
}
