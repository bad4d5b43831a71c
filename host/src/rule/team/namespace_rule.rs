//! From a NamespaceRule document and its class to a [`Rule`].

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::{Class, Membership};
use crate::document::{Document, Origin, Problem, typed};
use crate::rule::spec::team::{TeamDocument, TeamSpec};
use crate::rule::{Rule, Site, names, validate};

/// The fields that a team has a say in.
const OWN: [&str; 7] = ["match", "config", "mode", "onUnmatch", "retire", "deadline", "skipWhen"];

static SCHEMA: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(TeamDocument<TeamSpec>).to_value());

/// What a team wrote.
#[derive(Clone)]
pub struct NamespaceRule {
    pub name: String,
    pub spec: Value,
    pub origin: Origin,
}

impl NamespaceRule {
    pub const MAX_SPEC_BYTES: usize = 16 << 10;
    /// Parsed, a value can take a hundred times the room of its text.
    const MOST_VALUES: usize = 500;
    pub const MOST_ENTRIES: usize = 8;

    pub fn check_size(spec: &Value) -> Result<(), Problem> {
        if spec.to_string().len() > Self::MAX_SPEC_BYTES || values(spec) > Self::MOST_VALUES {
            return Err(Problem::new(
                "/spec",
                format!("is over the limit of {} KiB or {} values", Self::MAX_SPEC_BYTES >> 10, Self::MOST_VALUES),
            ));
        }
        Ok(())
    }

    /// Checks its form. The caller has dealt with its namespace.
    pub fn read(Document { mut value, origin }: Document) -> Result<Self, Vec<Problem>> {
        value.get_mut("metadata").and_then(|metadata| metadata.as_object_mut()?.remove("namespace"));
        Self::check_size(&value["spec"]).map_err(|problem| vec![problem])?;
        let document = typed::<TeamDocument<TeamSpec>>(&mut value, &SCHEMA, &origin)?;
        validate::check_api_version(&document.api_version).map_err(|problem| vec![problem])?;
        Ok(Self { name: document.metadata.name, spec: value["spec"].take(), origin })
    }

    pub fn class(&self) -> &str {
        self.spec["class"].as_str().unwrap_or_default()
    }

    /// Without the entries for kinds that the class does not list.
    pub fn narrowed_to(mut self, class: &Class) -> Self {
        if let Some(Value::Array(entries)) = self.spec.get_mut("match") {
            entries.retain(|entry| is_listed(entry, class));
        }
        self
    }

    pub fn join(&self, namespace: &str, class: &Arc<Class>, site: &Site) -> Result<Rule, Problem> {
        names::check_rule(&self.name).map_err(Problem::at("/metadata/name"))?;
        if !class.admits(namespace) {
            return Err(Problem::new("/spec/class", format!("class {} is not for namespace {namespace}", class.name)));
        }
        let name = format!("{namespace}/{}", self.name);
        let own = OWN.iter().filter_map(|field| Some(((*field).to_owned(), self.spec.get(field)?.clone())));
        // The class comes last, so that its config wins.
        let mut spec: Value = own.chain(class.given()).collect();
        spec["match"] = self.entries(namespace, class)?;
        spec["finalizer"] = json!({"name": site.instance.default_finalizer(&name)});
        let mut rule = Rule::from_spec(&name, &spec, site).and_then(validate::without_mistakes)?;
        rule.source["class"] = class.name.as_str().into();
        rule.team = Some(Arc::new(Membership { class: class.clone(), spec: self.spec.clone() }));
        rule.origin = self.origin.clone();
        Ok(rule)
    }

    fn entries(&self, namespace: &str, class: &Class) -> Result<Value, Problem> {
        let entries = self.spec["match"].as_array().map_or(&[][..], Vec::as_slice);
        if entries.len() > Self::MOST_ENTRIES {
            return Err(Problem::new("/spec/match", format!("may have at most {} entries", Self::MOST_ENTRIES)));
        }
        let confine = |(index, entry): (usize, &Value)| {
            if !is_listed(entry, class) {
                let listed =
                    class.widest.matches.iter().map(|entry| format!("{} of {}", entry.kind, entry.api_version));
                let message = format!("class {} allows only {}", class.name, listed.collect::<Vec<_>>().join(", "));
                return Err(Problem::new(format!("/spec/match/{index}/kind"), message));
            }
            let mut entry = entry.clone();
            entry["namespaces"] = json!([namespace]);
            Ok(entry)
        };
        entries.iter().enumerate().map(confine).collect()
    }
}

fn values(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(values).sum::<usize>(),
        Value::Object(fields) => 1 + fields.values().map(values).sum::<usize>(),
        _ => 1,
    }
}

fn is_listed(entry: &Value, class: &Class) -> bool {
    class
        .widest
        .matches
        .iter()
        .any(|listed| entry["apiVersion"] == *listed.api_version && entry["kind"] == *listed.kind)
}
