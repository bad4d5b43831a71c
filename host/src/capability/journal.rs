//! What a plugin asked for, got and said, for `epilogue try` and `epilogue test`.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde_json::Value;

use crate::object::api_group;
use crate::sandbox::{
    CallError, Collection, ErrorKind, HttpRequest, HttpResponse, KubeCall, KubeRequest, TcpAction, TcpRequest,
};

#[derive(Default)]
pub struct Journal(Mutex<Vec<Entry>>);

pub enum Entry {
    Call(Box<Call>),
    Log(String),
}

pub enum Call {
    Kubernetes(KubernetesCall),
    Http(HttpCall),
    Sql(SqlCall),
    Tcp(TcpCall),
}

#[derive(Clone)]
pub struct KubernetesCall {
    /// As kubectl would spell it.
    pub line: String,
    pub verb: &'static str,
    pub collection: Collection,
    pub body: Value,
    pub reply: Result<Value, CallError>,
}

#[derive(Clone)]
pub struct HttpCall {
    /// `METHOD URL`
    pub line: String,
    /// The plugin's own, by lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    /// Its grant is `readOnly`.
    pub is_read: bool,
    pub reply: Result<HttpResponse, CallError>,
}

#[derive(Clone)]
pub struct SqlCall {
    /// `sql CONNECTION: STATEMENT`
    pub line: String,
    /// On one line.
    pub statement: String,
    /// The parameters.
    pub body: Value,
    pub is_read: bool,
    pub reply: Result<Value, CallError>,
}

#[derive(Clone)]
pub struct TcpCall {
    /// `tcp VERB ADDRESS`
    pub line: String,
    pub verb: &'static str,
    pub address: String,
    /// What was sent, as text.
    pub body: Value,
    pub is_read: bool,
    pub reply: Result<Vec<u8>, CallError>,
}

/// A call that is under way. It keeps its position in the journal, since replies may come in another order.
pub(super) struct OpenEntry<'a, R> {
    journal: &'a Journal,
    index: usize,
    record: R,
}

impl<R: Clone + Into<Call>> OpenEntry<'_, R> {
    pub fn update(&mut self, change: impl FnOnce(&mut R)) {
        change(&mut self.record);
        if let Some(Entry::Call(call)) = self.journal.0.lock().get_mut(self.index) {
            **call = self.record.clone().into();
        }
    }
}

impl Journal {
    pub fn take(&self) -> Vec<Entry> {
        std::mem::take(&mut self.0.lock())
    }

    pub(super) fn open<R: Clone + Into<Call>>(&self, record: R) -> OpenEntry<'_, R> {
        let mut entries = self.0.lock();
        entries.push(Entry::Call(Box::new(record.clone().into())));
        OpenEntry { journal: self, index: entries.len() - 1, record }
    }

    pub(super) fn log(&self, line: &str) {
        self.0.lock().push(Entry::Log(line.to_owned()));
    }
}

impl Entry {
    pub fn call(&self) -> Option<&Call> {
        match self {
            Self::Call(call) => Some(call),
            Self::Log(_) => None,
        }
    }
}

impl Call {
    pub fn line(&self) -> &str {
        match self {
            Self::Kubernetes(KubernetesCall { line, .. })
            | Self::Http(HttpCall { line, .. })
            | Self::Sql(SqlCall { line, .. })
            | Self::Tcp(TcpCall { line, .. }) => line,
        }
    }

    /// JSON where it parses, else text. Null if there is none.
    pub fn body(&self) -> &Value {
        match self {
            Self::Kubernetes(KubernetesCall { body, .. })
            | Self::Http(HttpCall { body, .. })
            | Self::Sql(SqlCall { body, .. })
            | Self::Tcp(TcpCall { body, .. }) => body,
        }
    }

    /// Whether a dry run really sends it.
    pub fn is_read(&self) -> bool {
        match self {
            Self::Kubernetes(call) => ["get", "list"].contains(&call.verb),
            Self::Http(HttpCall { is_read, .. })
            | Self::Sql(SqlCall { is_read, .. })
            | Self::Tcp(TcpCall { is_read, .. }) => *is_read,
        }
    }

    pub fn error(&self) -> Option<&CallError> {
        match self {
            Self::Kubernetes(call) => call.reply.as_ref().err(),
            Self::Http(call) => call.reply.as_ref().err(),
            Self::Sql(call) => call.reply.as_ref().err(),
            Self::Tcp(call) => call.reply.as_ref().err(),
        }
    }

