//! A plugin's HTTP request: its form, and the exchange on the wire.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method};
use http_body_util::BodyExt;
use url::Url;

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

    /// A request of the host's own.
    pub(super) fn own(method: Method, url: Url, headers: HeaderMap, body: Vec<u8>, timeout: Duration) -> Self {
        Self { method, url, headers, body: body.into(), timeout: Some(timeout) }
    }

    pub(super) fn to_send(&self) -> reqwest::Request {
        let mut request = reqwest::Request::new(self.method.clone(), self.url.clone());
        request.headers_mut().clone_from(&self.headers);
        *request.body_mut() = (!self.body.is_empty()).then(|| self.body.clone().into());
        *request.timeout_mut() = self.timeout;
        request
    }

    /// The only place from which a request to a backend leaves the host. `request` is this one, with its credentials.
    pub(super) async fn send(
        &self,
        request: reqwest::Request,
        cluster: &Cluster,
        client: &reqwest::Client,
        redactor: &Redactor,
        room: &ReplyRoom,
    ) -> Result<HttpResponse, CallError> {
        cluster.check_lease()?;
        let response = client.execute(request).await.map_err(|error| self.failed(error))?;
        let (status, headers) = (response.status().as_u16(), reply_headers(response.headers(), redactor));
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
        Ok(HttpResponse { status, headers, body: redactor.clean(body) })
    }

    fn failed(&self, error: reqwest::Error) -> CallError {
        let error = error.without_url();
        let root = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source()).last();
        CallError::unavailable(format!("{} failed: {}", self.summary(), root.unwrap_or(&error)))
    }

    /// Without the query: this ends up on the object, and queries often carry keys.
    pub(super) fn summary(&self) -> String {
        format!("{} {}", self.method, &self.url[..url::Position::AfterPath])
    }
}

/// The others stay as they are spelt, which some servers care about.
pub(super) fn remove_parameters(url: &mut Url, is_unwanted: impl Fn(&str) -> bool) {
    let Some(query) = url.query() else { return };
    let is_kept = |pair: &&str| url::form_urlencoded::parse(pair.as_bytes()).all(|(name, _)| !is_unwanted(&name));
    let kept = query.split('&').filter(is_kept).collect::<Vec<_>>().join("&");
    url.set_query(Some(kept.as_str()).filter(|kept| !kept.is_empty()));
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
