//! One request, with a deadline and a bound on its reply.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::client::Body;
use serde_json::Value;

use super::{ApiError, Cluster, Queue};
use crate::metrics::METRICS;
use crate::reply_budget::{MAX_REPLY_BYTES, ReadError, ReplyRoom};
use crate::text::url_encoded;

/// The client has no read time-out, so a silent connection would hang for ever.
const DEADLINE: Duration = Duration::from_secs(30);
const MAX_ERROR_BYTES: usize = 1 << 20;

/// How much of each object to fetch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Depth {
    Metadata,
    Full,
}

#[derive(Debug)]
pub struct Request {
    method: Method,
    uri: String,
    accept: &'static str,
    content_type: &'static str,
    body: Vec<u8>,
    reply_limit: usize,
    queue: Queue,
}

impl Request {
    pub fn get(path: String) -> Self {
        const JSON: &str = "application/json";
        Self {
            method: Method::GET,
            uri: path,
            accept: JSON,
            content_type: JSON,
            body: Vec::new(),
            reply_limit: 16 << 20,
            queue: Queue::Others,
        }
    }

    pub fn list(path: String, depth: Depth) -> Self {
        let accept = match depth {
            Depth::Metadata => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
            Depth::Full => "application/json",
        };
        Self { accept, ..Self::get(path) }
    }

    pub fn create(path: String, object: &Value) -> Self {
        // Otherwise a misspelt field is dropped, and a Job could succeed without doing its work.
        Self::write(Method::POST, path, object).query("fieldManager", "epilogue").query("fieldValidation", "Strict")
    }

    pub fn replace(path: String, object: &Value) -> Self {
        Self::write(Method::PUT, path, object).query("fieldManager", "epilogue")
    }

    /// An array is a JSON patch, and anything else a merge patch.
    pub fn patch(path: String, patch: &Value) -> Self {
        let content_type =
            if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        Self { content_type, ..Self::write(Method::PATCH, path, patch) }.query("fieldManager", "epilogue")
    }

    pub fn delete(path: String, options: &Value) -> Self {
        Self::write(Method::DELETE, path, options)
    }

    fn write(method: Method, path: String, body: &Value) -> Self {
        Self { method, body: body.to_string().into_bytes(), ..Self::get(path) }
    }

    /// For one object or a watch. A list says its depth in [`Request::list`].
    pub fn depth(mut self, depth: Depth) -> Self {
        if depth == Depth::Metadata {
            self.accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
        }
        self
    }

    /// Adds a parameter, unless its value is empty.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.uri.contains('?') { '&' } else { '?' };
            self.uri = format!("{}{separator}{name}={}", self.uri, url_encoded(value));
        }
        self
    }

    pub fn queue(self, queue: Queue) -> Self {
        Self { queue, ..self }
    }

    pub fn reply_limit(mut self, bytes: usize) -> Self {
        self.reply_limit = bytes;
        self
    }
}

impl Cluster {
    pub async fn send(&self, request: Request) -> Result<Bytes, ApiError> {
        self.pass_rate_limit(request.queue).await;
        self.send_at_once(request).await
    }

    /// The reply counts towards the budget of plugins' replies.
    pub async fn send_for_plugin(&self, request: Request, room: &ReplyRoom) -> Result<Vec<u8>, ApiError> {
        self.pass_rate_limit(Queue::Plugins).await;
        let read = async {
            room.read(self.open(request).await?.into_data_stream(), None).await.map_err(|error| match error {
                ReadError::TooLarge => ApiError::TooLarge(MAX_REPLY_BYTES),
                ReadError::Failed(error) => ApiError::unreachable(error),
            })
        };
        within_deadline(read).await
    }

    async fn pass_rate_limit(&self, queue: Queue) {
        if let Some(rate_limit) = &self.rate_limit {
            rate_limit.pass(queue).await;
        }
    }

    /// Past the rate limit: a lease, a heartbeat or a list's next page would expire in its queue.
    pub(super) async fn send_at_once(&self, request: Request) -> Result<Bytes, ApiError> {
        let limit = request.reply_limit;
        within_deadline(async { collect(self.open(request).await?, limit).await }).await
    }

    /// Sends a request, and returns a successful reply's body unread.
    pub(super) async fn open(&self, request: Request) -> Result<Body, ApiError> {
        let built = http::Request::builder()
            .method(request.method.clone())
            .uri(&request.uri)
            .header(ACCEPT, request.accept)
            .header(CONTENT_TYPE, request.content_type)
            .body(Body::from(request.body))
            .map_err(ApiError::unreachable)?;
        self.check_lease()?;
        let mut counted = Counted { method: request.method, code: None };
        let (head, body) = self.client.send(built).await.map_err(ApiError::unreachable)?.into_parts();
        counted.code = Some(head.status);
        if head.status.is_success() {
            return Ok(body);
        }
        let path = request.uri.split('?').next().unwrap_or_default();
        Err(ApiError::from_reply(head.status, &collect(body, MAX_ERROR_BYTES).await?, path))
    }
}

/// Counts a request however it ends, a time-out included.
struct Counted {
    method: Method,
    code: Option<StatusCode>,
}

impl Drop for Counted {
    fn drop(&mut self) {
        METRICS.request(&self.method, self.code);
    }
}

pub(super) async fn within_deadline<T>(work: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let timed_out = |_| Err(ApiError::Unreachable(format!("timed out after {DEADLINE:?}")));
    tokio::time::timeout(DEADLINE, work).await.unwrap_or_else(timed_out)
}

async fn collect(body: Body, limit: usize) -> Result<Bytes, ApiError> {
    match Limited::new(body, limit).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(ApiError::TooLarge(limit)),
        Err(error) => Err(ApiError::unreachable(std::io::Error::other(error))),
    }
}
