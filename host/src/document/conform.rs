//! Fits a value that a person wrote to a JSON Schema.
//!
//! This is no validator: it converts scalars (`"32"` for `32`, and back), and reports wrong types
//! and missing or unknown fields in words that help. The type behind the schema checks the rest.

use serde_json::{Map, Value};

use super::problem::{Origin, Problem, child};
use crate::text;

/// Bounds the work that a plugin's schema can cause, `$ref` loops included.
const MAX_STEPS: usize = 500_000;
const MAX_REF_DEPTH: usize = 16;
const MARK: &str = "x-epilogue";

/// What to make of `{{ }}` in a string.
#[derive(Clone, Copy, PartialEq)]
pub enum Templates {
    /// It is text like any other.
    Expanded,
    /// It may become anything.
    Pending,
}

#[derive(Default)]
pub struct Conformed {
    pub problems: Vec<Problem>,
    /// A template stands where free text does not fit, so the value cannot be judged in full yet.
    pub deferred: bool,
    /// What the schema has under [`MARK`] for each value, by its JSON pointer within the whole.
    pub marks: Vec<(String, Value)>,
}

/// Fits `value`, which stands at `pointer` in `origin`.
pub fn conform(value: &mut Value, schema: &Value, templates: Templates, origin: &Origin, pointer: &str) -> Conformed {
    let mut walk = Walk { root: schema, templates, origin, steps: 0, found: Conformed::default() };
    walk.visit(value, schema, pointer);
    walk.found.marks.iter_mut().for_each(|(at, _)| *at = at.split_off(pointer.len()));
    walk.found
}

