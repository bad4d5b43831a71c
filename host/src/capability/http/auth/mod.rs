//! A grant's `auth`: gets the token or the keys that prove who sends a request.

mod aws_keys;
mod endpoint;
mod login;
mod oauth2;
mod sigv4;
mod token;

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use tokio::time::Instant;
use url::Url;

pub use sigv4::Signer;
pub use token::{Token, Tokens};

use super::clients::Clients;
use crate::capability::credentials::Reader;
use crate::capability::tls::Certificates;
use crate::cluster::Cluster;
use crate::rule::grant::Auth;
use crate::sandbox::CallError;
use endpoint::Session;

pub enum Proof {
    Header(HeaderName, HeaderValue),
    Signature(Signer),
}

pub struct Logins<'a> {
    pub cluster: &'a Cluster,
    pub clients: &'a Clients,
    pub tokens: &'a Tokens,
}

impl Logins<'_> {
    /// For a request to `url`. Also returns the token that the proof rests on, if there is one.
    pub async fn prove(
        &self,
        auth: &Auth,
        reader: &mut Reader<'_>,
        certificates: &Certificates,
        url: &Url,
        issued_after: Option<Instant>,
    ) -> Result<(Proof, Option<Arc<Token>>), CallError> {
        let session = Session { logins: self, auth, certificates, backend: url, issued_after };
        let (token, name, prefix) = match auth {
            Auth::Aws(aws) => {
                let (keys, token) = aws_keys::get(aws, &session, reader).await?;
                return Ok((Proof::Signature(Signer::new(aws, keys)), token));
            }
            Auth::OAuth2(client) => (oauth2::token(client, &session, reader).await?, AUTHORIZATION, "Bearer "),
            Auth::Login(login) => (login::token(login, &session, reader).await?, login.header.clone(), &*login.prefix),
        };
        let value = header_value(&name, &format!("{prefix}{}", token.value))?;
        Ok((Proof::Header(name, value), Some(token)))
    }
}

pub fn header_value(name: &HeaderName, value: &str) -> Result<HeaderValue, CallError> {
    let mut value = HeaderValue::from_str(value)
        .map_err(|_| CallError::unavailable(format!("the value to inject as {name} has control characters")))?;
    value.set_sensitive(true);
    Ok(value)
}
