//! A RuleClass and a NamespaceRule, as they are written.
#![expect(dead_code, reason = "the types check the documents, which are then joined as JSON")]

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Allow, Deadline, Limits, Metadata, Mode, OnUnmatch, Retry, narrowing};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TeamDocument<S> {
    pub api_version: String,
    kind: String,
    pub metadata: Metadata,
    pub spec: S,
}

/// What teams may use: a plugin, and all its access.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClassSpec {
    /// The namespaces that may use the class. In a name, * stands for any text.
    pub namespaces: Vec<String>,
    /// Namespaces that may not use it, though `namespaces` has them.
    #[serde(default)]
    pub exclude_namespaces: Vec<String>,
    /// The kinds that a team may match. All must be namespaced.
    pub kinds: Vec<ClassKind>,
    /// NAME.wasm in the host's directory, else a bundled plugin; or oci://REGISTRY/NAME@sha256:DIGEST.
    plugin: String,
    /// The plugin's settings, which teams then cannot supply. Needed if the class grants sql, tcp, auth.aws, Kubernetes writes or other namespaces.
    pub config: Option<Value>,
    /// What the plugin may touch. The default is nothing.
    #[serde(default)]
    pub allow: Allow,
    /// The rules of one namespace share the concurrency.
    #[serde(default)]
    limits: Limits,
    /// The back-off after a failed attempt.
    #[serde(default)]
    retry: Retry,
    /// The outside thing that an object stands for. Its owners are sought in the object's namespace.
    resource: Option<ClassResource>,
    /// False ignores the skip annotation. The default is true.
    allow_skip: Option<bool>,
    /// How many rules of this class each namespace may have. The default is 20.
    pub max_rules: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClassKind {
    /// Such as v1 or apps/v1. Teams must write the same version.
    pub api_version: String,
    /// As manifests spell it, such as Service.
    pub kind: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClassResource {
    /// A template for the thing's name, which config and grants have as `resource.id`.
    id: String,
}

/// Which objects of this namespace use a class, and with what config.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TeamSpec {
    /// The name of a RuleClass, which has the plugin and its access.
    pub class: String,
    /// Any entry may match.
    #[serde(rename = "match")]
    matches: Vec<TeamMatch>,
    /// The plugin's own settings, unless the class fixes them. Strings may hold {{ CEL }} templates.
    config: Option<Value>,
    #[serde(default)]
    mode: Mode,
    #[serde(default)]
    on_unmatch: OnUnmatch,
    /// For mode Retire.
    retire: Option<TeamRetire>,
    /// How long a cleanup may take. The default is for ever.
    deadline: Option<Deadline>,
    /// A CEL condition on the deleting `object`. True lets it go without cleanup.
    #[serde(default, deserialize_with = "narrowing")]
    skip_when: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TeamMatch {
    /// As the class lists it.
    api_version: String,
    /// One of the class's kinds.
    kind: String,
    /// In kubectl's syntax.
    #[serde(default, deserialize_with = "narrowing")]
    label_selector: Option<String>,
    /// A CEL condition on `object`.
    #[serde(default, deserialize_with = "narrowing")]
    when: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TeamRetire {
    /// This rule's name. Mode Retire needs it, since it cleans up for live objects.
    confirm: String,
}
