//! The values that steps take from their replies. They stay in the host's memory, where nobody can forge them.

use epilogue_sdk::http::Response;
use epilogue_sdk::{Error, Result, Target, Value, cel, json};
use serde::{Deserialize, Serialize};

use crate::config::Step;
use crate::request::calls_of;
use crate::{link, verdict};

/// What the host puts in a reply in place of a credential.
pub const MASK: &str = "[redacted]";

pub fn masked(what: &str) -> Error {
    Error::stalled(format!(
        "{what} reads a value in which the host has masked a credential; if that is no secret, write it in the rule"
    ))
}

#[derive(Default, Serialize, Deserialize)]
pub struct Captured {
    values: Value,
    /// The captures of steps that found their thing already gone.
    gone: Vec<String>,
}

impl Captured {
    /// The variables for a template or an expression.
    pub fn variables(&self) -> Value {
        json!({"captured": self.values})
    }

    pub fn with_item(&self, item: &Value) -> Value {
        json!({"captured": self.values, "item": item})
    }

    pub fn with_reply(&self, reply: &Response) -> Value {
        let text = reply.text();
        let body = text.trim_start_matches('\u{feff}').parse().unwrap_or_else(|_| Value::from(&*text));
        let mut headers = json!({});
        reply.headers.iter().for_each(|(name, value)| headers[name] = value.as_str().into());
        let mut links = reply.headers.iter().filter(|(name, _)| name == "link");
        let link = links.find_map(|(_, header)| link::next(header));
        let mut variables = json!({"captured": self.values, "headers": headers, "status": reply.status, "link": link});
        variables["body"] = body;
        variables
    }

    /// `at` is the step's JSON pointer.
    pub fn take(&mut self, target: &Target, step: &Step, at: &str, reply: &Response) -> Result<()> {
        if step.capture.is_empty() {
            return Ok(());
        }
        let variables = self.with_reply(reply);
        for name in step.capture.keys() {
            if verdict::is_gone(reply) {
                // Not null, which a condition could find equal to an item's missing field.
                self.values.as_object_mut().and_then(|values| values.remove(name));
                self.gone.push(name.clone());
                continue;
            }
            let value = cel::evaluate(&format!("{at}/capture/{name}"), &variables)?;
            if value.is_null() {
                return Err(Error::stalled(format!(
                    "capture {name} has no value; for a search that may find nothing, use forEach"
                )));
            }
            if value.as_str().is_some_and(|text| text.contains(MASK)) {
                return Err(masked(&format!("capture {name}")));
            }
            self.values[name] = value;
        }
        Ok(target.save_memo(self)?)
    }

    /// A capture that the step names, and that stands for something which is gone.
    pub fn gone_for(&self, step: &Step) -> Option<&String> {
        let is_named = |name: &&String| {
            let templates = calls_of(step).flat_map(|(_, call)| call.texts().collect::<Vec<_>>());
            let mut texts = templates.chain(step.expressions().map(|source| format!("{{{{ {source} }}}}")));
            self.values[*name].is_null() && texts.any(|text| names_in(&text).any(|named| named == *name))
        };
        self.gone.iter().find(is_named)
    }

    /// A step that is left out has nothing to capture either.
    pub fn skip(&mut self, target: &Target, step: &Step) -> Result<()> {
        self.gone.extend(step.capture.keys().cloned());
        Ok(target.save_memo(self)?)
    }
}

/// The captures that the templates in a text name.
pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let templates = text.split("{{").skip(1).map(|rest| rest.split("}}").next().unwrap_or_default());
    templates.flat_map(|source| {
        let paths = source.split(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c));
        paths.filter_map(|path| path.strip_prefix("captured.")?.split('.').next()).filter(|name| !name.is_empty())
    })
}
