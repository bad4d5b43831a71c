//! `{{ CEL }}` in config strings and in grants.

use serde_json::Value;

use super::escape::{Escape, is_url};
use super::expression::{Expression, Scope, TARGET};
use crate::object::Extent;

pub(super) const MAX_EXPRESSIONS: usize = 256;
const MAX_EXPANDED_BYTES: usize = 4 << 20;

/// A string with expressions in it.
#[derive(Debug, Clone)]
pub struct Template {
    /// Each expression, with the text before it.
    slots: Vec<Slot>,
    tail: String,
}

#[derive(Debug, Clone)]
struct Slot {
    before: String,
    expression: Expression,
    escape: Escape,
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::parse_within(text, &TARGET, &mut { MAX_EXPRESSIONS })
    }

    /// For one that is expanded where the resource's id is not known.
    pub fn parse_on_object(text: &str) -> Result<Self, String> {
        Self::parse_within(text, &["object"], &mut { MAX_EXPRESSIONS })
    }

    pub(super) fn parse_within(mut text: &str, variables: &[&str], allowance: &mut usize) -> Result<Self, String> {
        let mut slots = Vec::new();
        while let Some((before, rest)) = text.split_once("{{") {
            *allowance = allowance.checked_sub(1).ok_or(format!("over the limit of {MAX_EXPRESSIONS} templates"))?;
            let end = expression_end(rest)
                .ok_or("a {{ is never closed with }}; for the braces themselves write {{ \"{{\" }}")?;
            let expression = Expression::parse_over(&rest[..end], variables)?;
            if let Some(mistake) = expression.mistake() {
                return Err(mistake.to_owned());
            }
            slots.push(Slot { before: before.to_owned(), expression, escape: Escape::None });
            text = &rest[end + 2..];
        }
        let mut template = Self { slots, tail: text.to_owned() };
        template.refuse_other_dialects()?;
        template.choose_escapes();
        Ok(template)
    }

    /// The text, if it has no expression.
    pub fn literal(&self) -> Option<&str> {
        self.slots.is_empty().then_some(&self.tail)
    }

    pub fn reads_only_metadata(&self) -> bool {
        self.slots.iter().all(|slot| slot.expression.reads_only_metadata())
    }

    pub(super) fn extent(&self) -> Extent {
        self.slots.iter().map(|slot| slot.expression.extent()).max().unwrap_or_default()
    }

    pub(super) fn names(&self, variable: &str) -> bool {
        self.slots.iter().any(|slot| slot.expression.names(variable))
    }

    /// The variables that it names, and that the host does not know by itself.
    pub(super) fn variables(&self) -> impl Iterator<Item = &str> {
        self.slots.iter().flat_map(|slot| slot.expression.variables())
    }

    pub(super) fn warning(&self) -> Option<&str> {
        self.slots.iter().find_map(|slot| slot.expression.warning())
    }

    /// The text with a placeholder for every value, to check its form at load.
    pub fn sample(&self, placeholder: &str) -> String {
        self.slots.iter().flat_map(|slot| [&slot.before, placeholder]).chain([self.tail.as_str()]).collect()
    }

    /// Sent as they stand, these would get a 404 that passes for "already gone".
    fn refuse_other_dialects(&self) -> Result<(), String> {
        let sample = self.sample("0");
        let single_braces = sample.split('{').skip(1).any(|inside| {
            let inside = inside.trim_start();
            (inside.starts_with("object.") || inside.starts_with("resource.id}"))
                || (is_url(&sample) && ["item.", "captured."].iter().any(|start| inside.starts_with(start)))
        });
        let dollar = is_url(&sample) && self.slots.iter().any(|slot| slot.before.ends_with('$'));
        if single_braces || dollar {
            return Err("write a template as {{ object.metadata.name }}, with two braces and no $".to_owned());
        }
        Ok(())
    }

    fn choose_escapes(&mut self) {
        let sample = self.sample("0");
        let mut before = String::new();
        for slot in &mut self.slots {
            before.push_str(&slot.before);
            slot.escape = Escape::in_document(&sample, &before);
        }
    }

    /// Like [`Template::expand_text`], but a string that is one expression keeps the value's type.
    pub(super) fn expand(&self, scope: &Scope<'_>) -> Result<Value, String> {
        match self.slots.as_slice() {
            [only] if only.before.is_empty() && self.tail.is_empty() => only.value(scope),
            _ => self.expand_text(scope).map(Value::String),
        }
    }

    pub fn expand_text(&self, scope: &Scope<'_>) -> Result<String, String> {
        let mut text = String::new();
        for slot in &self.slots {
            text.push_str(&slot.before);
            // The first value may be what makes the text a URL.
            let escape = Escape::in_url(&text).unwrap_or(slot.escape);
            text.push_str(&escape.apply(slot.value(scope)?).map_err(|why| slot.fault(&why))?);
            check_size(text.len())?;
        }
        Ok(text + &self.tail)
    }
}

