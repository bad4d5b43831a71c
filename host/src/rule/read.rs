//! Reads one source's documents into rules, faults and notices.

use std::sync::LazyLock;

use serde_json::Value;

use super::spec::RuleDocument;
use super::{Class, RuleKind};
use super::{Rule, Site, validate};
use crate::document::Origin;
use crate::document::{Diagnostic, Document, Parsed, Problem, faults, typed};

static SCHEMA: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(RuleDocument).to_value());

#[derive(Default)]
pub struct SourceRules {
    pub rules: Vec<Rule>,
    pub classes: Vec<Class>,
    /// They are read once their classes are known.
    pub namespace_rules: Vec<Document>,
    /// The names of the rules that were refused, where they could be made out.
    pub refused: Vec<String>,
    pub refused_classes: Vec<String>,
    pub faults: Vec<Diagnostic>,
    pub notices: Vec<Diagnostic>,
}

pub fn read(parsed: &Parsed, site: &Site) -> SourceRules {
    let mut source = SourceRules::default();
    let documents = match parsed {
        Parsed::Documents(documents) => documents.clone(),
        Parsed::Blank => return source,
        Parsed::Unreadable(fault) => return SourceRules { faults: vec![fault.clone()], ..source },
    };
    for Document { mut value, origin } in documents {
        if let Some(what) = something_else(&value) {
            source.notices.push(origin.locate(&Problem::new("", format!("skipped {what}, which is not a rule"))));
            continue;
        }
        drop_server_fields(&mut value);
        let (read, refused) = match value["kind"].as_str().and_then(RuleKind::named) {
            Some(RuleKind::NamespaceRule) => {
                source.namespace_rules.push(Document { value, origin });
                continue;
            }
            Some(RuleKind::RuleClass) => {
                let class = Class::read(&mut value, &origin, site);
                (class.map(|class| source.classes.push(class)), &mut source.refused_classes)
            }
            Some(RuleKind::Rule) | None => {
                (rule(&mut value, &origin, site).map(|rule| source.rules.push(rule)), &mut source.refused)
            }
        };
        if let Err(problems) = read {
            refused.extend(value["metadata"]["name"].as_str().map(str::to_owned));
            source.faults.extend(faults(problems, &origin));
        }
    }
    source
}

fn rule(value: &mut Value, origin: &Origin, site: &Site) -> Result<Rule, Vec<Problem>> {
    let document = typed::<RuleDocument>(value, &SCHEMA, origin)?;
    validate::rule(document, &value["spec"], origin, site)
        .and_then(validate::without_mistakes)
        .map_err(|problem| vec![problem])
}

/// So that the output of `kubectl get -o yaml` reads like the file that was applied.
fn drop_server_fields(document: &mut Value) {
    const FIELDS: [&str; 9] = [
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "finalizers",
        "generation",
        "managedFields",
        "ownerReferences",
        "resourceVersion",
        "uid",
    ];
    if let Some(Value::Object(metadata)) = document.get_mut("metadata") {
        metadata.retain(|field, _| !FIELDS.contains(&field.as_str()));
    }
    document.as_object_mut().and_then(|fields| fields.remove("status"));
}

/// The JSON Schema of a rule.
pub fn schema() -> &'static Value {
    &SCHEMA
}

/// Names a document that is plainly not meant as a rule. A doubtful one is checked as a rule.
fn something_else(document: &Value) -> Option<String> {
    let fields = document.as_object()?;
    let api_version = document["apiVersion"].as_str();
    let ours = api_version.is_some_and(|text| text.to_ascii_lowercase().contains("epilogue"))
        || (document["spec"].get("plugin").is_some() && document["spec"].get("match").is_some());
    let has_a_rule_key = || {
        let is_rule_key = |key: &String| {
            ["apiversion", "kind", "spec", "match", "plugin"].contains(&key.to_ascii_lowercase().as_str())
        };
        fields.keys().any(is_rule_key)
    };
    match (document["kind"].as_str(), api_version) {
        _ if ours => None,
        (Some(kind), Some(api_version)) => Some(format!("a {kind} of {api_version}")),
        (Some(kind), None) if !kind.eq_ignore_ascii_case("rule") && !"Rule".starts_with(kind) => {
            Some(format!("a {kind}"))
        }
        _ if has_a_rule_key() => None,
        _ => Some("a document with no kind".to_owned()),
    }
}
