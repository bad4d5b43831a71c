//! A label selector as Kubernetes objects spell it. In this form a template's value cannot become syntax.

use std::collections::BTreeMap;

use epilogue_sdk::ConfigError;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::templates::Templates;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    #[serde(default)]
    match_labels: BTreeMap<String, String>,
    #[serde(default)]
    match_expressions: Vec<Expression>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Expression {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn check(&self, at: &str, templates: Templates) -> Result<(), ConfigError> {
        if self.match_labels.is_empty() && self.match_expressions.is_empty() {
            return Err(ConfigError::at(at, "is empty, and would select every object of the kind"));
        }
        let needs_a_label = |expression: &Expression| matches!(expression.operator, Operator::In | Operator::Exists);
        if self.match_labels.is_empty() && !self.match_expressions.iter().any(needs_a_label) {
            return Err(ConfigError::at(at, "only rules objects out, and would select every object without labels"));
        }
        for (key, value) in &self.match_labels {
            let at = format!("{at}/matchLabels/{}", key.replace('~', "~0").replace('/', "~1"));
            check_label(&at, key, std::slice::from_ref(value), templates)?;
        }
        for (index, Expression { key, operator, values }) in self.match_expressions.iter().enumerate() {
            let at = format!("{at}/matchExpressions/{index}");
            let takes_values = matches!(operator, Operator::In | Operator::NotIn);
            if takes_values == values.is_empty() {
                let why = if takes_values { "needs at least one value" } else { "must be left out with this operator" };
                return Err(ConfigError::at(format!("{at}/values"), why));
            }
            check_label(&at, key, values, templates)?;
        }
        Ok(())
    }

    /// The selector in the syntax of a list request.
    pub fn query(&self) -> String {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(|Expression { key, operator, values }| match operator {
            Operator::In => format!("{key} in ({})", values.join(",")),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            Operator::Exists => key.clone(),
            Operator::DoesNotExist => format!("!{key}"),
        });
        labels.chain(expressions).collect::<Vec<_>>().join(",")
    }
}

fn check_label(at: &str, key: &str, values: &[String], templates: Templates) -> Result<(), ConfigError> {
    if !templates.accepts(key, is_key) {
        return Err(ConfigError::at(at, format!("{key:?} is not a label's key")));
    }
    match values.iter().find(|value| !templates.accepts(value, is_value)) {
        Some(value) => Err(ConfigError::at(
            at,
            format!("{value:?} is not a label's value: up to 63 letters and digits, with -, _ and . between them"),
        )),
        None => Ok(()),
    }
}

fn is_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_word(prefix, 253) && is_word(name, 63),
        None => is_word(text, 63),
    }
}

fn is_value(text: &str) -> bool {
    text.is_empty() || is_word(text, 63)
}

fn is_word(text: &str, longest: usize) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
}