impl Slot {
    fn value(&self, scope: &Scope<'_>) -> Result<Value, String> {
        match self.expression.evaluate(scope) {
            Ok(Value::Null) => Err(self.fault("has no value")),
            Ok(value) => Ok(value),
            Err(why) => Err(self.fault(&format!("has no value: {why}"))),
        }
    }

    fn fault(&self, what: &str) -> String {
        format!("{{{{ {} }}}} {what}", self.expression)
    }
}

/// Where the `}}` that closes an expression begins, passing over CEL's own strings and maps.
fn expression_end(text: &str) -> Option<usize> {
    let (mut quote, mut depth) = (None, 0_usize);
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => _ = bytes.next(),
            (Some(open), _) if open == byte => quote = None,
            (None, b'"' | b'\'') => quote = Some(byte),
            (None, b'{') => depth += 1,
            (None, b'}') if depth == 0 && text[at..].starts_with("}}") => return Some(at),
            (None, b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

pub(super) fn check_size(bytes: usize) -> Result<(), String> {
    if bytes > MAX_EXPANDED_BYTES {
        return Err(format!("templates expand to over the limit of {} MiB", MAX_EXPANDED_BYTES >> 20));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Object;

    fn expand(template: &str, value: Value) -> Result<Value, String> {
        Template::parse(template)?.expand(&Scope::new(&Object::new(json!({"v": value}))))
    }

    #[test]
    fn values_stay_data() {
        for (template, value, expected) in [
            ("{{ object.v }}", json!({"a": [1]}), json!({"a": [1]})),
            ("n={{object.v}}", json!(3), json!("n=3")),
            ("{{ object.v }}!", json!("{{ object }}"), json!("{{ object }}!")),
            ("{{ '{{' }} {{ {'a': {'b': '}}'}}.a.b }}", json!(0), json!("{{ }}")),
            (
                "https://h/{{ object.v }}?q={{ object.v }}",
                json!("a/b?&é"),
                json!("https://h/a%2Fb%3F%26%C3%A9?q=a%2Fb%3F%26%C3%A9"),
            ),
            ("HTTP://{{ object.v }}.svc:80/", json!("a.b-c"), json!("HTTP://a.b-c.svc:80/")),
            (r#"{"a\"": "x{{ object.v }}"}"#, json!("\", \"b\": \"\n"), json!(r#"{"a\"": "x\", \"b\": \"\n"}"#)),
            (r#"{"a": {{ object.v }}}"#, json!("1, \"b\": 2"), json!(r#"{"a": "1, \"b\": 2"}"#)),
            (
                "{{ object.v.base }}/r/{{ object.v.id }}",
                json!({"base": "https://h/a", "id": "b?c"}),
                json!("https://h/a/r/b%3Fc"),
            ),
            ("{}\n{\"a\": \"{{ object.v }}\"}\n", json!("\"}\n{"), json!("{}\n{\"a\": \"\\\"}\\n{\"}\n")),
            (r#"[{"a": "{{ object.v }}",}]"#, json!("\""), json!(r#"[{"a": "\"",}]"#)),
            ("<a b='{{ object.v }}'/>", json!("'/><c&"), json!("<a b='&apos;/&gt;&lt;c&amp;'/>")),
            ("[note] {{ object.v }}", json!("\"a\""), json!("[note] \"a\"")),
        ] {
            assert_eq!(expand(template, value), Ok(expected), "{template}");
        }
    }

    #[test]
    fn a_value_that_does_not_fit_names_its_expression() {
        for (template, value) in [
            ("{{ object.v }}", json!(null)),
            ("a {{ object.v.missing }}", json!({})),
            ("a {{ object.v }}", json!([])),
            ("https://h/{{ object.v }}", json!("")),
            ("https://h/{{ object.v }}", json!(".")),
            ("https://h/{{ object.v }}/x", json!("..")),
            ("https://{{ object.v }}.example.com/", json!("*")),
            ("https://{{ object.v }}.example.com/", json!("other.invalid/")),
        ] {
            assert!(expand(template, value.clone()).unwrap_err().starts_with("{{ object.v"), "{template} with {value}");
        }
    }
}
