//! A plugin's config: its templates, and the expressions that the plugin asks the host to evaluate.

use serde::Deserialize;
use serde_json::Value;

use super::expression::{Expression, Scope, TARGET};
use super::template::{MAX_EXPRESSIONS, Template, check_size};
use crate::document::{Problem, child};
use crate::object::Extent;

/// A template that names either of the last two waits until the plugin supplies the value.
const VARIABLES: [&str; 4] = ["object", "resource", "item", "captured"];

/// What a plugin's schema says of a field, under the keyword `x-epilogue`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mark {
    /// The field may not be a template, or have one in its text. This says what to write instead.
    no_template: Option<String>,
    /// The field is a CEL expression over `object` and these variables.
    cel: Option<Vec<String>>,
    /// Templates at and below the field may name these variables.
    variables: Vec<String>,
    /// The field names a connection of `allow.sql`.
    connection: bool,
}

#[derive(Debug, Clone, Default)]
pub struct ConfigTemplate {
    config: Value,
    /// Each of these lists is by JSON pointer.
    templates: Vec<(String, Template)>,
    late: Vec<(String, Template)>,
    expressions: Vec<(String, Expression)>,
    pub connections: Vec<(String, String)>,
}

impl ConfigTemplate {
    /// Checks what can be checked without the plugin.
    pub fn parse(config: &Value) -> Result<Self, Problem> {
        let mut templates = Vec::new();
        let mut allowance = MAX_EXPRESSIONS;
        let mut pending = vec![(String::new(), config)];
        while let Some((pointer, value)) = pending.pop() {
            match value {
                Value::String(text) if text.contains('{') => {
                    let template =
                        Template::parse_within(text, &VARIABLES, &mut allowance).map_err(Problem::at(&pointer))?;
                    templates.extend(template.literal().is_none().then_some((pointer, template)));
                }
                Value::Array(items) => {
                    pending.extend(items.iter().enumerate().rev().map(|(index, item)| (child(&pointer, index), item)))
                }
                Value::Object(fields) => {
                    if let Some(key) = fields.keys().find(|key| key.contains("{{")) {
                        return Err(Problem::new(child(&pointer, key), "templates work in values, not in keys"));
                    }
                    pending.extend(fields.iter().rev().map(|(key, field)| (child(&pointer, key), field)));
                }
                _ => {}
            }
        }
        let (late, templates) = templates.into_iter().partition(|(_, template)| template.variables().next().is_some());
        Ok(Self { config: config.clone(), templates, late, ..Self::default() })
    }

    /// `marks` are those that the plugin's schema has for the fields of this config, by JSON pointer.
    pub fn bind(config: &Value, marks: &[(String, Value)]) -> Result<Self, Problem> {
        let mut bound = Self::parse(config)?;
        let marks: Vec<_> = marks.iter().map(|(at, mark)| (at, Mark::deserialize(mark).unwrap_or_default())).collect();
        for (pointer, mark) in &marks {
            if let Some(text) = config.pointer(pointer).and_then(Value::as_str) {
                bound.obey(mark, pointer, text).map_err(Problem::at(*pointer))?;
            }
        }
        for (pointer, template) in &bound.late {
            let around = || marks.iter().filter(|(at, _)| is_within(pointer, at)).flat_map(|(_, mark)| &mark.variables);
            if let Some(name) = template.variables().find(|name| !around().any(|offered| offered == name)) {
                return Err(Problem::new(
                    pointer,
                    format!("names `{name}`, which the plugin does not supply in this field"),
                ));
            }
        }
        Ok(bound)
    }

    fn obey(&mut self, mark: &Mark, pointer: &str, text: &str) -> Result<(), String> {
        let instead = mark.no_template.as_deref().or(mark.cel.as_ref().map(|_| "it is CEL, so write it without {{ }}"));
        if text.contains("{{") {
            return instead.map_or(Ok(()), |instead| Err(format!("takes no template; {instead}")));
        }
        if mark.connection {
            self.connections.push((pointer.to_owned(), text.to_owned()));
        }
        let Some(variables) = &mark.cel else { return Ok(()) };
        if self.expressions.len() == MAX_EXPRESSIONS {
            return Err(format!("over the limit of {MAX_EXPRESSIONS} expressions"));
        }
        let variables: Vec<_> = TARGET.into_iter().chain(variables.iter().map(String::as_str)).collect();
        let expression = Expression::parse_over(text, &variables)?;
        // A condition that is never true would find nothing to clean up.
        expression.mistake_in_a_condition().map_or(Ok(()), |mistake| Err(mistake.to_owned()))?;
        self.expressions.push((pointer.to_owned(), expression));
        Ok(())
    }

    /// The JSON pointer of a template or an expression that names the variable.
    pub fn first_to_name(&self, variable: &str) -> Option<&str> {
        let templates = self.templates.iter().chain(&self.late).filter(|(_, template)| template.names(variable));
        let expressions = self.expressions.iter().filter(|(_, expression)| expression.names(variable));
        templates.map(|(at, _)| at.as_str()).chain(expressions.map(|(at, _)| at.as_str())).next()
    }

