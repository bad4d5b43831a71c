//! The values that an expression may read.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use serde_json::Value;

use super::analysis::HEAD;
use crate::object::Object;
use crate::pace::Pace;

/// The variables that describe an attempt's target.
pub(super) const TARGET: [&str; 2] = ["object", "resource"];

/// The values of variables other than `object`.
pub type Variables = serde_json::Map<String, Value>;

/// An object, converted for CEL at most once however many expressions read it.
pub struct Scope<'a> {
    pub object: &'a Object,
    resource_id: Option<&'a str>,
    variables: Option<&'a Variables>,
    pub(super) pace: Option<&'a Pace>,
    head: OnceCell<cel::Value>,
    whole: OnceCell<cel::Value>,
}

impl<'a> Scope<'a> {
    pub fn new(object: &'a Object) -> Self {
        Self { object, resource_id: None, variables: None, pace: None, head: OnceCell::new(), whole: OnceCell::new() }
    }

    pub fn with(self, variables: &'a Variables) -> Self {
        Self { variables: Some(variables), ..self }
    }

    pub fn paced(self, pace: &'a Pace) -> Self {
        Self { pace: Some(pace), ..self }
    }

    pub fn for_resource(self, resource_id: Option<&'a str>) -> Self {
        Self { resource_id, ..self }
    }

    /// Gives the interpreter the variables that an expression names.
    pub(super) fn bind(
        &self,
        names: &BTreeSet<String>,
        only_metadata: bool,
        context: &mut cel::Context<'_, '_>,
    ) -> Result<(), String> {
        if names.contains("object") {
            context.add_variable_from_value("object", self.value(only_metadata));
        }
        if names.contains("resource") {
            let id = Value::from(self.resource_id.ok_or("there is no `resource` here")?);
            context.add_variable_from_value("resource", to_cel_map([("id", &id)].into_iter()));
        }
        for name in names.iter().filter(|name| !TARGET.contains(&name.as_str())) {
            let value =
                self.variables.and_then(|all| all.get(name)).ok_or_else(|| format!("there is no `{name}` here"))?;
            context.add_variable_from_value(name, to_cel(value));
        }
        Ok(())
    }

    fn value(&self, only_metadata: bool) -> cel::Value {
        let json = self.object.json();
        if !only_metadata {
            return self.whole.get_or_init(|| to_cel(json)).clone();
        }
        self.head.get_or_init(|| to_cel_map(HEAD.iter().map(|key| (*key, &json[key])))).clone()
    }
}

/// Whole numbers become `int`, as in Kubernetes. The crate's own conversion would make them `uint`.
fn to_cel(json: &Value) -> cel::Value {
    match json {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => {
            // As a float, a backend's large id would be rounded to another.
            let whole = number.as_i64().map(cel::Value::Int).or(number.as_u64().map(cel::Value::UInt));
            whole.unwrap_or_else(|| cel::Value::Float(number.as_f64().unwrap_or_default()))
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => to_cel_map(fields.iter().map(|(key, value)| (key.as_str(), value))),
    }
}

fn to_cel_map<'a>(fields: impl Iterator<Item = (&'a str, &'a Value)>) -> cel::Value {
    fields.map(|(key, value)| (key.to_owned(), to_cel(value))).collect::<std::collections::HashMap<_, _>>().into()
}
