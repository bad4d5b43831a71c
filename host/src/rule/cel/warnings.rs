//! Finds the expressions in a rule that load here, and that Kubernetes would refuse or read in another way.

use serde_json::Value;

use super::config::ConfigTemplate;
use super::expression::Expression;
use super::template::{MAX_EXPRESSIONS, Template};
use crate::document::{Problem, child};

/// Those of every field. Loading has already checked which of them each field may name.
const VARIABLES: [&str; 6] = ["object", "resource", "item", "captured", "body", "headers"];

/// `spec` is that of a rule that has loaded, and `config` is its config as bound to the plugin.
pub fn cel_warnings(spec: &Value, config: &ConfigTemplate) -> Vec<Problem> {
    let mut warnings = Vec::new();
    collect(spec, "/spec", &mut warnings);
    for (pointer, expression) in config.expressions() {
        warnings.extend(expression.warning().map(|why| Problem::new(format!("/spec/config{pointer}"), why)));
    }
    warnings
}

fn collect(value: &Value, pointer: &str, warnings: &mut Vec<Problem>) {
    match value {
        Value::String(text) if text.contains(['[', '{', '(']) => {
            warnings.extend(warning(text, pointer).map(|why| Problem::new(pointer, why)));
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| collect(item, &child(pointer, index), warnings));
        }
        Value::Object(fields) => fields.iter().for_each(|(key, field)| collect(field, &child(pointer, key), warnings)),
        _ => {}
    }
}

fn warning(text: &str, pointer: &str) -> Option<String> {
    let steps: Vec<_> = pointer.split('/').skip(2).collect();
    if matches!(
        steps[..],
        ["match", _, "when"] | ["skipWhen"] | ["allow", "http", _, "auth", "login", "token" | "expiresIn"]
    ) {
        Expression::parse_over(text, &VARIABLES).ok()?.warning().map(str::to_owned)
    } else {
        Template::parse_within(text, &VARIABLES, &mut { MAX_EXPRESSIONS }).ok()?.warning().map(str::to_owned)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn mixed_literals_are_found_wherever_cel_stands() {
        let config = json!({"where": "item in [1, 1.5]", "text": "[1, 'a']", "url": "a{{ {'a': 1, 'b': 'c'}.a }}"});
        let bound = ConfigTemplate::bind(&config, &[("/where".to_owned(), json!({"cel": ["item"]}))]).unwrap();
        let conditions =
            ["1 in [1, 'a']", "1 in [dyn(1), dyn('a')]", "'%d%s'.format([1, 'a']) == ''", "[[1], []] == []"];
        let spec = json!({
            "config": config,
            "match": conditions.map(|when| json!({"when": when})),
            "skipWhen": "[[1], ['a']] == []",
        });
        let mut found: Vec<_> = cel_warnings(&spec, &bound).into_iter().map(|warning| warning.pointer).collect();
        found.sort();
        assert_eq!(found, ["/spec/config/url", "/spec/config/where", "/spec/match/0/when", "/spec/skipWhen"]);
    }

    #[test]
    fn only_a_pattern_with_two_meanings_gets_a_warning() {
        let config = ConfigTemplate::bind(&json!({}), &[]).unwrap();
        let warns = |call: &str| cel_warnings(&json!({"skipWhen": format!("object.kind.{call}")}), &config).len() == 1;
        for call in [r"matches(r'^\d')", r"matches('\\<a')", "matches('[a[b]]')"] {
            assert!(warns(call), "{call}");
        }
        for call in ["matches('^[0-9]{1,3}[.]')", r"matches(r'\\d\pL')", r"matches(r'\Qa\E\d')", r"find(r'\d') == ''"] {
            assert!(!warns(call), "{call}");
        }
    }
}