    /// The fields that the plugin takes as CEL, by JSON pointer.
    pub(super) fn expressions(&self) -> &[(String, Expression)] {
        &self.expressions
    }

    /// How much of `object` its templates and expressions may read.
    pub fn extent(&self) -> Extent {
        let templates = self.templates.iter().chain(&self.late).map(|(_, template)| template.extent());
        templates.chain(self.expressions.iter().map(|(_, expression)| expression.extent())).max().unwrap_or_default()
    }

    pub fn has_templates(&self) -> bool {
        !self.templates.is_empty()
    }

    pub fn has_late_templates(&self, pointer: &str) -> bool {
        self.late.iter().any(|(at, _)| is_within(at, pointer))
    }

    /// A string that names `item` or `captured` stays as it is written.
    pub fn expand(&self, scope: &Scope<'_>) -> Result<Value, Problem> {
        fill(self.config.clone(), &self.templates, scope)
    }

    /// Expands those strings too, at and below `pointer`. They come from the rule, never from `expanded`.
    pub fn expand_late(&self, expanded: &Value, pointer: &str, scope: &Scope<'_>) -> Result<Value, Problem> {
        fill(expanded.clone(), self.late.iter().filter(|(at, _)| is_within(at, pointer)), scope)
    }

    pub fn evaluate(&self, pointer: &str, scope: &Scope<'_>) -> Result<Value, Problem> {
        let found = self.expressions.iter().find(|(at, _)| at == pointer);
        let (_, expression) =
            found.ok_or_else(|| Problem::new(pointer, "is not a CEL field that is written in the rule"))?;
        expression.evaluate(scope).map_err(|why| Problem::new(pointer, format!("`{expression}` failed: {why}")))
    }
}

fn fill<'a>(
    mut config: Value,
    templates: impl IntoIterator<Item = &'a (String, Template)>,
    scope: &Scope<'_>,
) -> Result<Value, Problem> {
    let mut bytes = 0;
    for (pointer, template) in templates {
        let value = template.expand(scope).map_err(Problem::at(pointer))?;
        bytes += value.as_str().map_or_else(|| value.to_string().len(), str::len);
        check_size(bytes).map_err(Problem::at(pointer))?;
        if let Some(place) = config.pointer_mut(pointer) {
            *place = value;
        }
    }
    Ok(config)
}

fn is_within(pointer: &str, outer: &str) -> bool {
    pointer.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Object;

    fn bind(config: Value) -> Result<ConfigTemplate, String> {
        let marks = [
            ("/step", json!({"variables": ["item"]})),
            ("/where", json!({"cel": ["item"]})),
            ("/statement", json!({"noTemplate": "use parameters"})),
        ];
        let marks = marks.map(|(pointer, mark)| (pointer.to_owned(), mark));
        ConfigTemplate::bind(&config, &marks).map_err(|problem| problem.to_string())
    }

    #[test]
    fn no_value_is_expanded_twice() {
        let step = json!({"url": "https://h/{{ object.v }}/{{ item.id }}", "early": "{{ object.v }}", "late": "{{ item.id }}"});
        let config = bind(json!({"step": step})).unwrap();
        let object = Object::new(json!({"v": "{{ item.id }}"}));
        let variables = json!({"item": {"id": "a/{{ object.v }}"}});
        let scope = Scope::new(&object).with(variables.as_object().unwrap());
        let expanded = config.expand_late(&config.expand(&scope).unwrap(), "/step", &scope).unwrap();
        let url = "https://h/%7B%7B%20item.id%20%7D%7D/a%2F%7B%7B%20object.v%20%7D%7D";
        assert_eq!(expanded["step"], json!({"url": url, "early": "{{ item.id }}", "late": "a/{{ object.v }}"}));
    }

    #[test]
    fn a_large_id_keeps_every_digit() {
        let config = bind(json!({"step": "https://h/{{ item }}"})).unwrap();
        let (object, variables) = (Object::new(Value::Null), json!({"item": u64::MAX}));
        let scope = Scope::new(&object).with(variables.as_object().unwrap());
        assert_eq!(config.expand_late(&config.config, "", &scope).unwrap()["step"], "https://h/18446744073709551615");
    }

    #[test]
    fn marks_are_enforced_at_load() {
        for (config, expected) in [
            (json!({"stepped": "{{ item.id }}"}), "stepped: names `item`, which the plugin does not supply"),
            (json!({"step": ["{{ captured.id }}"]}), "step[0]: names `captured`"),
            (json!({"step": "https://h/{item.id}"}), "with two braces"),
            (json!({"where": "item.name == '{{ object.metadata.name }}'"}), "where: takes no template; it is CEL"),
            (json!({"where": "body.name == 'a'"}), "the variables are `object`, `resource`, `item`"),
            (json!({"where": "item.?name == 'a'"}), "compares an optional"),
            (json!({"statement": "DROP {{ object.metadata.name }}"}), "takes no template; use parameters"),
        ] {
            let refusal = bind(config).unwrap_err();
            assert!(refusal.contains(expected), "{refusal}");
        }
        assert!(!bind(json!({"other": "{{ [1].map(item, item)[0] }}"})).unwrap().has_late_templates(""));
    }
}
