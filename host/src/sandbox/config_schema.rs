//! Holds a config against everything that its plugin's JSON Schema says.

use anyhow::{Result, anyhow, ensure};
use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use crate::document::{Problem, Templates};

/// Validation runs in the host, where a few `$ref`s that fan out would keep a thread busy for good.
const MAX_UNFOLDED_VALUES: usize = 200_000;
const MAX_UNFOLDED_DEPTH: usize = 200;

pub struct ConfigSchema(Option<Validator>);

impl ConfigSchema {
    pub fn new(schema: &Value) -> Result<Self> {
        if schema.is_null() {
            return Ok(Self(None));
        }
        let mut walker = RefWalker { root: schema, open: Vec::new(), values: 0 };
        ensure!(
            walker.fits(schema, 0),
            "its configSchema may refer only to its own parts, as in #/$defs/Name, and may unfold to at most \
             {MAX_UNFOLDED_VALUES} values, {MAX_UNFOLDED_DEPTH} levels deep"
        );
        let validator = jsonschema::validator_for(schema).map_err(|error| {
            anyhow!("its configSchema is not a valid JSON Schema: {}", Problem::new(place(&error), error.to_string()))
        })?;
        Ok(Self(Some(validator)))
    }

    /// Leaves out whatever a pending template might yet mend.
    pub fn problems(&self, config: &Value, templates: Templates) -> Vec<Problem> {
        let pending = templates == Templates::Pending && has_template(config);
        let errors = self.0.iter().flat_map(|validator| validator.iter_errors(config));
        errors.flat_map(|error| certain(&error, pending)).take(20).collect()
    }
}

fn certain(error: &ValidationError<'_>, pending: bool) -> Vec<Problem> {
    let is_conditional = || error.schema_path().as_str().split('/').any(|step| ["then", "else"].contains(&step));
    let instance = error.instance();
    match error.kind() {
        _ if pending && (is_conditional() || (instance.is_string() && has_template(instance))) => Vec::new(),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let is_other_type =
                |inner: &ValidationError<'_>| matches!(inner.kind(), Kind::Type { .. }) && place(inner) == place(error);
            let branches = context.iter().map(|errors| {
                let problems: Vec<_> = errors.iter().flat_map(|inner| certain(inner, pending)).collect();
                (errors.iter().any(is_other_type), problems)
            });
            let closest = branches.min_by_key(|(other_type, problems)| (*other_type, problems.len()));
            closest.map(|(_, problems)| problems).unwrap_or_default()
        }
        Kind::Constant { .. }
        | Kind::Contains
        | Kind::Enum { .. }
        | Kind::MaxContains { .. }
        | Kind::MinContains { .. }
        | Kind::Not { .. }
        | Kind::OneOfMultipleValid { .. }
        | Kind::UnevaluatedItems { .. }
        | Kind::UnevaluatedProperties { .. }
            if pending && has_template(instance) =>
        {
            Vec::new()
        }
        _ => vec![Problem::new(place(error), error.to_string())],
    }
}

fn place(error: &ValidationError<'_>) -> String {
    error.instance_path().to_string()
}

fn has_template(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains("{{"),
        Value::Array(items) => items.iter().any(has_template),
        Value::Object(fields) => fields.values().any(has_template),
        _ => false,
    }
}

/// Walks a schema as if each `$ref` were written out.
struct RefWalker<'a> {
    root: &'a Value,
    open: Vec<&'a str>,
    values: usize,
}

impl<'a> RefWalker<'a> {
    fn fits(&mut self, value: &'a Value, depth: usize) -> bool {
        self.values += 1;
        match value {
            _ if self.values > MAX_UNFOLDED_VALUES || depth > MAX_UNFOLDED_DEPTH => false,
            Value::Array(items) => items.iter().all(|item| self.fits(item, depth + 1)),
            Value::Object(fields) => fields.iter().all(|(key, field)| match (key.as_str(), field.as_str()) {
                ("$ref" | "$dynamicRef", Some(reference)) => self.follow(reference, depth),
                _ => self.fits(field, depth + 1),
            }),
            _ => true,
        }
    }

    fn follow(&mut self, reference: &'a str, depth: usize) -> bool {
        if self.open.contains(&reference) {
            return true;
        }
        let pointer = reference.strip_prefix('#').map(percent_encoding::percent_decode_str);
        let Some(target) = pointer.and_then(|pointer| self.root.pointer(&pointer.decode_utf8_lossy())) else {
            return false;
        };
        self.open.push(reference);
        let fits = self.fits(target, depth + 1);
        self.open.pop();
        fits
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_excuses_only_its_own_field() {
        let step = json!({"type": "object", "properties": {"port": {"type": "integer"}, "tries": {"maximum": 3}}});
        let schema = ConfigSchema::new(&json!({"anyOf": [{"type": "array", "items": step}, step]})).unwrap();
        let places = |config, templates| {
            schema.problems(&config, templates).into_iter().map(|problem| problem.pointer).collect::<Vec<_>>()
        };
        assert_eq!(places(json!({"port": "{{ x }}", "tries": 3}), Templates::Pending), [""; 0]);
        assert_eq!(places(json!({"port": "{{ x }}", "tries": 4}), Templates::Pending), ["/tries"]);
        assert_eq!(places(json!([{"port": "{{ x }}"}]), Templates::Expanded), ["/0/port"]);
    }

    #[test]
    fn schemas_that_would_cost_the_host_are_refused() {
        let level = |n: usize| json!({"$ref": format!("#/$defs/d{n}")});
        let mut fanned = json!({"$ref": "#/$defs/d0", "$defs": {"d40": {"type": "null"}}});
        (0..40).for_each(|n| fanned["$defs"][format!("d{n}")] = json!({"anyOf": [level(n + 1), level(n + 1)]}));
        for schema in [fanned, json!({"$ref": "other.json"}), json!({"type": "text"})] {
            assert!(ConfigSchema::new(&schema).is_err());
        }
        let recursive = ConfigSchema::new(&json!({"type": "array", "items": {"$ref": "#"}})).unwrap();
        assert_eq!(recursive.problems(&json!([[1]]), Templates::Expanded).len(), 1);
        ConfigSchema::new(&json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]}))
            .unwrap()
            .problems(&json!(1), Templates::Expanded);
    }
}
