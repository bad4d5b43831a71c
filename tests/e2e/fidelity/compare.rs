//! Compares the simulated cluster's replies with a real one's.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::items;

#[derive(Default)]
pub struct Comparison {
    /// The real UID or resourceVersion that each simulated one stands for.
    real: BTreeMap<String, String>,
    is_padded: bool,
}

impl Comparison {
    /// For real objects that were made from a case's, with whatever else they need to be valid.
    pub fn padded() -> Self {
        Self { is_padded: true, ..Self::default() }
    }

    /// Two objects, or two lists.
    pub fn reply(&mut self, ours: &Value, real: &Value) -> Result<(), String> {
        if real.get("items").is_some() {
            let outline = |list: &Value| {
                let is_last = list["metadata"]["continue"].as_str().map(str::is_empty);
                let names: Vec<_> =
                    items(&list["items"]).iter().map(|item| item["metadata"]["name"].to_string()).collect();
                let names = list["items"].is_array().then_some(names);
                format!("{} {} of {names:?}, last page {is_last:?}", list["apiVersion"], list["kind"])
            };
            ensure(outline(ours) == outline(real), "the list", &outline(ours), &outline(real))?;
            self.pair(&ours["metadata"]["continue"], &real["metadata"]["continue"]);
            return items(&ours["items"])
                .iter()
                .zip(items(&real["items"]))
                .try_for_each(|(ours, real)| self.reply(ours, real));
        }
        for field in ["uid", "resourceVersion"] {
            let (ours, real) = (&ours["metadata"][field], &real["metadata"][field]);
            if ours.as_str().is_some_and(|ours| !self.real.contains_key(ours)) {
                self.pair(ours, real);
            }
        }
        let is_custom = real["apiVersion"].as_str().is_some_and(|version| version.starts_with("example.com/"));
        self.value(ours, real, "", !is_custom)
    }

    pub fn pair(&mut self, ours: &Value, real: &Value) {
        if let (Some(ours), Some(real)) = (ours.as_str(), real.as_str()) {
            self.real.insert(ours.to_owned(), real.to_owned());
        }
    }

    /// A request, with the real UIDs, versions and tokens in place of the simulated ones.
    pub fn translate(&self, request: &Value) -> Value {
        let is_reference = |name: &str| ["uid", "resourceVersion", "continue", "value"].contains(&name);
        let field = |(name, value): (&String, &Value)| {
            let real = value.as_str().filter(|_| is_reference(name)).and_then(|ours| self.real.get(ours));
            (name.clone(), real.map_or_else(|| self.translate(value), |real| real.as_str().into()))
        };
        match request {
            Value::Object(fields) => fields.iter().map(field).collect(),
            Value::Array(items) => items.iter().map(|item| self.translate(item)).collect(),
            other => other.clone(),
        }
    }

    fn value(&self, ours: &Value, real: &Value, path: &str, has_defaults: bool) -> Result<(), String> {
        let is_defaulted = has_defaults && (path.starts_with(".spec") || path.starts_with(".status"));
        let is_padding = self.is_padded && !path.starts_with(".metadata") && ![".apiVersion", ".kind"].contains(&path);
        let agree = match (ours, real) {
            _ if path == ".metadata.managedFields" || (self.is_padded && path == ".metadata.generation") => true,
            (Value::Null, _) if is_defaulted || is_padding => true,
            (Value::String(_), Value::String(_)) if path.ends_with("Timestamp") => true,
            (Value::String(ours), Value::String(real)) if path.ends_with("name") && ours.starts_with("generated-") => {
                ours.len() == real.len()
            }
            (Value::String(ours), Value::String(real))
                if path.ends_with("uid") || path == ".metadata.resourceVersion" =>
            {
                self.real.get(ours) == Some(real) || (ours == real && path != ".metadata.resourceVersion")
            }
            (Value::Object(a), Value::Object(b)) => {
                let mut names = a.keys().chain(b.keys()).collect::<BTreeSet<_>>().into_iter();
                return names.try_for_each(|name| {
                    self.value(&ours[name], &real[name], &format!("{path}.{name}"), has_defaults)
                });
            }
            (Value::Array(ours), Value::Array(real)) if is_padding => {
                ours.iter().all(|ours| real.iter().any(|real| self.value(ours, real, path, has_defaults).is_ok()))
            }
            (Value::Array(ours), Value::Array(real)) if ours.len() == real.len() => {
                return ours.iter().zip(real).try_for_each(|(ours, real)| self.value(ours, real, path, has_defaults));
            }
            // Go leaves out a zero.
            (_, Value::Null) if is_defaulted && *ours == 0 => true,
            // It also has two ways to write no bytes.
            (_, Value::Null) if path.starts_with(".data.") && *ours == "" => true,
            _ => ours == real,
        };
        ensure(agree, path, &ours.to_string(), &real.to_string())
    }
}

fn ensure(agree: bool, what: &str, ours: &str, real: &str) -> Result<(), String> {
    if agree { Ok(()) } else { Err(format!("{what} is {ours} offline, and really {real}")) }
}
