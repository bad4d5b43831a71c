//! A plugin's HTTP request: its form, and the exchange on the wire.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method};
use http_body_util::BodyExt;
use url::Url;

use super::injection::Injection;
use crate::capability::redact::Redactor;
use crate::cluster::Cluster;
use crate::reply_budget::{MAX_REPLY_BYTES, ReadError, ReplyRoom};
use crate::rule::grant::{check_header_name, url_scope};
use crate::sandbox::{CallError, ErrorKind, HttpRequest, HttpResponse};
use crate::text;

const MAX_HEADERS: usize = 100;

/// A request that is well-formed, and means the same to us as to any server.
pub struct Checked {
    pub method: Method,
    pub url: Url,
    headers: HeaderMap,
    body: Bytes,
    timeout: Option<Duration>,
}

impl Checked {
    pub(super) fn new(request: HttpRequest) -> Result<Self, CallError> {
        let method = Method::try_from(request.method.as_str()).map_err(|_| {
            CallError::invalid(format!("{:?} is not an HTTP method", text::printable(&request.method, 40)))
        })?;
        let url = url_scope::parse_strictly(&request.url).map_err(CallError::denied)?;
        if request.headers.len() > MAX_HEADERS {
            return Err(CallError::invalid(format!("a request may have at most {MAX_HEADERS} headers")));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in request.headers {
            let name = check_header_name(&name).map_err(CallError::denied)?;
            let value = HeaderValue::try_from(value).map_err(|_| {
                CallError::invalid(format!("the value of header {name} has a line break or another control character"))
            })?;
            headers.append(name, value);
        }
        if request.body.is_empty() && [Method::POST, Method::PUT, Method::PATCH].contains(&method) {
            // hyper leaves it out, and some servers answer 411.
            headers.insert(CONTENT_LENGTH, HeaderValue::from(0));
        }
        let timeout = request.timeout_ms.map(|millis| Duration::from_millis(millis.into()));
        Ok(Self { method, url, headers, body: request.body.into(), timeout })
    }

    /// The only place from which a plugin's request leaves the host.
    pub(super) async fn send(
        &self,
        cluster: &Cluster,
        client: &reqwest::Client,
        injection: &Injection,
        room: &ReplyRoom,
    ) -> Result<HttpResponse, CallError> {
        let mut request = reqwest::Request::new(self.method.clone(), self.url.clone());
        request.headers_mut().clone_from(&self.headers);
        if !injection.redactor.is_empty() {
            // A credential that is quoted in a compressed reply could not be masked.
            request.headers_mut().remove(ACCEPT_ENCODING);
        }
        request.headers_mut().extend(injection.headers.clone());
        *request.body_mut() = (!self.body.is_empty()).then(|| self.body.clone().into());
        *request.timeout_mut() = self.timeout;

        cluster.check_lease()?;
        let response = client.execute(request).await.map_err(|error| self.failed(error))?;
        let (status, headers) = (response.status().as_u16(), reply_headers(response.headers(), &injection.redactor));
        let length = response.content_length();
        let chunks = reqwest::Body::from(response).into_data_stream();
        let body = room.read(chunks, length).await.map_err(|error| match error {
            ReadError::Failed(error) => self.failed(error),
            ReadError::TooLarge => {
                let message =
                    format!("the reply to {} is over the limit of {} MiB", self.summary(), MAX_REPLY_BYTES >> 20);
                CallError::new(ErrorKind::TooLarge, message)
            }
        })?;
        Ok(HttpResponse { status, headers, body: injection.redactor.clean(body) })
    }

    fn failed(&self, error: reqwest::Error) -> CallError {
        let error = error.without_url();
        let root = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source()).last();
        CallError::unavailable(format!("{} failed: {}", self.summary(), root.unwrap_or(&error)))
    }

    /// Without the query: this ends up on the object, and queries often carry keys.
    fn summary(&self) -> String {
        format!("{} {}", self.method, &self.url[..url::Position::AfterPath])
    }
}

fn reply_headers(headers: &HeaderMap, redactor: &Redactor) -> Vec<(String, String)> {
    let text = |value: &HeaderValue| String::from_utf8_lossy(&redactor.clean(value.as_bytes().to_vec())).into_owned();
    let pair = |(name, value)| {
        let seconds = (name == RETRY_AFTER).then(|| seconds_until(value)).flatten();
        (http::HeaderName::to_string(name), seconds.map_or_else(|| text(value), |seconds| seconds.to_string()))
    };
    headers.iter().map(pair).collect()
}

fn seconds_until(date: &HeaderValue) -> Option<i64> {
    let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date.as_bytes()).ok()?;
    Some((time.as_second() - jiff::Timestamp::now().as_second()).max(0))
}
