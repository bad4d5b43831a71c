//! Keeps Secret data and credentials out of what `epilogue try` prints and records.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::observed::Observed;
use crate::capability::{Call, Entry, HttpCall, KubernetesCall, MASK, Redactor, names_a_credential};
use crate::object::Object;

/// The ends of names under which replies and queries carry credentials.
const CREDENTIAL_NAMES: [&str; 7] = ["apikey", "accesskey", "privatekey", "password", "secret", "secretkey", "token"];

/// Knows the secrets that a run has come across, and masks them wherever they turn up. The default masks nothing.
#[derive(Default)]
pub struct Scrubber {
    redactor: Redactor,
    masks_by_name: bool,
}

impl Scrubber {
    /// A plugin that speaks TCP may have its password in `config`.
    pub fn new(target: &Object, config: &Value, observed: &Observed, spared: &[Value]) -> Self {
        let mut scrubber = Self { masks_by_name: true, ..Self::default() };
        scrubber.learn_fields(config);
        spared.iter().chain([target.json()]).for_each(|object| scrubber.learn_object(object, is_secret(object)));
        for call in observed.entries.iter().filter_map(Entry::call) {
            match call {
                Call::Kubernetes(KubernetesCall { collection, body, reply, .. }) => {
                    let is_secret = (&*collection.api_version, &*collection.kind) == ("v1", "Secret");
                    let items = reply.iter().filter_map(|json| json["items"].as_array()).flatten();
                    items.chain(reply).chain([body]).for_each(|object| scrubber.learn_object(object, is_secret));
                }
                Call::Http(HttpCall { headers, body, reply, .. }) => {
                    if let Ok(response) = reply {
                        let text = |_| String::from_utf8_lossy(&response.body).into();
                        scrubber.learn_fields(&serde_json::from_slice(&response.body).unwrap_or_else(text));
                        response.headers.iter().for_each(|(name, value)| scrubber.learn_header(name, value));
                    }
                    scrubber.learn_object(body, false);
                    headers.iter().for_each(|(name, value)| scrubber.learn_header(name, value));
                }
                Call::Sql(_) | Call::Tcp(_) => {}
            }
            scrubber.learn_parameters(call.line());
        }
        scrubber
    }

    pub fn text(&self, text: &str) -> String {
        self.redactor.clean_text(text)
    }

    pub fn bytes(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.redactor.clean(bytes)
    }

    /// The reply to an SQL statement, in which a cell goes by the name of its column.
    pub fn rows(&self, reply: &Value) -> Value {
        let mut clean = self.value(reply);
        for row in clean.get_mut("rows").and_then(Value::as_array_mut).into_iter().flatten() {
            for (index, cell) in row.as_array_mut().into_iter().flatten().enumerate() {
                *cell = self.field(reply["columns"][index].as_str().unwrap_or_default(), cell);
            }
        }
        clean
    }

    pub fn value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), self.field(key, field))).collect(),
            other => other.clone(),
        }
    }

    /// By name, since a short credential cannot be masked wherever it turns up.
    fn field(&self, name: &str, value: &Value) -> Value {
        match value {
            Value::String(text) if self.masks_by_name && is_credential(name) && !text.is_empty() => MASK.into(),
            Value::Number(_) if self.masks_by_name && is_credential(name) => 0.into(),
            _ => self.value(value),
        }
    }

    /// A whole object. What names it stays, even if a Secret holds the same text.
    pub fn object(&self, object: &Value) -> Value {
        let mut clean = self.value(object);
        let Some(fields) = clean.as_object_mut() else { return clean };
        if let Some(metadata) = fields.get_mut("metadata").and_then(Value::as_object_mut) {
            for field in ["name", "namespace", "labels", "ownerReferences"] {
                metadata.extend(object["metadata"].get(field).map(|kept| (field.to_owned(), kept.clone())));
            }
            metadata.retain(|field, _| !["managedFields", "resourceVersion"].contains(&field.as_str()));
            if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
                annotations.retain(|key, _| !is_copy(key));
            }
        }
        if is_secret(object) {
            let values = fields.get_mut("data").and_then(Value::as_object_mut).into_iter().flatten();
            values.for_each(|(_, value)| *value = BASE64_STANDARD.encode(MASK).into());
        }
        clean
    }

    fn learn_object(&mut self, object: &Value, is_secret: bool) {
        self.learn_fields(object);
        if !is_secret {
            return;
        }
        let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        annotations
            .filter(|(key, _)| is_copy(key))
            .filter_map(|(_, copy)| copy.as_str())
            .for_each(|copy| self.redactor.hide(copy));
        let values = ["data", "stringData"].into_iter().flat_map(|field| object[field].as_object()).flatten();
        for text in values.filter_map(|(_, value)| value.as_str()) {
            self.redactor.hide(text);
            if let Ok(plain) = BASE64_STANDARD.decode(text) {
                self.redactor.hide(String::from_utf8_lossy(&plain).trim());
            }
        }
    }

    fn learn_header(&mut self, name: &str, value: &str) {
        self.learn_parameters(value);
        if names_a_credential(name) && !["idempotency-key", "www-authenticate"].contains(&name) {
            self.redactor.hide(value.split(';').next().unwrap_or(value));
        }
    }

    /// In a URL or a form, wherever in the text that stands.
    fn learn_parameters(&mut self, text: &str) {
        let pairs =
            text.split(|c: char| "?&#<>\"".contains(c) || c.is_whitespace()).filter_map(|pair| pair.split_once('='));
        let credentials = pairs.filter(|(name, _)| is_credential(name) || ["key", "sig", "signature"].contains(name));
        credentials.for_each(|(_, value)| self.redactor.hide(value));
    }

    fn learn_fields(&mut self, json: &Value) {
        json.as_str().into_iter().for_each(|text| self.learn_parameters(text));
        json.as_array().into_iter().flatten().for_each(|item| self.learn_fields(item));
        for (name, field) in json.as_object().into_iter().flatten() {
            match field.as_str() {
                Some(text) if is_credential(name) => self.redactor.hide(text),
                _ => self.learn_fields(field),
            }
        }
    }
}

fn is_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret"
}

/// `kubectl apply` and its kin keep a copy of the object in such an annotation.
fn is_copy(annotation: &str) -> bool {
    ["/last-applied-configuration", "/last-applied", "/applied", "/original"]
        .iter()
        .any(|end| annotation.ends_with(end))
}

fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['-', '_'], "");
    CREDENTIAL_NAMES.iter().any(|end| name.ends_with(end)) && !name.ends_with("pagetoken")
}
