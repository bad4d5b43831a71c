//! The `status` of a Rule, RuleClass or NamespaceRule.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::rule::Standing;

/// What the host says of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectStatus {
    /// The generation that the conditions are about.
    pub observed_generation: i64,
    /// Ready says that it works as written. Stalled says that a person has to act, and Reconciling that the host is still at work.
    pub conditions: Vec<Condition>,
    #[serde(flatten)]
    pub counts: Counts,
    /// For a class, how many NamespaceRules use it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<usize>,
    /// The digest of the plugin that runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin_digest: Option<String>,
    /// The finalizer that the rule puts on objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finalizer: Option<String>,
    /// For a NamespaceRule, the version that runs. It differs from the spec while that does not load.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_force: Option<InForce>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Counts {
    /// Objects that have the finalizer.
    pub protected: usize,
    /// Objects that wait for their cleanup. Each says why in its status annotation.
    pub held: usize,
    /// Held objects that will stay so until a person acts.
    pub stuck: usize,
    /// Objects that have the finalizer, and that the rule no longer covers.
    pub orphans: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Ready, Stalled or Reconciling.
    pub r#type: String,
    /// True, False or Unknown.
    pub status: String,
    /// One word for the cause.
    pub reason: String,
    /// The cause, for people.
    pub message: String,
    /// The generation that this is about.
    #[serde(default)]
    pub observed_generation: i64,
    /// When the status last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InForce {
    /// The spec, as far as the class allows it.
    pub spec: Value,
    pub standing: Standing,
}

impl ObjectStatus {
    /// Without a status, GitOps tools would take an object for a healthy one.
    pub fn unread() -> Self {
        let ready = Condition {
            r#type: "Ready".to_owned(),
            status: "Unknown".to_owned(),
            reason: "Pending".to_owned(),
            message: "it waits for a host with --cluster-rules to read it".to_owned(),
            observed_generation: 0,
            last_transition_time: Timestamp::UNIX_EPOCH,
        };
        Self { observed_generation: -1, conditions: vec![ready], ..Self::default() }
    }

    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == "Ready")
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.protected += other.protected;
        self.held += other.held;
        self.stuck += other.stuck;
        self.orphans += other.orphans;
    }
}
