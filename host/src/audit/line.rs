//! One line of the audit log. Within a version, the format only gains fields.

use jiff::Timestamp;
use serde::Serialize;

use crate::object::{Identity, Object};
use crate::rule::Rule;
use crate::text;

const VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    Cleaned,
    LetGo,
    /// Someone else took the finalizer off a deleting object.
    Bypassed,
    /// The object was deleted without the finalizer.
    Missed,
    IdChanged,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Line {
    version: u32,
    time: Timestamp,
    rule: String,
    object: Subject,
    uid: String,
    pub resource_id: Option<String>,
    plugin_digest: Option<String>,
    decision: Decision,
    /// For a let-go, one word for how it was asked for.
    cause: Option<&'static str>,
    /// The host or the user that decided. Nobody can tell who bypassed a finalizer or edited an id.
    by: Option<String>,
    reason: String,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Subject {
    api_version: String,
    kind: String,
    namespace: Option<String>,
    name: String,
}

impl Line {
    pub fn new(decision: Decision, object: &Object, rule: &Rule, plugin_digest: Option<&str>, reason: &str) -> Self {
        let Identity { namespace, name, uid } = object.identity();
        Self {
            version: VERSION,
            time: Timestamp::now(),
            rule: rule.name.clone(),
            object: Subject {
                api_version: object.api_version().to_owned(),
                kind: object.kind().to_owned(),
                namespace,
                name,
            },
            uid,
            resource_id: rule.resource_id(object).ok().flatten(),
            plugin_digest: plugin_digest.map(str::to_owned),
            decision,
            cause: None,
            by: None,
            reason: reason.to_owned(),
        }
    }

    pub fn by(self, who: &str) -> Self {
        Self { by: Some(who.to_owned()), ..self }
    }

    pub fn because(self, cause: &'static str) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// For one that was prepared before it was known to be needed.
    pub fn restamped(self) -> Self {
        Self { time: Timestamp::now(), ..self }
    }

    pub(super) fn to_text(&self) -> serde_json::Result<String> {
        Ok(text::inert_json(&serde_json::to_string(self)?) + "\n")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rule::for_test;

    #[test]
    fn version_1_is_written_as_its_fixture_has_it() {
        let rule =
            for_test("{plugin: p, match: [{apiVersion: v1, kind: Service}], resource: {id: '{{ object.spec.id }}'}}");
        let metadata = json!({"namespace": "shop", "name": "web", "uid": "0b5c"});
        let object =
            Object::new(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"id": "é"}}));
        let line = |decision, reason| Line::new(decision, &object, &rule, Some("sha256:9f2a"), reason);
        let lines = [
            line(Decision::Cleaned, "a \"note\"}\n{\u{1b}[2J\u{9b}\u{2028}").by("host"),
            line(Decision::LetGo, "why").by("ada").because("release"),
            line(Decision::Bypassed, ""),
            line(Decision::Missed, ""),
            line(Decision::IdChanged, ""),
        ];
        let time = "2026-01-05T09:00:00.25Z".parse().unwrap();
        let written = lines.map(|line| Line { time, ..line }.to_text().unwrap()).concat();
        assert_eq!(written, include_str!("../../../tests/fixtures/audit-log-v1.jsonl"));
    }
}
