//! What the sandbox needs from outside to run a cleanup.

use std::sync::Arc;
use std::time::Duration;

use crate::object::Object;
use crate::outcome::{Cause, Saved};
use crate::sandbox::Config;
pub use crate::sandbox::bindings::epilogue::plugin::http::{Request as HttpRequest, Response as HttpResponse};
pub use crate::sandbox::bindings::epilogue::plugin::kubernetes::Collection;
pub use crate::sandbox::bindings::epilogue::plugin::types::{CallError, ErrorKind};

/// The calls that reach beyond the sandbox. Nothing in their arguments has been checked.
#[async_trait::async_trait]
pub trait Capabilities: Send + Sync {
    /// Returns JSON.
    async fn kubernetes(&self, request: KubeRequest) -> Result<String, CallError>;

    async fn http(&self, request: HttpRequest) -> Result<HttpResponse, CallError>;

    /// Returns JSON.
    async fn sql(&self, request: SqlRequest) -> Result<String, CallError>;

    /// Returns what was received, if anything.
    async fn tcp(&self, request: TcpRequest) -> Result<Vec<u8>, CallError>;

    /// Gets each line that the plugin logs, and its backtrace, for a person who watches the attempt.
    fn on_log(&self, line: &str);

    /// Whether a reply has come, and waits for the host's budget.
    fn is_short_of_room(&self) -> bool {
        false
    }
}

pub struct KubeRequest {
    pub collection: Collection,
    pub call: KubeCall,
    /// JSON.
    pub options: String,
}

#[derive(Debug)]
pub enum KubeCall {
    Get { name: String },
    List,
    Create { object: String },
    Patch { name: String, patch: String },
    Delete { name: String, uid: String },
}

impl KubeCall {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Get { .. } => "get",
            Self::List => "list",
            Self::Create { .. } => "create",
            Self::Patch { .. } => "patch",
            Self::Delete { .. } => "delete",
        }
    }
}

pub struct SqlRequest {
    pub connection: String,
    pub statement: String,
    /// JSON.
    pub options: String,
}

pub struct TcpRequest {
    /// Tells an attempt's connections apart.
    pub connection: u32,
    pub action: TcpAction,
}

pub enum TcpAction {
    Connect { address: String },
    Send { data: Vec<u8> },
    Receive { most: usize, timeout: Option<Duration> },
    Close,
}

/// Gives the whole target, for a plugin that asks for it. If it cannot, its owner cancels the attempt.
pub type LiveRead = futures::future::BoxFuture<'static, Arc<Object>>;

/// What a plugin may learn and do in one attempt.
pub struct AttemptContext {
    pub rule: String,
    /// Null for an inventory.
    pub object: Arc<Object>,
    pub live_read: Option<LiveRead>,
    pub resource_id: Option<String>,
    pub cause: Cause,
    pub number: u32,
    /// A person has run `epilogue retry` since the last attempt.
    pub retry_requested: bool,
    pub saved: Saved,
    pub config: Config,
    pub capabilities: Arc<dyn Capabilities>,
}

impl AttemptContext {
    /// For a call that has no earlier attempts and no resource.
    pub fn first(rule: String, object: Arc<Object>, config: Config, capabilities: Arc<dyn Capabilities>) -> Self {
        let (cause, saved) = (Cause::Deleted, Saved::default());
        Self {
            rule,
            object,
            live_read: None,
            resource_id: None,
            cause,
            number: 1,
            retry_requested: false,
            saved,
            config,
            capabilities,
        }
    }
}

impl CallError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, status: None, message: message.into() }
    }

    pub fn api(status: u16, message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Api, status: Some(status), message: message.into() }
    }

    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Denied, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }
}
