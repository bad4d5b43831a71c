//! What a rule may write under `config`.

use epilogue_sdk::ConfigError;
use epilogue_sdk::config::{Interval, OneOrMany, is_namespace};
use epilogue_sdk::kubernetes::Propagation;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::selector::Selector;
use crate::templates::Templates;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Each is one selection or a list of them, and starts once all before it are gone.
    pub stages: Vec<OneOrMany<Selection>>,
    /// How long to wait between looks. The default is 2s.
    pub interval: Option<Interval>,
}

/// Objects of one kind, by name or by selector.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Selection {
    pub api_version: String,
    pub kind: String,
    pub name: Option<String>,
    pub selector: Option<Selector>,
    /// The default is the target's. Leave it out for a cluster-scoped kind.
    pub namespace: Option<String>,
    #[serde(default)]
    pub all_namespaces: bool,
    #[serde(default)]
    pub propagation_policy: Propagation,
    /// True if the kind's CRD may not be installed, in which case there is nothing to delete.
    #[serde(default)]
    pub optional: bool,
}

impl Config {
    pub fn check(&self, templates: Templates) -> Result<(), ConfigError> {
        if self.stages.is_empty() {
            return Err(ConfigError::at("/stages", "is empty, so nothing would be deleted"));
        }
        for (number, stage) in self.stages.iter().enumerate() {
            if stage.is_empty() {
                return Err(ConfigError::at(format!("/stages/{number}"), "selects nothing"));
            }
            for (index, selection) in stage.iter().enumerate() {
                selection.check(&format!("/stages/{number}{}", stage.pointer_to(index)), templates)?;
            }
        }
        Ok(())
    }
}

impl Selection {
    fn check(&self, at: &str, templates: Templates) -> Result<(), ConfigError> {
        let refuse = |field: &str, why: &str| Err(ConfigError::at(format!("{at}{field}"), why));
        for (field, text) in [("/apiVersion", &self.api_version), ("/kind", &self.kind)] {
            if text.trim().is_empty() {
                return refuse(field, "is empty");
            }
        }
        // It could only hide a misspelt kind.
        if self.optional && !templates.accepts(&self.api_version, |version| version.contains('.')) {
            return refuse("/optional", "is for a kind that a CRD defines, and this API group is built in");
        }
        match &self.namespace {
            Some(_) if self.all_namespaces => return refuse("/allNamespaces", "cannot go with `namespace`"),
            Some(name) if !templates.accepts(name, is_namespace) => {
                return refuse(
                    "/namespace",
                    &format!("{name:?} is not a namespace; for all, set `allNamespaces: true`"),
                );
            }
            _ => {}
        }
        match (&self.name, &self.selector) {
            (Some(name), None) if templates.accepts(name, is_name) => Ok(()),
            (Some(name), None) => refuse("/name", &format!("{name:?} is not the name of one object")),
            (None, Some(selector)) => selector.check(&format!("{at}/selector"), templates),
            (Some(_), Some(_)) => refuse("/selector", "cannot go with `name`"),
            (None, None) => refuse("", "needs a `name` or a `selector` that is not empty"),
        }
    }
}

/// A pattern or a padded name would find nothing, which passes for "already gone".
fn is_name(text: &str) -> bool {
    !["", ".", ".."].contains(&text) && text.trim() == text && !text.contains(['/', '%', '*'])
}

#[cfg(test)]
mod tests {
    use epilogue_sdk::{Value, json};

    use super::*;

    fn fault(mut selection: Value, templates: Templates) -> String {
        selection["apiVersion"] = json!("v1");
        selection["kind"] = json!("Pod");
        let config = Config::deserialize(json!({"stages": [[selection]]})).unwrap();
        config.check(templates).err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn a_selection_that_could_mean_more_or_less_than_it_says_is_refused() {
        let expression = |operator, values| json!({"selector": {"matchExpressions": [{"key": "a", "operator": operator, "values": values}]}});
        for (selection, expected) in [
            (json!({}), "/0/0: needs a `name`"),
            (json!({"name": ""}), "/name: \"\" is not"),
            (json!({"name": "web-*"}), "/name:"),
            (json!({"name": "a", "optional": true}), "/optional: is for a kind that a CRD defines"),
            (json!({"name": "web\n"}), "/name:"),
            (json!({"name": "a", "selector": {}}), "cannot go with `name`"),
            (json!({"name": "a", "namespace": "*"}), "set `allNamespaces: true`"),
            (json!({"name": "a", "namespace": ""}), "is not a namespace"),
            (json!({"name": "a", "namespace": "b", "allNamespaces": true}), "cannot go with `namespace`"),
            (json!({"selector": {"matchLabels": {}}}), "/selector: is empty"),
            (json!({"selector": {"matchLabels": {"!a": "b"}}}), "is not a label's key"),
            (json!({"selector": {"matchLabels": {"x.io/a": "b,c"}}}), "/matchLabels/x.io~1a: \"b,c\" is not"),
            (expression("NotIn", json!(["b"])), "only rules objects out"),
            (expression("DoesNotExist", json!([])), "only rules objects out"),
            (expression("In", json!([])), "/values: needs at least one"),
            (expression("Exists", json!(["b"])), "/values: must be left out"),
        ] {
            let fault = fault(selection.clone(), Templates::Pending);
            assert!(fault.contains(expected), "{selection}: {fault}");
        }
    }

    #[test]
    fn braces_pass_only_before_expansion() {
        let selection = json!({"selector": {"matchLabels": {"a": "{{ object.metadata.name }}"}}});
        assert_eq!(fault(selection.clone(), Templates::Pending), "");
        assert!(fault(selection, Templates::Expanded).contains("is not a label's value"));
    }
}
