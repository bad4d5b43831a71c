//! The rule format, as it is written.

mod allow;
mod credential;
pub mod team;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

pub use allow::*;
pub use credential::*;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RuleDocument {
    pub api_version: String,
    pub kind: String,
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    pub name: String,
    /// For people and other tools.
    #[serde(default, rename = "labels")]
    _labels: BTreeMap<String, String>,
    /// For people and other tools.
    #[serde(default, rename = "annotations")]
    _annotations: BTreeMap<String, String>,
}

/// Which objects get a finalizer, and which plugin cleans up for them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    /// Any entry may match.
    #[serde(rename = "match")]
    pub matches: Vec<Match>,
    /// NAME.wasm beside the rule, else a bundled plugin; or oci://REGISTRY/NAME@sha256:DIGEST.
    pub plugin: String,
    /// The plugin's own settings. Strings may hold {{ CEL }} templates.
    pub config: Option<Value>,
    /// What the plugin may touch. The default is nothing.
    #[serde(default)]
    pub allow: Allow,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default)]
    pub on_unmatch: OnUnmatch,
    /// The finalizer's name, and who adds it.
    #[serde(default)]
    pub finalizer: Finalizer,
    /// What attempts may use.
    #[serde(default)]
    pub limits: Limits,
    /// The back-off after a failed attempt.
    #[serde(default)]
    pub retry: Retry,
    /// Finalizers that must be gone from the object first.
    #[serde(default)]
    pub after: Vec<After>,
    /// For mode Retire.
    #[serde(default)]
    pub retire: Retire,
    /// How long a cleanup may take. The default is for ever.
    pub deadline: Option<Deadline>,
    pub brake: Option<Brake>,
    /// The outside thing that an object stands for.
    pub resource: Option<Resource>,
    /// A CEL condition on the deleting `object`. True lets it go without cleanup.
    #[serde(default, deserialize_with = "narrowing")]
    pub skip_when: Option<String>,
    /// False ignores the skip annotation. The default is true.
    pub allow_skip: Option<bool>,
    /// Watch saves the read before a cleanup, which may then start from a copy that is 250 ms old. The default is Live.
    #[serde(default)]
    pub freshness: Freshness,
}

/// What an attempt starts from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
pub enum Freshness {
    #[default]
    Live,
    Watch,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Resource {
    /// A template for the thing's name, which config and grants have as `resource.id`.
    pub id: String,
    #[serde(default)]
    pub scope: OwnerScope,
    /// The plugin's own: how to list the ids that exist.
    pub inventory: Option<Value>,
    /// How often the host looks for leaks. The default is never.
    pub scan_every: Option<String>,
}

/// Where objects with one id count as its owners.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
pub enum OwnerScope {
    #[default]
    Namespace,
    Cluster,
}

/// Exactly one of rule and finalizer.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct After {
    /// The name of a rule that must finish first.
    pub rule: Option<String>,
    /// A finalizer that must be gone first.
    pub finalizer: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retire {
    /// This rule's name. Mode Retire needs it, since it cleans up for live objects.
    pub confirm: Option<String>,
    /// Rules that must have no object left before live objects are cleaned.
    #[serde(default)]
    pub after: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deadline {
    /// Counts from the first attempt.
    pub after: String,
    #[serde(default)]
    pub then: WhenOverdue,
}

/// What happens to an object that is still held at its deadline.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
pub enum WhenOverdue {
    #[default]
    Hold,
    Release,
}

/// Stops new cleanups once more than `max` objects need one within `per`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Brake {
    /// How many cleanups may start.
    pub max: i64,
    /// In how long a time, such as 10m.
    pub per: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Match {
    /// Such as v1 or apps/v1.
    pub api_version: String,
    /// As manifests spell it, such as Service.
    pub kind: String,
    /// Names, in which * stands for any text. The default is all namespaces.
    #[serde(default, deserialize_with = "narrowing")]
    pub namespaces: Option<Vec<String>>,
    /// Namespaces to leave out, written like `namespaces`.
    #[serde(default)]
    pub exclude_namespaces: Vec<String>,
    /// In kubectl's syntax.
    #[serde(default, deserialize_with = "narrowing")]
    pub label_selector: Option<String>,
    /// A CEL condition on `object`.
    #[serde(default, deserialize_with = "narrowing")]
    pub when: Option<String>,
}

/// Paused runs no cleanup. Release takes the finalizer off without one. Retire cleans up for live objects too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Active,
    Paused,
    Release,
    Retire,
}

/// What happens to the finalizer of a live object that stops matching.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
pub enum OnUnmatch {
    #[default]
    Keep,
    Release,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Finalizer {
    /// The default is epilogue.dev/ and the rule's name.
    pub name: Option<String>,
    /// False finishes a finalizer that someone else adds.
    pub add: Option<bool>,
    /// Honoured and removed, never added.
    #[serde(default)]
    pub former_names: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// Wall time for one attempt. The default is 30s.
    pub timeout: Option<String>,
    /// Memory for one attempt. The default is 64Mi.
    pub memory: Option<String>,
    /// Attempts at once. The default is 32.
    pub concurrency: Option<i64>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    /// The first back-off. The default is 1s.
    pub min: Option<String>,
    /// The longest back-off. The default is 5m.
    pub max: Option<String>,
}

/// A field whose absence changes which objects are meant. Left blank, it is more likely unfinished.
fn narrowing<'de, D: Deserializer<'de>, T: de::DeserializeOwned>(deserializer: D) -> Result<Option<T>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let blank =
        value.as_str().is_some_and(|text| text.trim().is_empty()) || value.as_array().is_some_and(Vec::is_empty);
    if blank {
        return Err(de::Error::custom("is empty, which could mean all or none; fill it in or remove it"));
    }
    T::deserialize(value).map(Some).map_err(de::Error::custom)
}