    /// Whether the host turned it down, so that it would not have been sent in any run.
    pub fn was_refused(&self) -> bool {
        self.error()
            .is_some_and(|error| matches!(error.kind, ErrorKind::Denied | ErrorKind::Invalid | ErrorKind::UnknownKind))
    }
}

impl From<KubernetesCall> for Call {
    fn from(call: KubernetesCall) -> Self {
        Self::Kubernetes(call)
    }
}

impl From<HttpCall> for Call {
    fn from(call: HttpCall) -> Self {
        Self::Http(call)
    }
}

impl From<SqlCall> for Call {
    fn from(call: SqlCall) -> Self {
        Self::Sql(call)
    }
}

impl From<TcpCall> for Call {
    fn from(call: TcpCall) -> Self {
        Self::Tcp(call)
    }
}

impl KubernetesCall {
    pub(super) fn new(KubeRequest { collection, call, options }: &KubeRequest) -> Self {
        let options: Value = options.parse().unwrap_or_default();
        let (name, body) = match call {
            KubeCall::Get { name } => (Some(name.clone()), Value::Null),
            KubeCall::List => (None, Value::Null),
            KubeCall::Create { object } => {
                let object = json_or_text(object.as_bytes());
                let name = ["name", "generateName"].iter().find_map(|field| object["metadata"][field].as_str());
                (name.map(str::to_owned), object)
            }
            KubeCall::Patch { name, patch } => (Some(name.clone()), json_or_text(patch.as_bytes())),
            KubeCall::Delete { name, .. } => {
                let has_options = options.as_object().is_some_and(|all| !all.is_empty());
                (Some(name.clone()), if has_options { options.clone() } else { Value::Null })
            }
        };
        let kind = format!("{}.{}", collection.kind, api_group(&collection.api_version));
        let mut words = vec![call.verb().to_owned(), kind.trim_end_matches('.').to_owned()];
        words.extend(name);
        let flags = [
            ("-n", collection.namespace.as_deref()),
            ("-l", options["labelSelector"].as_str()),
            ("--field-selector", options["fieldSelector"].as_str()),
            ("--subresource", options["subresource"].as_str()),
        ];
        for (flag, value) in flags {
            words.extend(value.filter(|value| !value.is_empty()).map(|value| format!("{flag} {value}")));
        }
        Self { line: words.join(" "), verb: call.verb(), collection: collection.clone(), body, reply: unanswered() }
    }
}

impl HttpCall {
    pub(super) fn new(request: &HttpRequest) -> Self {
        Self {
            line: format!("{} {}", request.method, request.url),
            headers: request.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.clone())).collect(),
            body: json_or_text(&request.body),
            is_read: false,
            reply: unanswered(),
        }
    }
}

impl SqlCall {
    pub(super) fn new(connection: &str, statement: &str) -> Self {
        let statement = on_one_line(statement);
        Self {
            line: format!("sql {connection}: {statement}"),
            statement,
            body: Value::Null,
            is_read: false,
            reply: unanswered(),
        }
    }
}

impl TcpCall {
    pub(super) fn new(request: &TcpRequest) -> Self {
        let (verb, address, body) = match &request.action {
            TcpAction::Connect { address } => ("connect", address.as_str(), Value::Null),
            TcpAction::Send { data } => ("send", "", String::from_utf8_lossy(data).into()),
            TcpAction::Receive { .. } => ("receive", "", Value::Null),
            TcpAction::Close => ("close", "", Value::Null),
        };
        let mut call =
            Self { line: String::new(), verb, address: String::new(), body, is_read: false, reply: unanswered() };
        call.aim_at(address);
        call
    }

    pub(super) fn aim_at(&mut self, address: &str) {
        (self.line, self.address) = (format!("tcp {} {address}", self.verb), address.to_owned());
    }
}

pub fn on_one_line(statement: &str) -> String {
    statement.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn unanswered<T>() -> Result<T, CallError> {
    Err(CallError::unavailable("the attempt ended before the reply came"))
}

/// A JSON object or array where the bytes are one, else text. Null if there are none.
pub fn json_or_text(bytes: &[u8]) -> Value {
    let text = || if bytes.is_empty() { Value::Null } else { String::from_utf8_lossy(bytes).into() };
    serde_json::from_slice(bytes).ok().filter(|json: &Value| json.is_object() || json.is_array()).unwrap_or_else(text)
}
