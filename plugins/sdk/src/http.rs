//! HTTP and HTTPS, as far as the rule's `allow.http` grants them.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::config::is_template;
use crate::host::http;
use crate::{CallError, Error, Value};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Percent-encodes text, so that it stays one path segment or one query value.
pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A config field for where an API is. A final slash makes no difference.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct BaseUrl(String);

impl BaseUrl {
    /// The URL of `path`, which begins with a slash. Pass text from outside through [`encode`].
    pub fn join(&self, path: &str) -> String {
        format!("{}{path}", self.0)
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if !["http://", "https://", "{{"].iter().any(|start| text.starts_with(start)) {
            return Err("must begin with http:// or https://");
        }
        if !is_template(&text) && text.contains(['?', '#']) {
            return Err("may not have a query or a fragment, since paths are added to it");
        }
        Ok(Self(text.trim_end_matches('/').to_owned()))
    }
}

impl JsonSchema for BaseUrl {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "BaseUrl".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string"})
    }
}

/// A request under construction. The host adds the grant's credentials.
#[derive(Debug, Clone)]
#[must_use]
pub struct Request(http::Request);

impl Request {
    /// A request with any method.
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self(http::Request {
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            body: Vec::new(),
            timeout_ms: None,
        })
    }

    /// A GET request.
    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    /// A DELETE request.
    pub fn delete(url: impl Into<String>) -> Self {
        Self::new("DELETE", url)
    }

    /// Sets a header, in place of any of that name.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        self.0.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(&name));
        self.0.headers.push((name, value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.0.body = body.into();
        self
    }

    /// Sets a JSON body and its content type.
    pub fn json(self, body: &Value) -> Self {
        self.header("Content-Type", "application/json").body(body.to_string())
    }

    /// Gives up on this request sooner than the attempt's time limit would.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.timeout_ms = Some(timeout.as_millis().try_into().unwrap_or(u32::MAX));
        self
    }

    /// Sends the request. Every status is a [`Response`], and redirects are not followed.
    pub fn send(&self) -> Result<Response, CallError> {
        let http::Response { status, headers, body } = http::send(&self.0)?;
        Ok(Response { status, headers, body })
    }
}

/// The method and the URL, less its query, which often carries keys.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0.method, self.0.url.split('?').next().unwrap_or_default())
    }
}

/// A server's reply.
#[derive(Debug, Clone)]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The headers, with names in lower case.
    pub headers: Vec<(String, String)>,
    /// The whole body.
    pub body: Vec<u8>,
}

impl Response {
    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The first header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// The body as text, with invalid UTF-8 replaced.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// The body as JSON. With `?`, a body that does not fit is retried.
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.body)
    }

    /// The status and the start of the body, for use in a reason.
    pub fn summary(&self) -> String {
        let start: String = self.text().trim().chars().take(200).collect();
        if start.is_empty() { self.status.to_string() } else { format!("{}: {start}", self.status) }
    }

    /// The error for a reply that the plugin cannot use. Redirects and 4xx stall, except 408 and 429.
    /// Anything else is retried, no sooner than `Retry-After` asks.
    pub fn error(&self, reason: impl Into<String>) -> Error {
        let needs_a_person = (300..500).contains(&self.status) && ![408, 429].contains(&self.status);
        if needs_a_person { Error::stalled(reason) } else { Error::retry(reason).not_before(self.retry_after()) }
    }

    /// How long `Retry-After` asks to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        // The host has already turned a date into seconds.
        self.header("retry-after")?.trim().parse().ok().map(Duration::from_secs)
    }
}

impl Error {
    /// A reply that is not the one hoped for, worded as "`request` answered 503: …".
    ///
    /// 408, 429 and 5xx are retried, no sooner than `Retry-After` asks. Any other status stalls.
    pub fn unexpected(request: impl fmt::Display, reply: &Response) -> Self {
        let message = format!("{request} answered {}", reply.summary());
        let may_pass = matches!(reply.status, 408 | 429 | 500..=599);
        if may_pass { Self::retry(message) } else { Self::stalled(message) }.not_before(reply.retry_after())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_in_the_plugins_own_words_honours_retry_after() {
        let reply = Response { status: 429, headers: vec![("retry-after".into(), "7".into())], body: Vec::new() };
        assert!(format!("{:?}", reply.error("busy")).contains("not_before: Some(7s)"));
    }

    #[test]
    fn a_base_url_takes_paths() {
        let join = |text: &str| BaseUrl::try_from(text.to_owned()).ok().map(|base| base.join("/x"));
        assert_eq!(join("http://h/api").as_deref(), Some("http://h/api/x"));
        assert_eq!(join("http://h/api/").as_deref(), Some("http://h/api/x"));
        assert!(join("http://{{ object.?a.orValue('h') }}").is_some());
        assert_eq!([join("h:80"), join(""), join("http://h/?a=b"), join("http://h/#/jobs")], [const { None }; 4]);
    }

    #[test]
    fn a_reply_is_retried_only_if_the_server_may_recover() {
        let headers = vec![("retry-after".to_owned(), "7".to_owned())];
        let error =
            |status| Error::unexpected("GET /a", &Response { status, headers: headers.clone(), body: "no".into() });
        assert_eq!(
            [302, 401, 404, 408, 429, 503].map(|status| error(status).stalls),
            [true, true, true, false, false, false]
        );
        let busy = error(429).context("step 2");
        assert_eq!(
            (busy.to_string().as_str(), busy.not_before),
            ("step 2: GET /a answered 429: no", Some(Duration::from_secs(7)))
        );
    }
}
