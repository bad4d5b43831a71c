//! The case format, as it is written. `docs/cases.md` describes it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::outcome::Cause;

pub type Mapping = Map<String, Value>;

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: Option<String>,
    pub rule: Option<String>,
    /// Each key replaces that of the rule's `spec`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec: Mapping,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: CaseCause,
    #[serde(default)]
    pub object: Mapping,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Vec<Mapping>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kinds: Vec<KindEntry>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub http: Vec<Exchange>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sql: Vec<SqlExchange>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tcp: Vec<TcpExchange>,
    /// As if read back from the object before the first attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoint: Option<String>,
    #[serde(default)]
    pub attempts: Vec<Step>,
    /// In place of `object` and `attempts`: what is expected of a listing of the rule's inventory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inventory: Option<ExpectedInventory>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub again: Again,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CaseCause {
    #[default]
    Deleted,
    Retired,
}

#[derive(Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KindEntry {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plural: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespaced: Option<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub served: Option<bool>,
    /// A custom kind is taken to have both, unless this says otherwise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subresources: Option<Vec<Subresource>>,
    /// As in the CRD, such as `spec.color`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selectable_fields: Vec<String>,
    /// False lets the plugin write what is taken to be invalid, such as a field of a newer Kubernetes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub validate: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Subresource {
    Status,
    Scale,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exchange {
    /// `METHOD URL`, in which * stands for any text.
    pub request: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
    /// Text is sent as it is, and anything else as JSON.
    #[serde(default, skip_serializing_if = "is_default")]
    pub body: Value,
    /// No reply comes, for this reason.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlExchange {
    /// With its names quoted. * stands for any text.
    pub statement: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub columns: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rows: Vec<Vec<Value>>,
    /// The rows returned or changed. The default is the length of `rows`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub count: Option<u64>,
    /// The server refuses the statement with this code.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sqlstate: Option<String>,
    /// The server's message; or, without `sqlstate`, why no reply comes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TcpExchange {
    /// `HOST:PORT`, in which * stands for any text.
    pub address: String,
    /// What one send holds, in which * stands for any text. Without it, the entry is for the connect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub send: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reply: String,
    /// For bytes that are not text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reply_base64: String,
    /// The server then closes the connection.
    #[serde(default, skip_serializing_if = "is_default")]
    pub close: bool,
    /// The connect or the send fails, for this reason.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
}

/// The replies that one part of a case scripts.
pub struct Exchanges<'a> {
    pub http: &'a [Exchange],
    pub sql: &'a [SqlExchange],
    pub tcp: &'a [TcpExchange],
}

/// Exactly one of ids and error.
#[derive(PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExpectedInventory {
    pub calls: Option<Vec<ExpectedCall>>,
    /// In any order.
    pub ids: Option<Vec<String>>,
    /// Text that the reason for a failure contains.
    pub error: Option<String>,
}

/// One attempt: what changes before it, and what is expected of it.
#[derive(PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    #[serde(default, skip_serializing_if = "is_default")]
    pub given: Given,
    #[serde(default, skip_serializing_if = "is_default")]
    pub calls: Option<Vec<ExpectedCall>>,
    pub outcome: Ending,
    /// Text that the reason, or the note of a done, contains.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
}

#[derive(Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Given {
    pub add: Vec<Mapping>,
    /// Merge patches, by `KIND/NAME`.
    pub patch: BTreeMap<String, Mapping>,
    pub remove: Vec<String>,
    pub http: Vec<Exchange>,
    pub sql: Vec<SqlExchange>,
    pub tcp: Vec<TcpExchange>,
    /// The API server answers every call of this attempt with this status.
    pub api_error: Option<u16>,
    pub restart: bool,
    /// A person has run `epilogue retry`.
    pub retry: bool,
}

#[derive(Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum ExpectedCall {
    Line(String),
    Detailed(DetailedCall),
}

#[derive(Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DetailedCall {
    pub call: String,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    pub body: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Done,
    Wait,
    Retry,
    Stalled,
    /// Let go with no cleanup, since another object owns the resource.
    Shared,
    /// Let go with no cleanup, since `skipWhen` is true.
    Skipped,
}

/// The second run of a case that ends in done.
#[derive(Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Again {
    pub http: Vec<Exchange>,
    pub sql: Vec<SqlExchange>,
    pub tcp: Vec<TcpExchange>,
    pub attempts: Vec<Step>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl From<CaseCause> for Cause {
    fn from(cause: CaseCause) -> Self {
        match cause {
            CaseCause::Deleted => Self::Deleted,
            CaseCause::Retired => Self::Retired,
        }
    }
}

impl Ending {
    /// Whether the object loses its finalizer.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Shared | Self::Skipped)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Wait => "wait",
            Self::Retry => "retry",
            Self::Stalled => "stalled",
            Self::Shared => "shared",
            Self::Skipped => "skipped",
        }
    }
}

/// `*` stands for any text. `?` is itself, as URLs need.
pub fn fits(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatchPattern::<'*', '\0'>::new(pattern.trim()).matches(text)
}