struct Walk<'a> {
    root: &'a Value,
    templates: Templates,
    origin: &'a Origin,
    steps: usize,
    found: Conformed,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, value: &mut Value, schema: &'a Value, pointer: &str) {
        let choices = self.choices(schema, 0);
        if self.templates == Templates::Pending {
            let others = choices.iter().flatten().copied().filter(|choice| !std::ptr::eq(*choice, schema));
            let marks = [schema].into_iter().chain(others).filter_map(|schema| schema.get(MARK));
            self.found.marks.extend(marks.map(|mark| (pointer.to_owned(), mark.clone())));
        }
        let Some(choices) = choices else { return };
        if self.templates == Templates::Pending && value.as_str().is_some_and(|text| text.contains("{{")) {
            self.found.deferred |= !choices.iter().any(|choice| takes_free_text(choice));
            return;
        }
        let fits = |value: &Value| choices.iter().any(|choice| takes_type_of(choice, value));
        if !fits(value) {
            match self.conversions(value, pointer).into_iter().find(fits) {
                Some(converted) => *value = converted,
                None => return self.report(pointer, format!("expected {}, found {}", wanted(&choices), found(value))),
            }
        }
        let choices: Vec<_> = choices.iter().copied().filter(|choice| takes_type_of(choice, value)).collect();
        match (value, choices.as_slice()) {
            (Value::String(text), _) => self.check_name(text, &choices, pointer),
            (Value::Array(items), [choice]) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.visit(item, &choice["items"], &child(pointer, index));
                }
            }
            (Value::Object(fields), _) => self.visit_closest(fields, &choices, pointer),
            _ => {}
        }
    }

    /// The plain schemas that `schema` allows, or `None` if it allows anything.
    fn choices(&mut self, schema: &'a Value, depth: usize) -> Option<Vec<&'a Value>> {
        self.steps += 1;
        if self.steps > MAX_STEPS || depth > MAX_REF_DEPTH {
            return None;
        }
        if let Some(reference) = schema["$ref"].as_str() {
            return self.choices(self.root.pointer(reference.strip_prefix('#')?)?, depth + 1);
        }
        if !schema["type"].is_null() {
            return Some(vec![schema]);
        }
        let branches = schema["anyOf"].as_array().or(schema["oneOf"].as_array())?;
        let choices = branches.iter().map(|branch| self.choices(branch, depth + 1));
        Some(choices.collect::<Option<Vec<_>>>()?.concat())
    }

    fn conversions(&self, value: &Value, pointer: &str) -> Vec<Value> {
        match value {
            Value::String(text) => {
                let flag = match text.to_ascii_lowercase().as_str() {
                    "true" | "yes" | "on" => Some(true),
                    "false" | "no" | "off" => Some(false),
                    _ => None,
                };
                let number = text.trim().parse::<serde_json::Number>().ok();
                flag.map(Value::Bool).into_iter().chain(number.map(Value::Number)).collect()
            }
            Value::Number(_) | Value::Bool(_) => {
                vec![self.origin.spellings.get(pointer).cloned().unwrap_or_else(|| value.to_string()).into()]
            }
            _ => Vec::new(),
        }
    }

    fn check_name(&mut self, text: &str, choices: &[&Value], pointer: &str) {
        let Some(names) = choices.iter().map(|choice| names(choice)).collect::<Option<Vec<_>>>() else { return };
        let names = names.concat();
        if !names.contains(&text) {
            self.report(pointer, format!("{text:?} is not one of {}", names.join(", ")));
        }
    }

    /// Of several shapes of mapping, takes the one with the fewest problems.
    fn visit_closest(&mut self, fields: &mut Map<String, Value>, choices: &[&'a Value], pointer: &str) {
        if let [only] = choices {
            return self.visit_fields(fields, only, pointer);
        }
        let before = std::mem::take(&mut self.found);
        let trials = choices.iter().map(|choice| {
            let mut fields = fields.clone();
            self.visit_fields(&mut fields, choice, pointer);
            (fields, std::mem::take(&mut self.found))
        });
        let closest = trials.min_by_key(|(_, found)| found.problems.len());
        self.found = before;
        if let Some((fitted, found)) = closest {
            *fields = fitted;
            self.found.problems.extend(found.problems);
            self.found.deferred |= found.deferred;
            self.found.marks.extend(found.marks);
        }
    }

    fn visit_fields(&mut self, fields: &mut Map<String, Value>, schema: &'a Value, pointer: &str) {
        let known = schema["properties"].as_object();
        let required = || schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut meant = Vec::new();
        fields.retain(|name, value| {
            let pointer = child(pointer, name);
            match known.and_then(|known| known.get(name)) {
                Some(field) if value.is_null() => match self.choices(field, 0).as_deref() {
                    None => {}
                    // `allow:` with nothing under it is no `allow` at all.
                    Some([only]) if only["type"] == "object" || only["type"] == "array" => return false,
                    _ if required().any(|required| required == name) => return false,
                    // Taken as absent, `bodyContains: #404` would match every reply.
                    Some(choices) => self.report(&pointer, format!("is empty; give {}, or remove it", wanted(choices))),
                },
                Some(field) => self.visit(value, field, &pointer),
                None if !schema["patternProperties"].is_null() => {}
                None if schema["additionalProperties"] == false => {
                    let names: Vec<_> = known.into_iter().flat_map(Map::keys).map(String::as_str).collect();
                    let nearest = text::nearest(name, names.iter().copied());
                    meant.extend(nearest);
                    let hint = match nearest {
                        Some(nearest) => format!("did you mean `{nearest}`?"),
                        None if names.is_empty() => "none is expected here".to_owned(),
                        None => format!("the fields here are {}", names.join(", ")),
                    };
                    self.report(&pointer, format!("unknown field; {hint}"));
                }
                None => self.visit(value, &schema["additionalProperties"], &pointer),
            }
            true
        });
        for name in required().filter(|name| !fields.contains_key(*name) && !meant.contains(name)) {
            self.report(&child(pointer, name), "is required".to_owned());
        }
    }

    fn report(&mut self, pointer: &str, message: String) {
        self.found.problems.push(Problem::new(pointer, message));
    }
}

fn types(schema: &Value) -> impl Iterator<Item = &str> {
    let listed = schema["type"].as_array().into_iter().flatten();
    listed.chain([&schema["type"]]).filter_map(Value::as_str)
}

fn takes_type_of(schema: &Value, value: &Value) -> bool {
    types(schema).any(|name| match name {
        "null" => value.is_null(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "string" => value.is_string(),
        "array" => value.is_array(),
        _ => value.is_object(),
    })
}

fn takes_free_text(schema: &Value) -> bool {
    types(schema).any(|name| name == "string")
        && ["enum", "const", "pattern", "format"].iter().all(|key| schema[key].is_null())
}

/// The only strings that the schema takes, if it lists them.
fn names(schema: &Value) -> Option<Vec<&str>> {
    match (schema["const"].as_str(), schema["enum"].as_array()) {
        (Some(name), _) => Some(vec![name]),
        (None, names) => Some(names?.iter().filter_map(Value::as_str).collect()),
    }
}

fn wanted(choices: &[&Value]) -> String {
    let mut words: Vec<_> = (choices.iter().flat_map(|choice| types(choice)))
        .filter_map(|name| match name {
            "null" => None,
            "boolean" => Some("true or false"),
            "integer" => Some("a whole number"),
            "number" => Some("a number"),
            "string" => Some("text"),
            "array" => Some("a list"),
            _ => Some("a mapping"),
        })
        .collect();
    words.dedup();
    if words.is_empty() { "nothing".to_owned() } else { words.join(" or ") }
}

fn found(value: &Value) -> String {
    match value {
        Value::Null => "nothing".to_owned(),
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a mapping".to_owned(),
        scalar => text::printable(&scalar.to_string(), 60),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fit(mut value: Value, schema: &Value, templates: Templates) -> (Value, Vec<String>, bool) {
        let found = conform(&mut value, schema, templates, &Origin::default(), "");
        (value, found.problems.iter().map(Problem::to_string).collect(), found.deferred)
    }

    #[test]
    fn a_template_defers_judgement_only_where_free_text_does_not_fit() {
        let schema = json!({"type": "object", "properties": {"port": {"type": "integer"}, "url": {"type": "string"}}});
        assert!(!fit(json!({"url": "{{ x }}"}), &schema, Templates::Pending).2);
        assert_eq!(
            fit(json!({"port": "{{ x }}"}), &schema, Templates::Pending),
            (json!({"port": "{{ x }}"}), vec![], true)
        );
        assert_eq!(
            fit(json!({"port": "{{ x }}"}), &schema, Templates::Expanded).1,
            [r#"port: expected a whole number, found "{{ x }}""#]
        );
    }

    #[test]
    fn a_tagged_mapping_is_held_against_its_own_shape() {
        let shape = |tag, kind| json!({"type": "object", "properties": {"do": {"type": "string", "const": tag}, "n": {"type": kind}}});
        let schema = json!({"oneOf": [shape("a", "string"), shape("b", "integer")]});
        assert_eq!(
            fit(json!({"do": "b", "n": "7"}), &schema, Templates::Expanded),
            (json!({"do": "b", "n": 7}), vec![], false)
        );
    }

    #[test]
    fn a_schema_that_refers_to_itself_ends() {
        let schema = json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]});
        assert_eq!(fit(json!(1), &schema, Templates::Expanded), (json!(1), vec![], false));
    }
}
