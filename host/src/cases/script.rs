//! What the calls of one offline case reach.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::cluster::Objects;
use super::format::{Exchange, KindEntry, fits};
use super::kinds;
use crate::capability::{Checked, Effects, Journal, Operation};
use crate::cluster::{Kind, KindName};
use crate::reply_budget::ReplyRoom;
use crate::rule::grant::HttpGrant;
use crate::sandbox::{CallError, ErrorKind, HttpResponse};

const HOST_NAMESPACE: &str = "epilogue";

#[derive(Default)]
pub struct Scripted {
    pub kinds: Vec<KindEntry>,
    pub objects: Mutex<Objects>,
    pub api_error: Mutex<Option<u16>>,
    pub replies: Mutex<Replies>,
    pub journal: Journal,
}

#[derive(Default)]
pub struct Replies {
    /// The first that fits answers. It is used up unless it is the last for its request.
    script: Vec<Exchange>,
    /// The DELETE requests that have succeeded.
    deleted: Vec<String>,
    pub unscripted: Vec<String>,
}

impl Replies {
    /// These take over from earlier ones for the same requests.
    pub fn put(&mut self, exchanges: &[Exchange]) {
        self.script.retain(|old| exchanges.iter().all(|new| new.request != old.request));
        self.script.splice(..0, exchanges.iter().cloned());
    }

    /// Most servers answer a second DELETE with 404, which is where plugins most often slip.
    pub fn forget_deleted(&mut self) {
        let gone = |request| Exchange { request, status: Some(404), ..Exchange::default() };
        let gone: Vec<_> = self.deleted.drain(..).map(gone).collect();
        self.put(&gone);
    }

    fn answer(&mut self, request: String) -> Result<HttpResponse, CallError> {
        let Some(place) = self.script.iter().position(|exchange| fits(&exchange.request, &request)) else {
            self.unscripted.push(request);
            return Err(CallError::unavailable("the case has no reply to this request"));
        };
        let is_last = self.script[place + 1..].iter().all(|later| later.request != self.script[place].request);
        let exchange = if is_last { self.script[place].clone() } else { self.script.remove(place) };
        if let Some(why) = exchange.error {
            return Err(CallError::unavailable(format!(
                "{} failed: {why}",
                request.split('?').next().unwrap_or_default()
            )));
        }
        let status = exchange.status.unwrap_or(200);
        if request.starts_with("DELETE ") && (200..300).contains(&status) {
            self.deleted.push(request);
        }
        let mut headers: Vec<_> =
            exchange.headers.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
        let body = match exchange.body {
            Value::Null => String::new(),
            Value::String(text) => text,
            json => {
                if headers.iter().all(|(name, _)| name != "content-type") {
                    headers.push(("content-type".to_owned(), "application/json".to_owned()));
                }
                json.to_string()
            }
        };
        Ok(HttpResponse { status, headers, body: body.into() })
    }
}

#[async_trait::async_trait]
impl Effects for Scripted {
    fn host_namespace(&self) -> &str {
        HOST_NAMESPACE
    }

    async fn kind(&self, name: &KindName) -> Result<Arc<Kind>, CallError> {
        let unknown = || CallError::new(ErrorKind::UnknownKind, format!("the cluster does not serve {name}"));
        kinds::lookup(&self.kinds, name).map(Arc::new).ok_or_else(unknown)
    }

    async fn kubernetes(&self, operation: Operation, _: &ReplyRoom) -> Result<String, CallError> {
        if let Some(status) = *self.api_error.lock() {
            return Err(CallError::api(status, format!("the API server answered {status}")));
        }
        self.objects.lock().answer(operation).map(|json| json.to_string())
    }

    async fn http(&self, request: &Checked, _: &HttpGrant, _: &ReplyRoom) -> Result<HttpResponse, CallError> {
        self.replies.lock().answer(format!("{} {}", request.method, request.url))
    }

    fn journal(&self) -> Option<&Journal> {
        Some(&self.journal)
    }
}
