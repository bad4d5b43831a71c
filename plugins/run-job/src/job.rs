//! The Job: what we ask for, and what its status says.

use epilogue_sdk::kubernetes::Metadata;
use epilogue_sdk::{Target, Value, json};
use serde::Deserialize;

use crate::config::Config;
use crate::name::digest;

const TARGET_LABEL: &str = "run-job.epilogue.dev/target-uid";
const RULE_LABEL: &str = "run-job.epilogue.dev/rule";
const TEMPLATE_LABEL: &str = "run-job.epilogue.dev/template";

/// It has no owner: the garbage collector would remove it with the target, or for being in another namespace.
pub fn manifest(config: &Config, name: &str, target: &Target) -> Value {
    let template = &config.job_template;
    let mut labels = template.metadata.labels.clone();
    labels.insert(TARGET_LABEL.to_owned(), target.uid.clone());
    labels.insert(RULE_LABEL.to_owned(), target.rule());
    labels.insert(TEMPLATE_LABEL.to_owned(), template_digest(config));
    let mut spec = json!(template.spec.rest);
    if let Some(Value::Object(pod)) = spec.pointer_mut("/template/spec") {
        // A pod's own default, Always, is not valid in a Job.
        pod.entry("restartPolicy").or_insert("Never".into());
    }
    json!({"metadata": {"name": name, "labels": labels, "annotations": template.metadata.annotations}, "spec": spec})
}

fn template_digest(config: &Config) -> String {
    let template = &config.job_template;
    digest(&json!([template.metadata.labels, template.metadata.annotations, template.spec.rest]).to_string())
}

#[derive(Deserialize)]
pub struct Job {
    pub metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    active: u32,
    ready: Option<u32>,
    failed: u32,
    succeeded: u32,
    uncounted_terminated_pods: Uncounted,
    conditions: Vec<Condition>,
}

/// Pods that have ended, and are not yet in the counts.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Uncounted {
    failed: Vec<String>,
    succeeded: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

pub enum Progress {
    Idle,
    Suspended,
    Running { failures: u32 },
    Succeeded,
    Failed(String),
}

impl Progress {
    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed(_))
    }
}

impl Job {
    pub fn is_for(&self, target: &Target) -> bool {
        self.has_label(TARGET_LABEL, &target.uid) && self.has_label(RULE_LABEL, &target.rule())
    }

    pub fn is_made_from(&self, config: &Config) -> bool {
        self.has_label(TEMPLATE_LABEL, &template_digest(config))
    }

    /// Only `Complete` and `Failed` are final. Counts of pods and the other conditions come while pods still run.
    pub fn progress(&self) -> Progress {
        let holds = |name| self.status.conditions.iter().find(|one| one.r#type == name && one.status == "True");
        if let Some(Condition { reason, message, .. }) = holds("Failed") {
            Progress::Failed(format!("{reason} ({message})"))
        } else if holds("Complete").is_some() {
            Progress::Succeeded
        } else if holds("Suspended").is_some() {
            Progress::Suspended
        } else if self.status.active > 0 {
            Progress::Running { failures: self.status.failed }
        } else {
            Progress::Idle
        }
    }

    pub fn has_unready_pod(&self) -> bool {
        self.status.ready.is_some_and(|ready| ready < self.status.active)
    }

    pub fn ended_pods(&self) -> u32 {
        let Status { failed, succeeded, uncounted_terminated_pods: uncounted, .. } = &self.status;
        failed.saturating_add(*succeeded).saturating_add((uncounted.failed.len() + uncounted.succeeded.len()) as u32)
    }

    fn has_label(&self, key: &str, value: &str) -> bool {
        self.metadata.labels.get(key).is_some_and(|found| found == value)
    }
}
