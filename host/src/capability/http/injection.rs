//! The headers that a grant adds to a request.

use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::capability::credentials::{Credentials, names_a_credential};
use crate::capability::redact::Redactor;
use crate::rule::grant::{HttpGrant, Source};

/// The headers for one request, and the means to keep them from its reply.
#[derive(Default)]
pub struct Injection {
    pub headers: HeaderMap,
    pub redactor: Redactor,
}

impl Injection {
    /// With `read_after`, Secrets that were cached before that time are read again.
    pub async fn new(
        credentials: &Credentials,
        grant: &HttpGrant,
        read_after: Option<Instant>,
    ) -> Result<Self, String> {
        let mut injection = Self::default();
        for (name, credential) in &grant.headers {
            let value = credentials.value(credential, read_after).await?;
            if !matches!(credential.source, Source::Value(_)) || names_a_credential(name.as_str()) {
                injection.redactor.hide(&value);
            }
            injection.set(name.clone(), &format!("{}{value}", credential.prefix))?;
        }
        if let Some([username, password]) = &grant.basic_auth {
            let (name, secret) =
                (credentials.value(username, read_after).await?, credentials.value(password, read_after).await?);
            let token = BASE64_STANDARD.encode(format!("{}{name}:{}{secret}", username.prefix, password.prefix));
            injection.redactor.hide(&token);
            injection.redactor.hide(&secret);
            // Some APIs take their key as the user name, with a password that is no secret.
            if matches!(password.source, Source::Value(_)) && !matches!(username.source, Source::Value(_)) {
                injection.redactor.hide(&name);
            }
            injection.set(AUTHORIZATION, &format!("Basic {token}"))?;
        }
        Ok(injection)
    }

    fn set(&mut self, name: HeaderName, value: &str) -> Result<(), String> {
        let mut value = HeaderValue::from_str(value)
            .map_err(|_| format!("the value to inject as {name} has control characters"))?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(())
    }
}
